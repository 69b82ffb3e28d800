"""Arrays of any library, known by their attributes alone, so that none of those libraries is needed."""

import math
import operator
from collections.abc import Hashable
from typing import Any

from freetree._arrays.adapter import imported
from freetree._arrays.libraries import adapter_of
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH


def is_array(value: Any) -> bool:
    try:
        return not isinstance(value, type) and isinstance(value.shape, tuple) and value.dtype is not None
    except (AttributeError, LookupError, TypeError, ValueError):  # a dict with attribute access raises KeyError
        return False
    except RuntimeError:
        if TORCH.owns(value):  # nested, so it has no one shape
            return False
        raise


def is_sparse(value: Any) -> bool:
    """Whether it is a sparse array of torch's, or one like SciPy's."""
    return bool(TORCH.stored_parts(value)) if TORCH.owns(value) else hasattr(type(value), "tocoo")


def stored_parts(array: Any) -> list[Any]:
    """The dense arrays that a sparse one is kept in, its values first. Nothing for any other value."""
    if TORCH.owns(array):
        return TORCH.stored_parts(array)
    if not hasattr(type(array), "todense") or not is_array(array):
        return []
    if getattr(array, "format", None) in ("dok", "lil"):  # made of Python's objects
        array = array.tocoo()
    names = "data", "indices", "indptr", "offsets"
    parts = [getattr(array, name) for name in names if hasattr(array, name)]
    return [*parts, *getattr(array, "coords", ())] if parts and all(map(is_array, parts)) else []


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def count_elements(array: Any) -> int | None:
    """None if a dimension is unknown or symbolic."""
    try:
        return math.prod(map(operator.index, array.shape))
    except TypeError:
        return None


def count_bytes(value: Any) -> int | None:
    """The size of anything that has `nbytes`, or a shape and a dtype. None if it does not tell.

    A sparse array's is that of the values and indices that it stores.
    """
    if isinstance(value, type):  # such as numpy.float32, whose nbytes is a descriptor
        return None
    if parts := stored_parts(value):
        return sum(count_bytes(part) or 0 for part in parts)
    try:
        size = getattr(value, "nbytes", None)
    except (TypeError, RuntimeError):  # a symbolic shape
        size = None
    if isinstance(size, int | float) or hasattr(type(size), "__index__"):
        return int(size)  # type: ignore[arg-type]
    if getattr(value, "shape", None) is None or getattr(value, "dtype", None) is None:
        return None
    elements, itemsize = count_elements(value), _item_size(value.dtype)
    return None if elements is None or itemsize is None else elements * itemsize


def _item_size(dtype: Any) -> int | None:
    size = getattr(dtype, "itemsize", None)
    if isinstance(size, int):
        return size
    try:  # a name such as "float32", or a scalar class
        return int(NUMPY.module.dtype(dtype).itemsize)
    except (ImportError, TypeError, ValueError, SyntaxError):  # NumPy parses a name that has commas
        return None


def view_key(value: Any) -> Hashable:
    """A key that is equal for NumPy arrays, or torch tensors, that are the same view of the same memory.

    For anything else it is `id(value)`: so too for an empty array, and for a subclass that may hold more than its
    memory does, such as a masked array. A key means something only while its value is alive.
    """
    adapter = adapter_of(value)
    if adapter is None or not adapter.is_plain(value):
        return id(value)
    if (memory := adapter.memory(value)) is None:
        return TORCH.meta_key(value) if adapter is TORCH and value.is_meta and value.numel() else id(value)
    # An axis of length 1 may have any stride.
    steps = tuple(stride for length, stride in zip(memory.shape, memory.strides, strict=True) if length > 1)
    return adapter.name, memory.device, memory.address, value.dtype, memory.shape, steps


def owner_key(value: Any) -> Hashable:
    """A key that is equal for all the NumPy arrays, or torch tensors, that view one allocation. Like `view_key`'s, it
    means something only while its value is alive."""
    if TORCH.owns(value) and TORCH.memory(value) is not None:
        return TORCH.name, value.untyped_storage().data_ptr()
    while NUMPY.owns(value) and NUMPY.owns(value.base):
        value = value.base
    return id(value)


def may_stack_themselves() -> bool:
    return bool(imported("torch", "Tensor"))


def stacks_itself(cls: type) -> bool:
    """Whether it holds tensors and tells `torch.stack` how to stack it, as a TensorDict does, which has a shape."""
    is_tensor = issubclass(cls, imported("torch", "Tensor"))
    return hasattr(cls, "__torch_function__") and hasattr(cls, "shape") and not is_tensor


def has_elements(array: Any) -> bool:
    """False for a mere description of an array, such as JAX's ShapeDtypeStruct."""
    return hasattr(array, "__getitem__") or hasattr(array, "todense")
