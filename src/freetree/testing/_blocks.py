"""Cutting a call's arrays as `split` would, but at any size: a test's are small, and prove nothing whole."""

from array import array as stdlib_array
from collections.abc import Sequence
from itertools import combinations, pairwise, product
from typing import Any, TypeAlias

from freetree import Registry, tree_leaves
from freetree._arrays.facts import is_array
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH

Index: TypeAlias = tuple[slice, ...]

_BLOCKS = 3  # a first, a middle and a last
_MOST_AXES = 64


def can_be_cut(value: Any) -> bool:
    if NUMPY.owns(value):
        return NUMPY.is_plain(value) and bool(value.ndim)
    if not (TORCH.owns(value) and TORCH.is_plain(value)) or (value.requires_grad and TORCH.module.is_grad_enabled()):
        return False
    return bool(value.ndim) and value.device.type == "cpu"


def own_copy(leaf: Any) -> Any:
    """A copy of an array that `f` may work on in place, with the same order of axes in memory."""
    if NUMPY.owns(leaf):
        return leaf.copy(order="K")
    is_copied = TORCH.owns(leaf) and TORCH.is_plain(leaf) and (can_be_cut(leaf) or not leaf.requires_grad)
    return TORCH.dressed_as(leaf.detach().clone(), leaf) if is_copied else leaf


def _holds_array(value: Any, registry: Registry | None) -> bool:
    try:
        leaves = tree_leaves(value, registry=registry)
    except (RecursionError, TypeError, ValueError):  # is_leaf may be there since this cannot be flattened
        return True
    arrays = (leaf for leaf in (value, *leaves) if is_array(leaf) or hasattr(type(leaf), "__array__"))
    return any(getattr(array, "shape", None) != () for array in arrays)


def _lengths(value: Any) -> set[int]:
    """The lengths of the axes that NumPy would see in a sequence."""
    found = set()
    for _ in range(_MOST_AXES):
        if not isinstance(value, list | tuple | range | stdlib_array) or not value:
            break
        found.add(len(value))
        value = value[0]
    return found


def _rows_line_up(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    broadcast = all(m == n or 1 in (m, n) for m, n in zip(a[::-1], b[::-1], strict=False))
    return a[0] == b[0] and (len(a) == len(b) or not broadcast)


def _axes(arrays: list[Any], split: str, in_order: bool) -> list[int]:
    """The axes that may be cut, from the outermost in."""
    first, shapes = arrays[0], [tuple(array.shape) for array in arrays]
    if split == "rows":
        aligned = min(map(len, shapes)) > 1 and all(_rows_line_up(a, b) for a, b in combinations(shapes, 2))
        return [0] if aligned else []
    if len(set(shapes)) > 1:
        return []
    strides = first.strides if NUMPY.owns(first) else first.stride()
    return sorted(range(first.ndim), key=lambda axis: 0 if in_order else -abs(strides[axis]))


def find_blocks(arguments: Sequence[Any], split: str, in_order: bool, registry: Registry | None) -> list[Index]:
    """Where the blocks of a call's arrays lie. There are none if `split` would pass even large ones whole."""
    arrays = [argument for argument in arguments if can_be_cut(argument)]
    others = [argument for argument in arguments if not can_be_cut(argument)]
    if not arrays or 0 in arrays[0].shape or any(_holds_array(other, registry) for other in others):
        return []
    shape, count = arrays[0].shape, 1
    ranges = [[slice(None)] for _ in (shape if split == "elements" else shape[:1])]
    for axis in _axes(arrays, split, in_order):
        if count >= _BLOCKS or (parts := min(shape[axis], _BLOCKS)) == 1:
            continue
        if any(shape[axis] in _lengths(other) for other in others):  # such as one mean for each channel
            return []
        ranges[axis] = [slice(*ends) for ends in pairwise(shape[axis] * n // parts for n in range(parts + 1))]
        count *= parts
    return list(product(*ranges)) if count > 1 else []
