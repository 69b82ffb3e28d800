"""Reading one safetensors file. The library checks its header; the bytes are read here, by their offsets."""

import os
import re
from contextlib import ExitStack
from typing import Any, NamedTuple

from freetree._arrays.adapter import PLAIN, Traits
from freetree._base.errors import clip, show
from freetree._checkpoints.disk import Reader, is_at
from freetree._checkpoints.dtypes import Shape, count_bytes
from freetree._checkpoints.maps import map_file

MOST_OPENINGS = 1000
RESTLESS = "it was replaced each time that it was opened; load a copy of it"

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


def _read_header(path: str, file: Reader) -> tuple[dict[str, str], list[tuple[str, str, Shape]]]:
    """The metadata, and each tensor's name, dtype and shape. The library has checked that they fill the file so."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy", backend="pread") as header:
            slices = ((name, header.get_slice(name)) for name in header.offset_keys())
            return header.metadata() or {}, [(name, part.get_dtype(), tuple(part.get_shape())) for name, part in slices]
    except SafetensorError as error:
        raise ValueError(_diagnose(file, error)) from None


class _Source:
    """An open file. It is either mapped or read."""

    def __init__(self, file: Reader) -> None:
        self.file = file
        self._map: Any = None

    def map(self, private: bool) -> Any:
        if self._map is None:
            with self.file:  # the map has a descriptor of its own, and there may be hundreds of shards
                self._map = map_file(self.file, private)
        return self._map


class Tensor(NamedTuple):
    """A tensor that is still on disk."""

    source: _Source
    name: str
    code: str  # its dtype, as the header has it: "F32"
    shape: Shape
    start: int
    size: int  # in bytes
    traits: Traits = PLAIN

    def with_traits(self, traits: Traits) -> "Tensor":
        return self if traits == self.traits else self._replace(traits=traits)

    def view(self, private: bool = False) -> Any:
        """The bytes as a memory map, which is read-only unless it is `private`."""
        return self.source.map(private)[self.start : self.start + self.size]

    def read(self, offset: int, into: memoryview) -> None:
        """Fill `into` from this offset in the bytes. Threads may do so at once."""
        while into:
            if not (count := self.source.file.read_at(self.start + offset, into)):
                raise ValueError(f"the file was truncated while {show(self.name)} was being read")
            offset, into = offset + count, into[count:]


class File(NamedTuple):
    metadata: dict[str, str]
    tensors: dict[str, Tensor]


def open_file(path: str, stack: ExitStack) -> File:
    """Read the header. The tensors can be read until `stack` closes, whatever then has the file's path."""
    for _ in range(MOST_OPENINGS):
        file = stack.enter_context(Reader(path))
        metadata, entries = _read_header(path, file)
        if is_at(file, path):
            break
        file.close()  # a writer replaced it between our opening it and the library's
    else:
        raise ValueError(RESTLESS)
    source, tensors, start = _Source(file), {}, 8 + int.from_bytes(file.read(8), "little")
    for name, code, shape in entries:
        tensors[name] = Tensor(source, name, code, shape, start, count_bytes(code, shape))
        start += tensors[name].size
    return File(metadata, tensors)
