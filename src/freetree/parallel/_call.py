"""One map on the executor: a plan, and the job that runs its rows."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from freetree._native import CANCELLED, Job, any_instance, reraise
from freetree.parallel._plan import Plan
from freetree.parallel._settings import check_function

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

    from freetree.parallel._backend import BackendJob
    from freetree.parallel._progress import Bar
    from freetree.parallel._settings import Progress, Settings


class Call:
    """Makes the plan and holds its job, which has not been started."""

    __slots__ = ("bar", "cancelled", "confined", "job", "plan")

    def __init__(
        self,
        settings: Settings,
        f: Callable[..., Any],
        tree: Any,
        rest: tuple[Any, ...],
        stream: bool,
        options: Any,
    ) -> None:
        check_function("f", f)
        self.plan = plan = Plan(f, tree, rest, settings.weight, settings.max_bytes, stream, **options)
        self.cancelled = False
        self.confined = holds_tracer(plan.columns)
        self.bar: Bar | None = None
        report = None if plan.progress is False else self._reporter()
        self.job = make_job(
            settings,
            plan.function,
            plan.columns,
            report,
            plan.weights,
            plan.timeout,
            plan.collect,
            self.confined,
            stream,
        )

    def _reporter(self) -> Progress | None:
        progress = self.plan.progress
        if progress is True:
            from freetree.parallel import _progress

            progress = self.bar = _progress.Bar(self.plan.total)
        return progress if callable(progress) else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plan, name)

    def run(self) -> Any:
        """Run the job with this thread's help, and return the tree of results."""
        try:
            self.job.run(False)
        except BaseException:
            self.close()
            raise
        return self.result()

    def start(self, on_end: Callable[[], object]) -> None:
        """Leave the job to the pool, unless it is confined to this thread."""
        if self.confined:
            self.job.run(False)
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
        self.cancelled = stop == CANCELLED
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


def make_job(
    settings: Settings,
    f: Callable[..., Any],
    columns: list[list[Any]],
    progress: Progress | None,
    weights: array[float] | None,
    timeout: float,
    collect: bool,
    confined: bool,
    stream: bool,
) -> Job | BackendJob:
    """Make the job that calls `f` on each row of `columns`; if `confined`, on the calling thread."""
    if settings.backend is not None and not confined:
        from freetree.parallel import _backend

        return _backend.BackendJob(settings, f, columns, progress, weights, timeout, collect, stream)
    confined = confined or (stream and settings.workers == 1)
    return Job(
        settings.pool,
        f,
        columns,
        settings.context,
        progress,
        weights,
        settings.max_bytes,
        timeout,
        collect,
        confined,
        stream,
    )


def holds_tracer(columns: list[list[Any]]) -> bool:
    """Whether JAX or torch.func is tracing through these leaves, which only the tracing thread may then touch."""
    # Another thread would see no transform, and torch.func.grad would quietly leave its leaves out of the gradient.
    transforming = getattr(sys.modules.get("torch._C"), "_are_functorch_transforms_active", None)
    if transforming is not None and transforming():
        return True
    tracer = getattr(getattr(sys.modules.get("jax"), "core", None), "Tracer", None)
    if isinstance(tracer, type):
        for column in columns:
            if any_instance(column, tracer):
                return True
    return False
