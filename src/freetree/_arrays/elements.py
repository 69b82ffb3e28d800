"""Where two arrays of one shape and dtype differ, and by how much.

Plain arrays of any library are compared by NumPy, whose operators neither flush subnormals to zero nor skip missing
values. Arrays that mean more than their numbers, as those with units do, are left to their own operators.
"""

from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from freetree._arrays.facts import dtype_name, is_array, is_sparse
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH

_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__"
_BLOCK = 1 << 15  # elements that are worked on at a time, so that the temporaries stay in the cache


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class Elements(NamedTuple):
    """Two arrays side by side, and a mask of where they differ."""

    a: Any
    b: Any
    unequal: Any
    places: Any = None  # for sparse arrays, which are only their stored elements here: the index of each


@cache
def _has_numpy() -> bool:
    return find_spec("numpy") is not None


def offers_elements(value: Any) -> bool:
    """Whether NumPy can read it as an array, though it may lack a `shape` or a `dtype`."""
    return any(hasattr(type(value), protocol) for protocol in _PROTOCOLS) and _has_numpy()


def to_numpy(array: Any) -> Any:
    if TORCH.owns(array):
        return TORCH.to_numpy(array)
    if hasattr(type(array), "todense"):
        array = array.todense()
    return array if hasattr(type(array), "filled") else NUMPY.module.asarray(array)


def _is_plain(array: Any) -> bool:
    """Whether NumPy's copy of an array would hold all that counts."""
    cls = type(array)
    if TORCH.owns(array):
        return cls.__name__ in ("Tensor", "Parameter") and _has_numpy()
    if hasattr(cls, "__array_function__"):
        return cls.__module__.partition(".")[0] == "numpy"
    if hasattr(cls, "__dlpack__"):
        return not dtype_name(array).startswith("key<")  # JAX does not show the bits of its random keys
    return hasattr(cls, "todense")


def _stored(array: Any) -> tuple[Any, Any]:
    """A sparse array's indices, a row for each stored element, and those elements."""
    if TORCH.owns(array):
        array = array.detach().to_sparse_coo().coalesce()
        return to_numpy(array.indices()).T, to_numpy(array.values())
    array = array.tocoo()
    return NUMPY.module.array(array.coords if hasattr(array, "coords") else (array.row, array.col)).T, array.data


def _line_up_sparse(a: Any, b: Any) -> tuple[Any, Any, Any] | None:
    """Both arrays' elements wherever either stores one, and those places. None if they are stored too differently."""
    numpy = NUMPY.module
    (our_places, ours), (their_places, theirs) = _stored(a), _stored(b)
    if ours.ndim != theirs.ndim or not our_places.shape[1]:
        return None
    places, rows = numpy.unique(numpy.concatenate([our_places, their_places]), axis=0, return_inverse=True)
    sides = numpy.zeros((2, len(places), *ours.shape[1:]), ours.dtype)
    numpy.add.at(sides[0], rows.reshape(-1)[: len(ours)], ours)  # an index that is stored twice holds the sum
    numpy.add.at(sides[1], rows.reshape(-1)[len(ours) :], theirs)
    return sides[0], sides[1], places


def as_numbers(array: Any) -> Any:
    """`array` in a dtype that NumPy does arithmetic in, or None if it does not hold numbers."""
    kind = getattr(array.dtype, "kind", "")
    if kind == "V" or getattr(array.dtype, "isbuiltin", 0) == 2:  # an added dtype, such as bfloat16
        return array.astype("float64") if NUMPY.module.can_cast(array.dtype, "float64") else None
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
    if tolerance and TORCH.owns(a):
        return unequal & ~a.isclose(b, *tolerance)
    if tolerance and (numbers := as_numbers(a)) is not None and unequal.any():
        with NUMPY.module.errstate(all="ignore"):
            return unequal & ~NUMPY.module.isclose(numbers, as_numbers(b), *tolerance)
    return unequal


