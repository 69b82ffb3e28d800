"""The iterator that `as_completed` returns."""

from __future__ import annotations

from collections import deque
from typing import Any, Self

from freetree.parallel._call import Call, values_or_raise


class ResultStream:
    """Yields `(path, result)` as leaves finish. Closing or dropping it cancels its job."""

    _call: Call | None = None  # for the finalizer, if __init__ is cut short

    def __init__(self, call: Call) -> None:
        self._ready: deque[tuple[Any, Any]] = deque()
        self._call = call
        call.job.start(None)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[Any, Any]:
        call = self._call
        try:
            if call is not None and not self._ready:
                self._accept(call, call.job.next())
            if not self._ready:
                raise StopIteration
            return self._ready.popleft()
        except BaseException:  # the end, or a second Ctrl-C, which abandons the running leaves
            self._abandon()
            raise
        finally:
            del self, call  # The traceback of a leaf that this thread ran can hold this frame.

    def _accept(self, call: Call, finished: tuple[int, Any] | None) -> None:
        if finished is not None:
            row, result = finished
            self._ready.extend((path, result) for path in call.paths_of(call.leaves_of(row)))
            return
        try:
            values_or_raise(*call.outcome())
        except StopIteration as error:  # Raising this would pass for the end of the results.
            raise RuntimeError("a leaf raised StopIteration, which cannot pass through a loop") from error

    def close(self) -> None:
        """Start no more leaves, and wait for those that are running."""
        call = self._call
        self._abandon()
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
