"""What `tree_stack` and `tree_ravel` share: choosing an array library, and joining small NumPy arrays quickly."""

import struct
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from numbers import Number
from typing import Any

from freetree._arrays.facts import has_elements, is_array, is_tensor
from freetree._base.shutdown import allow_imports
from freetree._native import join_arrays, store_numbers


def is_numeric(leaf: object) -> bool:
    return isinstance(leaf, Number) or (is_array(leaf) and (has_elements(leaf) or hasattr(leaf, "__array__")))


def import_numpy() -> Any:
    try:
        allow_imports()
        import numpy
    except ImportError as missing:
        raise ImportError("making arrays of numbers needs NumPy: pip install 'freetree[numpy]'") from missing
    return numpy


def library_of(leaves: Iterable[Any]) -> Any:
    """The module that joins these: that of the first array that is not NumPy's, or else NumPy."""
    jax, numpy = sys.modules.get("jax"), sys.modules.get("numpy")  # which another thread may still be importing
    library = None
    for leaf in {type(leaf): leaf for leaf in leaves}.values():
        if is_tensor(leaf):
            return sys.modules["torch"]
        if jax is not None and isinstance(leaf, getattr(jax, "Array", ())):  # a random key does not tell its namespace
            return jax.numpy
        if numpy is not None and isinstance(leaf, (getattr(numpy, "ndarray", ()), getattr(numpy, "generic", ()))):
            # numpy's own functions would drop a mask.
            library = numpy.ma if type(leaf) is not numpy.ndarray and numpy.ma.isMaskedArray(leaf) else library
        elif hasattr(leaf, "__array_namespace__"):
            return leaf.__array_namespace__()
    return library or import_numpy()


def as_arrays(library: Any, leaves: Iterable[Any]) -> list[Any]:
    """The leaves as that library's arrays, with gradients and subclasses kept."""
    convert = getattr(library, "as_tensor", None) or getattr(library, "asanyarray", library.asarray)
    return list(map(convert, leaves))


def join_small(arrays: tuple[Any, ...]) -> tuple[Any, bytes] | None:
    """The elements of NumPy arrays end to end, and their packed shapes. None unless all are small, plain and alike."""
    numpy = sys.modules.get("numpy")
    if numpy is None or type(arrays[0]) is not getattr(numpy, "ndarray", None):
        return None
    dtype = arrays[0].dtype
    # Others hold references, or NumPy would give the result another byte order or padding.
    plain = not dtype.hasobject and dtype.isnative and dtype.names is None
    return join_arrays(arrays, numpy.ndarray, dtype, dtype.itemsize, numpy.empty) if plain and can_join() else None


def join_numbers(numbers: tuple[Any, ...]) -> Any:
    """Python's own numbers as a NumPy vector. None unless all are bools, or floats, or ints of 64 bits."""
    empty, cls = getattr(sys.modules.get("numpy"), "empty", None), type(numbers[0])
    if empty is None or (cls is not float and cls is not int and cls is not bool):
        return None
    vector = empty(len(numbers), cls)
    return vector if store_numbers(numbers, cls, vector) else None


def pack_shape(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"{1 + len(shape)}n", len(shape), *shape)


def unpack_shapes(packed: bytes) -> Iterator[tuple[int, ...]]:
    numbers = (number for (number,) in struct.iter_unpack("n", packed))
    return (tuple(islice(numbers, ndim)) for ndim in numbers)


@cache
def can_join() -> bool:
    """Whether this NumPy keeps an array's fields where `join_arrays` reads them, as releases 1 and 2 do."""
    numpy = import_numpy()
    if not numpy.__version__.startswith(("1.", "2.")):
        return False
    known = numpy.arange(6).reshape(2, 3)
    joined = join_arrays((known,), numpy.ndarray, known.dtype, known.itemsize, numpy.empty)
    return joined is not None and (joined[0].tolist(), *unpack_shapes(joined[1])) == ([0, 1, 2, 3, 4, 5], (2, 3))
