"""Which library an array belongs to."""

from freetree._arrays.adapter import Adapter
from freetree._arrays.jax_arrays import JAX
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.torch_tensors import TORCH

ADAPTERS: dict[str, Adapter] = {adapter.name: adapter for adapter in (NUMPY, TORCH, JAX)}


def adapter_for(template: object) -> Adapter | None:
    """`adapter_of`, which also takes a library's description of an array."""
    return adapter_of(template) or (JAX if JAX.describes(template) else None)


def adapter_of(value: object) -> Adapter | None:
    """The adapter that owns it. None for anything else, such as a NumPy scalar or a pandas column."""
    return NUMPY if NUMPY.owns(value) else TORCH if TORCH.owns(value) else JAX if JAX.owns(value) else None
