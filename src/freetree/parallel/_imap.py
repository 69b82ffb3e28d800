"""`TreeExecutor.imap`: its arguments and its errors. Moving the items is native."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from freetree._base.errors import add_note
from freetree._native import Job, Stream
from freetree.parallel._ambient.capture import capture
from freetree.parallel._failures import Fatal, LeafErrors, distinct, foremost
from freetree.parallel._settings import UNLIMITED, Settings, check_count, check_errors, check_function
from freetree.parallel._weights import estimate_bytes, weigh_trees

R = TypeVar("R", covariant=True)

# The default `ahead`, for each worker. It grows from the least to the most while items are quick and small.
_LEAST_AHEAD, _MOST_AHEAD = 4, 512
_AHEAD_LIMIT = 1 << 20
_MAPPING = "while mapping the item at index {}"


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
        of_items = {index: error for index, error in failures if not isinstance(error, Fatal)}
        if (index := foremost(of_items, own, collect)) is not None:
            failure = _blame(of_items[index], _MAPPING.format(index))
            return failure if of_source is None else _choose(failure, of_source)
        if own is not None and not isinstance(own, Exception):
            return own
        for index, error in failures:
            if own is None and isinstance(error, Fatal):
                own = _blame(error.error, _MAPPING.format(index))
        if own is None and cancelled:
            from concurrent.futures import CancelledError

            own = CancelledError("the TreeExecutor was closed with cancel=True before this stream had ended")
        if own is None and of_source is not None:
            own = _blame(of_source, f"while taking the item at index {fed} from the source")
        if not of_items:
            return own
        exceptions = distinct(of_items.items(), lambda error, index: add_note(error, _MAPPING.format(index)))
        group = LeafErrors(f"{len(of_items)} of {fed} items failed", exceptions)
        group.partial, group.failures = None, cast("dict[int, Exception]", of_items)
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


def _choose(of_item: BaseException, of_source: Exception) -> BaseException:
    """The item came first. But a timeout, as an alarm's handler raises in the source, is meant for the whole loop."""
    timed_out = isinstance(of_source, TimeoutError) and isinstance(of_item, Exception)
    chosen, other = (of_source, of_item) if timed_out else (of_item, of_source)
    if chosen.__context__ is None and chosen is not other:
        chosen.__context__ = other
    return chosen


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
    has_budget = settings.max_bytes != UNLIMITED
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
        weigh=partial(weigh_trees, settings.weight) if has_budget else None,
        estimate=None if has_budget else estimate_bytes,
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
