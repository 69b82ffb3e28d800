"""`imap` on two workers with default options, beside its targets."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.executor import WORKERS, Row, halves, race, spin, steps_for, versus, warm_pool
from benchmarks.timing import print_table, verdict
from freetree import TreeExecutor

MB = 10**6

_PEAK = """
import collections, sys, psutil, freetree
process, peak = psutil.Process(), 0
def items(count):
    global peak
    for _ in range(100):
        yield from range(count // 100)
        peak = max(peak, process.memory_info().rss)
collections.deque(freetree.TreeExecutor(2).imap(str, items(int(sys.argv[1]))), maxlen=0)
print(peak)
"""


def throughput(executor: TreeExecutor, pool: ThreadPoolExecutor) -> Iterator[Row]:
    def ours(items: list[int], ordered: bool = True) -> list[int]:
        return list(executor.imap(spin, items, ordered=ordered))

    items = [steps_for(1e-6)] * 10_000
    peers = {"freetree": partial(ours, items), "buffered map": lambda: list(pool.map(spin, items, buffersize=32))}
    yield versus("Items of 1 µs", race(peers, rounds=11), "buffered map", 6)
    for microseconds, target in (10, 0.85), (100, 0.9):
        items = [steps_for(microseconds * 1e-6)] * (100_000 // microseconds)
        timings = race({"freetree": partial(ours, items), "two threads": partial(halves, pool, spin, items)}, rounds=15)
        yield versus(f"Items of {microseconds} µs", timings, "two threads", target)
    items = ([steps_for(1e-5)] * 99 + [steps_for(1e-3)]) * 50
    timings = race({"freetree": partial(ours, items, False), "two threads": partial(halves, pool, spin, items)}, 15)
    yield versus("Items of 10 µs, and one of 1 ms in each hundred, unordered", timings, "two threads", 0.9)


def slow_source(executor: TreeExecutor) -> Row:
    given: list[float] = []

    def source() -> Iterator[int]:
        for number in range(50):
            time.sleep(0.01)
            given.append(time.perf_counter())
            yield number

    seen = [(len(given) - 1 - number, time.perf_counter() - given[number]) for number in executor.imap(abs, source())]
    calls, delay = max(later for later, _ in seen), statistics.median(delay for _, delay in seen)
    detail = f"a result is out {delay * 1e3:.1f} ms after its item"
    return Row("An item every 10 ms", "held for 1 `next` at most", f"{calls}", calls <= 1, detail)


def long_streams() -> Row:
    short, long = (int(subprocess.check_output([sys.executable, "-c", _PEAK, str(n)])) / MB for n in (10**6, 10**7))
    detail = f"{short:.1f} MB and {long:.1f} MB resident"
    return Row("10⁶ items, then 10⁷", "the same peak, within 5%", f"{long / short:.2f}x", long < 1.05 * short, detail)


def heavy_items() -> Row:
    def slowly(item: np.ndarray) -> np.ndarray:
        time.sleep(0.002)
        return item

    def peak(max_bytes: int | None) -> int:
        """All that has been allocated at once, with a source that is quicker than the workers."""
        with TreeExecutor(WORKERS, max_bytes=max_bytes) as executor:
            tracemalloc.start()
            deque(executor.imap(slowly, (np.empty(10 * MB, np.uint8) for _ in range(100))), maxlen=0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    budget = 45 * MB
    held, free = peak(budget), peak(None)
    target, detail = f"within max_bytes of {budget // MB} MB", f"{free / MB:.0f} MB with no budget"
    return Row("Items of 10 MB", target, f"{held / MB:.0f} MB", held <= budget, detail)


def rows() -> Iterator[Row]:
    with TreeExecutor(WORKERS) as executor, warm_pool() as pool:
        yield from throughput(executor, pool)
        yield slow_source(executor)
    yield long_streams()
    yield heavy_items()


def main() -> None:
    cells = ([row.work, row.measured, f"{row.target}, {verdict(row.met)}", row.times] for row in rows())
    print_table("Streams", ["Case", "Measured", "Target", "Medians"], cells)
