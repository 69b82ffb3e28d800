"""Where two arrays of one shape and dtype differ, and by how much.

Plain arrays of any library are compared by NumPy, whose operators neither flush subnormals to zero nor skip missing
values. Arrays that mean more than their numbers, as those with units do, are left to their own operators.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from freetree._base.arrays import dtype_name, is_array
from freetree._base.shutdown import allow_imports

_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__"
_BLOCK = 1 << 15  # elements whose errors are worked out at a time, so that the temporaries stay in the cache


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class Elements(NamedTuple):
    """Two arrays side by side, and a mask of where they differ."""

    a: Any
    b: Any
    unequal: Any
    places: Any = None  # for sparse arrays, which are only their stored elements here: the index of each


def _numpy() -> Any:
    allow_imports()
    import numpy

    return numpy


def _is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_sparse(array: Any) -> bool:
    return "sparse" in str(array.layout) if _is_tensor(array) else hasattr(type(array), "tocoo")


@cache
def _has_numpy() -> bool:
    return find_spec("numpy") is not None


def offers_elements(value: Any) -> bool:
    """Whether NumPy can read it as an array, though it may lack a `shape` or a `dtype`."""
    return any(hasattr(type(value), protocol) for protocol in _PROTOCOLS) and _has_numpy()


def to_numpy(array: Any) -> Any:
    if _is_tensor(array):
        array = array.detach()
        array = array.dequantize() if array.is_quantized else array.to_dense()
        narrow = array.is_floating_point() and array.element_size() < 4 and dtype_name(array) != "float16"
        return (array.float() if narrow else array).numpy(force=True)  # NumPy has no bfloat16; widening is exact
    if hasattr(type(array), "todense"):
        array = array.todense()
    return array if hasattr(type(array), "filled") else _numpy().asarray(array)


def _is_plain(array: Any) -> bool:
    """Whether NumPy's copy of an array would hold all that counts."""
    cls = type(array)
    if _is_tensor(array):
        return cls.__name__ in ("Tensor", "Parameter") and _has_numpy()
    if hasattr(cls, "__array_function__"):
        return cls.__module__.partition(".")[0] == "numpy"
    if hasattr(cls, "__dlpack__"):
        return not dtype_name(array).startswith("key<")  # JAX does not show the bits of its random keys
    return hasattr(cls, "todense")


def _stored(array: Any) -> tuple[Any, Any]:
    """A sparse array's indices, a row for each stored element, and those elements."""
    if _is_tensor(array):
        array = array.detach().to_sparse_coo().coalesce()
        return to_numpy(array.indices()).T, to_numpy(array.values())
    array = array.tocoo()
    return _numpy().array(array.coords if hasattr(array, "coords") else (array.row, array.col)).T, array.data


def _line_up_sparse(a: Any, b: Any) -> tuple[Any, Any, Any] | None:
    """Both arrays' elements wherever either stores one, and those places. None if they are stored too differently."""
    numpy = _numpy()
    (our_places, ours), (their_places, theirs) = _stored(a), _stored(b)
    if ours.ndim != theirs.ndim or not our_places.shape[1]:
        return None
    places, rows = numpy.unique(numpy.concatenate([our_places, their_places]), axis=0, return_inverse=True)
    sides = numpy.zeros((2, len(places), *ours.shape[1:]), ours.dtype)
    numpy.add.at(sides[0], rows.reshape(-1)[: len(ours)], ours)  # an index that is stored twice holds the sum
    numpy.add.at(sides[1], rows.reshape(-1)[len(ours) :], theirs)
    return sides[0], sides[1], places


def _as_numbers(array: Any) -> Any:
    """`array` in a dtype that NumPy does arithmetic in, or None if it does not hold numbers."""
    kind = getattr(array.dtype, "kind", "")
    if kind == "V" or getattr(array.dtype, "isbuiltin", 0) == 2:  # an added dtype, such as bfloat16
        return array.astype("float64") if _numpy().can_cast(array.dtype, "float64") else None
    if kind == "f" and array.dtype.itemsize < 4:  # a difference could overflow, and a tolerance underflow
        return array.astype("float64")
    return array if kind in tuple("biufc") else None


def _by_operators(a: Any, b: Any, tolerance: Tolerance | None) -> Any:
    """The mask, or None if these arrays' `==` is not elementwise."""
    ours, theirs = a == a, b == b  # false at NaN
    if not (is_array(ours) and is_array(theirs)):
        return None
    if not is_array(equal := a == b):  # they cannot be compared, as metres and seconds cannot
        return ours | ~ours
    if dtype_name(equal) != "bool":
        raise TypeError(f"== gives {dtype_name(equal)} elements, which may be neither true nor false")
    unequal = ~equal & (ours | theirs)
    if tolerance and _is_tensor(a):
        return unequal & ~a.isclose(b, *tolerance)
    if tolerance and (numbers := _as_numbers(a)) is not None and unequal.any():
        with _numpy().errstate(all="ignore"):
            return unequal & ~_numpy().isclose(numbers, _as_numbers(b), *tolerance)
    return unequal


