"""JAX's adapter. JAX's dtypes are NumPy's, apart from those of its random keys."""

from collections.abc import Sequence
from typing import Any

from freetree._arrays.adapter import Adapter, Traits, imported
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

    def describes(self, value: object) -> bool:
        return isinstance(value, imported("jax", "ShapeDtypeStruct"))

    def take_apart(self, array: Any) -> tuple[Any, Traits]:
        if self.is_traced(array):
            raise ValueError("it is not a dense array with its data at hand, but traced; save it outside jax.jit")
        if not self.is_key(array):
            return array, Traits(self.name, weak=array.weak_type)
        random = self.module.random
        if not isinstance(algorithm := random.key_impl(array), str):
            raise ValueError("its random keys have an algorithm that JAX cannot name; save jax.random.key_data of it")
        return random.key_data(array), Traits(self.name, key=algorithm)

    def traits_like(self, template: Any, saved: Traits) -> Traits:
        sharding: Any = template.sharding if getattr(template, "committed", True) else None
        if isinstance(abstract := getattr(sharding, "mesh", None), imported("jax.sharding", "AbstractMesh")):
            # eval_shape has noted only the names of its axes. JAX 0.8.0 has no public way to the mesh itself.
            mesh = (getattr(self.module.sharding, "get_mesh", None) or imported("jax._src.mesh", "get_concrete_mesh"))()
            if not set(abstract.axis_names) <= set(mesh.axis_names):
                raise ValueError("like's sharding names no devices; load under the jax.set_mesh that like was made in")
            sharding = sharding.update(mesh=mesh)
        key = saved.key if self.is_key(template) else None
        if self.is_key(template) and key is None:
            raise ValueError("like has random keys, but the file has numbers; load those, and wrap_key_data them")
        return Traits(self.name, weak=saved.weak, key=key, place=sharding)

    def restore(self, bits: Any, dtype: str, traits: Traits) -> Any:
        jax, numpy, array = self.module, NUMPY.module, NUMPY.from_bits(bits, dtype)
        if (narrow := jax.dtypes.canonicalize_dtype(array.dtype)) != array.dtype:
            with numpy.errstate(over="ignore"):
                if not numpy.array_equal(array.astype(narrow), array, equal_nan=True):
                    raise ValueError(
                        f"JAX would change its {array.dtype} values to fit {narrow}; set jax_enable_x64, or load it as "
                        "a NumPy array and convert that"
                    )
        if traits.key is not None:
            try:
                array = jax.random.wrap_key_data(array, impl=traits.key)
            except TypeError as error:
                raise ValueError(f"it does not hold random keys: {clip(str(error), 200)}") from error
        elif traits.weak and (zeros := jax.lax.full(array.shape, array.dtype.type(0).item())).dtype == narrow:
            array = zeros.at[...].set(array)  # only a Python number makes a weak type, which this keeps
        return jax.device_put(array, traits.place)

    def namespace(self, arrays: Sequence[Any]) -> Any:
        return self.module.numpy


JAX = JaxAdapter()
