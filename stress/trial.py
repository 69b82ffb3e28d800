"""What a scenario is given: threads to race, random numbers, and a check that its objects die."""

import gc
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Step: TypeAlias = Callable[[Random], object]

ROUND_SECONDS = 0.15


class Trial:
    """A scenario is a function of a Trial that plays one short round, and raises if a result is wrong."""

    def __init__(self, threads: int, seed: int, patience: int) -> None:
        self.threads, self.patience = threads, patience
        self.random = Random(seed)
        self.rounds = self.operations = 0
        self._mortals: list[weakref.ref[Any]] = []
        self._failures: list[BaseException] = []
        # An error in a finalizer or in a library's thread would otherwise only be printed.
        sys.unraisablehook = threading.excepthook = self._note_stray

    def _note_stray(self, stray: Any) -> None:
        if stray.exc_type is not KeyboardInterrupt:  # a scenario's own Ctrl-C can land in a finalizer
            self._failures.append(stray.exc_value)

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def mortal(self, value: T) -> T:
        """Return `value`, which has to be freed once the round is over."""
        self._mortals.append(weakref.ref(value))
        return value

    def play(self, scenario: Callable[["Trial"], None]) -> None:
        scenario(self)
        # One collection can uncover more garbage, and an idle worker may take a moment to let go.
        deadline = time.monotonic() + self.patience / 8
        while True:
            gc.collect()
            survivors = Counter(type(value).__name__ for ref in self._mortals if (value := ref()) is not None)
            value = None
            if not survivors:
                break
            assert time.monotonic() < deadline, f"never freed: {dict(survivors)}"
            time.sleep(0.01)
        self._mortals.clear()
        self._raise_failure()
        self.rounds += 1

    @contextmanager
    def load(self, step: Step, collect: bool = True) -> Iterator[None]:
        """Keep every thread calling `step(random)`, beside a collector, for the length of the block."""
        stop, barrier, done = threading.Event(), threading.Barrier(self.threads + 1), []

        def work(random: Random) -> None:
            barrier.wait()
            count = 0
            while not (count and stop.is_set()) and not self._failures:
                step(random)
                count += 1
            done.append(count)

        def keep_collecting() -> None:
            pause = 0.002
            while not stop.wait(pause):
                start = time.monotonic()
                gc.collect()
                pause = min(2 * (time.monotonic() - start), 0.05)  # leave most of the time to the others

        threads = [threading.Thread(target=work, args=[Random(self.random.random())]) for _ in range(self.threads)]
        if collect:
            threads.append(threading.Thread(target=keep_collecting))
        for thread in threads:
            thread.start()
        barrier.wait()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        self.operations += sum(done)
        self._raise_failure()

    def race(self, step: Step, collect: bool = True) -> None:
        """`load` for the length of a round."""
        with self.load(step, collect):
            time.sleep(ROUND_SECONDS)
