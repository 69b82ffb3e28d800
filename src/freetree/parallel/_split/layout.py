"""The order in which the axes of a result lie in memory, as `f` would have had them for whole arrays.

A block's result shows that order, except for an axis along which the block is one index thick.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from freetree._arrays.libraries import adapter_of
from freetree._arrays.torch_tensors import TORCH
from freetree.parallel._split.blocks import Array, Index, axis_order, seen_by_numpy


def order_of(part: Any) -> list[int]:
    """Return the axes of an array of any library, the outermost first."""
    strides = _strides_of(part)
    return list(range(len(part.shape))) if strides is None else axis_order(part.shape, strides)


def _strides_of(part: Any) -> Sequence[int] | None:
    memory = adapter.memory(part) if (adapter := adapter_of(part)) else None
    return None if memory is None else memory.strides


def hides_order(part: Any, shape: Sequence[int], arguments: Sequence[Array]) -> bool:
    """Whether a block's result leaves the order of a whole one, of this shape, in doubt."""
    thin = [axis for axis, length in enumerate(shape) if length > 1 == part.shape[axis]]
    if not thin or sum(length > 1 for length in shape) < 2 or (strides := _strides_of(part)) is None:
        return False
    # Where nothing hints at another order, it is C's. A thin axis of a new array still has a stride that tells.
    inner = [strides[axis] for axis in range(thin[0], len(shape)) if part.shape[axis] > 1]
    inside_out = 0 < strides[thin[0]] <= max(inner, default=0)
    return inside_out or not all(_is_ascending(array) for array in (part, *arguments))


def _is_ascending(array: Any) -> bool:
    axes = [axis for axis in order_of(array) if array.shape[axis] > 1]
    return axes == sorted(axes)


def seems_contiguous(block: Array, whole: Array) -> bool:
    """Whether the block is contiguous in an order in which the whole is not, so that `f` may wrongly keep it."""
    ours, theirs = seen_by_numpy(block).flags, seen_by_numpy(whole).flags
    return bool(ours.c_contiguous > theirs.c_contiguous or ours.f_contiguous > theirs.f_contiguous)


def miniature(whole: Any, corner: Index) -> Any:
    """Return a copy of a corner of the array, with the same order of axes, and contiguous only if the array is."""
    part, order = whole[corner], order_of(whole)
    if TORCH.owns(whole):
        gaps = 1 if seen_by_numpy(whole).flags.forc else 2
        spaced = part.detach().new_empty([*(part.shape[axis] for axis in order), gaps])[..., 0]
        return spaced.permute(np.argsort(order).tolist()).copy_(part)
    if whole.flags.forc:
        return part.copy("C" if whole.flags.c_contiguous else "F")
    if not whole.flags.writeable:
        return part
    spaced = np.empty([*(part.shape[axis] for axis in order), 2], part.dtype)[..., 0].transpose(
        np.argsort(order).tolist()
    )
    spaced[...] = part
    return spaced
