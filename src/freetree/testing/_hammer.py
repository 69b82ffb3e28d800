"""hammer: one function, many threads, and a busy collector."""

import gc
import inspect
import threading
import time
from collections.abc import Callable

from freetree._dialect import show


def _collect_until(stop: threading.Event, deadline: float) -> None:
    while (started := time.monotonic()) < deadline and not stop.is_set():
        gc.collect()
        now = time.monotonic()
        # A collection stops every thread, so leave them most of the time however large the heap is.
        stop.wait(min(max(0.005, 4 * (now - started)), deadline - now))


def hammer(fn: Callable[[], object], *, threads: int = 8, seconds: float = 1.0) -> int:
    """Call `fn()` over and over from `threads` threads that start together, with garbage collections in between.

    Each thread calls it at least once. The run ends after `seconds`, returning the number of calls, or at the
    first failure, raising an `ExceptionGroup` of all that the threads raised.

    >>> from freetree import tree_leaves
    >>> def read():
    ...     assert tree_leaves({"b": 2, "a": 1}) == [1, 2]
    >>> hammer(read, threads=4, seconds=0.05) >= 4
    True
    """
    if not callable(fn):
        raise TypeError(f"hammer takes a function of no arguments, got {show(fn)}")
    if inspect.iscoroutinefunction(fn) or inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
        raise TypeError(
            f"calling {show(fn)} does not run its body, so nothing would be tested; pass a function that runs it to "
            "its end, as with asyncio.run or list"
        )
    if threads < 1 or not seconds >= 0:
        raise ValueError(f"threads must be at least 1 and seconds at least 0, got {threads} and {seconds}")
    barrier, stop = threading.Barrier(threads + 1), threading.Event()
    calls = [0] * threads
    failures: dict[int, BaseException] = {}

    def work(index: int) -> None:
        try:
            barrier.wait()
            while not (calls[index] and stop.is_set()):
                calls[index] += 1
                fn()
        except BaseException as error:
            failures[index] = error
            stop.set()

    started: list[threading.Thread] = []
    try:
        for index in range(threads):
            # Daemons, so that a deadlocked `fn` does not also block the exit after Ctrl-C.
            thread = threading.Thread(target=work, args=(index,), name=f"hammer-{index}", daemon=True)
            thread.start()
            started.append(thread)
        barrier.wait()
        _collect_until(stop, time.monotonic() + seconds)
    except BaseException:
        barrier.abort()
        raise
    finally:
        stop.set()
        for thread in started:
            thread.join()
    if failures:
        raise BaseExceptionGroup(
            f"{len(failures)} of {threads} threads failed, within {sum(calls)} calls",
            [failures[index] for index in sorted(failures)],
        )
    return sum(calls)
