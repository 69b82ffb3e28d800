"""NumPy's arrays as a dtype, a shape and base64 text, and its dtypes by name. Imported only when one comes up."""

import base64
import math
import re
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from freetree._arrays.numpy_arrays import ADDED_DTYPE, NUMPY
from freetree._base.errors import show

# Only dtypes whose bytes are the whole value: no objects, and none of the many other things that NumPy parses.
_CODE = re.compile(r"[<>|](?:[biufcSUV][1-9][0-9]{0,7}|[mM]8(?:\[(?:[1-9][0-9]{0,8})?[A-Za-z]{1,2}\])?)")
_NAMES = {"bool", "float16", "float32", "float64", "complex64", "complex128"}
_NAMES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MOST_AXES, _MOST_NESTING = 32, 3


def _shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is not list or len(shape) > 2 * _MOST_AXES or any(type(n) is not int or n < 0 for n in shape):
        raise ValueError(f"expected a shape of non-negative integers, got {show(shape)}")
    return tuple(shape)


def _description(written: Any, nesting: int = 0) -> Any:
    """Checks a written dtype, and gives it the form of `dtype.descr`."""
    if type(written) is str and ADDED_DTYPE.fullmatch(written):
        NUMPY.dtype(written)  # which imports ml_dtypes
        return written
    if type(written) is str and _CODE.fullmatch(written):
        return written
    parts = written if type(written) is list and nesting < _MOST_NESTING else []
    if parts and all(type(part) is list and len(part) in (2, 3) and type(part[0]) is str for part in parts):
        return [(name, _description(kind, nesting + 1), *map(_shape, shape)) for name, kind, *shape in written]
    raise ValueError(f"the dtype {show(written)} is not one of plain numbers, text, bytes or times")


def _size(description: Any) -> int:
    """The item size, in arithmetic that cannot overflow."""
    if type(description) is str:
        return np.dtype(description).itemsize
    return sum(_size(kind) * math.prod(*shape or [()]) for _, kind, *shape in description)


def _read_dtype(written: Any) -> "np.dtype[Any]":
    description = _description(written)
    try:
        dtype = descr_to_dtype(description) if 0 < _size(description) < 2**30 else None
    except TypeError as error:
        raise ValueError(f"NumPy does not know the dtype {show(written)}; are it and ml_dtypes up to date?") from error
    if dtype is None:
        raise ValueError(f"the items of the dtype {show(written)} are empty or larger than 1 GiB")
    return dtype


def _as_lists(description: Any) -> Any:
    return [*map(_as_lists, description)] if isinstance(description, list | tuple) else description


def _write_dtype(dtype: "np.dtype[Any]") -> Any:
    written = _as_lists(dtype.descr) if dtype.names else dtype.name if ADDED_DTYPE.fullmatch(dtype.name) else dtype.str
    if _read_dtype(written) != dtype:
        raise ValueError(f"the dtype {show(dtype)} would not come back the same")
    return written


def _check_text(array: Any) -> None:
    """NumPy takes any four bytes for a character, and fails only when it is read."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U" and (np.frombuffer(array.tobytes(), array.dtype.str[0] + "u4") > 0x10FFFF).any():
        raise ValueError("the array's data is not text")


def write(value: Any) -> dict[str, Any]:
    """Raises ValueError for a dtype that cannot be stored."""
    array = np.asarray(value)
    dtype = _write_dtype(array.dtype)
    return {"dtype": dtype, "shape": list(array.shape), "data": base64.b64encode(array.tobytes()).decode()}


def read(written: Any) -> Any:
    """Raises ValueError for damage. The data must be all there before anything is allocated."""
    if type(written) is not dict or written.keys() != {"dtype", "shape", "data"} or type(written["data"]) is not str:
        raise ValueError(f"expected an array's dtype, shape and data, got {show(written)}")
    dtype, shape = _read_dtype(written["dtype"]), _shape(written["shape"])
    data = bytearray(base64.b64decode(written["data"], validate=True))
    if max(shape, default=0) >= 2**62 or len(data) != dtype.itemsize * math.prod(shape):
        raise ValueError(f"{len(data)} bytes of data do not fit the shape {show(shape)} and the dtype {dtype}")
    array = np.frombuffer(data, dtype).reshape(shape)
    _check_text(array)
    return array


def read_scalar(written: Any) -> Any:
    array = read(written)
    if array.shape:
        raise ValueError(f"got {show(written)}")
    return array[()]


def find_dtype(name: str) -> "np.dtype[Any]":
    """The dtype with a name such as "float32", or with a code such as "<U8"."""
    return np.dtype(name) if name in _NAMES else _read_dtype(name)


def name_dtype(dtype: "np.dtype[Any]") -> str:
    name = dtype.name if dtype.isnative and dtype.name in _NAMES else _write_dtype(dtype)
    if not isinstance(name, str):
        raise ValueError("a structured dtype has no name; store an empty array of it")
    return name


def name_scalar_class(cls: type) -> str:
    name = cls.__name__.rstrip("_")  # bool_, before NumPy 2
    if (name in _NAMES or ADDED_DTYPE.fullmatch(name)) and find_dtype(name).type is cls:
        return name
    raise ValueError(f"{show(cls)} is not the class of numbers of one size; store a numpy.dtype")
