"""What `tree_stack` and `tree_ravel` share: joining leaves exactly, and joining small NumPy arrays quickly."""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import count, islice, repeat
from numbers import Number
from typing import Any

from freetree._arrays.adapter import Joining, imported
from freetree._arrays.equality import is_batch
from freetree._arrays.exactness import check_kept
from freetree._arrays.facts import has_elements, is_array
from freetree._arrays.libraries import adapter_of
from freetree._arrays.numpy_arrays import NUMPY, one_of_each_class, units_of
from freetree._arrays.torch_tensors import TORCH
from freetree._native import join_arrays, store_numbers

_WIDE: dict[type, str] = {float: "float64", complex: "complex128"}


def is_numeric(leaf: object) -> bool:
    return isinstance(leaf, Number) or (is_array(leaf) and (has_elements(leaf) or hasattr(leaf, "__array__")))


def _library_of(leaves: Sequence[Any]) -> Joining:
    """What joins these: the library of the first array that is not NumPy's, or else NumPy."""
    for leaf in leaves:
        adapter = adapter_of(leaf)
        if adapter is None and not NUMPY.is_scalar(leaf) and hasattr(leaf, "__array_namespace__"):
            return Joining(leaf.__array_namespace__())
        if adapter is not None and adapter is not NUMPY:
            return adapter
    return NUMPY


def join_exactly(
    leaves: Sequence[Any],
    join: Callable[[Joining, list[Any]], Any],
    part: Callable[[Any, int], Any],
    refusal: Callable[[int, str], str],
) -> tuple[Any, list[Any]]:
    """What `join` makes of the leaves as arrays, and those arrays. Raises ValueError if that changes a value.

    `part(joined, index)` is where a leaf went, and `refusal(index, what became of it)` is the error's message.
    """
    kinds = one_of_each_class(leaves)
    library, units = _library_of(kinds), units_of(leaves[0])
    if any(units_of(leaf) is not None or NUMPY.is_masked(leaf) for leaf in kinds):
        for index, leaf in enumerate(leaves):
            if (own := units_of(leaf)) is not units and (own is None or units is None or own != units):
                raise ValueError(refusal(index, f"its units, {own}, would become {units}"))
            if library is not NUMPY and (own is not None or (NUMPY.is_masked(leaf) and leaf.mask.any())):
                raise ValueError(refusal(index, f"its {'mask' if own is None else 'units'} would be lost"))
    # Converting an array with units may drop them, but NumPy's functions defer to it.
    arrays = list(leaves if units is not None else map(library.asarray, leaves))
    joined = join(library, _on_one_device(arrays, leaves) if library is TORCH else arrays)
    if library is TORCH and TORCH.dtype_name(joined.dtype) in _WIDE.values() and _WIDE.keys() & map(type, kinds):
        # torch has rounded Python's floats to 32 bits, before it saw that the others have 64.
        wide = {cls: TORCH.dtype(name) for cls, name in _WIDE.items()}
        arrays = [TORCH.asarray(leaf, wide.get(type(leaf))) for leaf in leaves]
        joined = join(library, _on_one_device(arrays, leaves))
    check_kept(zip(count(), leaves, repeat(joined.dtype)), partial(part, joined), refusal)
    return joined, arrays


def _on_one_device(tensors: list[Any], leaves: Sequence[Any]) -> list[Any]:
    """The tensors that were made of numbers or NumPy arrays join the first leaf that was a tensor already."""
    device = next(filter(TORCH.owns, leaves)).device
    if device.type == "cpu":
        return tensors
    return [tensor if TORCH.owns(leaf) else tensor.to(device) for tensor, leaf in zip(tensors, leaves, strict=True)]


def as_vector(vector: Any, dtype: Any) -> Any:
    """What an optimiser gives, as an array that can be cast to `dtype`. It may give NumPy's for torch's, or a list."""
    vector = vector if hasattr(vector, "shape") else NUMPY.asarray(vector)
    return TORCH.asarray(vector) if isinstance(dtype, imported("torch", "dtype")) else vector


def cast(arrays: Sequence[Any], dtypes: dict[int, Any]) -> dict[int, Any]:
    """Some of one library's arrays, by index, in other dtypes."""
    if TORCH.owns(arrays[0]):
        return {index: arrays[index].to(dtype) for index, dtype in dtypes.items()}
    with NUMPY.module.errstate(invalid="ignore"):  # a NaN that is cast to an integer gets an error of ours
        return {index: arrays[index].astype(dtype) for index, dtype in dtypes.items()}


def axis_labels(leaf: Any) -> list[Any]:
    """What says which element is which, in an array such as pandas' or xarray's."""
    cls = type(leaf)
    if hasattr(cls, "dims") and hasattr(cls, "indexes"):
        return [(name, leaf.indexes[name].tolist() if name in leaf.indexes else None) for name in leaf.dims]
    return [axis.tolist() for axis in leaf.axes] if hasattr(cls, "axes") and hasattr(cls, "equals") else []


def stack_batches(batches: Sequence[Any], axis: int, refusal: Callable[[int, str], str]) -> Any:
    """Stack objects of such a class. Its own rules make the result's shape, and gather its entries of text."""
    stacked = TORCH.stack(list(batches), axis)
    if not is_batch(stacked):
        return stacked
    axis %= len(stacked.shape)
    for key in stacked.keys(include_nested=True, leaves_only=True):
        if TORCH.owns(entry := stacked.get(key)):
            conversions = zip(count(), (batch.get(key) for batch in batches), repeat(entry.dtype))
            check_kept(conversions, partial(entry.select, axis), refusal)
    return stacked


def join_small(arrays: tuple[Any, ...]) -> tuple[Any, bytes] | None:
    """The elements of NumPy arrays end to end, and their packed shapes. None unless all are small, plain and alike."""
    if type(arrays[0]) is not (ndarray := imported("numpy", "ndarray")):
        return None
    dtype = arrays[0].dtype
    # Others hold references, or NumPy would give the result another byte order or padding.
    plain = not dtype.hasobject and dtype.isnative and dtype.names is None
    empty = imported("numpy", "empty")
    return join_arrays(arrays, ndarray, dtype, dtype.itemsize, empty) if plain and empty and can_join() else None


def join_numbers(numbers: tuple[Any, ...]) -> Any:
    """Python's own numbers as a NumPy vector. None unless all are bools, or floats, or ints of 64 bits."""
    empty, cls = imported("numpy", "empty"), type(numbers[0])
    if not empty or (cls is not float and cls is not int and cls is not bool):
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
    numpy = NUMPY.module
    if not numpy.__version__.startswith(("1.", "2.")):
        return False
    known = numpy.arange(6).reshape(2, 3)
    joined = join_arrays((known,), numpy.ndarray, known.dtype, known.itemsize, numpy.empty)
    return joined is not None and (joined[0].tolist(), *unpack_shapes(joined[1])) == ([0, 1, 2, 3, 4, 5], (2, 3))
