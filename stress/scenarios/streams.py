"""`imap` from many threads at once, ending in every way that a stream can."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

from freetree import LeafErrors, TreeExecutor
from stress.scenarios.executor import Planned, fail, weigh
from stress.trees import Leaf
from stress.trial import ROUND_SECONDS, Step, Trial


class Flow:
    """The source and the function of one stream, which record how they were called."""

    def __init__(self, random: Random, leaf: Callable[[int], Leaf]) -> None:
        self.count, self.leaf = random.choice([1, 2, 5, 30, 200]), leaf
        self.ahead, self.ordered = random.choice([None, 1, 2, 7]), random.random() < 0.5
        self.slow, self.chosen = random.randrange(self.count), random.randrange(self.count)
        self.twist: Callable[[], object] = lambda: None  # called by the chosen item
        self.source_fails = self.over = False
        self.taken = 0
        self.ran: list[int] = []
        self.got: list[int] = []

    def source(self) -> Iterator[Leaf]:
        for number in range(self.count):
            self.taken += 1
            yield self.leaf(number)
        if self.source_fails:
            raise Planned

    def __call__(self, leaf: Leaf) -> Leaf:
        self.ran.append(leaf.number)
        if leaf.number == self.slow:
            time.sleep(1e-4)  # long enough for others to overtake
        if leaf.number == self.chosen:
            self.twist()
        if self.over:  # Raising here would tell nobody.
            threading.Thread(target=fail, args=["an item was running after its stream had ended"]).start()
        return self.leaf(leaf.number)

    def open(self, executor: TreeExecutor, **options: Any) -> Any:
        return executor.imap(self, self.source(), ahead=self.ahead, ordered=self.ordered, **options)

    def take(self, results: Iterator[Leaf], unseen: int = 0) -> None:
        for result in results:
            assert self.ahead is None or self.taken - len(self.got) <= self.ahead + unseen, "it ran too far ahead"
            self.got.append(result.number)

    def stopped(self) -> None:
        self.over = True
        assert len(set(self.ran)) == len(self.ran), f"an item ran twice: {self.ran}"
        assert len(set(self.got)) == len(self.got), f"a result came twice: {self.got}"

    def gave(self, numbers: Any) -> None:
        self.stopped()
        assert (self.got if self.ordered else sorted(self.got)) == list(numbers), self.got


def _raise_planned() -> None:
    raise Planned


def _same(leaf: Leaf) -> Leaf:
    return leaf


def _plain(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    counts: list[int] = []
    flow.take(flow.open(executor, progress=lambda done, total: counts.append(done - 1)))
    flow.gave(counts)
    assert len(counts) == flow.count


def _chained(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    flow.take(executor.imap(_same, executor.imap(_same, flow.open(executor), ahead=2), ahead=3), unseen=5)
    flow.gave(range(flow.count))


def _nested(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    inner = Random(random.random())
    flow.twist = lambda: inner.choice([_plain, _chained, _failing, _closed])(executor, Flow(inner, flow.leaf), inner)
    _plain(executor, flow, random)


def _source_failing(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    flow.source_fails = True
    with suppress(Planned):
        flow.take(flow.open(executor, errors=random.choice(["raise", "collect"])))
        fail("the source's failure was lost")
    flow.gave(range(flow.count))


def _failing(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    flow.twist = _raise_planned
    try:
        flow.take(flow.open(executor, errors=random.choice(["raise", "collect"])), unseen=1)
    except Planned as error:
        assert error.__notes__[0].endswith(f"index {flow.chosen}")
        flow.gave(range(flow.chosen) if flow.ordered else sorted(set(flow.ran) - {flow.chosen}))
    except LeafErrors as group:
        assert list(group.failures) == [flow.chosen]
        flow.gave(number for number in range(flow.count) if number != flow.chosen)
    else:
        fail("a failure was lost")


def _closed(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    stream = flow.open(executor)
    flow.take(islice(stream, flow.chosen))
    stream.close()
    flow.stopped()
    assert len(flow.got) == flow.chosen and not list(stream)


def _dropped(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    cycle = [flow.open(executor)]
    flow.take(islice(cycle[0], flow.chosen))
    if random.random() < 0.5:
        cycle.append(cycle)  # for the collector


def _shared(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    def consume(_: int) -> None:
        while True:
            try:
                return flow.take(stream, unseen=flow.count)
            except RuntimeError as error:
                assert "one consumer at a time" in str(error)
                time.sleep(0)

    flow.ordered = False
    stream = flow.open(executor)
    with ThreadPoolExecutor(2) as consumers:
        list(consumers.map(consume, range(2)))
    flow.gave(range(flow.count))


def _closed_under(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    own = TreeExecutor(random.choice([1, 2, 3]))
    stream = flow.open(own)
    closer = threading.Timer(random.random() * 3e-4, own.close, kwargs={"cancel": random.random() < 0.5})
    closer.start()
    try:
        flow.take(stream)
    except CancelledError:
        flow.stopped()
    except RuntimeError as error:
        assert "closed before" in str(error)
        flow.gave(range(flow.taken))
    else:
        flow.gave(range(flow.count))
    closer.join()


def _budgeted(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    budget = random.choice([1, 6, 12])
    with TreeExecutor(3, max_bytes=budget, weight=weigh) as own:
        for result in flow.open(own):
            # The latest item may be waiting for room, and one may always start.
            waiting = [weigh(Leaf(number)) for number in range(flow.taken - 1) if number not in flow.got]
            assert len(waiting) <= 1 or sum(waiting) <= budget, f"{waiting} in flight"
            flow.got.append(result.number)
    flow.gave(range(flow.count))


def _delegated(executor: TreeExecutor, flow: Flow, random: Random) -> None:
    flow.count = min(flow.count, max(flow.chosen + 1, 30))
    with ThreadPoolExecutor(2) as backend, TreeExecutor(3, backend=backend) as own:
        random.choice([_plain, _failing, _closed])(own, flow, random)


SIMPLE = [_plain, _chained, _nested, _source_failing, _failing, _closed, _dropped]
ALL = [*SIMPLE, *SIMPLE, _shared, _closed_under, _budgeted, _delegated]


def streaming(executor: TreeExecutor, leaf: Callable[[int], Leaf], ways: list[Any] = SIMPLE) -> Step:
    return lambda random: random.choice(ways)(executor, Flow(random, leaf), random)


def streams(trial: Trial) -> None:
    """Each result comes once and in its place, nothing runs late and nothing is kept, however a stream ends."""
    with TreeExecutor(trial.random.choice([1, 2, 3, trial.threads])) as executor:
        trial.race(streaming(executor, lambda number: trial.mortal(Leaf(number)), ALL))


def interrupted_streams(trial: Trial) -> None:
    """Wherever Ctrl-C lands, the results before it are right and the pool is none the worse."""
    armed, main = False, threading.get_ident()

    def interrupt(*_: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    def step(random: Random) -> None:
        work(random)
        signal.pthread_kill(main, signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    with TreeExecutor(trial.random.choice([1, 3])) as executor:
        work = streaming(executor, Leaf)
        with trial.load(step):
            end = time.monotonic() + ROUND_SECONDS
            while time.monotonic() < end:
                flow = Flow(trial.random, Leaf)
                stream = trial.mortal(flow.open(executor))
                try:
                    armed = True
                    flow.take(stream)
                    armed = False
                except KeyboardInterrupt:
                    stream.close()
                    flow.gave(range(len(flow.got)) if flow.ordered else sorted(flow.got))
                else:
                    flow.gave(range(flow.count))
