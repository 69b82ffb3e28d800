"""One safetensors file. The library writes it and checks its header; the bytes are read here, by their offsets."""

import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from safetensors import SafetensorError, TensorSpec, safe_open, serialize_file

from freetree._base.errors import clip
from freetree._base.signals import reraise_from_handler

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


def open_regular(path: str, stack: ExitStack) -> BinaryIO:
    """The file, open until `stack` closes. A pipe is refused without waiting for its writer."""
    file = stack.enter_context(open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        raise ValueError("it is not a regular file")
    return file


def _diagnose(file: BinaryIO, error: Exception) -> str:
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


class File:
    """The header of an open file. Its tensors can be read until `stack` closes, whatever then has its path."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        while True:
            self._file = open_regular(path, stack)
            try:
                with safe_open(path, "numpy", backend="pread") as header:
                    self.metadata: dict[str, str] = header.metadata() or {}
                    entries = {name: header.get_tensor_meta(name) for name in header.keys()}  # noqa: SIM118
            except SafetensorError as error:
                raise ValueError(_diagnose(self._file, error)) from None
            if os.path.samestat(os.fstat(self._file.fileno()), os.stat(path)):
                break
            self._file.close()  # a writer replaced it between our opening it and the library's
        base = 8 + int.from_bytes(self._file.read(8), "little")
        self.tensors = {
            name: Tensor(self, name, entry.dtype, tuple(entry.shape), *(base + at for at in entry.data_offsets))
            for name, entry in entries.items()
        }

    @cached_property
    def _map(self) -> Any:
        return np.memmap(self._file, np.uint8, "r")

    def read(self, tensor: Tensor, lazy: bool) -> Any:
        """The tensor's bytes, as an array of their own or as a read-only map."""
        if lazy:
            return self._map[tensor.start : tensor.end]
        # Page faults cost more than the copy. A free-threaded Python's allocator reuses pages that were just freed;
        # elsewhere NumPy's, which asks for huge pages, is the quicker.
        size, done = tensor.end - tensor.start, 0
        data = np.frombuffer(bytearray(size), np.uint8) if "t" in sys.abiflags else np.empty(size, np.uint8)
        while done < size:
            if not (count := os.preadv(self._file.fileno(), [data[done:].data], tensor.start + done)):
                raise ValueError("the file was truncated while it was being read")
            done += count
        return data


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _serialize(path: str, tensors: Mapping[str, tuple[str, Any]], metadata: dict[str, str]) -> None:
    specs = {
        name: TensorSpec(dtype=dtype, shape=array.shape, data_ptr=array.ctypes.data, data_len=array.nbytes)
        for name, (dtype, array) in tensors.items()
    }
    try:
        serialize_file(specs, path, metadata)
    except SafetensorError as error:
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        raise ValueError(str(error)) from None


def write(path: str, tensors: Mapping[str, tuple[str, Any]], metadata: dict[str, str]) -> None:
    """Replace `path` in one step. Each tensor is a dtype's name and a C-contiguous array with its shape and bytes."""
    old = os.stat(path) if os.path.exists(path) else None
    if old and not stat.S_ISREG(old.st_mode):
        raise ValueError("it is not a regular file; give the name of the file to write")
    folder = os.path.dirname(path) or os.curdir
    try:
        # A folder, so that the library's own temporary file is inside it too.
        scratch = tempfile.mkdtemp(".partial", f".{os.path.basename(path)[:40]}.", folder)
        try:
            draft = os.path.join(scratch, "draft")
            with open(draft, "x") as probe:  # the library's files are private, whatever the umask
                mode = stat.S_IMODE((old or os.fstat(probe.fileno())).st_mode)
            os.unlink(draft)
            _serialize(draft, tensors, metadata)
            _sync(draft)
            with suppress(PermissionError):  # a file system without modes
                os.chmod(draft, mode)
            os.replace(draft, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        if error.errno is None:  # not the system's, but perhaps a signal handler's
            raise
        raise OSError(error.errno, error.strerror, path) from None
    try:
        _sync(folder)
    except OSError as error:  # not every folder can be synced, and the file is already in place
        reraise_from_handler(error)
