"""`freetree diff`: the differences by flat name. Tensors are read and compared a block at a time."""

import argparse
import math
import operator
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial, reduce
from typing import NamedTuple

from freetree import parallel_tree_map
from freetree._arrays.elements import Error, Tolerance, as_numbers, compare_elements, count_unequal, largest_errors
from freetree._arrays.equality import compare_leaves
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.result_memory import keep_temporaries_in_the_heap
from freetree._base.text import inert
from freetree._checkpoints import statics
from freetree._checkpoints.checkpoint import Checkpoint, Stored
from freetree._checkpoints.dtypes import as_bits, bits_of, has_code, name_of
from freetree._checkpoints.reader import Tensor
from freetree._cli.shared import naturally, open_checkpoint, progress_bar
from freetree._cli.show import value_of
from freetree._toolkit.difference import explain
from freetree._toolkit.text import describe

_BLOCK = 2**18  # bytes, whose temporaries may be several times as large
_TASK = 64 * _BLOCK


class Tally(NamedTuple):
    """Of the elements that differ: how many, and the largest absolute and relative errors, at their flat indices."""

    number: int = 0
    errors: list[Error] | None = None

    def __add__(self, later: "Tally") -> "Tally":  # type: ignore[override]
        if not (self.errors and later.errors):
            return Tally(self.number + later.number, self.errors or later.errors)
        pairs = zip(self.errors, later.errors, strict=True)
        return Tally(self.number + later.number, [max(pair, key=operator.attrgetter("size")) for pair in pairs])


def _compare(a: Tensor, b: Tensor, start: int, tolerance: Tolerance | None) -> Tally:
    tally = Tally()
    for offset in range(start, min(start + _TASK, a.size), _BLOCK):
        ours, theirs = (bytearray(min(_BLOCK, a.size - offset)) for _ in range(2))
        a.read(offset, memoryview(ours))
        b.read(offset, memoryview(theirs))
        if ours == theirs:
            continue
        if not has_code(name_of(a.code)):
            return Tally(1)
        arrays = [
            NUMPY.from_bits(*as_bits(NUMPY.module.frombuffer(data, "u1"), a.code, (-1,))) for data in (ours, theirs)
        ]
        arrays = list(map(as_numbers, arrays))  # once, since NumPy is slow at narrow floats
        elements = compare_elements(arrays[0], arrays[1], tolerance, operator.eq)
        if elements is not None and (number := count_unequal(elements)):
            first, errors = offset * 8 // bits_of(a.code), largest_errors(elements)
            tally += Tally(number, errors and [Error(size, (first + place[0],)) for size, place in errors])
    return tally


def _describe(checkpoint: Checkpoint, leaf: Stored) -> str:
    return (
        f"{name_of(leaf.code)}{list(leaf.shape)}" if isinstance(leaf, Tensor) else describe(value_of(checkpoint, leaf))
    )


def _explain(tensor: Tensor, tally: Tally, tolerance: Tolerance | None) -> str:
    what = f"{name_of(tensor.code)}{list(tensor.shape)} differs"
    if not has_code(name_of(tensor.code)):
        return f"{what} in its packed bytes"
    text = f"{what} beyond the tolerance" if tolerance else what
    text += f" in {tally.number:,} of {math.prod(tensor.shape):,} elements"
    if tally.errors:
        unravel = NUMPY.module.unravel_index
        absolute, relative = (f"{size:.3g} at {[*map(int, unravel(at, tensor.shape))]}" for size, (at,) in tally.errors)
        text += f"; largest absolute error {absolute}, relative {relative}"
    return text


def _differences(first: Checkpoint, second: Checkpoint, tolerance: Tolerance | None) -> Iterator[tuple[str, str]]:
    tasks = {}
    for name, a in first.leaves.items():
        b = second.leaves.get(name)
        if isinstance(a, Tensor) and isinstance(b, Tensor) and (a.code, a.shape) == (b.code, b.shape):
            tasks[a.name, b.name] = [partial(_compare, a, b, start, tolerance) for start in range(0, a.size, _TASK)]
    keep_temporaries_in_the_heap()
    with progress_bar() as progress:
        tallies = parallel_tree_map(operator.call, tasks, progress=progress)
    for name in sorted(first.leaves | second.leaves, key=naturally):
        a, b = first.leaves.get(name), second.leaves.get(name)  # type: ignore[assignment]
        if a is None or b is None:
            side, checkpoint = ("first", first) if b is None else ("second", second)
            yield name, f"only in the {side}: {_describe(checkpoint, checkpoint.leaves[name])}"
        elif not (isinstance(a, Tensor) or isinstance(b, Tensor)):
            values = value_of(first, a), value_of(second, b)
            yield from ((name, explain(kind, *values, tolerance)) for kind in compare_leaves(*values, tolerance))
        elif not (isinstance(a, Tensor) and isinstance(b, Tensor)):
            yield name, f"{_describe(first, a)} != {_describe(second, b)}"
        elif (a.name, b.name) not in tallies:
            yield from [(name, f"shape {a.shape} != {b.shape}")] * (a.shape != b.shape)
            yield from [(name, f"dtype {name_of(a.code)} != {name_of(b.code)}")] * (a.code != b.code)
        elif (tally := reduce(operator.add, tallies[a.name, b.name], Tally())).number:
            yield name, _explain(a, tally, tolerance)
    if first.record is not None and second.record is not None:
        places = {name: index for index, name in enumerate(second.leaves)}
        pairs = [(index, places[name]) for index, name in enumerate(first.leaves) if name in places]
        for found in statics.disagreements(first.record.nodes, second.record.nodes, pairs, [*first.leaves, *places]):
            owner = first.record.nodes[found.position].get("name")
            yield f"{owner}{f'.{found.field}' if found.field else ''}", f"static data {found.first} != {found.second}"


def run(arguments: argparse.Namespace) -> int:
    tolerance = Tolerance(arguments.rtol, arguments.atol) if arguments.rtol or arguments.atol else None
    status = 0
    with ExitStack() as stack:
        first, second = open_checkpoint(arguments.a, stack), open_checkpoint(arguments.b, stack)
        for name, text in _differences(first, second, tolerance):
            print(inert(f"{name or 'the root'}: {text}"))
            status = 1
    return status
