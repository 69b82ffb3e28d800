"""`async_tree_map`: a plan's rows as tasks on the running loop."""

import asyncio
import contextvars
from collections import Counter, deque
from collections.abc import Callable
from contextlib import nullcontext
from inspect import isawaitable
from operator import index
from typing import Any

from freetree._native import TIMED_OUT, UNFINISHED
from freetree.parallel._ambient import decimal_state
from freetree.parallel._call import values_or_raise
from freetree.parallel._failures import explain
from freetree.parallel._plan import Plan
from freetree.parallel._settings import UNLIMITED, Progress, check_amount, check_function, warn_of_iterator


async def async_tree_map(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    limit: int = 64,
    max_bytes: float | None = None,
    weight: Callable[..., float] | None = None,
    **options: Any,
) -> Any:
    """Await `f` on each leaf, at most `limit` at a time, and return the tree of results.

    Each leaf gets a task when its turn comes. `max_bytes` and `weight` are as for `TreeExecutor`, and the options
    and failures as for its `map`, except that a failure, a timeout or a cancellation cancels the running leaves,
    and then waits for them.

    >>> async def fetch(name):
    ...     await asyncio.sleep(0)
    ...     return name.upper()
    >>> asyncio.run(async_tree_map(fetch, {"train": ["a", "b"], "test": "c"}, limit=2))
    {'train': ['A', 'B'], 'test': 'C'}
    """
    if not callable(f):
        raise TypeError(f"f must be callable, not {type(f).__name__}")
    if isinstance(limit, bool) or not hasattr(limit, "__index__"):
        raise TypeError(f"limit must be an integer, not {type(limit).__name__}")
    if index(limit) < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    if options.get("split") is not None or options.get("combine") is not None:
        raise TypeError("split and combine share arrays between cores, and a loop has one; use TreeExecutor.map_async")
    if weight is not None:
        check_function("weight", weight)
    budget = UNLIMITED if max_bytes is None else check_amount("max_bytes", max_bytes)
    plan = Plan(f, tree, rest, weight, budget, **options)
    warn_of_iterator(tree, plan.treedef, 2)
    if plan.progress is not True:
        return await _Run(plan, index(limit), budget, plan.progress or None).finish()
    from freetree.parallel._progress import Bar

    bar = Bar(plan.total)
    try:
        return await _Run(plan, index(limit), budget, bar).finish()
    finally:
        bar.close()


class _Run:
    """Starts rows as others end. Everything happens on the loop's thread."""

    def __init__(self, plan: Plan, limit: int, budget: float, progress: Progress | None) -> None:
        self._plan, self._limit, self._budget, self._progress = plan, limit, budget, progress
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        (self._decimals,) = decimal_state.read() or [nullcontext]
        rows, weights, stages = range(len(plan.columns[0])), plan.weights, plan.stages
        self._waiting = deque(rows if weights is None else sorted(rows, key=weights.__getitem__, reverse=True))
        self._unfinished = Counter(filter(None, stages or ()))  # by stage
        self._held: dict[int, list[int]] = {}  # by the stage that they wait for
        if stages is not None:
            for row in self._waiting:
                self._held.setdefault(stages[row] - 1 if stages[row] - 1 in self._unfinished else 0, []).append(row)
            self._waiting = deque(self._held.pop(0))
        self._running: dict[asyncio.Task[None], int] = {}
        self._load = 0.0
        self._idle = asyncio.Event()
        self._values: list[Any] = [UNFINISHED] * len(rows)
        self._failed: list[int] = []
        self._reported = 0
        self._error: BaseException | None = None  # of no leaf's
        self._stopped = self._timed_out = False

    async def finish(self) -> Any:
        plan = self._plan
        timer = None if plan.timeout == UNLIMITED else self._loop.call_later(plan.timeout, self._time_out)
        try:
            self._start_rows()
            await self._idle.wait()
        except BaseException as error:
            self._stop()
            if not isinstance(error, GeneratorExit) and self._running:
                await self._idle.wait()  # a second cancellation abandons them
            raise
        finally:
            if timer is not None:
                timer.cancel()
        if self._failed or self._stopped:
            values_or_raise([], self._explain())
        return plan.tree(self._values)

    def _explain(self) -> BaseException:
        values, error = self._values, self._error
        self._values, self._error = [], None  # The exceptions' tracebacks hold this object.
        return explain(self._plan, values, sorted(self._failed), error, TIMED_OUT if self._timed_out else 0)

    def _start_rows(self) -> None:
        """The heaviest starts first. While it does not fit in the budget, the lightest start instead."""
        waiting, running, weights = self._waiting, self._running, self._plan.weights
        while waiting and len(running) < self._limit:
            if weights is None or not running or self._load + weights[waiting[0]] <= self._budget:
                row = waiting.popleft()
            elif self._load + weights[waiting[-1]] <= self._budget:
                row = waiting.pop()
            else:
                break
            self._load += 0 if weights is None else weights[row]
            task = self._loop.create_task(self._run_row(row), context=self._context.copy())
            running[task] = row
            task.add_done_callback(self._on_done)
        if not running:
            self._idle.set()

    async def _run_row(self, row: int) -> None:
        try:
            with self._decimals():
                result = self._plan.function(*[column[row] for column in self._plan.columns])
                self._values[row] = await result if isawaitable(result) else result
        except GeneratorExit:  # The loop has gone, or else `_on_done` finds this.
            raise
        except BaseException as error:
            self._fail(row, error)

    def _fail(self, row: int, error: BaseException) -> None:
        if self._stopped and isinstance(error, asyncio.CancelledError):  # as this object asked
            return
        if self._stopped and not self._timed_out and isinstance(error, Exception):
            return  # What a leaf makes of its cancellation must not hide the failure that caused it.
        self._values[row] = error
        self._failed.append(row)
        if not (self._plan.collect and isinstance(error, Exception)):
            self._stop()

    def _on_done(self, task: asyncio.Task[None]) -> None:
        row = self._running.pop(task)
        if task.cancelled() and self._values[row] is UNFINISHED:  # before its first step
            self._fail(row, asyncio.CancelledError())
        elif not task.cancelled() and (escaped := task.exception()) is not None:
            self._fail(row, escaped)
        if self._plan.weights is not None:
            self._load = self._load - self._plan.weights[row] if self._running else 0
        if self._plan.stages is not None and (stage := self._plan.stages[row]) and not self._stopped:
            self._unfinished[stage] -= 1
            if not self._unfinished[stage]:
                self._waiting.extendleft(reversed(self._held.pop(stage, [])))
        try:
            if self._progress is not None and not self._stopped:
                self._reported += 1
                self._progress(self._reported, self._plan.total)
            self._start_rows()
        except BaseException as error:
            self._error = error
            self._stop()

    def _time_out(self) -> None:
        if self._running and not self._stopped:
            self._timed_out = True
            self._stop()

    def _stop(self) -> None:
        self._waiting.clear()
        if not self._stopped and not self._loop.is_closed():
            self._stopped = True
            for task in self._running:
                task.cancel()
        if not self._running:
            self._idle.set()
