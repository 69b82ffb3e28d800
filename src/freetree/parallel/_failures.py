"""Which exception a job that went wrong ends with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from freetree import _public
from freetree._base.errors import note_leaf
from freetree._native import TIMED_OUT, UNFINISHED, is_ordinary

if TYPE_CHECKING:
    from freetree.parallel._plan import Plan

P = TypeVar("P")


class LeafErrors(ExceptionGroup[Exception]):
    """The failures of a map with `errors="collect"`, in leaf order.

    >>> from freetree import parallel_tree_map
    >>> try:
    ...     parallel_tree_map(int, {"a": "1", "b": "two"}, errors="collect")
    ... except LeafErrors as group:
    ...     print(group.partial["a"], list(group.failures))
    1 [(DictKey(key='b'),)]
    """

    partial: Any
    """The tree of results, with each exception in its leaf's place. None for `imap`, which has yielded them."""

    failures: dict[Any, Exception]
    """The exception for each failed leaf's path, or for each failed item's index."""

    def derive(self, exceptions: Sequence[Exception], /) -> "LeafErrors":  # type: ignore[override]
        """Keep the attributes on the parts into which `except*` splits the group."""
        part = LeafErrors(self.message, exceptions)
        part.partial, part.failures = self.partial, self.failures
        return part


class Fatal(BaseException):
    """Carries an exception that ends a stream even though it collects its failures."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def foremost(failures: Mapping[int, BaseException], error: BaseException | None, collect: bool) -> int | None:
    """Return the number of the failure that a map or a stream must raise, if it is one of these, which ascend.

    `error` is the job's own, from a hook or a signal handler. Exits and interrupts outrank all else, and what may
    be a handler's, such as a TimeoutError, outranks the leaves that happened to fail meanwhile.
    """
    if error is not None and not isinstance(error, Exception):
        return None
    for number, failure in failures.items():
        if not isinstance(failure, Exception):
            return number
    return None if collect or (error is not None and not is_ordinary(error)) else next(iter(failures), None)


def distinct(failures: Iterable[tuple[P, Any]], note: Callable[[Exception, P], None]) -> list[Exception]:
    """Take places with their exceptions. Return each exception once, with a note of its first place."""
    found: dict[int, Exception] = {}
    for place, failure in failures:
        if id(failure) not in found:
            found[id(failure)] = failure
            note(failure, place)
    return list(found.values())


def stop_error(error: BaseException | None, stop: int, timeout: float) -> BaseException:
    """Return the exception for a job that was stopped by something other than a leaf."""
    if error is not None:
        return error
    if stop == TIMED_OUT:
        return TimeoutError(f"the leaves did not all finish within timeout={timeout:g} seconds")
    from concurrent.futures import CancelledError

    return CancelledError("the job was cancelled before its leaves had all finished")


def explain(
    plan: "Plan", values: list[Any], failed: list[int], error: BaseException | None, stop: int
) -> BaseException:
    """Return the exception for a map that was stopped or had failures.

    `values` has each row's result, exception or `UNFINISHED`, and `failed` the rows that raised, in ascending order.
    `error` is an exception of no row's, and `stop` is 0 or why the rows were stopped.
    """
    if plan.rows is not None:  # A batch may have failed at a later leaf than the rows that follow it.
        failed.sort(key=plan.rows.call_of)
    row = foremost({row: values[row] for row in failed}, error, plan.collect)
    if row is not None:
        failure: BaseException = values[row]
        note_leaf(failure, plan.path_of(row))
        return failure
    if error is not None or (stop and not (stop == TIMED_OUT and plan.collect)):
        return stop_error(error, stop, plan.timeout)
    return _collect(plan, plan.per_leaf(values), sorted({leaf for row in failed for leaf in plan.leaves_of(row)}), stop)


def _collect(plan: "Plan", values: list[Any], failed: list[int], stop: int) -> BaseException:
    """Return the exception that carries each leaf's value: the group of failures, or else the timeout."""
    paths = plan.paths_of(failed)
    exceptions = distinct(zip(paths, map(values.__getitem__, failed), strict=True), note_leaf)
    carrier: Any
    if stop:
        carrier = stop_error(None, stop, plan.timeout)
        late = TimeoutError("this leaf did not finish in time")  # not the carrier, which would then hold itself
        values = [late if value is UNFINISHED else value for value in values]
    else:
        carrier = LeafErrors(f"{len(failed)} of {len(values)} leaves failed", exceptions)
    carrier.failures = _by_path(plan, values, failed, paths)
    try:
        carrier.partial = plan.treedef.unflatten(values)
    except Exception as refusal:
        carrier.__cause__ = refusal
        leaves = list(range(len(values)))
        carrier.partial = _by_path(plan, values, leaves, plan.paths_of(leaves))
        carrier.add_note(
            f"a node raised {type(refusal).__name__} when it was rebuilt with an exception as a leaf, "
            "so .partial is a dict of results by path"
        )
    try:
        return carrier  # type: ignore[no-any-return]
    finally:
        del carrier  # The traceback of its cause holds this frame.


def _by_path(plan: "Plan", values: list[Any], leaves: list[int], paths: list[Any]) -> dict[Any, Any]:
    """Return some leaves' values by path. Flat indices stand in for custom keys that repeat or do not hash."""
    chosen = [values[leaf] for leaf in leaves]
    with suppress(TypeError):
        if len(found := dict(zip(paths, chosen, strict=True))) == len(leaves):
            return found
    return dict(zip(plan.treedef._paths(tuple(leaves)), chosen, strict=True))


_public.publish(__name__)
