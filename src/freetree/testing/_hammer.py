"""hammer: one function, many steered threads, and a busy collector."""

import gc
import inspect
import time
from collections.abc import Callable
from typing import Any, TypeVar, overload

from freetree._dialect import show
from freetree.testing._steering.crew import Crew, choose_seed
from freetree.testing._steering.rounds import Round, tell
from freetree.testing._steering.tactics import Ambush, Scatter

State = TypeVar("State")

_STEERED_SHARE = 0.75  # of the time; the rest is at full speed, which may find a race inside C code


class _Timetable:
    """When the steering and the run end, and when to collect garbage."""

    def __init__(self, seconds: float) -> None:
        now = time.monotonic()
        self._steering_ends, self._end = now + _STEERED_SHARE * seconds, now + seconds
        self._next_collection = now + min(0.1, seconds / 2)  # most races show before the first

    def is_steering(self) -> bool:
        return time.monotonic() < self._steering_ends

    def is_over(self) -> bool:
        return time.monotonic() >= self._end

    def collect_if_due(self) -> None:
        if self._next_collection <= (started := time.monotonic()) < self._end:
            gc.collect()
            now = time.monotonic()
            # A collection stops every thread, so leave them most of the time however large the heap is.
            self._next_collection = now + max(0.005, 4 * (now - started))


def _failure(round: Round, calls: int, seed: int, of_check: BaseException | None = None) -> BaseException:
    errors = [error for _, error in sorted(round.failures.copy().items())]
    what = f"{len(errors)} of {len(round.threads)} threads failed"
    if round.deadlock is not None:
        errors.append(AssertionError(round.deadlock))
        what = f"{len(round.unfinished)} of {len(round.threads)} threads are in a deadlock"
    elif of_check is not None:
        errors, what = [of_check], "check failed"
    group = BaseExceptionGroup(f"{what}, within {calls} calls, with seed={seed}", errors)
    group.add_note(tell(round.lead_up, seed))
    return group


def _loop(crew: Crew, fn: Callable[[], object], timetable: _Timetable, seed: int) -> int:
    """One long round, in which no thread waits for the others between its calls."""
    calls = [0] * crew.size

    def task(round: Round, thread: int) -> None:
        while not (calls[thread] and (round.failures or timetable.is_over())):
            if round.tactic is not None and sum(calls) >= crew.size:  # by now the code is warm
                round.carry_on(scatter)
            calls[thread] += 1
            round.call(thread, fn)

    def chore(round: Round) -> None:
        if round.tactic is not None and all(calls) and not timetable.is_steering():
            round.release()
        timetable.collect_if_due()

    scatter = Scatter(seed)
    round = crew.play(task, Ambush(seed), chore)
    if round.failures or round.deadlock:
        raise _failure(round, sum(calls), seed)
    return sum(calls)


def _rounds(
    crew: Crew,
    fn: Callable[[State], object],
    setup: Callable[[], State],
    check: Callable[[State], object] | None,
    timetable: _Timetable,
    seed: int,
) -> int:
    def task(round: Round, thread: int) -> None:
        round.call(thread, fn, state)

    def chore(round: Round) -> None:
        if number and round.tactic is not None and timetable.is_over():
            round.release()
        timetable.collect_if_due()

    number, calls, steerable = 0, 0, False
    while not (number and timetable.is_over()):
        # A run that is given this plays its first round, an ambush, and then this one.
        replay = seed + max(number - 1, 0)
        tactic = Ambush(seed) if not number else Scatter(replay) if steerable and timetable.is_steering() else None
        state = setup()
        round = crew.play(task, tactic, chore)
        number, calls, steerable = number + 1, calls + crew.size, steerable or any(round.places)
        if round.failures or round.deadlock:
            raise _failure(round, calls, replay)
        try:
            if check is not None:
                check(state)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise _failure(round, calls, replay, error) from None
        timetable.collect_if_due()
    return calls


def _check_runs(name: str, function: object, arguments: str) -> None:
    if not callable(function):
        raise TypeError(f"hammer takes a function of {arguments} as {name}, got {show(function)}")
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_kind(function) for is_kind in kinds):
        raise TypeError(
            f"calling {show(function)} does not run its body, so nothing would be tested; pass a function that runs it "
            "to its end, as with asyncio.run or list"
        )


@overload
def hammer(
    fn: Callable[[], object],
    *,
    threads: int = 8,
    seconds: float = 1.0,
    setup: None = None,
    check: None = None,
    seed: int | None = None,
) -> int: ...
@overload
def hammer(
    fn: Callable[[State], object],
    *,
    threads: int = 8,
    seconds: float = 1.0,
    setup: Callable[[], State],
    check: Callable[[State], object] | None = None,
    seed: int | None = None,
) -> int: ...
def hammer(
    fn: Callable[..., object],
    *,
    threads: int = 8,
    seconds: float = 1.0,
    setup: Callable[[], Any] | None = None,
    check: Callable[[Any], object] | None = None,
    seed: int | None = None,
) -> int:
    """Call `fn()` over and over from `threads` steered threads, with garbage collections in between.

    With `setup`, it plays rounds instead: `state = setup()`, each thread calls `fn(state)` once, and then
    `check(state)` runs, which should raise if the state is wrong.

    Each thread calls `fn` at least once. The run ends after `seconds`, returning the number of calls, or at the first
    failure or deadlock, raising an `ExceptionGroup` of what was raised. That shows the last hand-overs between the
    threads, and a `seed` that plays them again.

    >>> from collections import Counter
    >>> def count(counter):
    ...     counter["calls"] += 1
    >>> def check(counter):
    ...     assert counter["calls"] == 4
    >>> hammer(count, threads=4, setup=Counter, check=check)
    Traceback (most recent call last):
    ExceptionGroup: check failed, within ... calls, with seed=...
    """
    __tracebackhide__ = True
    _check_runs("fn", fn, "no arguments" if setup is None else "the state")
    if setup is not None and not callable(setup):
        raise TypeError(f"setup must be a function that returns a new state for each round, got {show(setup)}")
    if check is not None:
        _check_runs("check", check, "the state")
        if setup is None:
            raise TypeError("check gets the state that setup returns for each round, so it needs setup=")
    if threads < 1 or not seconds >= 0:
        raise ValueError(f"threads must be at least 1 and seconds at least 0, got {threads} and {seconds}")
    seed = choose_seed(seed)
    with Crew(threads, "hammer") as crew:
        if setup is None:
            return _loop(crew, fn, _Timetable(seconds), seed)
        return _rounds(crew, fn, setup, check, _Timetable(seconds), seed)
