"""One safetensors file. The library writes it and checks its header; the bytes are read here, by their offsets."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, TensorSpec, safe_open, serialize_file

from freetree._base.errors import clip, show
from freetree._checkpoints.disk import Reader, replacing

_MOST_OPENINGS = 1000

# How the files begin that are most often taken for a checkpoint of this kind.
_STRANGERS = {
    rb"\Z": "it is empty",
    rb"PK\x03\x04": "it is a zip archive, as torch.save and numpy.savez write",
    rb"\x80[\x02-\x05]": "it is a pickle",
    rb"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"GGUF": "it is a GGUF file",
    rb"\x89HDF": "it is an HDF5 file",
    rb"\x93NUMPY": "it is a .npy file",
    rb"\x1f\x8b": "it is compressed with gzip",
    rb"\s*<[!?hH]": "it is a web page, perhaps from a download that failed",
    rb'(\xef\xbb\xbf)?\s*{\s*"': 'it is JSON; the name of a shard index must end in ".json"',
}


def _diagnose(file: Reader, error: Exception) -> str:
    start = file.read(64)
    reason = clip(str(error).removeprefix("Error while deserializing header: "), 200)
    if start[8:9] != b"{":
        known = [text for pattern, text in _STRANGERS.items() if re.match(pattern, start)]
        return f"it is not a safetensors file: {known[0] if known else reason}"
    size = os.fstat(file.fileno()).st_size
    if 8 + int.from_bytes(start[:8], "little") > size or "not fully covered" in reason:
        return f"it is truncated or damaged: its {size:,} bytes are not as many as its header says; copy it again"
    return f"its header is damaged: {reason}"


class Tensor(NamedTuple):
    """A tensor that is still on disk."""

    file: "File"
    name: str
    dtype: str  # as the header has it: "F32"
    shape: tuple[int, ...]
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def _read_header(path: str) -> tuple[dict[str, str], list[tuple[str, str, tuple[int, ...]]]]:
    """The metadata, and each tensor's name, dtype and shape. The library has checked that they fill the file so."""
    with safe_open(path, "numpy", backend="pread") as header:
        slices = ((name, header.get_slice(name)) for name in header.offset_keys())
        return header.metadata() or {}, [(name, part.get_dtype(), tuple(part.get_shape())) for name, part in slices]


@cache
def _bits(dtype: str) -> int:
    width = re.search(r"\d+", dtype)
    return int(width[0]) if width else 8  # BOOL


class File:
    """The header of an open file. Its tensors can be read until `stack` closes, whatever then has its path."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        for _ in range(_MOST_OPENINGS):
            self._file = stack.enter_context(Reader(path))
            try:
                self.metadata, entries = _read_header(path)
            except SafetensorError as error:
                raise ValueError(_diagnose(self._file, error)) from None
            if os.path.samestat(os.fstat(self._file.fileno()), os.stat(path)):
                break
            self._file.close()  # a writer replaced it between our opening it and the library's
        else:
            raise ValueError("it was replaced each time that it was opened; load a copy of it")
        self.tensors: dict[str, Tensor] = {}
        end = 8 + int.from_bytes(self._file.read(8), "little")
        for name, dtype, shape in entries:
            start, end = end, end + math.prod(shape) * _bits(dtype) // 8
            self.tensors[name] = Tensor(self, name, dtype, shape, start, end)

    @cached_property
    def _map(self) -> Any:
        with self._file:  # the map has a descriptor of its own, and there may be hundreds of shards
            return np.memmap(self._file, np.uint8, "r")

    def view(self, tensor: Tensor) -> Any:
        """The tensor's bytes, as a read-only map. A file is either viewed or read."""
        return self._map[tensor.start : tensor.end]

    def read(self, tensor: Tensor, offset: int, into: memoryview) -> None:
        """Fill `into` from this offset in the tensor's bytes. Threads may do so at once."""
        while into:
            if not (count := self._file.read_at(tensor.start + offset, into)):
                raise ValueError(f"the file was truncated while {show(tensor.name)} was being read")
            offset, into = offset + count, into[count:]


def write(path: str, tensors: Mapping[str, tuple[str, Any]], metadata: dict[str, str]) -> None:
    """Replace `path` in one step. Each tensor is a dtype's name and a C-contiguous array with its shape and bytes."""
    specs = {
        name: TensorSpec(dtype=dtype, shape=array.shape, data_ptr=array.ctypes.data, data_len=array.nbytes)
        for name, (dtype, array) in tensors.items()
    }
    with replacing(path) as draft:
        try:
            serialize_file(specs, draft, metadata)
        except SafetensorError as error:
            if found := re.search(r"([^:]*) \(os error (\d+)\)", str(error)):
                code = int(found[2])
                raise OSError(code, found[1].strip(), None, code) from None  # Windows takes errno from the last
            raise ValueError(str(error)) from None
