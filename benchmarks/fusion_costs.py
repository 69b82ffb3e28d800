"""What fusion gains on small arrays, and what it costs where it cannot gain: `python -m benchmarks.fusion_costs`."""

from __future__ import annotations

import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.formulas import WORKERS, race, speed, with_companions
from benchmarks.timing import duration, print_table, take_turns, verdict
from freetree import parallel_tree_map, tree_map

parallel = partial(parallel_tree_map, workers=WORKERS)
ADAM = """
def adam(p, g, m, v):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 0.003 * m / (np.sqrt(v) + 1e-8), m, v
"""


def new_adam() -> Any:
    """With code of its own, so that no map has seen it."""
    names = {"np": np}
    exec(ADAM, names)
    return names["adam"]


def interpolate(a: Any, b: Any) -> Any:
    return a + 0.1 * (b - a)


def unprovable(x: Any) -> Any:
    return np.multiply(x, 2, where=True)


def arrays(count: int, size: int) -> list[Any]:
    return with_companions([np.full(size, 1 + i % 7, np.float32) for i in range(count)])


def _in_a_loop(runs: dict[str, Callable[[], Any]], name: str) -> float:
    """The second of two calls, with its results freed outside the timing."""
    runs[name]()
    began = time.perf_counter()
    result = runs[name]()
    took = time.perf_counter() - began
    del result
    return took


def gains() -> Iterator[list[str]]:
    trees = arrays(2000, 64)
    for name, f, count, target in ("Adam", new_adam(), 4, 15), ("Interpolation", interpolate, 2, 4):
        runs = {"serial": partial(tree_map, f, *trees[:count]), "default": partial(parallel, f, *trees[:count])}
        timings, cold = take_turns(list(runs), partial(_in_a_loop, runs), 41), race(runs, 21)
        gain, took = speed(timings, "default", "serial"), duration(statistics.median(timings["default"]))
        yield [
            name,
            took,
            f"{gain:.1f}",
            f"{target}: {verdict(gain >= target)}",
            f"{speed(cold, 'default', 'serial'):.1f}",
        ]


def _cost(title: str, f: Callable[..., Any], trees: list[Any], calls: int) -> list[str]:
    def seconds(name: str) -> float:
        fuse, began = name == "default", time.perf_counter()
        for _ in range(calls):
            parallel(f, *trees, fuse=fuse)
        return (time.perf_counter() - began) / calls

    timings = take_turns(["default", "unfused"], seconds, 101)
    more = statistics.median(a - b for a, b in zip(timings["default"], timings["unfused"], strict=True))
    unfused = statistics.median(timings["unfused"])
    return [title, duration(unfused), f"{more * 1e6:+.1f} µs", verdict(more <= max(5e-6, 0.05 * unfused))]


def costs() -> Iterator[list[str]]:
    yield _cost("4 integers", abs, [[1, 2, 3, 4]], 200)
    yield _cost("10,000 integers", abs, [list(range(10_000))], 3)
    yield _cost("3 tiny arrays, negated", lambda x: -x, arrays(3, 4)[:1], 200)
    yield _cost("3 tiny arrays, interpolated", interpolate, arrays(3, 4)[:2], 200)
    yield _cost("3 tiny arrays, summed", lambda x: x.sum(), arrays(3, 4)[:1], 200)
    yield _cost("3 tiny arrays, unprovable", unprovable, arrays(3, 4)[:1], 200)
    yield _cost("2,000 small arrays, unprovable", unprovable, arrays(2000, 64)[:1], 3)


def first_call() -> list[str]:
    trees, more = arrays(10, 64), []
    for _ in range(21):
        f, times = new_adam(), []
        for _ in range(2):
            began = time.perf_counter()
            parallel(f, *trees)
            times.append(time.perf_counter() - began)
        more.append(times[0] - times[1])
    return [
        "The first call of Adam takes more by",
        duration(statistics.median(more)),
        verdict(statistics.median(more) < 2e-3),
    ]


def growth() -> Iterator[list[str]]:
    f, times = new_adam(), []
    for size in 5_000_000, 50_000_000:
        run = partial(parallel, f, *arrays(1, size))
        times.append(statistics.median(race({"default": run}, 7)["default"]))
        tracemalloc.start()
        result = run()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del result
        yield [
            f"Python's and NumPy's memory beyond the results, {size:,} elements",
            f"{(peak - kept) / 1e3:.0f} kB",
            "",
        ]
    yield ["Time at ten times the size", f"{times[1] / times[0]:.1f}x", ""]


def main() -> None:
    print_table(
        "2,000 arrays of 64 numbers",
        ["Work", "Time", "Speed over serial", "Target", "The same, after collections have emptied the caches"],
        gains(),
    )
    print_table("The default, beside fuse=False", ["Tree", "fuse=False", "The default", "5% or 5 µs"], costs())
    print_table("Other costs of fusion", ["", "Measured", ""], [first_call(), *growth()])


if __name__ == "__main__":
    main()
