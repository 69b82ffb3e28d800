"""The scheduler of `freetree.testing`, several at once, over code that blocks in every way that it has to cope with."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from freetree.testing import check_parallel, hammer
from stress.trial import Trial


class _Shared:
    def __init__(self, threads: int) -> None:
        self.lock, self.changed, self.meeting = threading.RLock(), threading.Condition(), threading.Barrier(threads)
        self.items: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.threads = threads
        self.count = self.arrived = 0

    def add(self) -> None:
        self.count += 1

    def add_soundly(self, ways: list[int]) -> None:
        for way in ways:
            if way == 0:
                self.meeting.wait()
            elif way == 1:
                self.items.put(None)
                self.items.get()
            elif way == 2:
                time.sleep(0.001)
        with self.lock, self.lock:
            self.add()
        with self.changed:
            self.arrived += 1
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.arrived == self.threads)

    def check(self) -> None:
        assert self.count == self.threads


def steering(trial: Trial) -> None:
    """Sound code passes and no thread is lost, a lost update is caught, and no state or thread outlives its run."""

    def run(random: Random) -> None:
        threads, ways = random.randint(2, 5), random.choices(range(3), k=2)
        options = {"threads": threads, "seed": random.randrange(10**9), "check": _Shared.check}
        options["setup"] = lambda: trial.mortal(_Shared(threads))
        trial.operations += hammer(lambda shared: shared.add_soundly(ways), seconds=0.05, **options)
        try:
            hammer(_Shared.add, seconds=trial.patience, **options)
        except ExceptionGroup as group:
            assert str(group).startswith("check failed"), group
        else:
            raise AssertionError("a lost update was not caught")

        def square(n: int) -> int:
            with shared.lock:
                shared.count = n
                return shared.count * n

        shared = trial.mortal(_Shared(threads))
        check_parallel(square, list(range(6)), workers=threads, repeats=4, seed=options["seed"])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [Random(trial.random.random()) for _ in range(2)]))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("hammer-", "worker-"))]
