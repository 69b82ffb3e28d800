"""Parallel maps from many threads at once, ending in every way that a map can."""

import asyncio
import operator
import signal
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Any

from freetree import SequenceKey, TreeExecutor, parallel_tree_map
from stress.trees import Leaf
from stress.trial import ROUND_SECONDS, Step, Trial

BUDGET = 12


class Planned(Exception):
    pass


def weigh(leaf: Leaf) -> int:
    return 1 + leaf.number % 5


class Ledger:
    """The function of one map, which records how it was called."""

    def __init__(self, random: Random, leaf: Callable[[int], Leaf]) -> None:
        self.numbers = list(range(random.choice([1, 2, 5, 30, 120])))
        self.tree, self.leaf = list(map(leaf, self.numbers)), leaf
        self.slow, self.chosen = random.choice(self.numbers), set(random.choices(self.numbers, k=2))
        self.twist: Callable[[], object] = lambda: None  # called by the chosen leaves
        self.ran: list[int] = []
        self.flying: dict[int, int] = {}
        self.peak, self.streams, self.over = 0, False, False

    def __call__(self, leaf: Leaf) -> Leaf:
        self.ran.append(leaf.number)
        self.flying[leaf.number] = weigh(leaf)
        if (load := sum(self.flying.copy().values())) > BUDGET:
            self.peak = load
        if leaf.number == self.slow:
            time.sleep(1e-4)  # long enough for a worker to come and steal
        if not self.streams:
            del self.flying[leaf.number]
        if leaf.number in self.chosen:
            self.twist()
        if self.over:
            # Raising here would tell nobody, as the call has gone.
            threading.Thread(target=fail, args=["a leaf was running after its call had ended"]).start()
        return self.leaf(leaf.number)

    def stopped(self) -> None:
        self.over = True
        assert len(set(self.ran)) == len(self.ran), f"a leaf ran twice: {self.ran}"

    def finished(self, results: list[Leaf]) -> None:
        self.stopped()
        assert sorted(self.ran) == [result.number for result in results] == self.numbers


def fail(message: str) -> None:
    raise AssertionError(message)


def _raise_planned() -> None:
    raise Planned


