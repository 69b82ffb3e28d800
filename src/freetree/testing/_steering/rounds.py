"""One round: each thread has a task, and they take turns at it.

The thread whose turn it is decides when to hand over, and to whom. It cannot once it blocks in C, as on a lock that a
paused thread holds. The caller sees that, marks it as away, and gives the turn to another. When a thread that is away
comes back, it stops at its next step and is ready again.

Steering cannot hang: `release` takes no lock and lets every thread run, and a paused thread calls it if the caller has
stopped watching.
"""

import linecache
import os
import time
from _queue import Empty, SimpleQueue  # gevent replaces those in `queue` and `threading`
from _thread import RLock
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from types import TracebackType
from typing import NamedTuple, TypeAlias, TypeVar

from freetree.testing._steering.members import Member
from freetree.testing._steering.places import Place, package_of
from freetree.testing._steering.tactics import Tactic
from freetree.testing._steering.tracing import Tracer

R = TypeVar("R")
Task: TypeAlias = Callable[["Round", int], object]

_SHOWN = 10
# A paused thread ends the steering after this many naps in which the caller took no look. It does not count
# seconds, because a long collection, or a loaded machine, stops the caller and the paused threads alike.
_UNWATCHED_NAPS, _NAP_SECONDS = 4, 0.25
_SETTLE_SECONDS = 0.1


class HandOver(NamedTuple):
    thread: str
    why: str
    place: Place | None

    def __str__(self) -> str:
        if self.place is None:
            return f"{self.thread} {self.why}"
        file, line = self.place.file, self.place.line
        source = linecache.getline(file, line).strip()
        shown = file.removeprefix(os.getcwd() + os.sep)
        return f"{self.thread} {self.why} at {shown}:{line}, in {self.place.function}{source and ': '}{source}"


def tell(hand_overs: Sequence[HandOver] | None, seed: int) -> str:
    """The end of a failure's report."""
    if hand_overs is None:
        return f"The threads were running at full speed, which no seed repeats exactly. This run had seed={seed}."
    lines = "".join(f"\n  {hand_over}" for hand_over in hand_overs) or " none"
    return f"The last hand-overs between threads:{lines}\nTo play them again, pass seed={seed}."


def _from_users_code(entry: TracebackType | None) -> TracebackType | None:
    while entry is not None and package_of(entry.tb_frame) == "freetree":
        entry = entry.tb_next
    return entry


