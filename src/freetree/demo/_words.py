"""Compute statistics for a folder of source files, serially and in parallel.

Run it as `python -m freetree.demo [DIR]`. Without a folder, it reads the interpreter's standard library.
"""

from __future__ import annotations

import argparse
import math
import os
import sys
import sysconfig
import time
import tokenize
import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from freetree import parallel_tree_map, tree_leaves, tree_map
from freetree._dialect.helpers import usable_cpus

__all__: list[str] = []  # a command, with nothing to import

_SUFFIXES = ".py .pyi .pyx .c .h .cc .cpp .hpp .cu .rs .go .java .js .ts .rb .sh .md .rst .txt"
_SKIPPED_FOLDERS = frozenset({"__pycache__", "site-packages", "node_modules"})
_ROUNDS = 3
_LOOSE_FILES = "(top level)"
_HEADINGS = ("package", "files", "lines", "words", "distinct", "bytes", "deflated")


@dataclass(frozen=True, slots=True)
class _Statistics:
    """Counts for one file, or their sums."""

    files: int = 0
    lines: int = 0
    words: int = 0
    distinct_words: int = 0
    size: int = 0
    deflated_size: int = 0


def _measure(source: str) -> _Statistics:
    encoded = source.encode(errors="replace")
    lines = source.removesuffix("\n").split("\n") if source else []
    counts: dict[str, int] = {}
    for line in lines:
        for word in line.split():
            counts[word] = counts.get(word, 0) + 1
    return _Statistics(1, len(lines), sum(counts.values()), len(counts), len(encoded), len(zlib.compress(encoded)))


def _read_folder(root: Path) -> dict[str, Any]:
    """Return the contents of the source files, nested by folder. Report what cannot be read, and go on."""

    def report(path: object, reason: object) -> None:
        print(f"cannot read {_printable(str(path))}: {reason}", file=sys.stderr)

    tree: dict[str, Any] = {}
    suffixes = tuple(_SUFFIXES.split())
    for folder, subfolders, names in os.walk(root, onerror=lambda e: report(e.filename, e.strerror)):
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS and name[0] != "."]
        branch = tree
        for part in Path(folder).relative_to(root).parts:
            branch = branch.setdefault(part, {})
        for path in (Path(folder, name) for name in names if name.lower().endswith(suffixes)):
            try:
                if path.exists() and not path.is_file():  # Reading a pipe could wait for ever.
                    report(path, "Not a regular file")
                else:
                    with tokenize.open(path) as file:
                        branch[path.name] = file.read()
            except OSError as error:
                report(path, error.strerror)
            except (SyntaxError, UnicodeError, LookupError):
                report(path, "Not text in UTF-8, or in an encoding that it declares")
    return tree


def _printable(name: str) -> str:
    """Keep a file's name from steering the terminal."""
    return name if name.isprintable() else ascii(name)


def _format_totals(statistics: dict[str, Any]) -> str:
    packages = {name: branch for name, branch in sorted(statistics.items()) if isinstance(branch, dict)}
    loose = [branch for branch in statistics.values() if not isinstance(branch, dict)]
    rows: list[tuple[str, ...]] = [_HEADINGS]
    for name, branch in [*packages.items(), (_LOOSE_FILES, loose), ("total", statistics)]:
        if files := tree_leaves(branch):
            sums = map(sum, zip(*map(astuple, files), strict=True))
            rows.append((_printable(name), *(f"{number:,}" for number in sums)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def _race(sources: dict[str, Any]) -> tuple[list[Any], list[float]]:
    """Return the results and the best times of both maps. They take turns, so neither pays for warming up."""
    results, best = [], [math.inf, math.inf]
    mappers: list[Callable[..., Any]] = [tree_map, parallel_tree_map]
    for _ in range(_ROUNDS):
        for i, mapper in enumerate(mappers):
            began = time.perf_counter()
            results.append(mapper(_measure, sources))
            best[i] = min(best[i], time.perf_counter() - began)
    return results, best


def main(arguments: list[str] | None = None) -> int:
    """Run the demo with these command-line arguments, and return its exit status."""
    parser = argparse.ArgumentParser(prog="python -m freetree.demo", description=__doc__.splitlines()[0])
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=sysconfig.get_path("stdlib"),
        metavar="DIR",
        help="a folder of source files (default: the standard library)",
    )
    folder = parser.parse_args(arguments).folder
    if not os.path.isdir(folder):
        parser.error(f"{_printable(str(folder))} is not a folder")
    sources = _read_folder(folder)
    if not tree_leaves(sources):
        parser.error(f"{_printable(str(folder))} has no readable file that ends in one of {_SUFFIXES}")

    (statistics, *others), (serial_seconds, parallel_seconds) = _race(sources)
    if any(other != statistics for other in others):
        print("the parallel and the serial results differ, which is a bug in freetree", file=sys.stderr)
        return 1

    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print(_format_totals(statistics), end="\n\n")
    print(f"tree_map           {serial_seconds:.3f} s")
    print(f"parallel_tree_map  {parallel_seconds:.3f} s, {serial_seconds / parallel_seconds:.2f} times as fast")
    print(f"workers: {usable_cpus()}, GIL: {gil}, results: equal, times: best of {_ROUNDS}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
