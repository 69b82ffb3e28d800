"""A backend in another process gets copies of the arrays. What `f` writes to those is brought back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from freetree import _native
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH
from freetree.parallel._sharing import find_order, leaves_within

if TYPE_CHECKING:
    from freetree._core.registry import Registry


def arrays_in(row: tuple[Any, ...], registry: Registry | None) -> list[Any]:
    """Return each array among a call's arguments once."""
    classes = NUMPY.array_class, TORCH.array_class
    leaves = (leaf for argument in row for leaf in leaves_within(registry, argument)) if any(classes) else ()
    return list({id(leaf): leaf for leaf in leaves if issubclass(type(leaf), classes)}.values())


def is_read_only(array: Any) -> bool:
    return NUMPY.owns(array) and not array.flags.writeable


def contents(array: Any) -> object:
    """Return a value that is no longer equal once the array has been written to."""
    if NUMPY.owns(array):
        mask = array.mask.tobytes() if NUMPY.is_masked(array) and array.mask.shape else None
        return array.shape, array.dtype, NUMPY.module.asarray(array).tobytes(), mask
    if not TORCH.is_plain(array) or TORCH.memory(array) is None:
        return TORCH.version(array)
    return array.shape, array.dtype, TORCH.to_bytes(array)


def write_back(originals: list[Any], changed: dict[int, Any], result: Any, registry: Registry | None) -> Any:
    """Copy the arrays that one call has changed to their originals, by place. Return its result, with those in it."""
    order = find_order([originals], registry)
    for place, copy in changed.items():
        if order is not None and order.stages[place]:
            raise _refusal("wrote to an array that overlaps another of its arguments")
        if (copy.shape, copy.dtype) != (originals[place].shape, originals[place].dtype):
            raise _refusal("changed the shape or dtype of an array in place")
    for place, copy in changed.items():
        if NUMPY.owns(copy):
            originals[place][...] = copy
        else:
            with TORCH.module.no_grad():
                originals[place].copy_(copy)
    swaps = {id(copy): originals[place] for place, copy in changed.items()}
    if not any(id(leaf) in swaps for leaf in leaves_within(registry, result)):
        return result
    leaves, treedef = _native.flatten(registry, result, None)
    return treedef.unflatten([swaps.get(id(leaf), leaf) for leaf in leaves])


def _refusal(what: str) -> ValueError:
    return ValueError(
        f"f {what}, which cannot be brought back from a backend, where each is a copy; return a new array instead"
    )
