"""An open checkpoint: its leaves by flat name, and how they become arrays and values."""

import operator
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

from freetree._arrays.adapter import PLAIN, Traits
from freetree._arrays.jax_arrays import JAX
from freetree._arrays.libraries import ADAPTERS
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH
from freetree._base.errors import show
from freetree._checkpoints.dtypes import WHOLE_BYTES, as_bits
from freetree._checkpoints.reader import Tensor
from freetree._checkpoints.record import KEY, Record, Value
from freetree._checkpoints.shards import open_any
from freetree.parallel import parallel_tree_map

Stored: TypeAlias = Tensor | Value

_TINY, _PIECE = 2**12, 2**23  # bytes: too few to hand to another thread, and the most that one reads at a time
_BATCH = 2**28  # bytes that are read ahead, so that a checkpoint that is bound for a GPU need not fit in the host


class Checkpoint:
    """A file, an index or a folder, open until `stack` closes. Only the headers have been read.

    Attributes:
        leaves: What it holds, by flat name.
        aliases: More names, which count only where a template asks for them.
        record: The record that `leaves` follow, if there is one.
        mismatch: How its tensors differ from its record's, if another tool has changed them.
    """

    def __init__(self, path: str, stack: ExitStack) -> None:
        tensors, self.metadata, notes, text = open_any(path, stack)
        self.record = self._values = None if text is None else Record(text)
        self.mismatch: str | None = None
        recorded: dict[str, Stored] = {}
        if self.record is None:
            # The writers of safetensors and huggingface_hub note in this way each tied name that they leave out.
            recorded = {name: tensors[at] for name, at in notes.items() if at in tensors}
        else:
            for name, leaf in self.record.leaves.items():
                if isinstance(leaf, Value):
                    recorded[name] = leaf
                elif leaf[0] in tensors:
                    recorded[name] = tensors[leaf[0]].with_traits(leaf[1])
            named = {leaf[0] for leaf in self.record.leaves.values() if not isinstance(leaf, Value)}
            if (odd := min(named.symmetric_difference(tensors), default=None)) is not None:
                self.record, self.mismatch = None, f"{show(odd)} has been {'added' if odd in tensors else 'removed'}"
        self.leaves: dict[str, Stored] = dict(sorted(tensors.items())) if self.record is None else recorded
        self.aliases = {name: recorded[name] for name in sorted(recorded.keys() - self.leaves.keys())}

    def check_unchanged(self) -> None:
        if self.mismatch is not None:
            raise ValueError(
                f"its tensors are not those that tree_save wrote: {self.mismatch}. To load them as anyone's, pass "
                f"like= or rename={{}}; or have the tool that changed the file drop the metadata {KEY!r}"
            )

    def value(self, leaf: Value) -> Any:
        assert self._values is not None
        return self._values.value(leaf)

    def load(self, wanted: Sequence[Stored], lazy: bool) -> list[Any]:
        """Each leaf, with the traits that it has here. A tensor that is asked for twice in one way is one object."""
        results: list[Any] = [None] * len(wanted)
        firsts: dict[tuple[str, Traits], int] = {}
        tensors, ties = {}, []
        for index, leaf in enumerate(wanted):
            if isinstance(leaf, Value):
                results[index] = self.value(leaf)
            elif (first := firsts.setdefault((leaf.name, leaf.traits), index)) == index:
                tensors[index] = leaf
            else:
                ties.append((index, first))
        for (index, tensor), data in zip(tensors.items(), (_map if lazy else _read)(tensors.values()), strict=True):
            try:
                results[index] = _make(tensor, data, lazy)
            except ValueError as error:
                raise ValueError(f"the tensor {show(tensor.name)} cannot be read: {error}") from None
        for index, first in ties:
            results[index] = results[first]
        return results


def in_library(leaf: Stored, library: str) -> Stored:
    """What `library=` makes of a leaf. Only JAX has random keys, so those stay as they were."""
    if isinstance(leaf, Value) or library == "saved" or leaf.traits.key is not None:
        return leaf
    return leaf.with_traits(PLAIN if library == NUMPY.name else Traits(library, weak=leaf.traits.weak))


def _make(tensor: Tensor, data: Any, lazy: bool) -> Any:
    library = tensor.traits.library
    if tensor.traits is PLAIN and tensor.code in WHOLE_BYTES and not (lazy and data.flags.writeable):
        return data.view(NUMPY.dtype(WHOLE_BYTES[tensor.code])).reshape(tensor.shape)  # the usual case, quickly
    if lazy and library != TORCH.name and tensor.traits.key is None:
        if library == JAX.name:
            raise ValueError("JAX cannot map a file; leave out lazy=True, or load it as a NumPy array")
        if tensor.code == "F4":
            raise ValueError("its dtype F4 is packed, which only torch can map; leave out lazy=True")
        data.flags.writeable = False
    bits, dtype = as_bits(data, tensor.code, tensor.shape, pairs=library == TORCH.name)
    try:
        return ADAPTERS[library].restore(bits, dtype, tensor.traits)
    except ImportError as error:
        error.add_note(f"while loading the tensor {show(tensor.name)}")
        raise


def _map(tensors: Collection[Tensor]) -> Iterator[Any]:
    private = any(tensor.traits.library == TORCH.name for tensor in tensors)
    return (tensor.view(private) for tensor in tensors)


def _read(tensors: Collection[Tensor]) -> Iterator[Any]:
    """Each tensor's bytes, in an array of their own. Most of the cost is page faults, which threads can share."""
    batch, pieces, size = [], [], 0
    for count, tensor in enumerate(tensors, 1):
        batch.append(data := NUMPY.module.empty(tensor.size, "u1"))
        if tensor.size <= _TINY:
            tensor.read(0, data.data)
        else:
            pieces += [partial(tensor.read, at, data.data[at : at + _PIECE]) for at in range(0, tensor.size, _PIECE)]
        size += tensor.size
        if size >= _BATCH or count == len(tensors):
            if size > _PIECE:
                parallel_tree_map(operator.call, pieces)
            else:
                for piece in pieces:
                    piece()
            yield from batch
            batch, pieces, size = [], [], 0
