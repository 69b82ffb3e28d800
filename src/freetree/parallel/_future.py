"""The future that `submit` returns."""

from __future__ import annotations

import contextvars
import time
from concurrent.futures import Future
from functools import partial
from operator import attrgetter
from threading import TIMEOUT_MAX, Condition, current_thread, main_thread
from typing import TYPE_CHECKING, Any

from freetree.parallel._call import Call

if TYPE_CHECKING:
    from freetree._native import Job
    from freetree.parallel._backend import BackendJob


class _Condition(Condition):
    """`with` goes straight to the lock. Ctrl-C in the usual methods, which are Python, can leave it held for good."""

    __enter__: Any = property(attrgetter("_lock.__enter__"))
    __exit__: Any = property(attrgetter("_lock.__exit__"))


class TreeFuture(Future[Any]):
    """A job on the pool. It counts as pending until it ends, so that it can be cancelled at any time."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._condition = _Condition()
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._job = call.job
        call.start(partial(contextvars.copy_context().run, self._settle, call))

    def cancel(self) -> bool:
        """Start no more leaves. `result`, `exception` and `concurrent.futures.wait` wait for running ones."""
        self._job.cancel()
        return super().cancel()

    def running(self) -> bool:
        return not self.done()

    # The traceback of a leaf that this thread ran can hold these frames, so they let go of the future.

    def result(self, timeout: float | None = None) -> Any:
        try:
            return super().result(_wait(self._job, timeout, self.done()))
        finally:
            del self

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            return super().exception(_wait(self._job, timeout, self.done()))
        finally:
            del self

    def _settle(self, call: Call) -> None:
        """If a signal handler raises in here, this is called again, and goes on from where it had got to."""
        try:
            if self._outcome is None:
                values = None
                try:
                    values, error = call.outcome()
                    self._outcome = (call.plan.tree(values), None) if error is None else (None, error)
                except BaseException as raised:
                    self._outcome = None, raised
                    # Only a node that is being rebuilt fails by itself. All else has interrupted this thread.
                    if (values is None or isinstance(raised, KeyboardInterrupt)) and current_thread() is main_thread():
                        raise
            if self._job.cancelled():
                super().cancel()
            if self._state in ("PENDING", "CANCELLED"):
                self.set_running_or_notify_cancel()
            if super().running():
                tree, error = self._outcome
                if error is None:
                    self.set_result(tree)
                else:
                    self.set_exception(error)
            self._outcome = None, None
        finally:
            error = values = None
            del self  # An exception from unflatten holds this frame.


def _wait(job: Job | BackendJob, timeout: float | None, done: bool) -> float | None:
    """Wait for the job, running its leaves if this is a pool thread. Return what is left of `timeout`."""
    began = time.monotonic()
    try:
        if not job.wait(timeout):
            raise TimeoutError(f"the job is still going after {timeout} seconds")
    except RuntimeError:  # asked from the job's own leaf, or after a fork
        if not done:
            raise
    return None if timeout is None else min(timeout - (time.monotonic() - began), TIMEOUT_MAX)
