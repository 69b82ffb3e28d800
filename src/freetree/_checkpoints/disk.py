"""Opening a file that another may replace, and replacing one that another may have open."""

import os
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


def patiently(call: Callable[[], T]) -> T:
    for pause in _PAUSES if _WINDOWS else ():
        with suppress(PermissionError):
            return call()
        time.sleep(pause)
    return call()


def _open_at_once(path: str, flags: int) -> int:
    return patiently(lambda: os.open(path, flags | getattr(os, "O_NONBLOCK", 0)))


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


@contextmanager
def about(path: str) -> Iterator[None]:
    """Puts the file's name into the system's errors, which lack it when they come from a descriptor."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = path
        raise


class if_possible:
    """Passes over the system's refusals, but not over the TimeoutError of a signal handler.

    On Python 3.12 a generator that swallowed the error would stay in a cycle with it, and so hold its callers' trees.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno is not None


def sync_file(path: str) -> None:
    """Windows syncs only what is open for writing, and could not remove a file whose descriptor Ctrl-C had leaked."""
    with about(path):
        file = FileIO(path, "r+")
        try:
            os.fsync(file.fileno())
        finally:
            file.close()


def sync_folder(path: str) -> None:
    with if_possible():  # not every system can
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace(draft: str, path: str) -> None:
    try:
        patiently(lambda: os.replace(draft, path))
    except PermissionError as error:
        if _WINDOWS:
            advice = "if a program has the file open, or a tree from lazy=True maps it, close or drop that"
            error.strerror = f"{error.strerror} ({advice})"
            error.filename = draft
        raise


def unlink(path: str) -> None:
    with suppress(FileNotFoundError):
        patiently(lambda: os.unlink(path))


def stat_of(path: str) -> os.stat_result | None:
    """None if nothing is there. `os.path.exists` would also pass over a signal handler's TimeoutError."""
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def is_folder(path: str) -> bool:
    return (found := stat_of(path)) is not None and stat.S_ISDIR(found.st_mode)


def is_at(file: FileIO, path: str) -> bool:
    """Whether an open file is still the one with this name."""
    return (found := stat_of(path)) is not None and os.path.samestat(os.fstat(file.fileno()), found)


def remove_folder(folder: str) -> None:
    """Remove a folder of files, as far as that is possible. A worker that was given up for lost may still add one."""
    with if_possible():
        for name in os.listdir(folder):
            with if_possible():
                os.unlink(os.path.join(folder, name))
        os.rmdir(folder)


def thoroughly(work: Callable[[], object], finish: Callable[[], object]) -> None:
    """Call `work`, and then `finish` whatever happens. That is called again if Ctrl-C may have cut it short."""
    try:
        try:
            work()
        finally:
            finish()
    except BaseException:
        finish()
        raise
