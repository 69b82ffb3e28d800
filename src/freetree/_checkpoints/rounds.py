"""Running the calls of one plan in several jobs, which share its timeout, its progress and its failures."""

import time
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from freetree._native import UNFINISHED
from freetree.parallel._ambient.capture import capture
from freetree.parallel._call import values_or_raise
from freetree.parallel._failures import explain, stop_error
from freetree.parallel._jobs import make_job
from freetree.parallel._plan import Plan
from freetree.parallel._settings import Progress, Settings

Task = Callable[..., Any]


class Rounds:
    """The plan has one row for each call.

    Attributes:
        is_remote: Whether tasks go to a backend.
        failures: The exception of each call that has failed, while they are being collected.
    """

    def __init__(self, settings: Settings, plan: Plan, progress: Progress | None) -> None:
        self._settings, self._plan, self._progress = settings, plan, progress
        self._confined, self._context = capture(plan.columns, settings.context)
        self._deadline, self._reported = time.monotonic() + plan.timeout, 0
        self.is_remote = settings.backend is not None and not self._confined
        self.failures: dict[int, BaseException] = {}

    def run(
        self,
        function: Task,
        tasks: Sequence[tuple[int, Task]],
        columns: list[list[Any]],
        finished: set[int],
        ordered: bool,
    ) -> list[Any]:
        """Return `function(task, *arguments)` for each task, which comes with the number of its call, in order.

        The calls that are `finished` have no later round. If `ordered`, calls that share memory take turns.
        """
        if not tasks:
            return []
        plan, calls = self._plan, [call for call, _ in tasks]
        shares, weights, stages = Counter(calls), plan.weights, plan.stages if ordered else None
        ends = [row + 1 for row, call in enumerate(calls) if call in finished and calls[row + 1 : row + 2] != [call]]
        job = make_job(
            self._settings,
            function,
            [[task for _, task in tasks], *([column[call] for call in calls] for column in columns)],
            progress=self._progress and partial(self._report, self._reported, ends),
            weights=weights and array("d", [weights[call] / shares[call] for call in calls]),
            stages=stages and array("I", [stages[call] for call in calls]),
            timeout=max(self._deadline - time.monotonic(), 0),
            collect=plan.collect,
            confined=self._confined,
            context=self._context,
        )
        job.run()
        values, failed, error, stop = job.outcome()
        self.failures |= {calls[row]: values[row] for row in reversed(failed)}
        is_fatal = failed and not (plan.collect and all(isinstance(values[row], Exception) for row in failed))
        unfinished = any(value is UNFINISHED for value in values)
        try:
            if is_fatal or stop or error is not None or unfinished:
                del values
                values_or_raise([], self._explain(error, stop))
        finally:
            del error  # Its traceback holds this frame.
        for row, call in enumerate(calls):  # in place, since a failure's traceback may hold this frame
            values[row] = None if call in self.failures else values[row]
        return values

    def run_chores(self, function: Task, tasks: Sequence[Task]) -> None:
        """Run `function(task)` for tasks that belong to no call."""
        job = make_job(self._settings, function, [list(tasks)], timeout=max(self._deadline - time.monotonic(), 0))
        job.run()
        values, failed, error, stop = job.outcome()
        try:
            if failed or stop or error is not None:
                values_or_raise(
                    [], values[failed[0]] if failed and error is None else stop_error(error, stop, self._plan.timeout)
                )
        finally:
            del values, error  # Their tracebacks hold this frame.

    def _report(self, before: int, ends: list[int], rows: int, _total: int) -> None:
        """Counts calls as if their rows ended in order, since a backend does not say which have."""
        while self._progress and self._reported < before + bisect_right(ends, rows):
            self._reported += 1
            self._progress(self._reported, self._plan.total)

    def report_the_rest(self) -> None:
        """Count the calls that turned out to need no later round."""
        self._report(self._plan.total, [], 0, 0)

    def raise_failures(self) -> None:
        if self.failures:
            values_or_raise([], self._explain(None, 0))

    def _explain(self, error: BaseException | None, stop: int) -> BaseException:
        failures, self.failures = self.failures, {}
        if not (failures or stop or error is not None):
            return stop_error(None, stop, self._plan.timeout)
        return explain(
            self._plan, [failures.get(call) for call in range(self._plan.total)], sorted(failures), error, stop
        )
