"""`TreeExecutor.imap`: its arguments and its errors. Moving the items is native."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from freetree._base.errors import add_note
from freetree._native import Job, Stream
from freetree.parallel._ambient import capture
from freetree.parallel._failures import Fatal, LeafErrors
from freetree.parallel._settings import UNLIMITED, Settings, check_count, check_errors, check_function

R = TypeVar("R", covariant=True)

# The default `ahead`, for each worker. It grows from the least to the most while items are quick.
_LEAST_AHEAD, _MOST_AHEAD = 4, 512
_AHEAD_LIMIT = 1 << 20


class ItemStream(Stream, Generic[R]):
    """The iterator that `imap` returns. `close` stops new items and waits for running ones; dropping it only stops."""

    __slots__ = ("__weakref__",)

    if TYPE_CHECKING:

        def __next__(self) -> R: ...

    @staticmethod
    def _explain(
        failures: list[tuple[int, BaseException]],
        of_source: Exception | None,
        fed: int,
        own: BaseException | None,
        cancelled: bool,
        collect: bool,
    ) -> BaseException | None:
        """Return what the stream ends with. `own` is an exception of neither an item nor the source."""
        failures.sort(key=operator.itemgetter(0))
        if own is not None and not isinstance(own, Exception):
            return own
        for index, error in failures:
            if isinstance(error, Fatal):
                own = _blame(error.error, f"while mapping the item at index {index}") if own is None else own
            elif not isinstance(error, Exception):
                return _blame(error, f"while mapping the item at index {index}")
        ordinary = {index: error for index, error in failures if isinstance(error, Exception)}
        if ordinary and not collect:
            index = min(ordinary)
            return _blame(ordinary[index], f"while mapping the item at index {index}")
        if own is None and cancelled:
            from concurrent.futures import CancelledError

            own = CancelledError("the TreeExecutor was closed with cancel=True before this stream had ended")
        if own is None and of_source is not None:
            own = _blame(of_source, f"while taking the item at index {fed} from the source")
        if not ordinary:
            return own
        group = _collect(ordinary, fed)
        if own is None:
            return group
        # Alone, the group would say that the stream had run to its end.
        add_note(own, f"before this, {group.message}; their group is the __context__")
        group.__context__, own.__context__ = own.__context__, group
        return own


def _blame(error: BaseException, note: str) -> BaseException:
    if isinstance(error, StopIteration):  # Raising this would pass for the end of the results.
        cause, error = error, RuntimeError("an item raised StopIteration, which cannot pass through a loop")
        error.__cause__ = cause
    add_note(error, note)
    return error


def _collect(failures: dict[int, Exception], fed: int) -> LeafErrors:
    distinct: dict[int, Exception] = {}
    for index, error in failures.items():
        if id(error) not in distinct:
            distinct[id(error)] = error
            add_note(error, f"while mapping the item at index {index}")
    group = LeafErrors(f"{len(failures)} of {fed} items failed", list(distinct.values()))
    group.partial, group.failures = None, failures
    return group


def imap(
    settings: Settings,
    f: Callable[..., Any],
    iterables: tuple[Iterable[Any], ...],
    ahead: int | None,
    ordered: bool,
    progress: bool | Callable[[int, Any], object],
    errors: str,
) -> ItemStream[Any]:
    check_function("f", f)
    check_errors(errors)
    if ahead is None:
        least, most = _LEAST_AHEAD * settings.workers, min(_MOST_AHEAD * settings.workers, _AHEAD_LIMIT)
    else:
        least = most = check_count("ahead", ahead, _AHEAD_LIMIT, "None suits the workers and the items")
    if progress is not False and progress is not True and progress is not None:
        check_function("progress", progress)
    sources = tuple(map(iter, iterables))
    confined, context = capture([], settings.context)
    if settings.backend is not None and not confined:
        from freetree.parallel._backend import item_sender

        f, context = item_sender(settings, f), None
    elif confined or settings.workers == 1:
        confined, least, most = True, 1, 1  # With no other thread to run them, items would only wait.
    weigh = None
    if settings.max_bytes != UNLIMITED:
        from freetree.parallel._weights import weigh_trees

        weigh = partial(weigh_trees, settings.weight)
    job = Job(
        settings.pool,
        f,
        [[] for _ in sources],
        context=context,
        max_bytes=settings.max_bytes,
        collect=errors == "collect",
        confined=confined,
        slots=most,
        ordered=bool(ordered),
        weigh=weigh,
    )
    return ItemStream(job, sources, least, ordered, _reporter(progress, iterables) if progress else None)


def _reporter(progress: Any, iterables: tuple[Iterable[Any], ...]) -> Callable[[int], object]:
    try:
        total = min(map(len, iterables))  # type: ignore[arg-type]
    except (TypeError, OverflowError):  # one has no length, or is a vast range
        total = None
    if progress is True:
        from freetree.parallel._progress import Bar

        progress = Bar(total, "item")  # The stream lets go of it at its end, which closes it.
    return lambda done: progress(done, total)
