"""The executor's speed on two workers, beside its targets: `python -m benchmarks.executor`.

The contestants in a row take turns, in rotating order. A ratio is the median over the rounds of the ratio
within each round, so that a slow spell of the machine falls on both sides. Results are checked to agree.
"""

from __future__ import annotations

import gc
import multiprocessing
import statistics
import sys
import threading
import time
import tracemalloc
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.timing import take_turns
from docs.examples import quantize_checkpoint
from freetree import parallel_tree_map, tree_leaves, tree_load, tree_map, tree_structure
from freetree.parallel._sharing import find_order

WORKERS = 2
MODEL = "distilbert/distilbert-base-uncased"

parallel = partial(parallel_tree_map, workers=WORKERS)


class Row(NamedTuple):
    work: str
    target: str
    measured: str
    met: bool
    times: str


Timings = dict[str, list[float]]


def race(contestants: dict[str, Callable[[], Any]], rounds: int = 31, calls: int = 1) -> Timings:
    """Return each contestant's seconds per call, round by round, after a round that warms up and checks."""
    first, *others = (run() for run in contestants.values())
    if any(other != first for other in others):
        raise AssertionError(f"the results of {', '.join(contestants)} differ")

    def seconds(name: str) -> float:
        run = contestants[name]
        began = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - began) / calls

    gc.collect()
    return take_turns(list(contestants), seconds, rounds)


def versus(work: str, timings: Timings, rival: str, target: float) -> Row:
    """The row for how many times as fast as `rival` freetree is."""
    ratio = statistics.median(a / b for a, b in zip(timings[rival], timings["freetree"], strict=True))
    return Row(work, f"{target:g}x {rival}", f"{ratio:.2f}x", ratio >= target, medians(timings))


def medians(timings: Timings) -> str:
    return ", ".join(f"{name} {statistics.median(runs) * 1e3:.3g} ms" for name, runs in timings.items())


def double(leaf: Any) -> Any:
    return 2 * leaf


def same(leaf: Any) -> Any:
    return leaf


def spin(steps: int) -> int:
    """Pure Python that allocates next to nothing."""
    while steps >= 200:
        spin(199)
        steps -= 200
    while steps:
        steps -= 1
    return steps


def steps_for(seconds: float) -> int:
    """Return the argument for which `spin` takes about this long."""
    steps = 100
    for _ in range(4):
        leaves = [steps] * max(int(0.004 / seconds), 1)
        took = min(race({"spin": partial(tree_map, spin, leaves)}, rounds=5)["spin"]) / len(leaves)
        steps = max(round(steps * seconds / took), 1)
    return steps


def warm_pool() -> ThreadPoolExecutor:
    pool, everyone = ThreadPoolExecutor(WORKERS), threading.Barrier(WORKERS)
    list(pool.map(lambda _: everyone.wait(), range(WORKERS)))
    return pool


def halves(helper: ThreadPoolExecutor, f: Callable[[Any], Any], leaves: list[Any]) -> list[Any]:
    """The ceiling: this thread and a warm one each run a plain loop over half of the leaves."""
    middle = len(leaves) // 2
    second = helper.submit(lambda: list(map(f, leaves[middle:])))
    return list(map(f, leaves[:middle])) + second.result()


