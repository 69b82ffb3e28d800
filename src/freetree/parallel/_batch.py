"""What travels to a backend and back."""

from __future__ import annotations

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

from freetree._native import current_job

if TYPE_CHECKING:
    from freetree.parallel._settings import Hook


class Batch:
    """The task that the backend runs. It is one opaque object, because Dask looks into lists and tuples.

    It gives a result or a `Failure` for each row that ran, and then a `Halt` if `context` failed.
    """

    def __init__(self, f: Callable[..., Any], context: Hook | None, collect: bool, rows: list[tuple[Any, ...]]) -> None:
        self.f, self.rows, self.context, self.collect = f, rows, context, collect
        self.token = os.urandom(16).hex()
        self._job = current_job()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_job": None}

    def __dask_tokenize__(self) -> str:
        """Keep Dask from hashing the leaves, and from running equal batches only once."""
        return self.token

    def stops_at(self, error: BaseException) -> bool:
        return not (self.collect and isinstance(error, Exception))

    def __call__(self) -> list[Any]:
        job, self._job = self._job, None
        try:
            return self._run() if job is None else job.host(self._run)
        finally:
            del job  # It will hold the failures, whose tracebacks hold this frame.

    def _run(self) -> list[Any]:
        entries: list[Any] = []
        failures: dict[int, Failure] = {}  # so that an exception that many rows raise is described and sent once
        try:
            try:
                with nullcontext() if self.context is None else self.context():
                    for row in self.rows:
                        try:
                            entries.append(self.f(*row))
                        except BaseException as error:
                            entries.append(failures.setdefault(id(error), Failure(error)))
                            if self.stops_at(error):
                                break
            except BaseException as error:
                entries.append(Halt(error))
            return _Whole(entries) if failures else entries
        finally:
            del entries, failures  # Their tracebacks hold this frame.


class _Whole(list[Any]):
    """Dask sends each item of a plain list apart, and so would repeat a failure that several rows share."""


class RemoteTraceback(Exception):
    """The text of a traceback from another process."""


class Failure:
    """A leaf's exception. Pickled, it keeps its traceback as text, and cannot break the backend."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        summary = traceback.format_exception_only(self.error)[0].strip()
        text = "".join(traceback.format_exception(self.error, limit=_frames_of_latest_raise(self.error)))
        return _load, (type(self), _dump(self.error), summary, text)


class Halt(Failure):
    """An exception that belongs to no leaf, and ends the call whatever `errors` is."""


def _frames_of_latest_raise(error: BaseException) -> int | None:
    """An exception that is raised again keeps its earlier tracebacks behind the new one. None if there are none."""
    for depth, (frame, _) in enumerate(traceback.walk_tb(error.__traceback__)):
        if depth and frame.f_code is Batch._run.__code__:
            return depth
    return None


def _dump(error: BaseException) -> bytes | None:
    """None if it cannot be pickled, which `_load` then reports as the leaf's failure."""
    with suppress(Exception):
        return pickle.dumps(error)
    # A backend that sends classes by value has imported cloudpickle, or its own copy of it.
    for name, module in sys.modules.copy().items():
        if name.rpartition(".")[2] == "cloudpickle":
            with suppress(Exception):
                return bytes(module.dumps(error))
    return None


def _load(kind: type[Failure], pickled: bytes | None, summary: str, remote_traceback: str) -> Failure:
    who = "context" if kind is Halt else "a leaf"
    error: BaseException = RuntimeError(f"{who} raised an exception that cannot be pickled: {summary}")
    if pickled is not None:
        with suppress(Exception):
            error = pickle.loads(pickled)
    BaseException.__setattr__(error, "__cause__", RemoteTraceback("\n" + remote_traceback))
    return kind(error)
