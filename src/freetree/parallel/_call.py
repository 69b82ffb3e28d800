"""One map on the executor: a plan, and the job that runs its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from freetree._base.shutdown import allow_imports
from freetree._native import reraise
from freetree.parallel._ambient.capture import capture
from freetree.parallel._jobs import make_job
from freetree.parallel._plan import Plan
from freetree.parallel._settings import check_function, warn_of_iterator

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from freetree.parallel._progress import Bar
    from freetree.parallel._settings import Progress, Settings


class Call:
    """Makes the plan and holds its job, which has not been started."""

    __slots__ = ("bar", "confined", "job", "plan")

    def __init__(
        self,
        settings: Settings,
        f: Callable[..., Any],
        tree: Any,
        rest: tuple[Any, ...],
        options: Any,
        *,
        stream: bool = False,
    ) -> None:
        allow_imports()
        check_function("f", f)
        if settings.backend is not None and options.get("split") is not None:
            raise ValueError(
                "split cannot be used with a backend, since each result would be copied twice; leave out one of them"
            )
        local = settings if settings.backend is None else None
        self.plan = plan = Plan(f, tree, rest, settings.weight, settings.max_bytes, stream, local, **options)
        if plan.total <= 1:
            warn_of_iterator(tree, plan.treedef, 3)
        self.confined, context = capture(plan.columns, settings.context)
        self.bar: Bar | None = None
        function, report = self._reporting(plan.progress) if plan.progress is not False else (plan.function, None)
        self.job = make_job(
            settings,
            function,
            plan.columns,
            progress=report,
            weights=plan.weights,
            stages=plan.stages,
            timeout=plan.timeout,
            collect=plan.collect,
            confined=self.confined,
            stream=stream,
            context=context,
            registry=options.get("registry"),
        )

    def _reporting(self, progress: bool | Progress) -> tuple[Callable[..., Any], Progress | None]:
        if progress is True:
            from freetree.parallel import _progress

            progress = self.bar = _progress.Bar(self.plan.total)
        return self.plan.reporting(progress) if callable(progress) else (self.plan.function, None)

    def run(self) -> Any:
        """Run the job with this thread's help, and return the tree of results."""
        try:
            self.job.run()
        except BaseException:
            self.close()
            raise
        return self.result()

    def start(self, on_end: Callable[[], object]) -> None:
        """Leave the job to the pool, unless it is confined to this thread."""
        if self.confined:
            self.job.run()
            on_end()
        else:
            self.job.start(on_end)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()

    def outcome(self) -> tuple[list[Any], BaseException | None]:
        """Empty the job, which has ended, and return its values and the exception that the call ends with."""
        self.close()
        values, failed, error, stop = self.job.outcome()
        if not (failed or stop or error is not None):
            return values, None
        from freetree.parallel._failures import explain

        return [], explain(self.plan, values, failed, error, stop)

    def result(self) -> Any:
        """Return the tree of results of a job that has ended, or raise."""
        return self.plan.tree(values_or_raise(*self.outcome()))


def values_or_raise(values: list[Any], error: BaseException | None) -> list[Any]:
    if error is not None:
        try:
            reraise(error)
        finally:
            del error  # The traceback holds this frame, so this would be a cycle.
    return values
