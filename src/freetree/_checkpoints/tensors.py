"""The arrays of NumPy, torch and JAX, as the bytes of a safetensors file and back. Only NumPy is imported."""

import sys
from typing import Any, NamedTuple

import numpy as np

from freetree._arrays.facts import dtype_name, has_elements
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import clip, show_class

# The header's code for each dtype that all three libraries have, under one name.
_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def _is_a(value: object, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _advice(array: Any) -> str:
    """How to make a plain array of another, and lose nothing that matters."""
    if _is_a(array, "numpy.ma", "MaskedArray"):
        return "save its data and its mask as two arrays"
    if hasattr(type(array), "todense"):
        return "make it dense, or save its values and indices as arrays"
    return "convert it with numpy.asarray" if has_elements(array) or hasattr(array, "__array__") else "it has no data"


def to_memory(array: Any) -> tuple[str, Any]:
    """The dtype's name, and a C-contiguous NumPy array with the shape and the bytes. Raises ValueError."""
    is_torch = _is_a(array, "torch", "Tensor")
    if not (is_torch or _is_a(array, "jax", "Array") or type(array) in (np.ndarray, np.memmap)):
        raise ValueError(f"the {show_class(type(array))} is not a plain array of NumPy, torch or JAX; {_advice(array)}")
    name = array.dtype.name if isinstance(array.dtype, np.dtype) else dtype_name(array)
    if name not in _DTYPES.values():
        advice = "save jax.random.key_data of it" if name.startswith("key<") else "convert the array, or view it as one"
        raise ValueError(f"the dtype {clip(name, 80)} is not one that safetensors has; {advice}")
    try:
        if is_torch:  # as integers, since NumPy may lack the dtype
            same_size = getattr(sys.modules["torch"], f"int{8 * array.dtype.itemsize}")
            array = array.detach().resolve_conj().resolve_neg().view(same_size).numpy(force=True)
        array = np.asarray(array)
    except (TypeError, RuntimeError) as error:  # sparse, traced, deleted, or without data
        raise ValueError(f"it is not a dense array with its data at hand: {clip(str(error), 200)}") from None
    return name, np.asarray(array, array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else None, "C")


def _dtype_in(library: Any, name: str) -> Any:
    if not hasattr(library, name):
        raise ValueError(f"{library.__name__} {library.__version__} has no {name}; upgrade it")
    return getattr(library, name)


class Kind(NamedTuple):
    """What a tensor is loaded as."""

    library: str = "numpy"
    place: Any = None  # a device or a sharding
    is_parameter: bool = False
    requires_grad: bool = False

    def make(self, data: Any, code: str, shape: tuple[int, ...]) -> Any:
        """The array with these bytes, which it may keep. Raises ValueError."""
        if code not in _DTYPES:
            raise ValueError(f"its dtype {code} is packed in less than a byte, which NumPy cannot hold")
        name = _DTYPES[code]
        if self.library == "torch":
            torch = sys.modules["torch"]
            dtype = _dtype_in(torch, name)
            tensor = torch.from_numpy(data.view(f"i{dtype.itemsize}").reshape(shape)).view(dtype).to(self.place)
            grad = self.requires_grad and (dtype.is_floating_point or dtype.is_complex)
            return torch.nn.Parameter(tensor, grad) if self.is_parameter else tensor.requires_grad_(grad)
        array = data.view(NUMPY.dtype(name)).reshape(shape)
        if self.library == "jax":
            return self._to_jax(array)
        return array[()] if self.library == "scalar" else array

    def _to_jax(self, array: Any) -> Any:
        jax = sys.modules["jax"]
        if (dtype := jax.dtypes.canonicalize_dtype(array.dtype)) != array.dtype:
            with np.errstate(over="ignore"):
                if not np.array_equal(array.astype(dtype), array, equal_nan=True):
                    raise ValueError(
                        f"JAX would change its {array.dtype} values to fit {dtype}; set jax_enable_x64, or load it as "
                        "a NumPy array and convert that"
                    )
        return jax.device_put(array, self.place)


def kind_of(like: object) -> Kind:
    """The kind of a template's leaf."""
    leaf: Any = like
    if _is_a(leaf, "torch", "Tensor"):
        device = "cpu" if leaf.is_meta else leaf.device
        return Kind("torch", device, _is_a(leaf, "torch.nn", "Parameter"), leaf.requires_grad)
    if _is_a(leaf, "jax", "Array") or _is_a(leaf, "jax", "ShapeDtypeStruct"):
        return Kind("jax", leaf.sharding if getattr(leaf, "committed", True) else None)
    return Kind("scalar" if isinstance(leaf, np.generic) else "numpy")


def is_scalar(value: object) -> bool:
    """Whether this is one of NumPy's scalars, which have a shape and a dtype but are stored as other values are."""
    return isinstance(value, np.generic)
