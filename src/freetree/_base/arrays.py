"""Arrays of any library, known by their attributes alone, so that none of those libraries is imported."""

import math
import operator
from typing import Any


def is_array(value: Any) -> bool:
    try:
        return not isinstance(value, type) and isinstance(value.shape, tuple) and value.dtype is not None
    except Exception:  # not only AttributeError: a dict with attribute access raises KeyError
        return False


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def count_elements(array: Any) -> int | None:
    """None if a dimension is unknown or symbolic."""
    try:
        return math.prod(map(operator.index, array.shape))
    except TypeError:
        return None


def count_bytes(array: Any) -> int | None:
    """None if the array does not tell."""
    try:
        return operator.index(array.nbytes)
    except (AttributeError, TypeError, RuntimeError):  # a description of an array, or a sparse tensor
        elements, itemsize = count_elements(array), getattr(array.dtype, "itemsize", None)
        return elements * itemsize if elements is not None and isinstance(itemsize, int) else None


def has_elements(array: Any) -> bool:
    """False for a mere description of an array, such as JAX's ShapeDtypeStruct."""
    return hasattr(array, "__getitem__")


def _tensor_to_numpy(array: Any) -> Any:
    if not hasattr(array, "detach"):
        return array
    narrow = array.is_floating_point() and array.dtype.itemsize < 4  # NumPy has no bfloat16; widening is exact
    return (array.float() if narrow else array).numpy(force=True)


def unequal_elements(a: Any, b: Any) -> Any:
    """Where two arrays of one shape and dtype differ, as an array, or a bool if they have no elements to compare.

    NaN equals NaN.
    """
    if hasattr(a, "detach") != hasattr(b, "detach"):  # torch's operators do not mix with other libraries' arrays
        a, b = _tensor_to_numpy(a), _tensor_to_numpy(b)
    if fields := getattr(a.dtype, "names", None):  # field by field, or one NaN would hide the rest of its record
        parts = [unequal_elements(a[field], b[field]) for field in fields]
        return sum(part.any(axis=tuple(range(a.ndim, part.ndim))) for part in parts) > 0
    unequal = (a != b) & ((a == a) | (b == b))
    if hasattr(unequal, "filled"):  # masked arrays: what is masked in both is equal, and in one is not
        return unequal.filled(False) | (getattr(a, "mask", False) != getattr(b, "mask", False))
    return unequal
