"""check_parallel: does a leaf function give the same results on many threads as on one?"""

import copy
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from types import FrameType
from typing import Any, Literal

from freetree import Registry, TreeExecutor, parallel_tree_map, tree_diff, tree_leaves, tree_map, tree_structure
from freetree._arrays.facts import is_array
from freetree._dialect import show_class, show_path
from freetree.testing._blocks import can_be_cut
from freetree.testing._equality import IsLeaf, report
from freetree.testing._runs import Job, Run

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

    def call(self, leaves: tuple[Any, ...]) -> Any:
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
        with suppress(RuntimeError, TypeError):  # torch does not copy a tensor that is part of a graph
            pairs.append((array, copy.deepcopy(array)))
    return pairs


def _check_serial(f: Callable[..., Any], job: Job) -> Run:
    """Return a serial run on whole leaves, once it is known that others can be compared with it."""
    returned: list[tuple[Any, Any]] = []

    def record(*leaves: Any) -> Any:
        result = f(*leaves)
        returned.extend(_copy_arrays(result, job.registry))
        return result

    expected, again = (Run(job, cut=False).serially(g) for g in (record, f))
    if any(tree_diff(*pair, registry=job.registry) for pair in returned):  # it would always be compared with itself
        raise AssertionError(
            "f overwrote an array that an earlier call had returned, so its results cannot be compared; have it "
            "return a new array, and not its argument or a shared buffer"
        )
    if differences := expected.differences(expected.per_leaf(), again):
        raise AssertionError(
            "two serial runs of f differ, so a parallel run has nothing to be compared with; f must depend only on "
            f"its arguments, leave them unchanged, and return what compares by value:{report(differences)}"
        )
    return expected


def _misfit(result: Any, arguments: tuple[Any, ...], job: Job) -> str | None:
    """What keeps a whole leaf's result from being made of blocks, if anything does."""
    shape = next(filter(can_be_cut, arguments)).shape
    for part in tree_leaves(result, registry=job.registry):
        if not is_array(part) or not part.shape:
            return f"an object of type {show_class(type(part))}, which cannot be joined with others"
        if part.shape[:1] != shape[:1] or (job.split == "elements" and part.shape != shape):
            return f"shape {tuple(part.shape)} for an array of shape {shape}"
    return None


def _check_blocks(f: Callable[..., Any], job: Job, whole: Run) -> Run:
    """Check on one thread that blocks give what whole arrays do, so that no race is blamed. Return that run."""
    assert job.split is not None
    run, expected, broken = Run(job), whole.per_leaf(), f"f is not what split={job.split!r} promised"
    for leaf, blocks in enumerate(run.blocks):
        if blocks and job.combine is None:
            (result,) = expected[leaf]
            if misfit := _misfit(result, run.leaves[leaf], job):
                raise AssertionError(
                    f"{broken}: at {show_path(job.path_of(leaf))} it returned {misfit}; to fold the blocks' results "
                    "into one, pass combine="
                )
            expected[leaf] = [tree_map(itemgetter(index), result, registry=job.registry) for index in blocks]
    try:
        run.serially(f)
    except Exception as error:
        raise AssertionError(f"{broken}: blocks raised {type(error).__name__}, and whole arrays did not") from error
    if differences := whole.differences(expected, run):
        rounding = "" if job.combine is None else " If combine only rounds differently, pass rtol=."
        raise AssertionError(
            f"{broken}: blocks give other results than whole arrays, which are shown first:{report(differences)}\n"
            f"Each {job.split[:-1]} of the result must depend only on the same one of the arguments.{rounding}"
        )
    return run


def check_parallel(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    workers: int = 4,
    repeats: int = 20,
    split: Literal["elements", "rows"] | None = None,
    combine: Callable[[Any, Any], Any] | None = None,
    rtol: float = 0,
    atol: float = 0,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> None:
    """Raise AssertionError if mapping `f` in parallel, `repeats` times, ever differs from mapping it serially.

    Give leaves that differ, so that a mix-up between them shows. Passing is evidence of thread safety, not proof.
    Results are compared as by `tree_diff`, with `rtol` and `atol`.

    With `split`, it also checks that promise, by cutting NumPy arrays of any size into blocks. Each run then gets its
    own copies of them, so `f` may work in place.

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
    in_blocks = split is not None or combine is not None
    if workers < 2 or (count < 2 and not in_blocks) or repeats < 1:
        raise ValueError(
            f"finding a race takes at least 2 workers, 2 leaves and 1 repeat, got {workers}, {count} and {repeats}"
        )
    parallel_tree_map(f, None, split=split, combine=combine, workers=1)  # which refuses bad options
    job = Job((tree, *rest), split, combine, rtol, atol, is_leaf, registry)
    if split is not None and not any(Run(job).blocks):
        raise ValueError(
            f"split={split!r} cuts none of these leaves, so there is nothing to check; it cuts NumPy arrays that have "
            + ("one shape and several elements" if split == "elements" else "two or more axes and several rows")
        )
    expected = _check_serial(f, job)
    if split is not None:
        expected = _check_blocks(f, job, expected)
    advice = "Look for state that its calls share, or thread-local state that needs context="
    with TreeExecutor(workers) as executor:
        for number in range(1, repeats + 1):
            run = Run(job)
            # Pauses open the gaps between lines; running at full speed finds the races inside one.
            overlapping = _Overlapping(f, threading.Barrier(min(workers, len(run.calls))), _PAUSES if number % 2 else 0)
            try:
                run.results = executor.map(overlapping.call, run.calls, is_leaf=lambda call: type(call) is tuple)
            except Exception as error:
                raise AssertionError(
                    f"f is not thread-safe: parallel run {number} raised {type(error).__name__}, and the serial runs "
                    f"did not. {advice}"
                ) from error
            if differences := expected.differences(expected.per_leaf(), run):
                raise AssertionError(
                    f"f is not thread-safe: parallel run {number} differs from the serial run, which is shown "
                    f"first:{report(differences)}\n{advice}"
                )
