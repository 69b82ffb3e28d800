"""How often `freetree.testing` catches each race of the catalogue, beside pytest-run-parallel.

Every try is given a second. `python -m benchmarks.races 20` makes 20 tries instead of 100. A deadlock, which is slow to
confirm, gets a fifth as many, and the peer, which often uses its whole second, a tenth.
"""

import re
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

from benchmarks.timing import duration, print_table, verdict
from freetree import tree_leaves, tree_structure
from tests.testing.catalogue import RACES, THREADS, NodeCase, Pair, helpers_for, registry_for

SECONDS = 1.0
ITERATIONS = 50  # in one run of the peer's, which is repeated until the time is up


def _attempt(test: Callable[..., object], **options: int) -> tuple[int | None, float]:
    """The seed that the failure printed, if there was one, and the time taken."""
    began, seed = time.monotonic(), None
    try:
        test(**options)
    except (AssertionError, ExceptionGroup) as error:
        seed = int(re.findall(r"seed=(\d+)", "\n".join([str(error), *getattr(error, "__notes__", [])]))[0])
    return seed, time.monotonic() - began


def _ours(racy: Callable[..., object], twin: Callable[..., object], tries: int) -> list[object]:
    attempts = [_attempt(racy) for _ in range(tries)]
    seeds = [seed for seed, took in attempts if seed is not None and took <= SECONDS]
    again = sum(_attempt(racy, seed=seed)[0] is not None for seed in seeds)
    twins = max(tries // 20, 1)
    reported = sum(_attempt(twin)[0] is not None for _ in range(twins))
    met = verdict(len(seeds) >= 0.95 * tries and again >= 0.95 * len(seeds) and not reported)
    median = duration(statistics.median(took for _, took in attempts))
    return [f"{len(seeds)} of {tries}", median, again, f"{reported} of {twins}", met]


def _peers_test(cls: Any) -> tuple[Callable[..., None], list[Any]]:
    """The test that its user would write, with a new object for each iteration, so that each is cold."""
    if issubclass(cls, NodeCase):
        registries = [registry_for(cls()) for _ in range(ITERATIONS)]

        def test_node(thread_index: int, iteration_index: int) -> None:
            registry, leaves = registries[iteration_index], [thread_index, -thread_index]
            rebuilt = tree_structure(Pair(*leaves), registry=registry).unflatten(leaves)
            assert tree_leaves(rebuilt, registry=registry) == leaves

        return test_node, []
    cases = [cls() for _ in range(ITERATIONS)]

    def test(thread_index: int, iteration_index: int) -> None:
        assert cases[iteration_index].square(thread_index) == thread_index**2

    return test, cases


def _peers_try(cls: Any) -> str:
    from pytest_run_parallel.plugin import wrap_function_parallel  # what --parallel-threads makes of each test

    def run() -> None:
        deadline = time.monotonic() + SECONDS
        try:
            while time.monotonic() < deadline:
                test, cases = _peers_test(cls)
                wrap_function_parallel(test, THREADS, ITERATIONS)(thread_index=0, iteration_index=0)
                for case in cases:
                    case.check(THREADS)
            outcome.append("passed")
        except Exception:
            outcome.append("caught")

    outcome: list[str] = []
    (thread := threading.Thread(target=run, daemon=True)).start()  # so that the threads which it starts are daemons too
    thread.join(2 * SECONDS)
    return outcome[0] if outcome else "hung"


def _peer(cls: Any, tries: int) -> str:
    outcomes = [_peers_try(cls) for _ in range(tries)]
    hung = f", and hung in {outcomes.count('hung')}" if "hung" in outcomes else ""
    return f"{outcomes.count('caught')} of {tries}{hung}"


def _measure(name: str, tries: int) -> list[list[object]]:
    racy, twin = RACES[name]
    rows = [
        [name, f"`{helper}`", *_ours(test, helpers_for(twin)[helper], max(tries // 5, 1) if racy.deadlocks else tries)]
        for helper, test in helpers_for(racy).items()
    ]
    peer = _peer(racy, max(tries // 10, 1))  # last, since a hang leaves its setting of the GIL's switch interval
    return [[*row, peer] for row in rows]


def main(tries: int = 100) -> None:
    header = ["Race", "Helper", "Caught", "Median time", "Seed fails again", "Twin reported", "Target"]
    # A process for each race, since deadlocked threads stay for good, and other sections' threads delay their reports.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = chain.from_iterable(pool.map(partial(_measure, tries=tries), RACES))
        print_table("Races caught within a second", [*header, "pytest-run-parallel"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
