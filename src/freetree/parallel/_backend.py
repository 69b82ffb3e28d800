"""Running leaves on a `concurrent.futures.Executor`.

The leaves are put in batches, and each batch is a row of an ordinary job, whose function sends it to the
backend and waits. So the pool's size bounds the batches in flight, and the budget, the timeout, Ctrl-C and
streaming are those of any job.
"""

from __future__ import annotations

import math
import sys
from array import array
from collections import deque
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from functools import partial
from pickle import PicklingError
from typing import TYPE_CHECKING, Any

from freetree._base.errors import is_ordinary
from freetree._native import UNFINISHED, Job, job_stopped, reraise
from freetree.parallel._batch import Batch, Failure, Halt
from freetree.parallel._failures import Fatal
from freetree.parallel._settings import Settings

if TYPE_CHECKING:
    from freetree._core.registry import Registry
    from freetree.parallel._settings import Progress

_BATCHES_PER_WORKER = 4
_MAX_BATCH = 1024
_POLL_SECONDS = 0.02


class BackendJob:
    """Has the methods of a native job, and speaks of rows as that does."""

    def __init__(
        self,
        settings: Settings,
        f: Callable[..., Any],
        columns: list[list[Any]],
        *,
        progress: Progress | None,
        weights: array[float] | None,
        stages: array[int] | None,
        timeout: float,
        collect: bool,
        stream: bool,
        registry: Registry | None,
    ) -> None:
        self._count = len(columns[0])
        self._groups = _group(self._count, weights, stages, settings)
        batches = [[tuple(column[row] for column in columns) for row in rows] for rows in self._groups]
        tally = None if progress is None else _Tally(progress, self._count)
        loads = None if weights is None else array("d", (sum(weights[i] for i in g) for g in self._groups))
        send = partial(_send, _started(settings), partial(Batch, f, settings.context, collect, registry), tally)
        self._job = Job(
            settings.pool,
            send,
            [batches],
            progress=tally,
            weights=loads,
            stages=None if stages is None else array("I", (stages[rows[0]] for rows in self._groups)),
            max_bytes=settings.max_bytes,
            timeout=timeout,
            collect=collect,
            stream=stream,
        )
        self.start, self.wait, self.cancel = self._job.start, self._job.wait, self._job.cancel
        self.cancelled = self._job.cancelled

    def run(self) -> None:
        """Leave the waiting for batches to pool threads, so that Ctrl-C cannot land in the backend's code."""
        self._job.run_on_pool()

    def next(self) -> tuple[Any, ...] | None:
        """Wait for a batch that has successes, and return their rows and results in turn."""
        while (finished := self._job.next()) is not None:
            batch, entries = finished
            pairs = zip(self._groups[batch], entries, strict=False)
            if arrived := tuple(item for pair in pairs if not isinstance(pair[1], Failure) for item in pair):
                return arrived
        return None

    def outcome(self) -> tuple[list[Any], list[int], BaseException | None, int]:
        answers, _, error, stop = self._job.outcome()
        values: list[Any] = [UNFINISHED] * self._count
        failed = []
        for rows, answer in zip(self._groups, answers, strict=True):
            if answer is UNFINISHED:
                continue
            if isinstance(answer, _BatchStopped):
                answer = answer.entries
                if isinstance(answer[-1], Halt):
                    halt = answer.pop()
                    error = halt.error if error is None else error
            elif isinstance(answer, BaseException):
                answer = [Failure(answer)]
            for row, entry in zip(rows, answer, strict=False):
                if isinstance(entry, Failure):
                    failed.append(row)
                    entry = entry.error
                values[row] = entry
        return values, sorted(failed), error, stop


def _group(count: int, weights: array[float] | None, stages: array[int] | None, settings: Settings) -> list[list[int]]:
    """Divide the rows among enough batches to balance the load, each of one stage and light enough for the budget."""
    wanted = settings.workers * _BATCHES_PER_WORKER
    size = max(min(math.ceil(count / wanted), _MAX_BATCH), 1)
    limit = 0 if weights is None else min(sum(weights) / wanted, settings.max_bytes / settings.workers)
    groups: list[list[int]] = []
    load, stage = 0.0, 0
    for row in range(count) if stages is None else sorted(range(count), key=stages.__getitem__):
        weight = 0 if weights is None else weights[row]
        if not groups or len(groups[-1]) == size or load + weight > limit or (stages and stages[row] != stage):
            groups.append([])
            load, stage = 0, stages[row] if stages else 0
        groups[-1].append(row)
        load += weight
    return groups


