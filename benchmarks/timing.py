"""Interleaved timing, and the tables that report it."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

ROUNDS = 15
BATCH_SECONDS = 0.004

Contender = tuple[str, dict[str, Any]]  # a statement about `tree`, and the names that it uses
Supply = Callable[[int], list[Any]]  # makes that many trees, outside the timing


def _compile(contender: Contender) -> Callable[[list[Any]], float]:
    """A loop with the statement inlined, so that no wrapper's call is timed with it."""
    statement, names = contender
    namespace = {**names, "clock": time.perf_counter}
    loop = f"def run(trees):\n start = clock()\n for tree in trees:\n  {statement}\n return clock() - start"
    exec(loop, namespace)
    return namespace["run"]


def race(contenders: Mapping[str, Contender], supply: Supply, rounds: int = ROUNDS) -> dict[str, float]:
    """Each contender's seconds per tree, in its best round. Rounds alternate, so that noise hits all alike."""
    runs = {name: _compile(contender) for name, contender in contenders.items()}
    sizes = {}
    for name, run in runs.items():
        run(supply(2))
        sizes[name] = max(1, min(20_000, int(BATCH_SECONDS / (run(supply(2)) / 2))))
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            best[name] = min(best[name], run(supply(sizes[name])) / sizes[name])
    return best


def repeated(tree: Any) -> Supply:
    return lambda count: [tree] * count


def speedup(times: Mapping[str, float]) -> float:
    """freetree's speed over the fastest of the others."""
    return min(seconds for name, seconds in times.items() if name != "freetree") / times["freetree"]


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in [(1e9, "ns"), (1e6, "µs"), (1e3, "ms"), (1, "s")] if seconds * s < 999.5)
    return f"{seconds * scale:.3g} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
