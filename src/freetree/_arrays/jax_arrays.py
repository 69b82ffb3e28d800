"""JAX's adapter. JAX's dtypes are NumPy's, apart from those of its random keys."""

from collections.abc import Sequence
from typing import Any

from freetree._arrays.adapter import Adapter, imported
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip


class JaxAdapter(Adapter):
    name, title = "jax", "JAX"

    def owns(self, value: object) -> bool:
        return isinstance(value, imported("jax", "Array"))

    def is_key(self, array: Any) -> bool:
        """Whether it holds typed random keys, whose bits JAX shows only through `jax.random.key_data`."""
        return str(array.dtype).startswith("key<")

    def is_traced(self, array: Any) -> bool:
        return isinstance(array, imported("jax.core", "Tracer"))

    def is_plain(self, array: Any) -> bool:
        return not (self.is_traced(array) or self.is_key(array))

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype)

    def dtype(self, name: str) -> Any:
        return NUMPY.dtype(name)

    def memory(self, array: Any) -> None:
        """JAX does not say how an array is laid out, and nothing can write to one."""

    def bits(self, array: Any) -> Any:
        try:
            return NUMPY.bits(NUMPY.module.asarray(array))
        except (TypeError, RuntimeError) as error:  # traced, deleted, or partly in another process
            raise ValueError(f"it is not a dense array with its data at hand: {clip(str(error), 200)}") from error

    def from_bits(self, bits: Any, dtype: str) -> Any:
        return self.module.device_put(NUMPY.from_bits(bits, dtype))

    def namespace(self, arrays: Sequence[Any]) -> Any:
        return self.module.numpy


JAX = JaxAdapter()
