"""NumPy's adapter."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from freetree._arrays.adapter import Adapter, Memory, imported
from freetree._base.errors import show

_ADDED = re.compile(r"bfloat16|float[468]_\w{1,20}|u?int[124]")  # NumPy knows these through ml_dtypes


class NumPyAdapter(Adapter):
    name = "numpy"

    def owns(self, value: object) -> bool:
        return isinstance(value, imported("numpy", "ndarray"))

    def is_scalar(self, value: object) -> bool:
        """Whether it is a scalar such as `numpy.float32(1)`, which has a shape and a dtype but is no array."""
        return isinstance(value, imported("numpy", "generic"))

    def is_masked(self, value: object) -> bool:
        return isinstance(value, imported("numpy.ma", "MaskedArray"))

    def is_plain(self, array: Any) -> bool:
        return type(array) is imported("numpy", "ndarray") or type(array) is imported("numpy", "memmap")

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype.name)

    def dtype(self, name: str) -> Any:
        numpy = self.module
        if not _ADDED.fullmatch(name):
            return numpy.dtype(name)
        try:
            return numpy.dtype(getattr(import_module("ml_dtypes"), name))
        except ImportError as error:
            raise ValueError(f"NumPy has no {name} without ml_dtypes ({error}); pip install ml_dtypes") from error
        except AttributeError:
            raise ValueError(f"ml_dtypes has no {show(name)}; is it up to date?") from None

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

    def asarray(self, value: Any) -> Any:
        return self.module.asanyarray(value)

    def stack(self, arrays: Sequence[Any], axis: int) -> Any:
        numpy = self.module
        return (numpy.ma if any(map(self.is_masked, arrays)) else numpy).stack(arrays, axis)  # its own drops a mask


NUMPY = NumPyAdapter()