def recipe(pool: ThreadPoolExecutor, f: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """What people write by hand."""
    leaves, treedef = jax.tree.flatten(tree)
    return treedef.unflatten(pool.map(f, leaves, *map(treedef.flatten_up_to, rest)))


def pure_python(pool: ThreadPoolExecutor) -> Iterator[Row]:
    for microseconds in (1, 10, 100, 1000):
        leaves = [steps_for(microseconds * 1e-6)] * (40_000 // microseconds)
        timings = race(
            {
                "freetree": partial(parallel, spin, leaves),
                "the ceiling": partial(halves, pool, spin, leaves),
                "serial": partial(tree_map, spin, leaves),
            }
        )
        yield versus(f"{len(leaves):,} pure-Python leaves of {microseconds:,} µs", timings, "the ceiling", 0.9)


def overhead(pool: ThreadPoolExecutor) -> Iterator[Row]:
    for work, f, tree, calls, target in [
        ("10,000 leaves of 1 µs", spin, [steps_for(1e-6)] * 10_000, 1, 8),
        ("Four trivial leaves", same, {"a": 1, "b": (2, 3), "c": [4]}, 200, 5),
    ]:
        contestants = {"freetree": partial(parallel, f, tree), "the recipe": partial(recipe, pool, f, tree)}
        yield versus(work, race(contestants, calls=calls), "the recipe", target)


def uneven(pool: ThreadPoolExecutor) -> Iterator[Row]:
    """Here the ceiling gets the same leaves, with four of the heavy ones in each half."""
    heavy = [steps_for(0.02)] * 8
    for place, at in [("start", 0), ("middle", 5000), ("end", 10_000)]:
        leaves = [0] * at + heavy + [0] * (10_000 - at)
        timings = race(
            {
                "freetree": partial(parallel, spin, leaves),
                "the ceiling": partial(halves, pool, spin, (heavy[:4] + [0] * 5000) * 2),
                "serial": partial(tree_map, spin, leaves),
            }
        )
        yield versus(f"10,000 trivial leaves, and eight of 20 ms at the {place}", timings, "serial", 1.7)


def many_workers() -> Iterator[Row]:
    job = time.sleep, [0.01] * 64
    timings = race({"freetree": partial(parallel_tree_map, *job, workers=32), "serial": partial(tree_map, *job)}, 5)
    yield versus("64 leaves that sleep 10 ms, 32 workers", timings, "serial", 20)
    for work, f, tree, calls in [
        ("40,000 leaves of 1 µs", spin, [steps_for(1e-6)] * 40_000, 1),
        ("100 trivial leaves", same, [0] * 100, 200),
    ]:
        contestants = {
            "freetree": partial(parallel_tree_map, f, tree, workers=64),
            "two workers": partial(parallel, f, tree),
        }
        yield versus(f"{work}, 64 workers", race(contestants, calls=calls), "two workers", 0.8)


def sharing() -> Iterator[Row]:
    """The search for shared memory, as a share of the map that it is a part of."""
    buffer = np.ones((10_000, 64))
    shuffled = np.random.default_rng(0).permutation(10_000)
    for work, leaves in [
        ("10,000 small arrays", [row.copy() for row in buffer]),
        ("10,000 rows of one buffer, shuffled", [buffer[row] for row in shuffled]),
        ("10,000 columns of one buffer", list(buffer.reshape(64, -1).T)),
    ]:
        contestants = {
            "the search": partial(find_order, [leaves], None),
            "the map": lambda leaves=leaves: parallel(double, leaves) and None,
        }
        timings = race(contestants, calls=3)
        share = statistics.median(a / b for a, b in zip(*timings.values(), strict=True))
        yield Row(f"Doubling {work}", "5% to search at most", f"{share:.1%}", share <= 0.05, medians(timings))


def quantize_once(name: str, path: Path) -> tuple[float, list[int]]:
    """One contestant's seconds for the example's map, and a checksum of each array that it made."""
    tree = tree_leaves(tree_load(path, lazy=True), where=quantize_checkpoint.is_matrix)
    with warm_pool() as pool:
        run = {"freetree": partial(parallel, split="rows"), "serial": tree_map, "the recipe": partial(recipe, pool)}
        run[name](same, tree)
        began = time.perf_counter()
        results = run[name](quantize_checkpoint.quantize, tree)
        return time.perf_counter() - began, list(map(zlib.crc32, tree_leaves(results)))


def checkpoint() -> Iterator[Row]:
    """Each run has a new process, as the example does. In a shared one, whichever thread the allocator has left a
    block for the largest tensor is spared its page faults, and that decides the race."""
    path, answers = quantize_checkpoint.locate(MODEL), []

    def seconds(name: str) -> float:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            took, answer = process.submit(quantize_once, name, path).result()
        answers.append(answer)
        return took

    timings = take_turns(["freetree", "serial", "the recipe"], seconds, rounds=15)
    if any(answer != answers[0] for answer in answers):
        raise AssertionError("the quantised tensors differ")
    yield versus("Quantising DistilBERT", timings, "serial", 1.5)
    yield versus("Quantising DistilBERT", timings, "the recipe", 1)


def memory() -> Iterator[Row]:
    """All that a map allocates at its peak, its result included, except the treedef."""
    leaves = [0] * 1_000_000
    tracemalloc.start()
    treedef = tree_structure(leaves)
    structure, _ = tracemalloc.get_traced_memory()
    del treedef
    tracemalloc.clear_traces()
    parallel(same, leaves)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cost = (peak - structure) / len(leaves)
    detail = f"besides {structure / len(leaves):.0f} for the treedef"
    yield Row("A million leaves", "32 bytes a leaf at most", f"{cost:.0f} bytes", cost <= 32, detail)


def main() -> None:
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print("\n### The executor\n")
    print(f"Python {sys.version.split()[0]}, GIL {gil}, {WORKERS} workers unless stated.")
    print(f"The recipe is jax {jax.__version__}'s flatten and unflatten around a warm ThreadPoolExecutor.map.\n")
    print("| Work | Target | Measured | Met | Medians |\n|---|---|---|---|---|")
    with warm_pool() as pool:
        for rows in (
            pure_python(pool),
            overhead(pool),
            uneven(pool),
            sharing(),
            checkpoint(),
            memory(),
            many_workers(),
        ):
            for work, target, measured, met, times in rows:
                print(f"| {work} | {target} | {measured} | {'yes' if met else 'NO'} | {times} |", flush=True)


if __name__ == "__main__":
    main()
