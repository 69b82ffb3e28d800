"""Running leaves on a `concurrent.futures.Executor`.

The leaves are put in batches, and each batch is a row of an ordinary job, whose function sends it to the
backend and waits. So the pool's size bounds the batches in flight, and the budget, the timeout, Ctrl-C and
streaming are those of any job.
"""

from __future__ import annotations

import math
import os
import pickle
import sys
import traceback
from array import array
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, wait
from contextlib import nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from freetree._native import UNFINISHED, Job, job_stopped
from freetree.parallel._settings import Settings

if TYPE_CHECKING:
    from freetree.parallel._settings import Hook, Progress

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
        progress: Progress | None,
        weights: array[float] | None,
        timeout: float,
        collect: bool,
        stream: bool,
    ) -> None:
        assert settings.backend is not None
        self._count = len(columns[0])
        self._groups = _group(self._count, weights, settings)
        batches = [
            _Batch(f, [tuple(column[row] for column in columns) for row in rows], settings.context, collect)
            for rows in self._groups
        ]
        tally = None if progress is None else _Tally(progress, self._count)
        loads = None if weights is None else array("d", (sum(weights[i] for i in g) for g in self._groups))
        send = partial(_send, settings.backend, tally)
        self._job = Job(
            settings.pool,
            send,
            [batches],
            progress=tally,
            weights=loads,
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
            if arrived := tuple(item for pair in pairs if not isinstance(pair[1], _Failure) for item in pair):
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
            elif isinstance(answer, BaseException):
                answer = [_Failure(answer)]
            for row, entry in zip(rows, answer, strict=False):
                if isinstance(entry, _Failure):
                    failed.append(row)
                    entry = entry.error
                values[row] = entry
        return values, sorted(failed), error, stop


def _group(count: int, weights: array[float] | None, settings: Settings) -> list[list[int]]:
    """Divide the rows among enough batches to balance the load, each light enough to share the budget."""
    wanted = settings.workers * _BATCHES_PER_WORKER
    size = max(min(math.ceil(count / wanted), _MAX_BATCH), 1)
    limit = 0 if weights is None else min(sum(weights) / wanted, settings.max_bytes / settings.workers)
    groups: list[list[int]] = []
    load = 0.0
    for row in range(count):
        weight = 0 if weights is None else weights[row]
        if not groups or len(groups[-1]) == size or load + weight > limit:
            groups.append([])
            load = 0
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


def _send(backend: Executor, tally: _Tally | None, batch: _Batch) -> list[Any]:
    entries = _run(backend, batch)
    try:
        if entries and isinstance(entries[-1], _Failure) and batch.stops_at(entries[-1].error):
            raise _BatchStopped(entries)
        if tally is not None:
            tally.sizes.append(len(entries))
        return entries
    finally:
        del entries  # Their tracebacks can hold this frame.


def _run(backend: Executor, batch: _Batch) -> list[Any]:
    """Return a result or a failure for each row that ran."""
    try:
        return _submit_and_wait(backend, batch)
    except Exception as error:
        size = len(batch.rows)
        return [_Failure(_lost(error, size)) for _ in range(size if batch.collect else 1)]


def _submit_and_wait(backend: Executor, batch: _Batch) -> list[Any]:
    future = backend.submit(batch)
    try:
        while not future.done():
            if job_stopped() and future.cancel():
                return []
            wait([future], _POLL_SECONDS)
        entries = future.result()
        try:
            return entries.copy()
        finally:
            entries.clear()  # A thread pool's frames hold this list, and its tracebacks hold them.
    finally:
        if not future.cancel():  # Ctrl-C in a nested call can end the loop above early.
            wait([future])
        del future  # It may hold an exception, whose traceback holds this frame.


def _lost(cause: Exception, size: int) -> Exception:
    which = "this leaf" if size == 1 else f"the batch of {size} leaves that holds this one"
    error = RuntimeError(f"the backend could not run {which}: {type(cause).__name__}: {cause}")
    error.__cause__ = cause
    return error


class _Batch:
    """The task that the backend runs. It is one opaque object, because Dask looks into lists and tuples."""

    def __init__(self, f: Callable[..., Any], rows: list[tuple[Any, ...]], context: Hook | None, collect: bool) -> None:
        self.f, self.rows, self.context, self.collect = f, rows, context, collect
        self.token = os.urandom(16).hex()

    def __dask_tokenize__(self) -> str:
        """Keep Dask from hashing the leaves, and from running equal batches only once."""
        return self.token

    def stops_at(self, error: BaseException) -> bool:
        return not (self.collect and isinstance(error, Exception))

    def __call__(self) -> list[Any]:
        entries: list[Any] = []
        try:
            with nullcontext() if self.context is None else self.context():
                for row in self.rows:
                    try:
                        entries.append(self.f(*row))
                    except BaseException as error:
                        entries.append(_Failure(error))
                        if self.stops_at(error):
                            break
            return entries
        finally:
            del entries  # Their tracebacks hold this frame.


class RemoteTraceback(Exception):
    """The text of a traceback from another process."""


class _Failure:
    """A leaf's exception. Pickled, it keeps its traceback as text, and cannot break the backend."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        summary = traceback.format_exception_only(self.error)[0].strip()
        return _load_failure, (_dump(self.error), summary, "".join(traceback.format_exception(self.error)))


def _dump(error: BaseException) -> bytes | None:
    with suppress(Exception):
        return pickle.dumps(error)
    # A backend that sends classes by value has imported cloudpickle, or its own copy of it.
    for name, module in sys.modules.copy().items():
        if name.rpartition(".")[2] == "cloudpickle":
            with suppress(Exception):
                return bytes(module.dumps(error))
    return None


def _load_failure(pickled: bytes | None, summary: str, remote_traceback: str) -> _Failure:
    error: BaseException = RuntimeError(f"a leaf raised an exception that cannot be pickled: {summary}")
    if pickled is not None:
        with suppress(Exception):
            error = pickle.loads(pickled)
    BaseException.__setattr__(error, "__cause__", RemoteTraceback("\n" + remote_traceback))
    return _Failure(error)
