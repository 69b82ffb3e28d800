"""check_parallel: does a leaf function give the same results on many threads as on one?"""

import copy
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from random import Random
from typing import Any, Literal

from freetree import Registry, parallel_tree_map, tree_diff, tree_leaves, tree_map, tree_structure
from freetree._arrays.facts import is_array
from freetree._dialect import show_class, show_path
from freetree.testing._blocks import can_be_cut
from freetree.testing._equality import IsLeaf, report
from freetree.testing._runs import Job, Run
from freetree.testing._steering.crew import Crew, choose_seed
from freetree.testing._steering.rounds import HandOver, Round, tell
from freetree.testing._steering.tactics import Ambush, Scatter
from freetree.testing._workers import SPOILED, chains, play_as_workers

_ADVICE = "Look for state that its calls share, or thread-local state that needs context="
_COLD_ADVICE = "This was the first use of f, so look also at what it sets up then"


class _ParallelRun:
    """The first of these is an ambush, and every fourth runs at full speed, which may find a race inside C code."""

    def __init__(self, crew: Crew, f: Callable[..., Any], job: Job, number: int, seed: int) -> None:
        self._f, self._number, self._seed, self._run = f, number, seed, Run(job)
        self._lead_ups: dict[int, list[HandOver] | None] = {}  # by leaf
        columns = [list(column) for column in zip(*self._run.leaves, strict=True)]
        batches = self._run.batches(chains(columns, job.registry))
        if number > 1:  # so that every leaf has its turn within the steps that are steered
            Random(seed + number).shuffle(batches)
        self._first, self._rest = batches[: crew.size], deque(batches[crew.size :])
        self._tactic = tactic = Ambush(seed) if number == 1 else Scatter(seed + number) if number % 4 else None
        self._round = play_as_workers(crew, self._work, tactic, columns)
        if self._round is None:
            self._run.serially(f)
        elif self._round.deadlock:  # at once, since a serial run could wait for ever too
            raise self._failure(f"ended in a {self._round.deadlock}", self._round.lead_up) from self._error()

    def _work(self, round: Round, thread: int) -> None:
        batch = self._first[thread] if thread < len(self._first) else []
        while batch:
            for leaf, block in batch:
                round.call(thread, self._run.call, self._f, leaf, block)
                self._lead_ups[leaf] = round.recent()
            try:
                batch = [] if round.failures else self._rest.popleft()
            except IndexError:
                return

    def _error(self) -> BaseException | None:
        return next(iter(self._round.failures.copy().values()), None) if self._round else None

    def _failure(self, what: str, lead_up: list[HandOver] | None, advice: str = "") -> AssertionError:
        lines = f"f is not thread-safe: parallel run {self._number} {what}", tell(lead_up, self._seed), advice
        return AssertionError("\n".join(filter(None, lines)))

    def may_have_caused(self, error: BaseException) -> None:
        """For a later failure on one thread."""
        if self._round is not None and isinstance(self._tactic, Ambush) and self._tactic.sprung:
            error.add_note(f"{SPOILED.format('f')}\n{tell(self._round.lead_up, self._seed)}")

    def compare_with(self, expected: Run) -> None:
        __tracebackhide__ = True
        advice = f"{_ADVICE}. {_COLD_ADVICE}" if self._number == 1 else _ADVICE
        lead_up = self._round.lead_up if self._round else None
        if (error := self._error()) is not None:
            what = f"raised {type(error).__name__}, and the serial runs did not."
            raise self._failure(what, lead_up, advice) from error
        if differences := expected.differences(self._run):
            what = f"differs from the serial run, which is shown first:{report(differences)}"
            leaf = expected.first_to_differ(self._run)
            raise self._failure(what, lead_up if leaf is None else self._lead_ups.get(leaf), advice)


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
    if differences := expected.differences(again):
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
    run, expected, broken = Run(job), whole.results, f"f is not what split={job.split!r} promised"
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
    if differences := whole.differences(run):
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
    fuse: bool = True,
    seed: int | None = None,
) -> None:
    """Raise AssertionError if mapping `f` in parallel, `repeats` times, ever differs from mapping it serially.

    The first run is parallel, so that it meets what `f` sets up on first use. A failure shows the last hand-overs
    between the steered threads, and a `seed` that plays them again. It always calls `f` itself, whatever `fuse` is.

    Give leaves that differ, so that a mix-up between them shows. Passing is evidence of thread safety, not proof.
    Results are compared as by `tree_diff`, with `rtol` and `atol`.

    With `split`, it also checks that promise, by cutting arrays and tensors of any size into blocks. Each run then
    gets its own copies of them, so `f` may work in place.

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
    parallel_tree_map(f, None, split=split, combine=combine, workers=workers, fuse=fuse)  # which refuses bad options
    seed = choose_seed(seed)
    job = Job((tree, *rest), split, combine, rtol, atol, is_leaf, registry)
    calls = len(Run(job).calls)
    if split is not None and calls == count:
        raise ValueError(
            f"split={split!r} cuts none of these leaves, so there is nothing to check; it cuts NumPy arrays and CPU "
            "tensors that have "
            + ("one shape and several elements" if split == "elements" else "two or more axes and several rows")
        )
    with Crew(min(workers, calls), "worker") as crew:
        cold = _ParallelRun(crew, f, job, 1, seed)
        try:
            expected = _check_serial(f, job)
        except Exception as error:
            cold.may_have_caused(error)
            raise
        if split is not None:
            expected = _check_blocks(f, job, expected)
        cold.compare_with(expected)
        for number in range(2, repeats + 1):
            _ParallelRun(crew, f, job, number, seed).compare_with(expected)
