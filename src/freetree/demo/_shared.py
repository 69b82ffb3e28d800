"""What the demo's parts have in common."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from freetree import tree_diff

ROUNDS = 3


class Unusable(Exception):
    """The input has nothing to work on."""


class Disagreement(Exception):
    """A parallel result is not the serial one."""


def printable(name: str) -> str:
    """Keep a file's name from steering the terminal."""
    return name if name.isprintable() else ascii(name)


def race(runs: Sequence[Callable[[], Any]], key: Callable[[Any], Any] = lambda x: x) -> tuple[Any, list[float]]:
    """Return the result's `key`, on which all must agree, and each one's best time. They take turns, as all warm up."""
    expected, best = None, [math.inf] * len(runs)
    for _ in range(ROUNDS):
        for i, run in enumerate(runs):
            began = time.perf_counter()
            result = run()
            best[i] = min(best[i], time.perf_counter() - began)
            if expected is None:
                expected = key(result)
            elif differences := tree_diff(expected, key(result)):
                raise Disagreement(printable(str(differences[0])))
            del result
    return expected, best