class Round:
    """With no tactic, the threads start together and run at full speed.

    Attributes:
        steps: How many the threads have taken while they were steered.
        pulse: A number that changes while the threads get on.
        looks: How many the caller has taken at the threads.
        places: Where each thread took its last step.
        failures: What the tasks raised, by thread.
        deadlock: The report, if the round ended in one.
        lead_up: The hand-overs that came before the first failure, or else the last ones so far.
    """

    def __init__(self, threads: Sequence[Member], tactic: Tactic | None) -> None:
        self.threads, self._tactic, self._released = threads, tactic, False
        self.steps = self.pulse = self.looks = self.hand_overs = 0
        self.failures: dict[int, BaseException] = {}
        self.deadlock: str | None = None
        self.unfinished = set(range(len(threads)))
        self.running: int | None = None
        self.ended: SimpleQueue[None] = SimpleQueue()
        self._away: set[int] = set()
        self.places: list[Place | None] = [None] * len(threads)
        self._calling = [False] * len(threads)
        self._bells: list[SimpleQueue[None]] = [SimpleQueue() for _ in threads]
        self._history: deque[HandOver] = deque(maxlen=_SHOWN)
        self._before_failure: list[list[HandOver] | None] = []
        self._arrived: list[int] = []
        self._lock = RLock()  # for changing `running`, `unfinished` and `_away`
        self._hand_over(None, "", None)

    @property
    def tactic(self) -> Tactic | None:
        """None while the threads run at full speed."""
        return None if self._released else self._tactic

    def recent(self) -> list[HandOver] | None:
        """The last hand-overs, or None if the threads run at full speed."""
        return None if self.tactic is None else list(self._history.copy())

    @property
    def lead_up(self) -> list[HandOver] | None:
        return self._before_failure[0] if self._before_failure else self.recent()

    def release(self) -> None:
        """Let every thread run at full speed from here on."""
        self._released = True
        for bell in self._bells:
            bell.put(None)

    def carry_on(self, tactic: Tactic) -> None:
        """Unless the steering has ended, go on with this tactic, and with all of its steps still to take."""
        with self._lock:
            self._tactic, self.steps = self._tactic and tactic, 0

    def is_at_lock(self, thread: int) -> bool:
        place = self.places[thread]
        return place is not None and place.waits

    def has_ready(self) -> bool:
        return self.tactic is not None and bool(self.unfinished - self._away)

    def waiting(self) -> list[Member]:
        return [self.threads[number] for number in sorted(self.unfinished.copy())]

    def give_up(self, deadlock: str) -> None:
        self._before_failure.append(self.recent())
        self.deadlock = deadlock
        self.release()

    def call(self, thread: int, function: Callable[..., R], *arguments: object) -> R:
        """How a task calls the code under test. Nothing else that it does is steered."""
        self.pulse += 1
        if self.tactic is None:
            return function(*arguments)
        self._await_turn(thread)
        with self._lock:
            if (tactic := self.tactic) is not None:
                tactic.begin_call(thread)
        self._calling[thread] = True
        try:
            return function(*arguments)
        finally:
            self._calling[thread] = False
            if not any(self.places):  # It is all C, so steering would only keep the threads apart.
                self.release()

    def take_part(self, thread: int, task: Task) -> None:
        try:
            if self._tactic is None:
                self._start_together(thread)
            self._await_turn(thread)
            if self.tactic is None:
                task(self, thread)
            else:
                with Tracer(partial(self._step, thread), self._beat):
                    task(self, thread)
        except BaseException as error:
            self._before_failure.append(self.recent())
            self.failures[thread] = error.with_traceback(_from_users_code(error.__traceback__))
        if self.running == thread and self._away:
            self._settle()
        with self._lock:
            self.unfinished.discard(thread)
            self._away.discard(thread)
            if not self.unfinished:
                self.ended.put(None)
            elif self.running in (thread, None):
                self._hand_over(thread, "failed" if thread in self.failures else "finished", None)

    def _start_together(self, thread: int) -> None:
        self._arrived.append(thread)
        if len(self._arrived) == len(self.threads):
            self.release()
        self._bells[thread].get()

    def _beat(self) -> None:
        self.pulse += 1

    def _step(self, thread: int, place: Place) -> bool:
        self.pulse += 1
        if not self._calling[thread]:
            return True
        last, self.places[thread] = self.places[thread], place
        if self.running != thread:
            self._await_turn(thread)
        elif self._away and last is not None and last.calls:  # which may have released a lock
            self._settle()
        with self._lock:
            if (tactic := self.tactic) is None:
                return False
            self.steps += 1
            if self.steps > tactic.most_steps:
                self.release()
            elif self.running == thread and tactic.pauses(thread, place):
                self._hand_over(thread, "paused", place)
        if self.running != thread:
            self._await_turn(thread)
        return True

    def _settle(self) -> None:
        """Wait for the threads that have been woken to come back, so that chance does not decide who is ready."""
        deadline, calm = time.monotonic() + _SETTLE_SECONDS, 0
        while calm < 2 and time.monotonic() < deadline:
            self.pulse += 1
            away = [other for other in self._away.copy() if self.is_at_lock(other)]
            if all(self.threads[other].is_asleep() for other in away):
                calm += 1
            else:
                calm = 0
                time.sleep(0)

    def _await_turn(self, thread: int) -> None:
        unwatched = 0
        while self.running != thread and self.tactic is not None:
            if thread in self._away:  # also if it was so slow to take its turn that it lost it
                with self._lock:
                    self._away.discard(thread)
                    if self.running is None:
                        self._hand_over(None, "", None)
                continue
            looks = self.looks
            try:
                self._bells[thread].get(timeout=_NAP_SECONDS)
            except Empty:
                unwatched = unwatched + 1 if looks == self.looks else 0
            if unwatched == _UNWATCHED_NAPS:  # a finalizer on the caller's thread may need this thread's lock
                self.release()

    def _hand_over(self, last: int | None, why: str, place: Place | None, patient: bool = True) -> None:
        """The caller holds the lock."""
        if (tactic := self.tactic) is None:
            return
        ready = sorted(self.unfinished - self._away)
        chosen = tactic.choose(last, ready, self._away, patient) if ready else None
        if chosen != last and last is not None:
            self._record(HandOver(self.threads[last].name, why, place))
        self.pulse += 1
        self.running = chosen
        if chosen is not None and chosen != last:
            self._bells[chosen].put(None)

    def _record(self, hand_over: HandOver) -> None:
        self.hand_overs += 1
        history = self._history
        if history and history[-1].why == hand_over.why == "finished":  # or these would crowd out the rest
            history[-1] = hand_over._replace(thread=f"{history[-1].thread}, {hand_over.thread}")
        else:
            history.append(hand_over)

    def pass_over(self, pulse: int, patient: bool) -> None:
        """Take the turn from a thread that is in C, unless anything has moved since `pulse`."""
        with self._lock:
            if self.pulse != pulse or self.tactic is None:
                return
            if (thread := self.running) is not None:
                self._away.add(thread)
                self._hand_over(thread, "waited", self.places[thread], patient)
            elif not patient and self.unfinished - self._away:
                self._hand_over(None, "", None, patient)
