"""check_parallel: does a leaf function give the same results on many threads as on one?"""

import copy
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from types import FrameType
from typing import Any, Literal

from freetree import Difference, Registry, TreeExecutor, tree_diff, tree_leaves, tree_map, tree_structure
from freetree._dialect import reraise_from_handler
from freetree._dialect.helpers import IsLeaf, cutting_small_arrays, is_array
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
        try:
            pairs.append((array, copy.deepcopy(array)))
        except Exception as error:  # torch does not copy a tensor that is part of a graph
            reraise_from_handler(error)
    return pairs


class _Runs:
    """Maps over the trees, and compares what two maps returned and, if they had copies, what they left in those."""

    def __init__(self, trees: tuple[Any, ...], copied: bool, rtol: float, atol: float, **options: Any) -> None:
        self._trees, self._copied, self._options = trees, copied, options
        self._diff = partial(tree_diff, rtol=rtol, atol=atol, registry=options["registry"])

    def map(self, mapper: Callable[..., Any], f: Callable[..., Any], **options: Any) -> tuple[Any, list[Any]]:
        copies = [tree_map(_copy_if_cut, tree, **self._options) for tree in self._trees] if self._copied else []
        return mapper(f, *(copies or self._trees), **self._options, **options), copies

    def differences(self, a: tuple[Any, list[Any]], b: tuple[Any, list[Any]]) -> list[Difference]:
        return self._diff(a[0], b[0]) or [found for pair in zip(a[1], b[1], strict=True) for found in self._diff(*pair)]


def _copy_if_cut(leaf: Any) -> Any:
    ndarray: Any = getattr(sys.modules.get("numpy"), "ndarray", ())
    return leaf.copy(order="K") if isinstance(leaf, ndarray) else leaf


def _check_serial(f: Callable[..., Any], runs: _Runs, registry: Registry | None) -> Any:
    """Return a serial run, once it is known that others can be compared with it."""
    returned: list[tuple[Any, Any]] = []

    def record(*leaves: Any) -> Any:
        result = f(*leaves)
        returned.extend(_copy_arrays(result, registry))
        return result

    expected, again = (runs.map(tree_map, g) for g in (record, f))
    if any(tree_diff(*pair, registry=registry) for pair in returned):  # it would always be compared with itself
        raise AssertionError(
            "f overwrote an array that an earlier call had returned, so its results cannot be compared; have it "
            "return a new array, and not its argument or a shared buffer"
        )
    if differences := runs.differences(expected, again):
        raise AssertionError(
            "two serial runs of f differ, so a parallel run has nothing to be compared with; f must depend only on "
            f"its arguments, leave them unchanged, and return what compares by value:{report(differences)}"
        )
    return expected


def _check_blocks(f: Callable[..., Any], runs: _Runs, expected: Any, leaves: int, **options: Any) -> int:
    """Check on one thread that blocks give what whole arrays do, so that no race is blamed. Return the calls of `f`."""
    calls, split = 0, options["split"]

    def count(*blocks: Any) -> Any:
        nonlocal calls
        calls += 1
        return f(*blocks)

    broken = f"f is not what split={split!r} promised"
    try:
        with TreeExecutor(1) as executor:
            got = runs.map(executor.map, count, **options)
    except Exception as error:
        reraise_from_handler(error)
        if not calls:  # a bad option
            raise
        if str(error).startswith(broken):
            raise AssertionError(str(error)) from None
        raise AssertionError(f"{broken}: blocks raised {type(error).__name__}, and whole arrays did not") from error
    if calls == leaves:
        raise ValueError(
            f"split={split!r} cuts none of these leaves, so there is nothing to check; it cuts NumPy arrays that have "
            + ("one shape and several elements" if split == "elements" else "two or more axes and several rows")
        )
    if differences := runs.differences(expected, got):
        rounding = "" if options["combine"] is None else " If combine only rounds differently, pass rtol=."
        raise AssertionError(
            f"{broken}: blocks give other results than whole arrays, which are shown first:{report(differences)}\n"
            f"Each {split[:-1]} of the result must depend only on the same one of the arguments.{rounding}"
        )
    return calls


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
    runs = _Runs((tree, *rest), in_blocks, rtol, atol, is_leaf=is_leaf, registry=registry)
    expected = _check_serial(f, runs, registry)
    advice = "Look for state that its calls share, or thread-local state that needs context="
    with (
        cutting_small_arrays() if in_blocks and "numpy" in sys.modules else nullcontext(),
        TreeExecutor(workers) as executor,
    ):
        if in_blocks:
            count = _check_blocks(f, runs, expected, count, split=split, combine=combine)
        for run in range(1, repeats + 1):
            # Pauses open the gaps between lines; running at full speed finds the races inside one.
            overlapping = _Overlapping(f, threading.Barrier(min(workers, count)), _PAUSES if run % 2 else 0)
            try:
                result = runs.map(executor.map, overlapping.call, split=split, combine=combine)
            except Exception as error:
                reraise_from_handler(error)
                raise AssertionError(
                    f"f is not thread-safe: parallel run {run} raised {type(error).__name__}, and the serial runs "
                    f"did not. {advice}"
                ) from error
            if differences := runs.differences(expected, result):
                raise AssertionError(
                    f"f is not thread-safe: parallel run {run} differs from the serial run, which is shown "
                    f"first:{report(differences)}\n{advice}"
                )
