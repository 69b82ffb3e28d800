"""Interleaved timing, and the tables that report it."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

ROUNDS = 25
BATCH_SECONDS = 0.004

Contender = tuple[str, dict[str, Any]]  # a statement about `tree`, and the names that it uses
Supply = Callable[[int], list[Any]]  # makes that many trees, outside the timing
Cell = tuple[Mapping[str, Contender], Supply]
K = TypeVar("K")


def _compile(contender: Contender) -> Callable[[list[Any]], float]:
    """A loop with the statement inlined, so that no wrapper's call is timed with it."""
    statement, names = contender
    namespace = {**names, "clock": time.perf_counter}
    loop = f"def run(trees):\n start = clock()\n for tree in trees:\n  {statement}\n return clock() - start"
    exec(loop, namespace)
    return namespace["run"]


def _is_outclassed(name: str, times: Mapping[str, float]) -> bool:
    """Whether a peer is so far behind the other that more rounds could not make it the faster."""
    peers = {"jax", "optree"}
    return name in peers and peers <= times.keys() and times[name] > 5 * min(times[peer] for peer in peers)


def race_all(cells: Mapping[K, Cell], rounds: int = ROUNDS) -> dict[K, dict[str, float]]:
    """For each cell, each contender's seconds per tree in its best round.

    A round visits every contender of every cell, so a slow spell of the machine cannot cover all of anyone's rounds.
    """
    batches = []
    for key, (contenders, supply) in cells.items():
        for name, contender in contenders.items():
            run = _compile(contender)
            run(supply(2))
            size = max(1, min(20_000, int(BATCH_SECONDS / (run(supply(2)) / 2))))
            batches.append((key, name, run, supply, size))
    best = {key: dict.fromkeys(contenders, math.inf) for key, (contenders, _) in cells.items()}
    for done in range(rounds):
        for key, name, run, supply, size in batches:
            if done >= 3 and _is_outclassed(name, best[key]):
                continue
            best[key][name] = min(best[key][name], run(supply(size)) / size)
    return best


def race(contenders: Mapping[str, Contender], supply: Supply, rounds: int = ROUNDS) -> dict[str, float]:
    return race_all({None: (contenders, supply)}, rounds)[None]


def take_turns(names: list[str], seconds: Callable[[str], float], rounds: int) -> dict[str, list[float]]:
    timings: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(rounds):
        names = [*names[1:], names[0]]
        for name in names:
            timings[name].append(seconds(name))
    return timings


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
