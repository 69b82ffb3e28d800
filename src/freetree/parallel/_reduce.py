"""A parallel reduction whose grouping does not depend on the number of workers.

The leaves are halved recursively. One job reduces the parts at some depth of that recursion, and one more
job for each level above combines pairs. Where the recursion is cut changes only which thread does what.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from freetree._base.errors import add_note, is_ordinary, show_path
from freetree._core.registry import Registry
from freetree._native import PLAIN, Job, align, job_stopped
from freetree.parallel._ambient.capture import capture
from freetree.parallel._call import values_or_raise
from freetree.parallel._failures import foremost, stop_error
from freetree.parallel._jobs import make_job
from freetree.parallel._settings import UNLIMITED, Settings, check_amount, check_function, warn_of_iterator
from freetree.parallel._sharing import find_order

if TYPE_CHECKING:
    from freetree.parallel._backend import BackendJob

_PARTS_PER_WORKER = 8


def reduce(
    settings: Settings,
    op: Callable[[Any, Any], Any],
    tree: Any,
    identity: Any,
    is_leaf: Callable[[Any], object] | None,
    registry: Registry | None,
    timeout: float | None,
) -> Any:
    """Reduce the leaves. `identity` is a tuple, empty if there is none."""
    check_function("op", op)
    limit = UNLIMITED if timeout is None else check_amount("timeout", timeout)
    treedef, columns, _ = align(registry, tree, is_leaf, (), PLAIN)
    warn_of_iterator(tree, treedef, 3)
    deadline = time.monotonic() + limit
    confined, context = capture(columns, settings.context)
    leaves = columns[0]
    if not leaves and not identity:
        raise TypeError("cannot reduce a tree with no leaves; pass identity= to say what that should give")

    def run_level(parts: list[list[Any]]) -> Job | BackendJob:
        left = max(deadline - time.monotonic(), 0)
        job = make_job(
            settings, partial(_fold, op), [parts], timeout=left, confined=confined, context=context, registry=registry
        )
        job.run()
        return job

    # Apart from run_level, whose frame a traceback can hold, so that an exception is in no cycle.
    def outcome(job: Job | BackendJob, bounds: list[int]) -> tuple[list[Any], BaseException | None]:
        values, failed, error, stop = job.outcome()
        row = foremost({row: values[row] for row in failed}, error, collect=False)
        if row is None:
            return (values, None) if not stop and error is None else ([], stop_error(error, stop, limit))
        if bounds:
            try:
                first, last = map(show_path, treedef._leaf_paths([bounds[row], bounds[row + 1] - 1], tree))
                add_note(values[row], f"while combining leaves among those from {first} to {last}")
            except Exception as refusal:  # from a node's keys. The exception matters more than its note.
                if not is_ordinary(refusal):
                    raise
        return [], values[row]

    def run_levels() -> Any:
        # An `op` that works in place hands a leaf's memory up the levels, where only one thread can keep the order.
        shares = find_order(columns, registry) is not None
        bounds = _halve(len(leaves), 1 if shares else settings.workers * _PARTS_PER_WORKER)
        parts = [leaves[start:end] for start, end in pairwise(bounds)] if leaves else [[*identity]]
        while len(values := values_or_raise(*outcome(run_level(parts), bounds))) > 1:
            parts = [values[i : i + 2] for i in range(0, len(values), 2)]
            bounds = bounds[::2]
        return values[0]

    # The levels run in the one leaf of a job, so that closing the executor waits for them all.
    whole = Job(settings.pool, operator.call, [[run_levels]], confined=True)
    whole.run()
    return values_or_raise(*outcome(whole, []))[0]


def _halve(count: int, wanted: int) -> list[int]:
    """Return the bounds of a power of two of parts: `wanted` or more, if each can have two leaves."""
    bounds = [0, count]
    while len(bounds) - 1 < wanted and count >= 4 * (len(bounds) - 1):
        bounds = sorted(bounds + [(start + end) // 2 for start, end in pairwise(bounds)])
    return bounds


def _fold(op: Callable[[Any, Any], Any], items: list[Any], start: int = 0, end: int | None = None) -> Any:
    if end is None:
        end = len(items)
    if end - start == 1:
        return items[start]
    middle = (start + end) // 2
    left = _fold(op, items, start, middle)
    right = None if left is _STOPPED else _fold(op, items, middle, end)
    return _STOPPED if left is _STOPPED or right is _STOPPED or job_stopped() else op(left, right)


# Stands in for the result of a job that has been stopped, whose results nobody reads.
_STOPPED = object()
