"""The iterator that `as_completed` returns."""

from __future__ import annotations

from _thread import allocate_lock
from collections import deque
from contextlib import suppress
from typing import Any, Self

from freetree.parallel._call import Call, values_or_raise


class ResultStream:
    """Yields `(path, result)` as leaves finish. Closing or dropping it cancels its job.

    Threads may share one. Each result goes to one of them, and so does the exception at the end.
    """

    _call: Call | None = None  # for the finalizer, if __init__ is cut short

    def __init__(self, call: Call) -> None:
        self._ready: deque[tuple[Any, Any]] = deque()  # what arrived together with a result that has been yielded
        self._ending = allocate_lock()  # taken for good by the thread that gets the job's outcome
        self._call = call
        call.job.start(None)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, Any]:
        call = self._call
        try:
            if self._ready:
                with suppress(IndexError):  # another thread was quicker
                    return self._ready.popleft()
            while call is not None and (pairs := self._accept(call, call.job.next())) is not None:
                if pairs:
                    self._ready.extend(pairs[1:])
                    return pairs[0]
        except BaseException:  # the job's failure, or a second Ctrl-C, which abandons the running leaves
            self._abandon()
            raise
        finally:
            del self, call  # The traceback of a leaf that this thread ran can hold this frame.
        raise StopIteration

    def _accept(self, call: Call, arrived: tuple[Any, ...] | None) -> list[tuple[Any, Any]] | None:
        """Return the pairs that rows and results in turn complete. None is the job's end."""
        if arrived is not None:
            return [pair for i in range(0, len(arrived), 2) for pair in call.plan.finished(arrived[i], arrived[i + 1])]
        self._call = None
        try:
            if self._ending.acquire(blocking=False):
                values_or_raise(*call.outcome())
        except StopIteration as error:  # Raising this would pass for the end of the results.
            raise RuntimeError("a leaf raised StopIteration, which cannot pass through a loop") from error
        return None

    def close(self) -> None:
        """Start no more leaves, and wait for those that are running."""
        call = self._call
        self._abandon()
        self._ready.clear()
        if call is not None:
            call.job.wait(None)

    def _abandon(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            self._ready.clear()
            call.job.cancel()
            call.close()

    # A finalizer must not wait: it can run in one of the job's own leaves, or under a lock that they need.
    __del__ = _abandon
