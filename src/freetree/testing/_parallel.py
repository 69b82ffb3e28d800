"""check_parallel: does a leaf function give the same results on many threads as on one?"""

import copy
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from freetree import Registry, TreeExecutor, tree_diff, tree_leaves, tree_map, tree_structure
from freetree._dialect.helpers import IsLeaf, is_array
from freetree.testing._equality import report

_PAUSES = 200  # for each thread in a run, which bounds the time that they add
_PATIENCE = 2.0  # a thread that is later than this is not waited for


class _Overlapping(threading.local):
    """`f`, made to overlap with itself. Left alone, the caller would finish quick leaves before a worker woke.

    The threads make their first calls together, and may then give way to one another between lines.
    """

    def __init__(self, f: Callable[..., Any], start: threading.Barrier, pauses: int) -> None:
        self._f, self._start, self._pauses, self._started = f, start, pauses, False

    def _pause(self, frame: FrameType, event: str, argument: object) -> Any:
        if self._pauses <= 0:
            frame.f_trace_lines = False
            return None
        self._pauses -= 1
        time.sleep(1e-6)
        return self._pause

    def call(self, *leaves: Any) -> Any:
        if not self._started:
            self._started = True
            with suppress(threading.BrokenBarrierError):
                self._start.wait(_PATIENCE)
        if self._pauses <= 0:
            return self._f(*leaves)
        previous = sys.gettrace()
        sys.settrace(self._pause)
        try:
            return self._f(*leaves)
        finally:
            sys.settrace(previous)


def _copy_arrays(result: Any, registry: Registry | None) -> list[tuple[Any, Any]]:
    pairs = []
    for array in filter(is_array, tree_leaves(result, registry=registry)):
        with suppress(Exception):  # torch does not copy a tensor that is part of a graph
            pairs.append((array, copy.deepcopy(array)))
    return pairs


def check_parallel(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    workers: int = 4,
    repeats: int = 20,
    rtol: float = 0,
    atol: float = 0,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> None:
    """Raise AssertionError if mapping `f` in parallel, `repeats` times, ever differs from mapping it serially.

    Give leaves that differ, so that a mix-up between them shows. Passing is evidence of thread safety, not proof.
    Results are compared as by `tree_diff`, with `rtol` and `atol`.

    >>> scratch = [None]
    >>> def double(x):
    ...     scratch[0] = x
    ...     return scratch[0] * 2
    >>> check_parallel(double, list(range(16)))
    Traceback (most recent call last):
    AssertionError: f is not thread-safe: parallel run ... differs from the serial run...
    >>> check_parallel(lambda x: x * 2, list(range(16)))
    """
    __tracebackhide__ = True
    if not callable(f):
        raise TypeError(f"the function comes first, then the tree, but got {type(f).__name__}")
    count = tree_structure(tree, is_leaf, registry=registry).num_leaves
    if workers < 2 or count < 2 or repeats < 1:
        raise ValueError(
            f"finding a race takes at least 2 workers, 2 leaves and 1 repeat, got {workers}, {count} and {repeats}"
        )
    returned: list[tuple[Any, Any]] = []

    def record(*leaves: Any) -> Any:
        result = f(*leaves)
        returned.extend(_copy_arrays(result, registry))
        return result

    expected, again = (tree_map(g, tree, *rest, is_leaf=is_leaf, registry=registry) for g in (record, f))
    if any(tree_diff(*pair, registry=registry) for pair in returned):  # it would always be compared with itself
        raise AssertionError(
            "f overwrote an array that an earlier call had returned, so its results cannot be compared; have it "
            "return a new array, and not its argument or a shared buffer"
        )
    if differences := tree_diff(expected, again, rtol=rtol, atol=atol, registry=registry):
        raise AssertionError(
            "two serial runs of f differ, so a parallel run has nothing to be compared with; f must depend only on "
            f"its arguments, leave them unchanged, and return what compares by value:{report(differences)}"
        )
    advice = "Look for state that its calls share, or thread-local state that needs context="
    with TreeExecutor(workers) as executor:
        for run in range(1, repeats + 1):
            # Pauses open the gaps between lines; running at full speed finds the races inside one.
            overlapping = _Overlapping(f, threading.Barrier(min(workers, count)), _PAUSES if run % 2 else 0)
            try:
                result = executor.map(overlapping.call, tree, *rest, is_leaf=is_leaf, registry=registry)
            except Exception as error:
                raise AssertionError(
                    f"f is not thread-safe: parallel run {run} raised {type(error).__name__}, and the serial runs "
                    f"did not. {advice}"
                ) from error
            if differences := tree_diff(expected, result, rtol=rtol, atol=atol, registry=registry):
                raise AssertionError(
                    f"f is not thread-safe: parallel run {run} differs from the serial run, which is shown "
                    f"first:{report(differences)}\n{advice}"
                )
