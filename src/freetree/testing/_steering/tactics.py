"""When a thread hands over, and to whom. Threads are known by their numbers.

A choice depends only on the seed and on what the threads have done, never on the time. That is why a seed replays.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from random import Random

from freetree.testing._steering.places import Place


class Tactic(ABC):
    """Only the thread whose turn it is calls these, or else the caller while none has the turn."""

    most_steps: int  # after which the rest of the round runs at full speed

    @abstractmethod
    def begin_call(self, thread: int) -> None:
        """The thread is about to call the code under test."""

    @abstractmethod
    def pauses(self, thread: int, place: Place) -> bool:
        """Whether the thread should hand over before it runs the instruction."""

    @abstractmethod
    def choose(self, last: int | None, ready: Sequence[int], away: Collection[int], patient: bool) -> int | None:
        """Who runs after `last`, which is among the `ready` if it has only paused.

        The threads that are `away` are in C. While it is `patient`, the answer may be None, to wait for one of those.
        """


class Scatter(Tactic):
    """Pauses at random, most often around a write, and just outside a lock.

    A place's chance falls each time a thread passes it, so that a loop does not take all the pauses. The overall rate
    is drawn too: some races need threads in close step, and others need one to run far while another stands still.
    """

    most_steps = 50_000
    _STEPS_PER_RATE = 4_000
    _WEIGHT = 6
    _LEAST_CHANCE = 1 / 500  # which ends a loop that spins until another thread has run

    def __init__(self, seed: int, rate: float | None = None) -> None:
        """A `rate` that is given holds throughout, and afresh in each call."""
        self._fixed = rate
        self._seed, self._random, self._steps, self._rate = seed, Random(seed), 0, 0.0
        self._visits: Counter[tuple[int, Place]] = Counter()
        self._changed: dict[int, bool] = {}  # by each thread's last step
        self._paused: int | None = None

    def begin_call(self, thread: int) -> None:
        if self._fixed:
            self._visits.clear()

    def pauses(self, thread: int, place: Place) -> bool:
        era, step = divmod(self._steps, self._STEPS_PER_RATE)
        self._steps += 1
        if not step:
            self._rate = self._fixed or 2 ** -self._random.uniform(1.5, 7)
            self._visits.clear()
        visits = self._visits[thread, place] = self._visits[thread, place] + 1
        weight = self._WEIGHT if place.writes or place.waits or self._changed.get(thread) else 1
        self._changed[thread] = place.writes or place.releases
        chance = max(min(self._rate * weight / visits, 0.6), self._LEAST_CHANCE)
        # By place, and not from a sequence, so that a few more steps elsewhere, such as a cache's, change little.
        return hash((self._seed, era, thread, place.number, visits)) * 0x9E3779B97F4A7C15 % 2**64 < chance * 2**64

    def choose(self, last: int | None, ready: Sequence[int], away: Collection[int], patient: bool) -> int | None:
        if last in ready:
            self._paused = last
        elif last in away and self._paused in ready and self._random.random() < 0.75:
            return self._paused  # It probably has the lock, on which the others would only queue.
        return self._random.choice([thread for thread in ready if thread != last] or ready)


class _Call:
    """What a thread has done in its present call."""

    def __init__(self) -> None:
        self.place: Place | None = None
        self.passed: set[Place | None] = {None}
        self._writing: Place | None = None
        self._tests = 0
        self._mentioned: dict[str | None, int] = {}  # how many tests came before each name's first mention

    def arrive(self, place: Place) -> Place | None:
        """Note a step. Return the write to something that the thread had tested, if it has just made one."""
        written, again = self._writing, place in self.passed
        if written is not None and written.calls and place.function != written.function and not again:
            written = None  # Not yet: `table.extend(...)` has an item once its generator comes round again.
        else:
            self._writing = None
        self._tests += self.place is not None and self.place.tests
        self.place = place
        self.passed.add(place)
        for name in place.names:
            self._mentioned.setdefault(name, self._tests)
        if not place.standard and self.has_tested(place.target):
            self._writing = place
        return written

    def has_tested(self, name: str | None) -> bool:
        """It is true of `table` after `if table is None`."""
        return self._mentioned.get(name, self._tests) < self._tests


class Ambush(Tactic):
    """For code that runs only once, such as a lazy initialisation, where one schedule has to find every mistake.

    Two threads go through new code together. Each stops just past a test while the other passes it too and goes on,
    which finds what is done twice, or used after it has gone. If their ways part, each also stops before a write, so
    that the other makes its tests first.

    When one first writes to something that it has tested, both are held, and a thread that has not begun runs. That
    finds what is published half made. If the newcomer only comes to the same write, it is held there instead.

    Once a thread begins a second call, all that are not held run, with many pauses, since a cache may still be filling.

    Attributes:
        sprung: The writes that it has held threads at, and the thread that made each.
    """

    most_steps = 200_000

    def __init__(self, seed: int) -> None:
        self.sprung: dict[Place, int] = {}
        self._scatter, self._scattering = Scatter(seed, rate=0.5), False
        self._calls: defaultdict[int, _Call] = defaultdict(_Call)
        self._reached: set[Place] = set()
        self._active: set[int] = set()
        self._held: list[set[int]] = []  # in groups, the latest last
        self._followed: set[int] = set()

    def begin_call(self, thread: int) -> None:
        self._scattering |= self._calls[thread].place is not None
        self._calls[thread] = _Call()

    def pauses(self, thread: int, place: Place) -> bool:
        call = self._calls[thread]
        last, written = call.place, call.arrive(place)
        if written is not None and written not in self.sprung and self._is_news(call, written):
            self.sprung[written] = thread
            self._held.append({other for other in self._active if self._calls[other].has_tested(written.target)})
            self._active -= self._held[-1]
            return True
        if self._held and self.sprung.get(place) in self._held[-1] and thread not in self._followed:
            self._followed |= self._active | self._held[-1]
            self._active, self._held[-1] = self._held[-1], self._active
            return True
        if not place.standard and place not in self._reached:
            self._reached.add(place)
            if (last is not None and last.tests) or (place.target is not None and self._have_parted(call)):
                return True
        return self._scattering and self._scatter.pauses(thread, place)

    def choose(self, last: int | None, ready: Sequence[int], away: Collection[int], patient: bool) -> int | None:
        self._active &= {*ready, *away}
        spare = [thread for thread in ready if thread not in self._active.union(*self._held)]
        if self._scattering:
            self._active.update(spare)
            spare = []
        if going := [thread for thread in ready if thread in self._active]:
            if going != [last] or len(self._active) > 1 or len(spare) < 2:  # one is kept for the ambush
                return self._scatter.choose(last, going, away, patient)
        elif patient and not all(self._waits(thread) for thread in self._active):
            return None
        elif self._held and (self._active or not spare):
            self._active |= self._held.pop(0)
            return self.choose(None, ready, away, patient)
        self._active.add(spare[0])
        return spare[0]

    def _is_news(self, call: _Call, written: Place) -> bool:
        """Of several items that are set by name, only the first and those that were tested can change a test."""
        again = any(earlier.key is not None and earlier.target == written.target for earlier in self.sprung)
        return written.key is None or call.has_tested(written.key) or not again

    def _have_parted(self, call: _Call) -> bool:
        return any(self._calls[other].place not in call.passed for other in self._active)

    def _waits(self, thread: int) -> bool:
        place = self._calls[thread].place
        return place is not None and place.waits
