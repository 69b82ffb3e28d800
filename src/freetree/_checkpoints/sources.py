"""What is to become a tensor in a file."""

from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from freetree._arrays.adapter import Adapter, Traits
from freetree._arrays.facts import has_elements, is_array, view_key
from freetree._arrays.libraries import adapter_of
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show_class
from freetree._checkpoints import dtypes
from freetree._checkpoints.dtypes import Shape

CHUNK = 2**22  # bytes that are written at a time
_SMALL = 2**14  # bytes that are quicker to copy than to view


class Source:
    """A tensor's entry in a header. Each subclass has the bytes somewhere, or sees that they get written."""

    spool: Any = None  # a `Spool` with the bytes, or with the first of them

    def __init__(self, code: str, shape: Shape, traits: Traits) -> None:
        self.code, self.shape, self.traits = code, shape, traits
        self.size = dtypes.count_bytes(code, shape)

    def tie(self) -> Hashable:
        """Sources for which this is equal are stored once."""
        return id(self)

    def chunks(self) -> Iterable[Any]:
        """The bytes in order, as buffers, each of which is good only until the next."""
        return () if self.spool is None else self.spool.chunks()


class InMemory(Source):
    def __init__(self, adapter: Adapter, array: Any, code: str, shape: Shape, traits: Traits, tie: Hashable) -> None:
        super().__init__(code, shape, traits)
        self._adapter, self.array, self._tie = adapter, array, tie

    def tie(self) -> Hashable:
        return self._tie

    def chunks(self) -> Iterable[Any]:
        if self.size <= _SMALL and self._adapter is NUMPY and self.array.dtype.isnative and self.code != "F4":
            return [self.array.tobytes()]
        return self._views()

    def _views(self) -> Iterator[Any]:
        bits = self._adapter.bits(self.array)
        if bits.nbytes > self.size:  # 4-bit floats, with a byte each
            bits = dtypes.pack(bits)
        if not bits.flags.c_contiguous:
            flags = ["external_loop", "buffered", "zerosize_ok"]
            yield from NUMPY.module.nditer(bits, flags, [["readonly", "contig"]], order="C", buffersize=CHUNK // 8)
            return
        flat, step = bits.reshape(-1), CHUNK // bits.itemsize
        yield from (flat[start : start + step] for start in range(0, flat.size, step))


def is_stored_as_tensor(leaf: Any) -> bool:
    """NumPy's scalars have a shape and a dtype too, but are stored as other values are."""
    return adapter_of(leaf) is not None or (is_array(leaf) and not NUMPY.is_scalar(leaf))


@lru_cache(64, typed=True)
def _dtype_name(adapter: Adapter, dtype: Any) -> str:
    return adapter.dtype_name(dtype)  # which takes NumPy longer than writing a small array does


def source_of(array: Any) -> InMemory:
    """Raises ValueError for an array that a tensor cannot stand for."""
    if (adapter := adapter_of(array)) is None:
        if hasattr(type(array), "todense"):
            advice = "make it dense, or save its values and indices as arrays"
        else:
            readable = has_elements(array) or hasattr(array, "__array__")
            advice = "convert it with numpy.asarray" if readable else "it has no data"
        raise ValueError(f"the {show_class(type(array))} is not a plain array of NumPy, torch or JAX; {advice}")
    plain, traits = adapter.take_apart(array)
    code, shape = dtypes.in_header(_dtype_name(adapter, plain.dtype), tuple(plain.shape))
    return InMemory(adapter, plain, code, shape, traits, view_key(array))
