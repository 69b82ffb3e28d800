"""The default map on real checkpoints, on two workers, beside its peers and its targets.

`python -m benchmarks.fusion [MODEL...]`. The default map must give `tree_map`'s very bits, and a sample of each peer's
numbers must be close to them. numexpr and numba have no 16-bit floats.
"""

from __future__ import annotations

import operator
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numba
import numexpr
import numpy as np

from benchmarks import formulas
from benchmarks.formulas import FIRST_CALL, MODELS, WORKERS, race, speed, weights, with_companions
from benchmarks.peers_of_fusion import IN_NUMEXPR, by_hand, in_numba, jitted
from benchmarks.timing import duration, print_table, verdict
from freetree import explain_map, parallel_tree_map, tree_leaves, tree_map

ROUNDS = 5
PEERS = ["serial", "fuse=False", "split", "jax.jit", "C", "numexpr", "numba"]
WORKS: dict[str, tuple[Callable[..., Any], int, dict[str, Any]]] = {  # the formula, its trees, and what `split` needs
    "Interpolation": (formulas.interpolate, 2, {}),
    "Adam": (formulas.adam, 4, {}),
    "Adam in place": (formulas.adam_in_place, 4, {}),
    "GELU": (formulas.gelu, 1, {}),
    "Sum of squares": (formulas.sum_of_squares, 1, {"combine": operator.add}),
    "Quantising by rows": (formulas.quantise, 1, {"split": "rows"}),
}

parallel = partial(parallel_tree_map, workers=WORKERS)
pool = ThreadPoolExecutor(WORKERS)


def _on_a_pool(f: Callable[..., Any], trees: list[Any]) -> Any:
    """The largest leaves go first."""
    names = sorted(trees[0], key=lambda name: -trees[0][name].size)
    return dict(zip(names, pool.map(f, *([tree[name] for name in names] for tree in trees)), strict=True))


def contestants(work: str, given: list[Any]) -> dict[str, Callable[[], Any]]:
    formula, count, options = WORKS[work]
    f, trees = partial(formula, np), given[:count]
    assert {record.way for record in explain_map(f, *trees)} == {"fused"}
    runs = {
        "default": partial(parallel, f, *trees),
        FIRST_CALL: partial(parallel, f, *trees),
        "serial": partial(tree_map, f, *trees),
        "fuse=False": partial(parallel, f, *trees, fuse=False),
        "split": partial(parallel, f, *trees, fuse=False, **{"split": "elements"} | options),
        "jax.jit": jitted(formula, trees),
        "C": by_hand(formula, trees),
    }
    if tree_leaves(trees)[0].dtype == np.float32:
        runs["numexpr"] = partial(tree_map, IN_NUMEXPR[formula.__name__], *trees)
        runs["numba"] = partial(_on_a_pool, in_numba()[formula.__name__], trees)
    return {name: run for name, run in runs.items() if run is not None}


def check(work: str, runs: dict[str, Callable[[], Any]], trees: list[Any]) -> None:
    if work == "Adam in place":  # The peers share their arithmetic with Adam's.
        f = partial(formulas.adam_in_place, np)
        wanted = tree_leaves(tree_map(f, *tree_map(np.copy, trees)))
        runs = {"default": runs["default"]}
    else:
        wanted = tree_leaves(runs["serial"]())
    for name, run in runs.items():
        got = tree_leaves(run())
        pairs = (
            [(got[0].sum(), sum(wanted))] if (name, work) == ("C", "Sum of squares") else zip(got, wanted, strict=True)
        )
        for ours, theirs in pairs:
            if name == "default":
                agree = ours.dtype == theirs.dtype and ours.tobytes() == theirs.tobytes()
            else:
                ours, theirs = (np.ravel(np.asarray(array))[::997].astype(np.float32) for array in (ours, theirs))
                agree = np.allclose(ours, theirs, rtol=2e-2, atol=1 if work == "Quantising by rows" else 1e-4)
            if not agree:
                raise AssertionError(f"{name} and serial differ in {work}")


def rows(trees: list[Any], works: list[str], found: list[dict[str, float]]) -> Iterator[list[str]]:
    for work in works:
        mine = tree_map(np.copy, trees) if work == "Adam in place" else trees
        runs = contestants(work, mine)
        check(work, runs, mine)
        timings = race(runs, ROUNDS)
        found.append(speeds := {name: speed(timings, "default", name) for name in PEERS if name in timings})
        times = (duration(statistics.median(timings[name])) for name in ("default", FIRST_CALL))
        yield [work, *times, *(f"{speeds[name]:.2f}" if name in speeds else "" for name in PEERS)]


def targets(cells: list[dict[str, float]], of_halves: list[tuple[str, Any]]) -> Iterator[list[str]]:
    def row(title: str, value: float, target: float) -> list[str]:
        return [title, f"{value:.2f}", f"{target:g}", verdict(value >= target)]

    def mean(some: list[dict[str, float]], peer: str) -> float:
        return statistics.geometric_mean(cell[peer] for cell in some if peer in cell)

    yield row("jax.jit, in the mean", mean(cells, "jax.jit"), 1.5)
    yield row("jax.jit, in the worst cell", min(cell["jax.jit"] for cell in cells), 0.9)
    yield row("split, in the mean", mean(cells, "split"), 2)
    for title, some in of_halves:
        yield row(f"split, in the mean on {title}", mean(some, "split"), 4)
    yield row("C by hand, in the mean", mean(cells, "C"), 0.6)


def main(models: list[str] | None = None) -> None:
    numexpr.set_num_threads(WORKERS)
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (np, jax, numexpr, numba))
    print(f"\nThe default map's time, and its speed over each peer, with {WORKERS} workers; {versions}.")
    header, cells, of_halves = ["Work", "Time", "First call", *PEERS], [], []
    for model in models or MODELS:
        trees, found = with_companions(weights(model)), []
        arrays = tree_leaves(trees[0])
        title = f"{model}: {len(arrays)} arrays of {arrays[0].dtype}, {sum(x.nbytes for x in arrays) / 1e6:.0f} MB"
        print_table(title, header, rows(trees, list(WORKS), found))
        cells += found
        of_halves += [("bfloat16", found)] if arrays[0].itemsize == 2 else []
        if model == "distilgpt2":
            trees, found = tree_map(lambda x: x.astype(np.float16), trees), []
            print_table(f"{model} as float16", header, rows(trees, ["Interpolation", "Adam", "GELU"], found))
            of_halves.append(("float16", found))
    print_table("Targets", ["Speed over", "Measured", "Target", ""], targets(cells, of_halves))


if __name__ == "__main__":
    main(sys.argv[1:])
