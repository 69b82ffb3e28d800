"""NumPy's adapter."""

import re
import sys
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

from freetree._arrays.adapter import Adapter, Memory, Traits, imported
from freetree._base.errors import show_class

ADDED_DTYPE = re.compile(r"bfloat16|float[468]_\w{1,20}|u?int[124]")  # NumPy knows these through ml_dtypes


class NumPyAdapter(Adapter):
    name, title = "numpy", "NumPy"

    def owns(self, value: object) -> bool:
        return isinstance(value, imported("numpy", "ndarray"))

    def is_exact(self, value: object) -> bool:
        """Whether it is an array, and of no subclass."""
        return type(value) is imported("numpy", "ndarray")

    def is_scalar(self, value: object) -> bool:
        """Whether it is a scalar such as `numpy.float32(1)`, which has a shape and a dtype but is no array."""
        return isinstance(value, imported("numpy", "generic"))

    def is_dtype(self, value: object) -> bool:
        return isinstance(value, imported("numpy", "dtype"))

    def is_dtype_class(self, value: object) -> bool:
        return value is imported("numpy", "dtype")

    def is_scalar_class(self, value: object) -> bool:
        return isinstance(value, type) and issubclass(value, imported("numpy", "generic"))

    def is_masked(self, value: object) -> bool:
        return isinstance(value, imported("numpy.ma", "MaskedArray"))

    def is_plain(self, array: Any) -> bool:
        return self.is_exact(array) or type(array) is imported("numpy", "memmap")

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype.name)

    def dtype(self, name: str) -> Any:
        numpy = self.module
        if not ADDED_DTYPE.fullmatch(name):
            return numpy.dtype(name)
        try:
            ml_dtypes = import_module("ml_dtypes")
        except ImportError as error:
            raise ValueError(f"NumPy has no {name} without ml_dtypes ({error}); pip install ml_dtypes") from error
        if not hasattr(ml_dtypes, name):
            raise ValueError(f"ml_dtypes {ml_dtypes.__version__} has no {name}; upgrade it")
        return numpy.dtype(getattr(ml_dtypes, name))

    @property
    def array_class(self) -> Any:
        """For `issubclass`. It is `()` until NumPy has been imported."""
        return imported("numpy", "ndarray")

    @cached_property
    def is_modern(self) -> bool:
        """Whether it is NumPy 2, whose layout of arrays the engine knows, and whose rules for scalars a trace needs."""
        return sys.modules.get("numpy") is not None and self.module.__version__.startswith("2.")

    @property
    def c_api(self) -> object:
        """The capsule with NumPy's table of functions."""
        return imported("numpy._core._multiarray_umath", "_ARRAY_API") or imported(
            "numpy.core._multiarray_umath", "_ARRAY_API"
        )

    def memory(self, array: Any) -> Memory | None:
        if not array.size:
            return None
        address, read_only = array.__array_interface__["data"]
        return Memory("cpu", address, array.shape, array.strides, array.itemsize, not read_only)

    def bits(self, array: Any) -> Any:
        dtype = array.dtype
        if dtype.hasobject or dtype.itemsize not in (1, 2, 4, 8):
            raise ValueError(f"no integer holds an element of {dtype}")
        array = self.module.asarray(array, None if dtype.isnative else dtype.newbyteorder("="))
        return array.view(f"u{dtype.itemsize}")

    def from_bits(self, bits: Any, dtype: str) -> Any:
        return bits.view(self.dtype(dtype))

    def take_apart(self, array: Any) -> tuple[Any, Traits]:
        if not self.is_plain(array):
            masked = self.is_masked(array)
            advice = "save its data and its mask as two arrays" if masked else "convert it with numpy.asarray"
            raise ValueError(f"the {show_class(type(array))} is not a plain array; {advice}")
        return super().take_apart(array)

    def namespace(self, arrays: Sequence[Any]) -> Any:
        masked = any(map(self.is_masked, one_of_each_class(arrays)))
        return self.module.ma if masked else self.module  # whose own functions drop a mask

    def asarray(self, value: Any, dtype: Any = None) -> Any:
        return self.module.asanyarray(value, dtype)

    def ravel(self, arrays: Sequence[Any]) -> Any:
        flats = [array.reshape(-1) for array in arrays]  # a numpy.matrix keeps two axes
        return self.namespace(arrays).concatenate([flat if flat.ndim == 1 else flat.A1 for flat in flats])


def one_of_each_class(values: Sequence[Any]) -> list[Any]:
    return list(dict(zip(map(type, values), values, strict=True)).values())


def units_of(array: Any) -> Any:
    """The units of an array such as Pint's or Astropy's, or else None."""
    cls = type(array)
    if not hasattr(cls, "__array_function__"):
        return None
    return array.units if hasattr(cls, "units") else array.unit if hasattr(cls, "unit") else None


NUMPY = NumPyAdapter()