def _plain(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    counts: list[int] = []
    ledger.finished(executor.map(ledger, ledger.tree, progress=lambda done, total: counts.append(done - 1)))
    assert counts == ledger.numbers


def _nested(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    def twist() -> None:
        inner = Random(random.random())
        inner.choice([_plain, _submitted, _failing, _streamed])(executor, Ledger(inner, ledger.leaf), inner)

    ledger.twist = twist
    ledger.finished(executor.map(ledger, ledger.tree))


def _submitted(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    ledger.finished(executor.submit(ledger, ledger.tree).result())


def _failing(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    ledger.twist = _raise_planned
    try:
        executor.map(ledger, ledger.tree, errors=random.choice(["raise", "collect"]))
    except Planned as error:
        assert error.__notes__[0].endswith(f"[{min(ledger.chosen & set(ledger.ran))}]")
    except ExceptionGroup as group:
        assert group.failures.keys() == {(SequenceKey(number),) for number in ledger.chosen}
        assert sorted(ledger.ran) == ledger.numbers
    else:
        fail("a failure was lost")
    ledger.stopped()


def _timed_out(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    with suppress(TimeoutError):
        ledger.finished(executor.map(ledger, ledger.tree, timeout=random.random() * 3e-4))
    ledger.stopped()


def _cancelled(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    future = executor.submit(ledger, ledger.tree)
    time.sleep(random.random() * 2e-4)
    cancelled = future.cancel()
    try:
        ledger.finished(future.result())
    except CancelledError:
        ledger.stopped()
        assert cancelled
    else:
        assert not cancelled


def _streamed(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    stream, results = executor.as_completed(ledger, ledger.tree), {}
    for (key,), result in stream:
        assert results.setdefault(key.idx, result) is result
        if random.random() < 0.02:
            stream.close()
            return ledger.stopped()
    ledger.finished([results[number] for number in ledger.numbers])


def _awaited(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    async def wait() -> None:
        task = asyncio.ensure_future(executor.map_async(ledger, ledger.tree))
        if random.random() < 0.5:
            asyncio.get_running_loop().call_later(random.random() * 2e-4, task.cancel)
        with suppress(asyncio.CancelledError):
            ledger.finished(await task)

    asyncio.run(wait())
    ledger.stopped()


def _budgeted(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    ledger.twist = lambda: time.sleep(1e-4)
    ledger.finished(parallel_tree_map(ledger, ledger.tree, workers=6, max_bytes=BUDGET, weight=weigh))
    assert not ledger.peak, f"{ledger.peak} in flight"


def _held_back(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    """A result that has not been taken still counts."""
    ledger.streams, results = True, []
    with TreeExecutor(3, max_bytes=BUDGET, weight=weigh) as own:
        for _, result in own.as_completed(ledger, ledger.tree):
            # The budget got this leaf's weight back just before the loop heard of it.
            assert sum(ledger.flying.copy().values()) <= BUDGET + weigh(result)
            del ledger.flying[result.number]
            results.append(result)
    ledger.finished(sorted(results, key=lambda result: result.number))


def _reduced(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    assert executor.reduce(operator.add, [[n] for n in ledger.numbers], is_leaf=_is_single) == ledger.numbers


def _is_single(node: Any) -> bool:
    return type(node[0]) is int


def _delegated(executor: TreeExecutor, ledger: Ledger, random: Random) -> None:
    with ThreadPoolExecutor(2) as backend, TreeExecutor(3, backend=backend) as own:
        random.choice([_submitted, _timed_out, _cancelled, _streamed])(own, ledger, random)


SIMPLE = [_plain, _nested, _submitted, _failing, _timed_out, _cancelled, _streamed, _budgeted, _reduced]
ALL = [*SIMPLE, *SIMPLE, _awaited, _held_back, _delegated]


def mapping(executor: TreeExecutor, leaf: Callable[[int], Leaf], ways: list[Any] = SIMPLE) -> Step:
    return lambda random: random.choice(ways)(executor, Ledger(random, leaf), random)


def maps(trial: Trial) -> None:
    """Each leaf runs once, budgets hold, nothing runs late and nothing is kept, however a map ends."""
    with TreeExecutor(trial.random.choice([1, 2, 3, trial.threads])) as executor:
        trial.race(mapping(executor, lambda number: trial.mortal(Leaf(number)), ALL))


def interrupts(trial: Trial) -> None:
    """The same holds wherever Ctrl-C lands, and the pool is none the worse."""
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
    with TreeExecutor(3) as executor:
        work = mapping(executor, Leaf)
        _failing(executor, Ledger(trial.random, Leaf), trial.random)  # Python's imports do not survive every Ctrl-C
        with trial.load(step):
            end = time.monotonic() + ROUND_SECONDS
            while time.monotonic() < end:
                ledger = Ledger(trial.random, Leaf)
                trial.mortal(ledger.tree[0])
                try:
                    armed = True
                    results = executor.map(ledger, ledger.tree)
                    armed = False
                except KeyboardInterrupt:
                    ledger.stopped()
                else:
                    ledger.finished(results)


def wake_ups(trial: Trial) -> None:
    """Sleepers are woken. They also look up every 40 ms by themselves, so only the clock shows a lost wake-up."""

    def seconds(submit: Callable[..., Any]) -> float:
        start = time.monotonic()
        submit(time.sleep, 0.001).result()
        return time.monotonic() - start

    # The standard pool shows what the machine's load costs, and the best quartile leaves out its stalls.
    with TreeExecutor(2) as ours, ThreadPoolExecutor(1) as standard:
        pairs = [(seconds(ours.submit), seconds(standard.submit)) for _ in range(40)]
    delay, usual = (statistics.quantiles(times)[0] for times in zip(*pairs, strict=True))
    assert delay < 0.02 + 2 * usual, f"a hand-over takes {delay:.3f} s, against {usual:.3f} s for ThreadPoolExecutor"
    trial.operations += len(pairs)
