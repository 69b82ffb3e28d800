"""The future that `submit` returns."""

from __future__ import annotations

import contextvars
import time
from concurrent.futures import Future
from functools import partial
from threading import TIMEOUT_MAX
from typing import TYPE_CHECKING, Any

from freetree.parallel._call import Call

if TYPE_CHECKING:
    from freetree._native import Job
    from freetree.parallel._backend import BackendJob


class TreeFuture(Future[Any]):
    """A job on the pool. It counts as pending until it ends, so that it can be cancelled at any time."""

    def __init__(self, call: Call) -> None:
        super().__init__()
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
        tree = None
        try:
            values, error = call.outcome()
            if error is None:
                tree = call.treedef.unflatten(call.per_leaf(values))
        except BaseException as raised:
            error = raised
        if call.cancelled:
            super().cancel()
        if self.set_running_or_notify_cancel():
            if error is None:
                self.set_result(tree)
            else:
                self.set_exception(error)
        del self, error  # An exception from unflatten holds this frame.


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