def _by_numpy(a: Any, b: Any, tolerance: Tolerance | None, same: Callable[[Any, Any], bool]) -> Any:
    numpy = NUMPY.module
    if fields := a.dtype.names:  # field by field, or one NaN would hide the rest of its record
        parts = [_by_numpy(a[field], b[field], tolerance, same) for field in fields]
        return sum(part.any(axis=tuple(range(a.ndim, part.ndim))) for part in parts) > 0
    if hasattr(a, "filled") or hasattr(b, "filled"):  # what is masked in both is equal, and in one is not
        ours, theirs = numpy.ma.getmaskarray(a), numpy.ma.getmaskarray(b)
        return (ours != theirs) | (~ours & _by_numpy(numpy.asarray(a), numpy.asarray(b), tolerance, same))
    if "O" in (a.dtype.kind, b.dtype.kind):
        return ~numpy.fromiter(map(same, a.flat, b.flat), bool, a.size).reshape(a.shape)
    with numpy.errstate(all="ignore"):  # added dtypes warn of comparing NaN
        if a.size <= _BLOCK or not (a.flags.c_contiguous and b.flags.c_contiguous):
            return _by_operators(a, b, tolerance)
        ours, theirs = numpy.asarray(a).reshape(-1), numpy.asarray(b).reshape(-1)
        masks = [_by_operators(ours[block], theirs[block], tolerance) for block in _blocks(a.size)]
    return numpy.concatenate(masks).reshape(a.shape)


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def compare_elements(
    a: Any, b: Any, tolerance: Tolerance | None, same: Callable[[Any, Any], bool], *, plain: bool = False
) -> Elements | None:
    """NaN equals NaN, and `same` compares elements that are objects. With `plain`, only NumPy's copies count.

    None if there is no way to their elements, as for a description of an array.
    """
    places = None
    plain = plain or (_is_plain(a) and _is_plain(b)) or TORCH.owns(a) != TORCH.owns(b)
    if is_sparse(a) and is_sparse(b) and (stored := _line_up_sparse(a, b)):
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


def count_unequal(elements: Elements) -> int:
    mask = elements.unequal
    return int(NUMPY.module.count_nonzero(mask) if NUMPY.is_exact(mask) else mask.sum())  # ten times as fast


class Error(NamedTuple):
    size: float
    place: tuple[int, ...]


def _errors(x: Any, y: Any) -> tuple[Any, Any]:
    """`|x - y|` and `|x - y| / |y|`."""
    numpy = NUMPY.module
    wide = y.astype(numpy.result_type(y, "float64"))
    if x.dtype.kind in "biu" and x.dtype == y.dtype:  # floats would round large ones
        absolute = (numpy.maximum(x, y).astype("uint64") - numpy.minimum(x, y).astype("uint64")).astype("float64")
    else:
        absolute = abs(x - wide)
    return absolute, absolute / abs(wide)


def _largest(errors: Any, absolute: Any, unequal: Any) -> tuple[float, int]:
    """The largest error that is a number, among the unequal elements, and its index. Negative if there is none."""
    numpy = NUMPY.module
    errors = numpy.where(unequal, numpy.fmax(numpy.where(numpy.isinf(absolute), absolute, errors), -1), -1)
    at = errors.argmax()
    return float(errors[at]), at


def largest_errors(elements: Elements) -> list[Error] | None:
    """The largest `|a - b|` and `|a - b| / |b|` of the elements that differ, leaving out those that are not numbers."""
    a, b, unequal, places = elements
    if not (_is_plain(a) and _is_plain(b)) or a.dtype.names:
        return None
    numpy = NUMPY.module
    if hasattr(a, "filled") or hasattr(b, "filled"):
        unequal = unequal & ~(numpy.ma.getmask(a) | numpy.ma.getmask(b))
    ours, theirs, unequal = (numpy.asarray(array).reshape(-1) for array in (a, b, unequal))
    largest = [(-1.0, 0)] * 2
    for block in _blocks(unequal.size):
        if not unequal[block].any():
            continue
        with numpy.errstate(all="ignore"):
            x, y = as_numbers(ours[block]), as_numbers(theirs[block])
            if x is None or y is None:
                return None
            absolute, relative = _errors(x, y)
        for which, errors in enumerate((absolute, relative)):
            if errors.max() <= largest[which][0]:  # as in most blocks, unless they have a NaN
                continue
            size, at = _largest(errors, absolute, unequal[block])
            if size > largest[which][0]:
                largest[which] = size, block.start + at

    def place(index: int) -> tuple[int, ...]:
        found = numpy.unravel_index(index, a.shape)
        return tuple(map(int, found if places is None else (*places[found[0]], *found[1:])))

    return [Error(size, place(index)) for size, index in largest] if largest[0][0] >= 0 else None
