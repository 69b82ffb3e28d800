"""Memory maps of checkpoint files, and which file each is of, so that their arrays can travel as references."""

import mmap
import os
import sys
import weakref
from io import FileIO
from typing import Any, NamedTuple

from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.forks import unlock_after_fork

# Without it, Linux refuses a private map that is larger than memory. Python names it only from 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


class Origin(NamedTuple):
    """A file as it was when it was mapped. The device is left out, since each machine has its own number for it."""

    path: str
    size: int
    inode: int
    modified: int

    @classmethod
    def of(cls, file: FileIO) -> "Origin":
        status = os.fstat(file.fileno())
        return cls(os.path.realpath(file.name), status.st_size, status.st_ino, status.st_mtime_ns)


class Mapped(NamedTuple):
    address: int
    origin: Origin
    private: bool


class _Maps(dict[weakref.ref[mmap.mmap], Mapped]):
    """Those that are alive."""


_maps = _Maps()
unlock_after_fork(_maps)


def map_file(file: FileIO, private: bool) -> Any:
    """A file's bytes, read-only. A tensor cannot be that, so torch gets a `private` map, which keeps its writes."""
    numpy = NUMPY.module
    if not private:
        data = numpy.memmap(file, "u1", "r")
        memory = data.base
    else:
        if sys.platform == "win32":
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        else:
            memory = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | _NO_RESERVE)
        data = numpy.frombuffer(memory, "u1")
    forget, exiting = _maps.pop, sys.is_finalizing
    key = weakref.ref(memory, lambda dead: exiting() or forget(dead, None))
    _maps[key] = Mapped(data.__array_interface__["data"][0], Origin.of(file), private)
    return data


def live_maps() -> list[Mapped]:
    """In order of address."""
    return sorted(mapped for key, mapped in _maps.copy().items() if key() is not None)