class _Tally:
    """Turns a job's reports of batches into reports of leaves."""

    def __init__(self, progress: Progress, total: int) -> None:
        self.sizes: deque[int] = deque()
        self._progress, self._done, self._total = progress, 0, total

    def __call__(self, _done: int, _total: int) -> None:
        self._done += self.sizes.popleft()
        self._progress(self._done, self._total)


class _BatchStopped(BaseException):
    """Stops the job, and carries what the batch did up to its failure."""

    def __init__(self, entries: list[Any]) -> None:
        self.entries = entries


def _started(settings: Settings) -> Executor:
    """Return the backend. A process pool forks at its first task, so that one comes from the caller's thread, whose
    state the user knows, and before any of the call's threads can hold a lock."""
    backend, processes = settings.backend, sys.modules.get("concurrent.futures.process")
    assert backend is not None
    if not settings.backend_started and isinstance(backend, getattr(processes, "ProcessPoolExecutor", ())):
        try:
            backend.submit(int)
        except (RuntimeError, OSError) as error:  # A pool that is broken or shut down refuses each batch too.
            if not isinstance(error, BrokenExecutor) and not is_ordinary(error) and not getattr(error, "errno", None):
                raise
        settings.backend_started = True
    return backend


def _send(backend: Executor, pack: Callable[[Any], Batch], tally: _Tally | None, rows: list[Any]) -> list[Any]:
    batch = pack(rows)
    try:
        entries = _wait_for(batch, backend.submit(batch))
    except Exception as error:
        entries = [Failure(_lost(error, len(rows))) for _ in range(len(rows) if batch.collect else 1)]
    try:
        last = entries[-1] if entries else None
        if isinstance(last, Halt) or (isinstance(last, Failure) and batch.stops_at(last.error)):
            raise _BatchStopped(entries)
        if tally is not None:
            tally.sizes.append(len(entries))
        return entries
    finally:
        del entries, last, batch  # Their tracebacks can hold this frame.


def item_sender(settings: Settings, f: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that calls `f` on the backend, for a stream."""
    return partial(_send_item, _started(settings), partial(Batch, f, settings.context, False, None))


def _send_item(backend: Executor, pack: Callable[[Any], Batch], *row: Any) -> Any:
    batch, future, entries = None, None, []
    try:
        try:
            future = backend.submit(batch := pack([row]))
            entries = _wait_for(batch, future)
        except Exception as error:
            # A backend that is broken or shut down would fail every item, and collecting those might never end.
            refused = future is None and not isinstance(error, TypeError | PicklingError)
            kind = Halt if refused or isinstance(error, BrokenExecutor) else Failure
            entries = [kind(_lost(error, 0))]
        if entries and isinstance(entries[-1], Halt):
            raise Fatal(entries[-1].error)
        if entries and isinstance(entries[0], Failure):
            reraise(entries[0].error)
        return entries[0] if entries else None  # Nobody reads the results of a stream that has been stopped.
    finally:
        del batch, future, entries  # Their tracebacks hold this frame.


def _wait_for(batch: Batch, future: Future[list[Any]]) -> list[Any]:
    """Return a batch's entries, or none if the job was stopped before the batch had started."""
    try:
        while not future.done():
            if job_stopped() and future.cancel():
                return []
            wait([future], _POLL_SECONDS)
        return batch.accept(future.result())
    finally:
        if not future.cancel():  # Ctrl-C in a nested call can end the loop above early.
            wait([future])
        del batch, future  # It may hold an exception, whose traceback holds this frame.


def _lost(cause: Exception, leaves: int) -> Exception:
    which = {0: "an item", 1: "this leaf"}.get(leaves, f"the batch of {leaves} leaves that holds this one")
    error = RuntimeError(f"the backend could not run {which}: {type(cause).__name__}: {cause}")
    error.__cause__ = cause
    return error
