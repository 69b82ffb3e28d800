"""One thread of a crew. It is a real one even after gevent's patching, as an executor's workers are."""

import _thread
import os
import threading
from _queue import SimpleQueue  # gevent replaces the one in `queue`
from collections.abc import Callable

from freetree.parallel._pool import threads_are_green, unpatched_thread_module

CAN_ASK = os.path.exists("/proc/thread-self/stat")


def real_ident() -> int:
    ident: int = (unpatched_thread_module() if threads_are_green() else _thread).get_ident()
    return ident


class Member:
    """It calls what is put in its `inbox`, until that is None.

    It is a daemon, since nothing can end a thread that is deadlocked, and one must not hold up the exit.
    """

    def __init__(self, name: str) -> None:
        self.name, self.ident, self._native_id = name, 0, 0
        self.inbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        if threads_are_green():
            unpatched_thread_module().start_new_thread(self._serve, ())
        else:
            (thread := threading.Thread(target=self._serve, name=self.name, daemon=True)).start()
            self._thread = thread

    def _serve(self) -> None:
        self.ident, self._native_id = real_ident(), _thread.get_native_id()
        while (work := self.inbox.get()) is not None:
            work()
            del work  # or it would keep a round's state until the next

    def join(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def is_asleep(self) -> bool:
        """False while it runs, or only waits for a core. Where the system does not tell, it is always true."""
        if not (CAN_ASK and self._native_id):
            return bool(self._native_id)
        try:
            with open(f"/proc/self/task/{self._native_id}/stat", "rb", buffering=0) as file:
                return file.read(100).rpartition(b") ")[2][:1] == b"S"
        except (FileNotFoundError, ProcessLookupError):  # it has ended
            return True
