"""Chooses where a call's rows run: on the pool's threads, on the calling thread alone, or on a backend."""

from __future__ import annotations

from typing import TYPE_CHECKING

from freetree._native import Job
from freetree.parallel._settings import UNLIMITED

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

    from freetree._core.registry import Registry
    from freetree.parallel._backend import BackendJob
    from freetree.parallel._settings import Hook, Progress, Settings


def make_job(
    settings: Settings,
    f: Callable[..., Any],
    columns: list[list[Any]],
    *,
    progress: Progress | None = None,
    weights: array[float] | None = None,
    stages: array[int] | None = None,
    timeout: float = UNLIMITED,
    collect: bool = False,
    confined: bool = False,
    stream: bool = False,
    context: Hook | None = None,
    registry: Registry | None = None,
) -> Job | BackendJob:
    """Make the job that calls `f` on each row of `columns`; if `confined`, on the calling thread.

    On this process's threads, `context` takes the place of the executor's.
    """
    if settings.backend is not None and not confined:
        from freetree.parallel import _backend

        return _backend.BackendJob(
            settings,
            f,
            columns,
            progress=progress,
            weights=weights,
            stages=stages,
            timeout=timeout,
            collect=collect,
            stream=stream,
            registry=registry,
        )
    return Job(
        settings.pool,
        f,
        columns,
        context=settings.context if context is None else context,
        progress=progress,
        weights=weights,
        stages=stages,
        max_bytes=settings.max_bytes,
        timeout=timeout,
        collect=collect,
        confined=confined or (stream and settings.workers == 1),
        stream=stream,
    )
