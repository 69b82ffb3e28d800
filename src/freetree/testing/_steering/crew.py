"""The threads that play the rounds, and the caller's watch over them."""

import operator
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty
from random import SystemRandom
from typing import Self

from freetree.testing._steering.members import CAN_ASK, Member
from freetree.testing._steering.rounds import Round, Task
from freetree.testing._steering.stalls import Stall, others_cpu
from freetree.testing._steering.tactics import Tactic

# Where the system does not say that a thread sleeps, only the time that it takes no step does.
_GLANCE_SECONDS = 0.0003 if CAN_ASK else 0.002
_NAP_SECONDS = 0.005  # a shorter sleep is sat out, unless it is at a lock
_LOOK_SECONDS = 0.02  # while nobody has the turn
_PATIENCE_SECONDS = 0.25  # with a sleeping thread that a tactic would rather wait for
_BUSY_SECONDS = 1.0  # of processor time, with a thread in C, which may be spinning for one that is paused
_LONGEST_TURN = 400  # glances that saw it take a step; such a thread may be polling for one that is paused


def choose_seed(seed: int | None) -> int:
    if seed is None:
        return SystemRandom().randrange(10**9)
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be the integer that a failure printed, or None, not {type(seed).__name__}")
    return operator.index(seed)


class Crew:
    def __init__(self, size: int, name: str) -> None:
        self.size = size
        self._threads = [Member(f"{name}-{number}") for number in range(size)]
        self._stuck: set[int] = set()
        self._failed: list[Round] = []

    def __enter__(self) -> Self:
        try:
            for thread in self._threads:
                thread.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for thread in self._threads:
            thread.inbox.put(None)
        for number, thread in enumerate(self._threads):
            if number not in self._stuck:
                thread.join()
        for round in self._failed:
            round.failures.clear()  # whose tracebacks lead back to the round

    def play(
        self, task: Task, tactic: Tactic | None, chore: Callable[[Round], None] | None = None, size: int | None = None
    ) -> Round:
        """Have `size` threads, or all, call `task(round, number)`. Return once they have finished or are deadlocked.

        This thread calls `chore` now and then. After a deadlock, the crew can play no more.
        """
        threads = self._threads[:size]
        round = Round(threads, tactic if len(threads) > 1 else None)
        try:
            for number, thread in enumerate(threads):
                thread.inbox.put(partial(round.take_part, number, task))
            _watch(round, chore)
        except BaseException:  # such as Ctrl-C, which should not wait for calls that may never end
            round.release()
            with suppress(Empty):
                round.ended.get(timeout=1)
            raise
        finally:
            self._stuck = round.unfinished.copy()
            self._failed += [round] if round.failures else []
        return round


def _is_blocked(round: Round, thread: int, quiet: float) -> bool:
    """Any thread sleeps for a moment now and then, on the interpreter's own locks."""
    member = round.threads[thread]
    return (round.is_at_lock(thread) or quiet > _NAP_SECONDS) and member.is_asleep() and member.is_asleep()


def _watch(round: Round, chore: Callable[[Round], None] | None) -> None:
    stall, moved, cpu = Stall(), time.monotonic(), others_cpu()
    pulse = turn = steps = glances = 0
    while round.unfinished:
        slow = round.tactic is None or (round.running is None and time.monotonic() - moved > _LOOK_SECONDS)
        with suppress(Empty):
            return round.ended.get(timeout=_LOOK_SECONDS if slow else _GLANCE_SECONDS)
        if chore is not None:
            began = time.monotonic()
            chore(round)
            moved += time.monotonic() - began  # a collection stops the threads too
        round.looks += 1
        now = time.monotonic()
        glances = glances + (steps != round.steps) if turn == round.hand_overs else 0
        turn, steps = round.hand_overs, round.steps
        if glances == _LONGEST_TURN:
            round.release()
        if pulse != round.pulse:
            pulse, moved, cpu = round.pulse, now, others_cpu()
            continue
        patient, running = now - moved < _PATIENCE_SECONDS, round.running
        if running is None or _is_blocked(round, running, now - moved) or others_cpu() - cpu > _BUSY_SECONDS:
            round.pass_over(pulse, patient)
        if slow and not round.has_ready() and (report := stall.report(round.waiting(), pulse)):
            return round.give_up(report)
