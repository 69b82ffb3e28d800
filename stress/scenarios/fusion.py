"""Fused maps from many threads at once, which meet errors or are stopped in the middle of a leaf."""

import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import numpy as np

from freetree import TreeExecutor, explain_map
from stress.trial import ROUND_SECONDS, Trial

SIZES = 3, 130, 5000, 400_003
SOURCE = np.arange(1, max(SIZES) + 1, dtype="float32") % 61 + 1


def step(rate: float, x: Any, y: Any) -> None:
    x += rate
    y -= rate


def centre(rate: float, x: Any, y: Any) -> Any:
    return rate * (x - x.mean()), np.tanh(y).sum()


def invert(rate: float, x: Any, y: Any) -> None:
    y += rate
    x /= x - 7


class Work:
    """One map. The rate keeps changing, so that threads trace, and replace each other's programs."""

    def __init__(self, random: Random, watch: Callable[[Any], Any]) -> None:
        self.rate, self.watch = random.choice([1.0, 2.0, 3.0]), watch
        sizes = random.choices(SIZES, k=4)
        self.x, self.y = ([watch(SOURCE[:size].copy()) for size in sizes] for _ in range(2))

    def of(self, f: Callable[..., Any]) -> tuple[Any, ...]:
        return partial(f, self.rate), self.x, self.y

    def check_step(self, *, finished: bool) -> None:
        """Each element has had both of its writes once, or neither, and no more come."""
        moved = [x - SOURCE[: len(x)] for x in self.x]
        for x, y, by in zip(self.x, self.y, moved, strict=True):
            assert np.array_equal(SOURCE[: len(y)] - y, by), "an element had one write of two"
            assert ((by == self.rate) | ((by == 0) & (not finished))).all(), "an element is wrong"
            assert np.array_equal(x - SOURCE[: len(x)], by), "a piece was running after its call had ended"

    def check_centre(self, leaf: int, result: Any) -> None:
        wanted = centre(self.rate, self.x[leaf], self.y[leaf])
        assert np.array_equal(self.watch(result[0]), wanted[0]) and result[1] == wanted[1], f"leaf {leaf} is wrong"


def _plain(executor: TreeExecutor, work: Work, random: Random) -> None:
    counts: list[int] = []
    for leaf, result in enumerate(executor.map(*work.of(centre), progress=lambda done, _: counts.append(done))):
        work.check_centre(leaf, result)
    assert counts == [1, 2, 3, 4]


def _tied(executor: TreeExecutor, work: Work, random: Random) -> None:
    executor.map(partial(step, work.rate / 2), work.x * 2, work.y * 2)
    work.check_step(finished=True)


def _taken_over(executor: TreeExecutor, work: Work, random: Random) -> None:
    wanted = [(x.copy(), y.copy()) for x, y in zip(work.x, work.y, strict=True)]
    with np.errstate(divide="ignore"):
        for pair in wanted:
            invert(work.rate, *pair)
    executor.map(*work.of(invert))  # the executor's context has a function called for the division by zero
    assert all(map(np.array_equal, wanted, zip(work.x, work.y, strict=True)))


def _timed_out(executor: TreeExecutor, work: Work, random: Random) -> None:
    with suppress(TimeoutError):
        executor.map(*work.of(step), timeout=random.random() * 5e-4)
    work.check_step(finished=False)


def _cancelled(executor: TreeExecutor, work: Work, random: Random) -> None:
    future = executor.submit(*work.of(step))
    time.sleep(random.random() * 2e-4)
    future.cancel()
    with suppress(CancelledError):
        future.result()
    work.check_step(finished=not future.cancelled())


def _streamed(executor: TreeExecutor, work: Work, random: Random) -> None:
    stream = executor.as_completed(*work.of(centre))
    for _, ((key,), result) in zip(range(random.randint(1, 5)), stream, strict=False):
        work.check_centre(key.idx, result)
    stream.close()


WAYS = [_plain, _tied, _taken_over, _timed_out, _cancelled, _streamed]


def fusion(trial: Trial) -> None:
    """A result is `tree_map`'s, an element is written once or not at all, and no array is kept."""
    work = Work(trial.random, trial.mortal)
    assert {record.way for f in (step, centre, invert) for record in explain_map(*work.of(f))} == {"fused"}
    del work
    context = partial(np.errstate, divide="call", call=lambda *_: None)
    with TreeExecutor(trial.random.choice([1, 2, 3, trial.threads]), context=context) as executor:
        trial.race(lambda random: random.choice(WAYS)(executor, Work(random, trial.mortal), random))


def fusion_interrupts(trial: Trial) -> None:
    """The same holds wherever Ctrl-C lands, in a trace too."""
    armed, main = False, threading.get_ident()

    def interrupt(*_: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    def other(random: Random) -> None:
        _tied(executor, Work(random, np.asarray), random)
        signal.pthread_kill(main, signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    with TreeExecutor(3) as executor:
        _tied(executor, Work(trial.random, np.asarray), trial.random)  # imports do not survive every Ctrl-C
        with trial.load(other):
            end = time.monotonic() + ROUND_SECONDS
            while time.monotonic() < end:
                work, finished = Work(trial.random, trial.mortal), False
                with suppress(KeyboardInterrupt):
                    armed = True
                    executor.map(*work.of(step))
                    armed, finished = False, True
                work.check_step(finished=finished)
                assert np.geterr()["over"] == "warn"
