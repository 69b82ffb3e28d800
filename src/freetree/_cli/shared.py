"""What the commands on checkpoints have in common."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from freetree import tree_leaves
from freetree._checkpoints.checkpoint import Checkpoint
from freetree._checkpoints.errors import checked_path, naming

_WIDTH = 30


def open_checkpoint(path: str, stack: ExitStack) -> Checkpoint:
    with naming("load", checked_path("freetree", path)):
        return Checkpoint(path, stack)


def matching(names: Iterable[str], patterns: list[str]) -> set[str]:
    """Raises ValueError for a pattern that matches none."""
    everything = ["**"] if patterns[0].startswith("!") else []
    try:
        return set(tree_leaves({name: name for name in names}, where=everything + patterns))
    except ValueError as error:
        raise ValueError(str(error).partition(". If it may match none")[0]) from None  # that advice is for Python


def naturally(name: str) -> list[Any]:
    """A sort key that puts "h.2" before "h.10"."""
    return [(len(part), part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | bool]:
    """Gives the `progress` of a map. The bar is drawn only on a terminal, and is wiped at the end."""
    if not sys.stderr.isatty():
        yield False
        return
    drawn = [""]

    def draw(done: int, total: int) -> None:
        bar = f"[{'#' * (_WIDTH * done // total):<{_WIDTH}}] {100 * done // total:3}%"
        if bar != drawn[0]:
            drawn[0] = bar
            print(f"\r{bar}", end="", file=sys.stderr, flush=True)

    try:
        draw(0, 1)
        yield draw
    finally:
        print(f"\r{' ' * len(drawn[0])}\r", end="", file=sys.stderr, flush=True)
