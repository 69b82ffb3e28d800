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
from freetree.parallel._write_back import arrays_in, contents, is_read_only, write_back

if TYPE_CHECKING:
    from freetree._core.registry import Registry
    from freetree.parallel._settings import Hook


class Batch:
    """The task that the backend runs. It is one opaque object, because Dask looks into lists and tuples.

    It gives a result or a `Failure` for each row that ran, and then a `Halt` if `context` failed.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        context: Hook | None,
        collect: bool,
        registry: Registry | None,
        rows: list[tuple[Any, ...]],
    ) -> None:
        self.f, self.rows, self.context, self.collect = f, rows, context, collect
        self.token = os.urandom(16).hex()
        self._job, self._registry = current_job(), registry
        self._sent: list[list[Any]] = []  # the arrays of each row, once the batch has been pickled
        self._copies: list[list[Any]] = []  # the same, in the batch that is unpickled
        self._read_only: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        if self._copies:  # on its way from a scheduler to a worker
            return vars(self)
        self._sent = self._sent or [arrays_in(row, self._registry) for row in self.rows]
        read_only = [array for arrays in self._sent for array in arrays if is_read_only(array)]
        return vars(self) | {
            "_job": None,
            "_registry": None,
            "_sent": [],
            "_copies": self._sent,
            "_read_only": read_only,
        }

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
        entries = _Whole()
        failures: dict[int, Failure] = {}  # so that an exception that many rows raise is described and sent once
        try:
            try:
                for array in self._read_only:
                    array.flags.writeable = False
                with nullcontext() if self.context is None else self.context():
                    for number, row in enumerate(self.rows):
                        before = self._contents(number)
                        try:
                            entries.append(self.f(*row))
                        except BaseException as error:
                            entries.append(failures.setdefault(id(error), Failure(error)))
                            if self.stops_at(error):
                                break
                        finally:
                            entries.changed |= self._changed(number, before)
            except BaseException as error:
                entries.append(Halt(error))
            return entries if failures or entries.changed else list(entries)
        finally:
            del entries, failures  # Their tracebacks hold this frame.

    def _contents(self, number: int) -> dict[int, object]:
        copies = self._copies[number] if self._copies else ()
        return {place: contents(copy) for place, copy in enumerate(copies) if not is_read_only(copy)}

    def _changed(self, number: int, before: dict[int, object]) -> dict[int, dict[int, Any]]:
        copies = self._copies[number] if before else []
        changed = {place: copies[place] for place, held in before.items() if contents(copies[place]) != held}
        return {number: changed} if changed else {}

    def accept(self, answer: list[Any]) -> list[Any]:
        """Take what the backend has returned for this batch, and return the entries."""
        entries = answer.copy()
        answer.clear()  # A thread pool's frames hold this list, and its tracebacks hold them.
        try:
            for number, changed in getattr(answer, "changed", {}).items():
                try:
                    entries[number] = write_back(self._sent[number], changed, entries[number], self._registry)
                except Exception as error:
                    entries[number] = Failure(error)
                    if not self.collect:
                        return entries[: number + 1]
            return entries
        finally:
            del entries


class _Whole(list[Any]):
    """Dask sends each item of a plain list apart, and so would repeat a failure that several rows share."""

    def __init__(self) -> None:
        self.changed: dict[int, dict[int, Any]] = {}  # the arrays that `f` wrote to, by row and by place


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
