"""The coroutine that `map_async` returns."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine, Generator
from concurrent.futures import Future
from functools import partial
from inspect import GEN_CLOSED, getgeneratorstate
from typing import Any

from freetree.parallel._call import Call
from freetree.parallel._settings import UNLIMITED


class TreeCoroutine(Coroutine[Any, Any, Any]):
    """Awaits a job that is already under way.

    An `async def` would not do: one that is cancelled or dropped before its first step runs none of its
    code, and so could not stop the job.
    """

    def __init__(self, call: Call) -> None:
        self._steps = _steps(call)
        next(self._steps)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._unfinished()

    def send(self, value: Any) -> Any:
        return self._unfinished().send(value)

    def throw(self, *error: Any) -> Any:
        return self._steps.throw(*error)

    def close(self) -> None:
        self._steps.close()

    def _unfinished(self) -> Generator[Any, None, Any]:
        # A spent generator would pass for a job whose result is None.
        if getgeneratorstate(self._steps) == GEN_CLOSED:
            raise RuntimeError("the coroutine of map_async cannot be awaited twice; make it a task to share its result")
        return self._steps


def _steps(call: Call) -> Generator[Any, None, Any]:
    deadline = time.monotonic() + call.plan.timeout
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()
    try:
        call.start(partial(ended.set_result, None))
        yield
        yield from _wait(call, ended, deadline).__await__()
    except asyncio.CancelledError:
        call.job.cancel()
        yield from _wait(call, ended, UNLIMITED).__await__()
        raise
    finally:
        call.job.cancel()
        call.close()
    try:
        return call.result()
    except StopIteration as error:  # A coroutine that raised this would seem to have returned.
        raise RuntimeError("a leaf raised StopIteration, which cannot pass through await") from error


async def _wait(call: Call, ended: Future[None], deadline: float) -> None:
    # Asking the job also makes it look at its clock, in case the system refused the pool a thread to do that.
    waiter = asyncio.wrap_future(ended)
    try:
        while True:
            left = deadline - time.monotonic()
            if call.job.wait(0):
                return
            await asyncio.wait([waiter], timeout=left if 0 < left < UNLIMITED else None)
    finally:
        waiter.cancel()
