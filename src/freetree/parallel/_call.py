"""One map, from trees to a job and from the job's outcome back to a tree or an exception."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from freetree._core.trees import alignment
from freetree._native import CANCELLED, Job, align, any_instance, reraise
from freetree.parallel._settings import UNLIMITED, check_amount, check_function

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

    from freetree._core.registry import Registry
    from freetree.parallel._backend import BackendJob
    from freetree.parallel._progress import Bar
    from freetree.parallel._settings import Progress, Settings


class Call:
    """Flattens the trees and holds the job, which has not been started.

    The job works on rows, each the arguments of one call of `f`. A row is a leaf, unless `dedupe` has given
    several leaves the same one.
    """

    __slots__ = (
        "bar",
        "cancelled",
        "collect",
        "confined",
        "job",
        "paths",
        "sharers",
        "timeout",
        "tree",
        "treedef",
    )

    def __init__(
        self,
        settings: Settings,
        f: Callable[..., Any],
        tree: Any,
        rest: tuple[Any, ...],
        stream: bool,
        /,
        *,
        is_leaf: Callable[[Any], object] | None = None,
        registry: Registry | None = None,
        strict: bool = False,
        with_path: bool = False,
        progress: bool | Progress = False,
        timeout: float | None = None,
        errors: str = "raise",
        dedupe: bool = False,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(_describe_unknown(next(iter(unknown))))
        check_function("f", f)
        if errors not in ("raise", "collect"):
            raise ValueError(f"errors must be 'raise' or 'collect', not {errors!r}")
        report = None if isinstance(progress, bool) else progress
        if report is not None:
            check_function("progress", report)
        self.timeout = UNLIMITED if timeout is None else check_amount("timeout", timeout)
        self.collect = errors == "collect"
        self.cancelled = False
        self.tree = tree
        mode = alignment(strict=strict, with_path=with_path or stream)
        self.treedef, columns, self.paths = align(registry, tree, is_leaf, rest, mode)
        self.confined = holds_tracer(columns)

        self.sharers = _dedupe(columns) if dedupe else None
        paths = [self.path_of(row) for row in range(len(columns[0]))] if with_path else None
        weights = None
        if settings.weight is not None or settings.max_bytes != UNLIMITED:
            from freetree.parallel._weights import weigh

            weights = weigh(settings, columns, paths, self.path_of, registry)
        if paths is not None:
            columns.insert(0, paths)
        self.bar: Bar | None = None
        if progress is True:
            from freetree.parallel import _progress

            report = self.bar = _progress.Bar(len(columns[0]))
        self.job = make_job(settings, f, columns, report, weights, self.timeout, self.collect, self.confined, stream)

    def leaves_of(self, row: int) -> list[int]:
        return [row] if self.sharers is None else self.sharers[row]

    def paths_of(self, leaves: list[int]) -> list[Any]:
        """Return the paths of some leaves, given in ascending order."""
        if self.paths is None:
            return self.treedef._leaf_paths(leaves, self.tree)
        return [self.paths[leaf] for leaf in leaves]

    def path_of(self, row: int) -> Any:
        return self.paths_of(self.leaves_of(row)[:1])[0]

    def per_leaf(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each leaf."""
        if self.sharers is None:
            return values
        spread = [None] * self.treedef.num_leaves
        for value, leaves in zip(values, self.sharers, strict=True):
            for leaf in leaves:
                spread[leaf] = value
        return spread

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

        return [], explain(self, values, failed, error, stop)

    def result(self) -> Any:
        """Return the tree of results of a job that has ended, or raise."""
        return self.treedef.unflatten(self.per_leaf(values_or_raise(*self.outcome())))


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


def _dedupe(columns: list[list[Any]]) -> list[list[int]]:
    """Keep one of each set of identical rows, and return the leaves that share each row that is left."""
    by_identity: dict[tuple[int, ...], list[int]] = {}
    for leaf, key in enumerate(zip(*(map(id, column) for column in columns), strict=True)):
        by_identity.setdefault(key, []).append(leaf)
    sharers = list(by_identity.values())
    columns[:] = [[column[leaves[0]] for leaves in sharers] for column in columns]
    return sharers


def _describe_unknown(option: str) -> str:
    if option in ("workers", "max_bytes", "weight", "context", "backend"):
        return f"{option} belongs to the executor: write TreeExecutor({option}=...)"
    return (
        f"unknown option {option!r}; the options are is_leaf, registry, strict, with_path, progress, "
        "timeout, errors and dedupe, and functools.partial passes keywords to f"
    )
