"""The second part: statistics for a folder of source files, which is pure Python."""

from __future__ import annotations

import os
import sys
import tokenize
import zlib
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from freetree import parallel_tree_map, tree_leaves, tree_map
from freetree.demo._shared import Unusable, printable, race

_SUFFIXES = ".py .pyi .pyx .c .h .cc .cpp .hpp .cu .rs .go .java .js .ts .rb .sh .md .rst .txt"
_SKIPPED_FOLDERS = frozenset({"__pycache__", "site-packages", "node_modules"})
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
        print(f"cannot read {printable(str(path))}: {reason}", file=sys.stderr)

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


def _format_totals(statistics: dict[str, Any]) -> str:
    packages = {name: branch for name, branch in sorted(statistics.items()) if isinstance(branch, dict)}
    loose = [branch for branch in statistics.values() if not isinstance(branch, dict)]
    rows: list[tuple[str, ...]] = [_HEADINGS]
    for name, branch in [*packages.items(), (_LOOSE_FILES, loose), ("total", statistics)]:
        if files := tree_leaves(branch):
            sums = map(sum, zip(*map(astuple, files), strict=True))
            rows.append((printable(name), *(f"{number:,}" for number in sums)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def run(folder: Path) -> None:
    sources = _read_folder(folder)
    if not tree_leaves(sources):
        raise Unusable(f"{printable(str(folder))} has no readable file that ends in one of {_SUFFIXES}")
    statistics, (serial, parallel) = race(
        [partial(mapper, _measure, sources) for mapper in (tree_map, parallel_tree_map)]
    )
    print(_format_totals(statistics), end="\n\n")
    print(f"tree_map           {serial:.3f} s")
    print(f"parallel_tree_map  {parallel:.3f} s, {serial / parallel:.2f} times as fast")
