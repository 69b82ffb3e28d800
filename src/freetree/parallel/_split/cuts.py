"""The step of a plan that cuts calls on large arrays into blocks.

A call that is cut becomes several rows, each a run of neighbouring blocks. No row waits for another.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from freetree._arrays.result_memory import keep_temporaries_in_the_heap
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import KeyPath
from freetree._core.registry import Registry
from freetree._native import UNFINISHED, job_stopped
from freetree.parallel._split.blocks import (
    Array,
    Blocks,
    arrays_among,
    by_elements,
    by_rows,
    cuts_along_a_sequence,
    large_rows,
)
from freetree.parallel._split.results import Joiner

# A map's blocks are shared between about this many rows. More would balance the load no better, and each has a cost.
MOST_ROWS = 128 * (os.cpu_count() or 1)


class Cut:
    """One call of `f`, in blocks.

    To be combined, the blocks' values meet in pairs, up a binary tree over their numbers. A row is a whole subtree of
    that. So how they are grouped depends neither on the length of rows nor on which thread ran which, and few values
    wait at a time.
    """

    passes = 1

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: list[Any],
        arrays: dict[int, Array],
        blocks: Blocks,
        row_length: int,
        finish: Joiner | Callable[[Any, Any], Any],
    ) -> None:
        """`arrays` are the arguments to cut, by position. `row_length`, in blocks, is a power of two."""
        self._f, self._arguments, self._arrays, self._blocks = f, arguments, list(arrays.items()), blocks
        self._joiner = finish if isinstance(finish, Joiner) else None
        self._combine: Callable[[Any, Any], Any] = _nothing if isinstance(finish, Joiner) else finish
        self._row_length, self.rows = row_length, -(-blocks.count // row_length)
        self._waiting: dict[tuple[int, int], list[Any]] = {}  # by level and number: the first of a pair to arrive
        self._failures: list[object] = []
        self._alone: Callable[[], Any] = nullcontext
        if any(map(TORCH.owns, arrays.values())):
            from freetree._arrays.tensor_views import one_thread

            self._alone = one_thread

    def run(self, row: int, *_: object) -> Any:
        """Run a row's blocks. Of the rows that fail, only the first raises, as a call fails only once."""
        try:
            with self._alone():
                value = self._run_blocks(row * self._row_length)
                return value if value is UNFINISHED else self._rise(row, value)
        except Exception:
            self._failures.append(this := object())
            self._joiner = None  # which frees the half-filled result
            self._waiting.clear()
            if self._failures[0] is this:
                raise
            return UNFINISHED

    def _run_blocks(self, start: int) -> Any:
        f, arrays, index_of, combine = self._f, self._arrays, self._blocks.index, self._combine
        joiner, failures, arguments = self._joiner, self._failures, self._arguments.copy()
        values: list[Any] = []  # of ever smaller subtrees
        for number in range(start, min(start + self._row_length, self._blocks.count)):
            if failures or job_stopped():
                return UNFINISHED
            index = index_of(number)
            for position, whole in arrays:
                arguments[position] = whole[index]
            if joiner is not None:
                joiner.add(number, index, arguments, f(*arguments))
                continue
            values.append(f(*arguments))
            while number & 1 and len(values) > 1:
                values[-2:] = [combine(values[-2], values[-1])]
                number >>= 1
        while len(values) > 1:
            values[-2:] = [combine(values[-2], values[-1])]
        return values[0] if values else None

    def _rise(self, number: int, value: Any) -> Any:
        """Take a row's value up the tree, until it is the first of a pair to arrive, or is the call's result."""
        width = self.rows
        while width > 1:
            if number ^ 1 < width:
                pair, mine = (width, number // 2), [value]
                other = self._waiting.setdefault(pair, mine)
                if other is mine or self._failures:
                    return UNFINISHED
                self._waiting.pop(pair, None)
                value = self._combine(other[0], value) if number % 2 else self._combine(value, other[0])
            number, width = number // 2, (width + 1) // 2
        joiner, self._joiner = self._joiner, None  # A stream keeps no result that it has yielded.
        return value if joiner is None else joiner.result()


def _nothing(left: None, right: None) -> None:
    return None


def find_cuts(
    columns: list[list[Any]],
    how: Callable[[int], tuple[str, Callable[..., Any]] | None],
    combine: Callable[[Any, Any], Any] | None,
    paths_of: Callable[[list[int]], list[KeyPath]],
    registry: Registry | None,
) -> dict[int, Cut]:
    """Return the calls to cut. For one that may be, `how` gives the `split` and the function to call."""
    found = []
    for call in large_rows(columns):
        arguments = [column[call] for column in columns]
        if (chosen := how(call)) and (arrays := arrays_among(arguments, registry)):
            split, f = chosen
            wholes = list(arrays.values())
            blocks = by_rows(wholes) if split == "rows" else by_elements(wholes, in_memory_order=combine is None)
            if blocks is not None and blocks.count > 1 and not cuts_along_a_sequence(blocks, wholes[0], arguments):
                found.append((call, split, f, arguments, arrays, blocks))
    if not found:
        return {}
    keep_temporaries_in_the_heap()
    row_length = 1 << (sum(blocks.count for *_, blocks in found) // MOST_ROWS).bit_length()
    cuts = {}
    for (call, split, f, arguments, arrays, blocks), path in zip(
        found, paths_of([call for call, *_ in found]), strict=True
    ):
        finish = Joiner(f, arguments, arrays, blocks, split, path, registry) if combine is None else combine
        cuts[call] = Cut(f, arguments, arrays, blocks, row_length, finish)
    return cuts
