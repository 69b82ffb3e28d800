"""Lazy arrays on their way to a backend: they go as references to their files, which the workers map again."""

import errno
from bisect import bisect_right
from operator import attrgetter
from typing import Any

from freetree._arrays.adapter import Adapter, Memory
from freetree._arrays.libraries import ADAPTERS, adapter_of
from freetree._arrays.numpy_arrays import NUMPY
from freetree._checkpoints.disk import Reader, stat_of
from freetree._checkpoints.dtypes import has_code
from freetree._checkpoints.maps import Mapped, Origin, live_maps, map_file
from freetree._checkpoints.sources import CHUNK
from freetree._core.trees import tree_leaves, tree_map

_ADVICE = "the backend's workers must share a file system with this process, and see it under the same paths"


class Reference:
    """A view of a file that `tree_load` has mapped."""

    def __init__(self, mapped: Mapped, adapter: Adapter, array: Any, memory: Memory) -> None:
        self._origin, self._private = mapped.origin, mapped.private
        self._layout = memory.shape, f"u{memory.itemsize}", memory.address - mapped.address, memory.strides
        self._dtype, self._traits = adapter.dtype_name(array.dtype), adapter.take_apart(array)[1]

    def bits(self, private: bool) -> Any:
        path = self._origin.path
        try:
            with Reader(path) as file:
                if Origin.of(file)[1:] != self._origin[1:]:
                    raise ValueError(f"the input {path!r} has been replaced since it was loaded; load it again")
                data = map_file(file, private)
        except FileNotFoundError:
            reason = f"a worker cannot find an input: unless it has been removed, {_ADVICE}"
            raise FileNotFoundError(errno.ENOENT, reason, path) from None
        shape, dtype, offset, strides = self._layout
        return NUMPY.module.ndarray(shape, dtype, data, offset, strides)

    def array(self) -> Any:
        return ADAPTERS[self._traits.library].restore(self.bits(self._private), self._dtype, self._traits)


class Referrer:
    """Knows the maps that are alive when it is made."""

    def __init__(self) -> None:
        self._maps = live_maps()

    def refer(self, leaf: Any) -> Any:
        """A reference if it is a lazy array, and otherwise the leaf."""
        adapter = adapter_of(leaf)
        if adapter is None or not adapter.is_plain(leaf) or (memory := adapter.memory(leaf)) is None:
            return leaf
        before = bisect_right(self._maps, memory.address, key=attrgetter("address"))
        if not before or memory.address >= (mapped := self._maps[before - 1]).address + mapped.origin.size:
            return leaf
        if not has_code(name := adapter.dtype_name(leaf.dtype)) or adapter.dtype(name) != leaf.dtype:  # an odd view
            return leaf
        reference = Reference(mapped, adapter, leaf, memory)
        return leaf if mapped.private and _differ(adapter.bits(leaf), reference.bits(False)) else reference

    def refer_within(self, argument: Any) -> Any:
        if not any(map(adapter_of, tree_leaves(argument))):
            return argument
        return tree_map(self.refer, argument)


def _differ(a: Any, b: Any) -> bool:
    """Whether a private map has been written to."""
    blocks = NUMPY.module.nditer([a, b], ["external_loop", "buffered"], buffersize=CHUNK // 8)
    return any((ours != theirs).any() for ours, theirs in blocks)


def resolve(argument: Any) -> Any:
    if not any(isinstance(leaf, Reference) for leaf in tree_leaves(argument)):
        return argument
    return tree_map(lambda leaf: leaf.array() if isinstance(leaf, Reference) else leaf, argument)


def check_shared(scratch: str) -> None:
    if stat_of(scratch) is None:
        raise FileNotFoundError(errno.ENOENT, f"a worker cannot find the output's folder: {_ADVICE}", scratch)
