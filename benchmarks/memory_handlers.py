"""What each of our NumPy memory handlers gains: `python -m benchmarks.memory_handlers`."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import formulas
from benchmarks.formulas import WORKERS, race, speed, weights, with_companions
from benchmarks.timing import print_table
from freetree import parallel_tree_map

WORKS = {formulas.interpolate: 2, formulas.adam: 4, formulas.gelu: 1}
WAYS: dict[str, dict[str, Any]] = {"Fused": {}, "split": {"fuse": False, "split": "elements"}}
HANDLERS = {
    "freetree_result": "freetree._arrays.result_memory.with_result_memory",
    "freetree_aligned": "freetree.parallel._split.cuts.with_aligned_memory",
}


def _without(handler: str, run: Callable[[], Any]) -> Any:
    with mock.patch(HANDLERS[handler], lambda _, function, *arguments: function(*arguments)):
        return run()


def rows(model: str) -> Iterator[list[str]]:
    trees = with_companions(weights(model))
    for way, options in WAYS.items():
        handlers, found = [*HANDLERS][: 2 if options else 1], []  # the engine makes no temporaries
        for formula, count in WORKS.items():
            run = partial(parallel_tree_map, partial(formula, np), *trees[:count], workers=WORKERS, **options)
            found.append(race({"with": run} | {name: partial(_without, name, run) for name in handlers}, 5))
        gains = [statistics.geometric_mean(speed(timings, "with", name) for timings in found) for name in handlers]
        yield [model, way, *(f"{gain:.2f}" for gain in gains), *[""] * (2 - len(gains))]


def main() -> None:
    title = "Speed with a memory handler over speed without it, in the mean of three formulas"
    print_table(title, ["Weights", "Way", *HANDLERS], chain(rows("distilgpt2"), rows("ResNet-50")))


if __name__ == "__main__":
    main()
