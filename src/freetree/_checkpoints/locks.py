"""Locks between processes, which the system lets go of when their holder dies."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable
from io import FileIO

from freetree._checkpoints.disk import if_possible, is_at, patiently, thoroughly, unlink

_holding = threading.local()

if sys.platform == "win32":
    import msvcrt

    def try_lock(file: FileIO) -> bool:
        return False  # so a killed writer's drafts are left for the user

    def _lock(file: FileIO) -> bool:
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        except OSError as error:
            if error.errno != errno.EINVAL:  # a file system without locks
                raise
        return True

    def _acquire(path: str, files: list[FileIO]) -> None:
        patiently(lambda: files.extend(map(FileIO, [path], "a")))  # it cannot be opened while it is being removed
        while not _lock(files[-1]):
            time.sleep(0.01)

    def _release(path: str, files: list[FileIO]) -> None:
        """Windows removes no file that is open, so this one stays for as long as another holds it or waits for it."""
        for file in files:
            file.close()
        with if_possible():
            os.unlink(path)

else:
    import fcntl

    def try_lock(file: FileIO) -> bool:
        with if_possible():
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _lock(file: FileIO, mode: int = 0) -> bool:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | mode)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):  # a file system without locks
                raise
        return True

    def _acquire(path: str, files: list[FileIO]) -> None:
        while not (files and is_at(files[-1], path)):  # its last holder may have removed it while we waited
            files.extend(map(FileIO, [path], "a"))  # in one step, which Ctrl-C cannot come between
            _lock(files[-1])

    def _release(path: str, files: list[FileIO]) -> None:
        """Removes the file unless another holds it, wherever `_acquire` or this was interrupted."""
        while files:
            with if_possible():
                if not files[-1].closed:
                    if _lock(files[-1], fcntl.LOCK_NB) and is_at(files[-1], path):
                        unlink(path)
                    fcntl.flock(files[-1], fcntl.LOCK_UN)  # closing would not do it, if a fork has the descriptor too
            files[-1].close()
            files.pop()


def with_lock(path: str, work: Callable[[], object]) -> None:
    """Call `work` while no other thread or process does so with this path, where a file stands meanwhile."""
    if getattr(_holding, "path", None) == (real := os.path.realpath(path)):
        raise RuntimeError("this thread is already saving there; have the signal handler set a flag, and save later")
    files: list[FileIO] = []
    outer = getattr(_holding, "path", None)

    def locked() -> None:
        _holding.path = real
        _acquire(path, files)
        work()

    def release() -> None:
        _release(path, files)
        _holding.path = outer

    thoroughly(locked, release)
