"""Opening a file that another may replace, and replacing one that another may have open."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import TypeVar

T = TypeVar("T")

# Windows cannot replace a file that is open, if only by a virus scanner, nor open one that is being replaced.
_WINDOWS = os.name == "nt"
_PAUSES = [0.001 * 2**step for step in range(11)]  # two seconds in all


def _patiently(call: Callable[[], T]) -> T:
    for pause in _PAUSES if _WINDOWS else ():
        with suppress(PermissionError):
            return call()
        time.sleep(pause)
    return call()


def _open_at_once(path: str, flags: int) -> int:
    return _patiently(lambda: os.open(path, flags | getattr(os, "O_NONBLOCK", 0)))


class Reader(FileIO):
    """A regular file, which threads may read at once. A pipe is refused without waiting for its writer."""

    def __init__(self, path: str) -> None:
        super().__init__(path, opener=_open_at_once)
        self._seeking = threading.Lock()
        if not stat.S_ISREG(os.fstat(self.fileno()).st_mode):
            self.close()
            raise ValueError("it is not a regular file")

    def read_at(self, offset: int, into: memoryview) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.fileno(), [into], offset)
        with self._seeking:
            self.seek(offset)
            return self.readinto(into)


def _sync(path: str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unless_the_systems(error: BaseException) -> None:
    if getattr(error, "errno", None) is None:  # such as a signal handler's TimeoutError
        raise error


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Gives a name to write to. If the block succeeds, that file is synced and takes the place of `path`."""
    old = None
    with suppress(FileNotFoundError):
        old = os.stat(path)
    if old and not stat.S_ISREG(old.st_mode):
        raise ValueError("it is not a regular file; give the name of the file to write")
    folder, name = os.path.split(os.path.join(os.curdir, path))
    # A folder, so that the writer's own temporary file is inside it too. Not mkdtemp's: on Windows, what is made in
    # that stays private wherever it is moved.
    scratch = os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.partial")
    draft = os.path.join(scratch, "draft")
    try:
        os.mkdir(scratch)
        with open(draft, "xb") as probe:  # the writer may make its file private, whatever the umask
            mode = stat.S_IMODE((old or os.fstat(probe.fileno())).st_mode)
        os.unlink(draft)
        yield draft
        _sync(draft, os.O_RDWR)  # Windows syncs only what is open for writing
        with suppress(PermissionError):  # a file system without modes
            os.chmod(draft, mode)
        _patiently(lambda: os.replace(draft, path))
    except OSError as error:
        if error.errno is None:  # not the system's, but perhaps a signal handler's
            raise
        reason = error.strerror
        if _WINDOWS and old and isinstance(error, PermissionError):
            reason = f"{reason} (if a program has the file open, or a tree from lazy=True maps it, close or drop that)"
        raise OSError(error.errno, reason, path) from None
    finally:
        shutil.rmtree(scratch, onerror=lambda _call, _path, failure: _unless_the_systems(failure[1]))
    try:
        _sync(folder, os.O_RDONLY)
    except OSError as error:  # not every system can sync a folder, and the file is already in place
        _unless_the_systems(error)
