"""Which leaves `split` cuts, and where their blocks lie."""

import math
import sys
from array import array as stdlib_array
from collections.abc import Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from freetree import _native
from freetree._arrays.facts import is_array, view_key
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.result_memory import NUMPY_API
from freetree._arrays.torch_tensors import TORCH
from freetree._core.registry import Registry
from freetree.parallel._sharing import leaves_within

Array: TypeAlias = np.ndarray[Any, Any]
Index: TypeAlias = slice | tuple[slice, ...]

# A few temporaries of this size stay in the caches. With smaller ones, the calls into NumPy cost more than is gained.
BLOCK_BYTES = 1 << 20
# Narrower elements count as this wide, since their temporaries are usually float32.
NARROWEST = 4
# Other subclasses can hold state that a view does not share, such as a mask that is made on the first write.
CUT_TYPES = (np.ndarray, np.memmap)
_SCALARS = (int, float, complex, str, bytes, np.generic)
_SEQUENCES = (list, tuple, range, stdlib_array)  # what NumPy takes for arrays, though they have no shape
_MOST_AXES = 64


class Blocks:
    """Cuts an array's shape into blocks, which keep every axis, so that any layout can be viewed.

    `order` lists the axes from the outermost in. A block has one index of each of the outer axes, a range of the next,
    and all of the rest.
    """

    __slots__ = ("_axis", "_outer", "_ranges", "_step", "_whole", "count")

    def __init__(self, shape: Sequence[int], order: Sequence[int], depth: int, most: int) -> None:
        """Cut the axis `order[depth]` into ranges of at most `most` indices, and of nearly equal length."""
        self._axis = order[depth]
        self._outer = [(axis, shape[axis]) for axis in reversed(order[:depth])]
        self._step = _divide_up(shape[self._axis], _divide_up(shape[self._axis], most))
        self._ranges = _divide_up(shape[self._axis], self._step)
        self._whole = [slice(None)] * (max(order[: depth + 1]) + 1)
        self.count = self._ranges * math.prod(length for _, length in self._outer)

    def index(self, block: int) -> Index:
        if len(self._whole) == 1:
            return slice(block * self._step, (block + 1) * self._step)
        index = self._whole.copy()
        block, position = divmod(block, self._ranges)
        index[self._axis] = slice(position * self._step, (position + 1) * self._step)
        for axis, length in self._outer:
            block, position = divmod(block, length)
            index[axis] = slice(position, position + 1)
        return tuple(index)

    def corner(self) -> Index:
        """Return a small part that is more than one index thick wherever the array is."""
        cut = [self._axis, *(axis for axis, _ in self._outer)]
        return tuple(slice(2) if axis in cut else whole for axis, whole in enumerate(self._whole))


def axis_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Return the axes as they lie in memory, the outermost first. Those of a broadcast array count as in C's order."""
    order = list(range(len(shape)))
    if all(stride or length == 1 for stride, length in zip(strides, shape, strict=True)):
        order.sort(key=lambda axis: -abs(strides[axis]))
    return order


