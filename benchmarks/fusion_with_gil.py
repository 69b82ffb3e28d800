"""The default map under two Pythons, which take turns: `python -m benchmarks.fusion_with_gil OTHER_PYTHON...`.

The arguments are the command that starts the Python with the GIL. Each side is a process that waits for its turn.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any

import numpy as np

from benchmarks import formulas
from benchmarks.formulas import MODELS, WORKERS, race, speed, weights, with_companions
from benchmarks.timing import print_table, take_turns, verdict
from freetree import parallel_tree_map

WORKS = {"interpolate": 2, "adam": 4, "adam_in_place": 4, "gelu": 1, "sum_of_squares": 1, "quantise": 1}


@lru_cache(maxsize=1)
def _trees(model: str) -> list[Any]:
    return with_companions(weights(model))


def serve() -> None:
    for line in sys.stdin:
        model, work = line.split()
        run = partial(parallel_tree_map, partial(getattr(formulas, work), np), *_trees(model)[: WORKS[work]])
        print(race({"default": partial(run, workers=WORKERS)}, 1)["default"][0], flush=True)


def rows(sides: dict[str, Any], found: list[float]) -> Iterator[list[str]]:
    def seconds(request: str, side: str) -> float:
        print(request, file=sides[side].stdin, flush=True)
        return float(sides[side].stdout.readline())

    for model in MODELS:
        timings = [take_turns(list(sides), partial(seconds, f"{model} {work}"), 9) for work in WORKS]
        found += (speeds := [speed(each, "other", "this") for each in timings])
        yield [model, *(f"{value:.2f}" for value in speeds)]


def main(other: list[str]) -> None:
    with ExitStack() as stack:
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        commands = {"this": [sys.executable], "other": other}
        sides = {name: stack.enter_context(start([*words, "-m", __spec__.name])) for name, words in commands.items()}
        found: list[float] = []
        print_table("The default map's speed with the GIL, over its speed without", ["", *WORKS], rows(sides, found))
    mean = statistics.geometric_mean(found)
    print(f"\nIn the mean: {mean:.2f}; the target is 0.85: {verdict(mean >= 0.85)}")


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else serve()
