"""The step of a plan that cuts calls on large arrays into blocks.

A call that is cut becomes several rows, each a run of neighbouring blocks. The row that finishes last has the call's
result as its value, and the others have `UNFINISHED`. No row waits for another.
"""

from __future__ import annotations

import operator
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from freetree._base.errors import KeyPath
from freetree._core.registry import Registry
from freetree._native import job_stopped
from freetree.parallel._blocks import Array, Blocks, arrays_among, by_elements, by_rows, large_rows
from freetree.parallel._joining import Joiner

UNFINISHED = object()

# For each call. It bounds the plan's size, and leaves enough rows to share between many cores.
MOST_ROWS = 256


class Cut:
    """One call of `f`, in blocks.

    The blocks' values meet in pairs, up a binary tree over their numbers. So how they are grouped does not depend on
    which thread ran which, and few values wait at a time.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        arguments: list[Any],
        arrays: dict[int, Array],
        blocks: Blocks,
        finish: Joiner | Callable[[Any, Any], Any],
    ) -> None:
        self._f, self._arguments, self._arrays, self._blocks = f, arguments, arrays, blocks
        self._joiner = finish if isinstance(finish, Joiner) else None
        self._combine: Callable[[Any, Any], Any] = _nothing if isinstance(finish, Joiner) else finish
        self.rows = min(blocks.count, MOST_ROWS)
        self._waiting: dict[tuple[int, int], list[Any]] = {}  # by level and number: the first of a pair to arrive
        self._failures: list[object] = []

    def run(self, row: int, *_: object) -> Any:
        """Run a row's blocks. Of the rows that fail, only the first raises, as a call fails only once."""
        try:
            count = self._blocks.count
            value = self._fold(row * count // self.rows, (row + 1) * count // self.rows)
            return value if value is UNFINISHED else self._rise(row, value)
        except Exception:
            self._failures.append(this := object())
            self._joiner = None  # which frees the half-filled result
            self._waiting.clear()
            if self._failures[0] is this:
                raise
            return UNFINISHED

    def _fold(self, start: int, end: int) -> Any:
        if end - start == 1:
            return self._run_block(start)
        middle = (start + end) // 2
        left = self._fold(start, middle)
        right = UNFINISHED if left is UNFINISHED else self._fold(middle, end)
        return UNFINISHED if right is UNFINISHED else self._combine(left, right)

    def _run_block(self, number: int) -> Any:
        joiner = self._joiner
        if self._failures or job_stopped():
            return UNFINISHED
        index, arguments, blocks = self._blocks.index(number), self._arguments.copy(), []
        for position, whole in self._arrays.items():
            arguments[position] = block = whole[index]
            blocks.append(block)
        result = self._f(*arguments)
        return result if joiner is None else joiner.add(index, blocks, result)

    def _rise(self, number: int, value: Any) -> Any:
        """Take a row's value up the tree, until it is the first of a pair to arrive, or is the call's result."""
        width = self.rows
        while width > 1:
            if number ^ 1 < width:
                pair, mine = (width, number // 2), [value]
                other = self._waiting.setdefault(pair, mine)
                if other is mine or self._failures:
                    return UNFINISHED
                self._waiting.pop(pair, None)
                value = self._combine(other[0], value) if number % 2 else self._combine(value, other[0])
            number, width = number // 2, (width + 1) // 2
        joiner, self._joiner = self._joiner, None  # A stream keeps no result that it has yielded.
        return value if joiner is None else joiner.result()


def _nothing(left: None, right: None) -> None:
    return None


class Rows:
    """Turns the calls of a plan into rows, and back."""

    def __init__(self, cuts: dict[int, Cut]) -> None:
        self._spans: list[tuple[int, int, int]] = []  # for each call that is cut: its first row, its end, its number
        added = 0
        for call, cut in cuts.items():
            self._spans.append((call + added, call + added + cut.rows, call))
            added += cut.rows - 1

    def call_of(self, row: int) -> int:
        before = bisect_right(self._spans, row, key=operator.itemgetter(0))
        if not before:
            return row
        _, end, call = self._spans[before - 1]
        return call + max(row - end + 1, 0)

    def _per_row(self, values: list[Any], spread: Callable[[int, int], Iterable[Any]]) -> list[Any]:
        """Turn one value for each call into one for each row. `spread(call, rows)` gives those of a cut call."""
        result, done = [], 0
        for start, end, call in self._spans:
            result += values[done:call]
            result += spread(call, end - start)
            done = call + 1
        return result + values[done:]

    def columns(self, f: Callable[..., Any], columns: list[list[Any]], cuts: dict[int, Cut]) -> list[list[Any]]:
        """Return the columns for `operator.call`: what to call, and its arguments, which a cut's rows ignore."""
        runs = self._per_row([f] * len(columns[0]), lambda call, n: map(partial, repeat(cuts[call].run), range(n)))
        return [runs, *(self._per_row(column, lambda _, n: repeat(None, n)) for column in columns)]

    def weights(self, weights: array[float]) -> array[float]:
        """Share each cut call's weight between its rows."""
        return array("d", self._per_row(weights.tolist(), lambda call, n: repeat(weights[call] / n, n)))

    def is_result(self, value: Any) -> bool:
        return value is not UNFINISHED

    def per_call(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each call."""
        result, done = [], 0
        for start, end, _ in self._spans:
            result += values[done:start]
            result.append(next((value for value in values[start:end] if value is not UNFINISHED), UNFINISHED))
            done = end
        return result + values[done:]


def find_cuts(
    f: Callable[..., Any],
    columns: list[list[Any]],
    split: str,
    combine: Callable[[Any, Any], Any] | None,
    paths_of: Callable[[list[int]], list[KeyPath]],
    registry: Registry | None,
) -> dict[int, Cut]:
    """Return the calls to cut, in ascending order."""
    cuts, large = {}, large_rows(columns)
    for call, path in zip(large, paths_of(large), strict=True):
        arguments = [column[call] for column in columns]
        if found := arrays_among(arguments, registry):
            arrays = list(found.values())
            blocks = by_rows(arrays) if split == "rows" else by_elements(arrays, in_memory_order=combine is None)
            if blocks is not None and blocks.count > 1:
                finish = Joiner(arrays, split, path, registry) if combine is None else combine
                cuts[call] = Cut(f, arguments, found, blocks, finish)
    if cuts:
        _keep_temporaries_in_the_heap()
    return cuts


class Tally:
    """Counts whole calls, for a job whose progress counts rows."""

    def __init__(self, report: Callable[[int, int], object], total: int) -> None:
        self._report, self._total, self._reported = report, total, 0
        self._ended: list[None] = []  # appending is atomic

    def run_row(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            value = function(*arguments)
        except Exception:
            self._ended.append(None)
            raise
        if value is not UNFINISHED:
            self._ended.append(None)
        return value

    def report(self, rows_done: int, rows: int) -> None:
        while self._reported < len(self._ended) and not job_stopped():
            self._reported += 1
            self._report(self._reported, self._total)


@cache
def _keep_temporaries_in_the_heap() -> None:
    """Allocate and free 16 MiB, untouched.

    glibc gives freed memory back to the system once there is twice as much of it as the largest mapping freed so far.
    Left at a block's size, that would make each block's temporaries fault their pages in again.
    """
    np.empty(1 << 24, np.uint8)