def _by_numpy(a: Any, b: Any, tolerance: Tolerance | None, same: Callable[[Any, Any], bool]) -> Any:
    numpy = _numpy()
    if fields := a.dtype.names:  # field by field, or one NaN would hide the rest of its record
        parts = [_by_numpy(a[field], b[field], tolerance, same) for field in fields]
        return sum(part.any(axis=tuple(range(a.ndim, part.ndim))) for part in parts) > 0
    if hasattr(a, "filled") or hasattr(b, "filled"):  # what is masked in both is equal, and in one is not
        ours, theirs = numpy.ma.getmaskarray(a), numpy.ma.getmaskarray(b)
        return (ours != theirs) | (~ours & _by_numpy(numpy.asarray(a), numpy.asarray(b), tolerance, same))
    if "O" in (a.dtype.kind, b.dtype.kind):
        return ~numpy.fromiter(map(same, a.flat, b.flat), bool, a.size).reshape(a.shape)
    with numpy.errstate(all="ignore"):  # added dtypes warn of comparing NaN
        return _by_operators(a, b, tolerance)


def compare_elements(
    a: Any, b: Any, tolerance: Tolerance | None, same: Callable[[Any, Any], bool], *, plain: bool = False
) -> Elements | None:
    """NaN equals NaN, and `same` compares elements that are objects. With `plain`, only NumPy's copies count.

    None if there is no way to their elements, as for a description of an array.
    """
    places = None
    plain = plain or (_is_plain(a) and _is_plain(b)) or _is_tensor(a) != _is_tensor(b)
    if _is_sparse(a) and _is_sparse(b) and (stored := _line_up_sparse(a, b)):
        a, b, places = stored
    elif not plain and (unequal := _by_operators(a, b, tolerance)) is not None:
        return Elements(a, b, unequal)
    elif not all(offers_elements(array) or _is_plain(array) for array in (a, b)):
        return None
    shape = tuple(a.shape) if is_array(a) else None
    a, b = to_numpy(a), to_numpy(b)
    if a.shape != b.shape or shape not in (None, a.shape):
        raise TypeError("their == is not elementwise, and NumPy cannot read their elements")
    return Elements(a, b, _by_numpy(a, b, tolerance, same), places)


class Error(NamedTuple):
    size: float
    place: tuple[int, ...]


def _errors(x: Any, y: Any) -> tuple[Any, Any]:
    """`|x - y|` and `|x - y| / |y|`, with -1 where they are not numbers."""
    numpy = _numpy()
    with numpy.errstate(all="ignore"):
        if x.dtype.kind in "biu" and x.dtype == y.dtype:  # floats would round large ones
            absolute = (numpy.maximum(x, y).astype("uint64") - numpy.minimum(x, y).astype("uint64")).astype("float64")
        else:
            absolute = abs(x.astype(numpy.result_type(x, "float64")) - y)
        relative = absolute / abs(y.astype(numpy.result_type(y, "float64")))
    relative[numpy.isinf(absolute)] = numpy.inf
    return numpy.fmax(absolute, -1), numpy.fmax(relative, -1)


def largest_errors(elements: Elements) -> list[Error] | None:
    """The largest `|a - b|` and `|a - b| / |b|` of the elements that differ, leaving out those that are not numbers."""
    a, b, unequal, places = elements
    if not (_is_plain(a) and _is_plain(b)) or a.dtype.names:
        return None
    numpy = _numpy()
    unequal = unequal & ~(numpy.ma.getmask(a) | numpy.ma.getmask(b))
    ours, theirs, unequal = (numpy.asarray(array).reshape(-1) for array in (a, b, unequal))
    largest = [(-1.0, 0)] * 2
    for start in range(0, unequal.size, _BLOCK):
        if not (indices := start + numpy.flatnonzero(unequal[start : start + _BLOCK])).size:
            continue
        x, y = _as_numbers(ours[indices]), _as_numbers(theirs[indices])
        if x is None or y is None:
            return None
        for which, errors in enumerate(_errors(x, y)):
            if errors[at := errors.argmax()] > largest[which][0]:
                largest[which] = float(errors[at]), indices[at]

    def place(index: int) -> tuple[int, ...]:
        found = numpy.unravel_index(index, a.shape)
        return tuple(map(int, found if places is None else (*places[found[0]], *found[1:])))

    return [Error(size, place(index)) for size, index in largest] if largest[0][0] >= 0 else None