def _divide_up(a: int, b: int) -> int:
    return -(-a // b)


def _elements_in_block(array: Array) -> int:
    return max(BLOCK_BYTES // max(array.itemsize, NARROWEST), 1)


def seen_by_numpy(array: Any) -> Any:
    """A tensor's layout as that of a NumPy array. For one that cannot be cut, it is no array."""
    if not TORCH.owns(array):
        return array
    from freetree._arrays import tensor_views

    return tensor_views.view_of(array) if NUMPY.is_modern and tensor_views.computes_plainly() else None


def by_rows(arrays: list[Array]) -> Blocks | None:
    """Return blocks of whole rows, or None if the arrays must go whole."""
    first, *_ = arrays = list(map(seen_by_numpy, arrays))
    if any(array.ndim < 2 or len(array) != len(first) for array in arrays):
        return None
    if any(_broadcast_unaligned(a.shape, b.shape) for a, b in combinations(arrays, 2)):
        return None
    most = min(_elements_in_block(array) // max(array.size // len(array), 1) for array in arrays)
    return Blocks(first.shape, [0], 0, max(most, 1))


def _broadcast_unaligned(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Whether the shapes broadcast so that one's first axis meets another axis of the other."""
    return len(a) != len(b) and all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))


def by_elements(arrays: list[Array], in_memory_order: bool) -> Blocks | None:
    """Return blocks that follow the first array's memory, or else its indices. None if the arrays must go whole."""
    arrays = list(map(seen_by_numpy, arrays))
    shape, strides = arrays[0].shape, arrays[0].strides
    if any(array.shape != shape for array in arrays):
        return None
    order = axis_order(shape, strides) if in_memory_order else list(range(len(shape)))
    most, depth = min(map(_elements_in_block, arrays)), len(shape) - 1
    while depth > 0 and shape[order[depth]] <= most:
        most //= shape[order[depth]]
        depth -= 1
    return Blocks(shape, order, depth, most)


def _lengths(argument: Any) -> list[int]:
    """The shape that NumPy would give a sequence, going by its first items."""
    lengths: list[int] = []
    while isinstance(argument, _SEQUENCES) and argument and len(lengths) < _MOST_AXES:
        lengths.append(len(argument[: sys.maxsize]))  # a range can be too long for len
        argument = argument[0]
    return lengths


def cuts_along_a_sequence(blocks: Blocks, array: Array, arguments: Sequence[Any]) -> bool:
    """Whether a list among the arguments may have an item for each index of an axis that is cut.

    Each block would get the whole list, and one that is a single index thick would even broadcast against it.
    """
    lengths = {length for argument in arguments for length in _lengths(argument)}
    block = array[blocks.index(0)].shape if lengths else array.shape
    return any(whole != part and whole in lengths for whole, part in zip(array.shape, block, strict=True))


def _is_large_tensor(value: Any) -> bool:
    view = seen_by_numpy(value) if type(value) in TORCH.plain_classes else None
    return isinstance(view, np.ndarray) and view.size > _elements_in_block(view)


def large_rows(columns: list[list[Any]]) -> list[int]:
    """Return the rows, in ascending order, that have an array above the block size."""
    fewest = BLOCK_BYTES // NARROWEST
    tensors = (
        [row for column in columns for row, x in enumerate(column) if _is_large_tensor(x)]
        if TORCH.is_among(columns)
        else []
    )
    return sorted(
        {*tensors}
        | {
            row
            for column in columns
            for row in _native.large_arrays(NUMPY_API, column, fewest, BLOCK_BYTES)
            if type(value := column[row]) in CUT_TYPES
            and value.ndim
            and (value.nbytes > BLOCK_BYTES or value.size > fewest)
        }
    )


def arrays_among(arguments: Sequence[Any], registry: Registry | None) -> dict[int, Array]:
    """Return the arrays to cut, by their positions. It is empty if cutting them could change what `f` gives."""
    arrays = {}
    for position, argument in enumerate(arguments):
        if type(argument) in CUT_TYPES or (TORCH.owns(argument) and isinstance(seen_by_numpy(argument), np.ndarray)):
            arrays[position] = argument
        elif not isinstance(argument, _SCALARS) and _holds_array(argument, registry):
            return {}
    if any(_overlap(a, b) for a, b in combinations(map(seen_by_numpy, arrays.values()), 2)):
        return {}
    return {position: array for position, array in arrays.items() if array.ndim}


def _holds_array(argument: Any, registry: Registry | None) -> bool:
    return any(
        not isinstance(leaf, _SCALARS) and (is_array(leaf) or hasattr(type(leaf), "__array__"))
        for leaf in (argument, *leaves_within(registry, argument))
    )


def _overlap(a: Array, b: Array) -> bool:
    """Whether writing to a block of one array could change another block of the other, as in `a += a.T`."""
    if not (a.flags.writeable or b.flags.writeable):
        return False
    return np.may_share_memory(a, b, max_work=1000) and view_key(np.asarray(a)) != view_key(np.asarray(b))
