"""The rows that run a fused function: several small calls together, or a piece of a large one.

Each lets go of its arrays when it is done, so that a stream keeps no result that it has yielded.
"""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable, Sequence
from typing import Any

from freetree._fusion.program import Program
from freetree._fusion.reads import Read, still_hold
from freetree._fusion.running import CHANGED, Run, cut_points
from freetree._native import UNFINISHED
from freetree.parallel._rows import Several


class Fused:
    """A program and the map that it is for.

    `reads` is what the function has captured, if that must be checked again before each call. Where other leaves run
    the function itself, they could change it. `streams` says that the map's results are too large for the cache.
    """

    __slots__ = ("columns", "f", "program", "reads", "streams", "views")

    def __init__(
        self,
        program: Program,
        f: Callable[..., Any],
        columns: list[list[Any]],
        views: list[list[Any]],
        reads: list[Read],
        streams: bool,
    ) -> None:
        self.program, self.f, self.columns, self.views, self.reads = program, f, columns, views, reads
        self.streams = streams

    def run_for(self, calls: Sequence[int]) -> Run:
        arguments = _take(self.columns, calls)
        run = Run(
            self.program, self.f, arguments, arguments if self.views is self.columns else _take(self.views, calls)
        )
        run.streams = self.streams
        return run

    def holds(self) -> bool:
        return not self.reads or still_hold(self.reads, self.f)


def _take(columns: list[list[Any]], calls: Sequence[int]) -> list[list[Any]]:
    first, end = calls[0], calls[-1] + 1
    if end - first == len(calls):
        return [column[first:end] for column in columns]
    return [list(map(column.__getitem__, calls)) for column in columns]


class Batch:
    __slots__ = ("_fused", "_sizes", "calls", "failing")

    def __init__(self, fused: Fused, calls: Sequence[int], sizes: Sequence[int]) -> None:
        self._fused, self.calls, self._sizes, self.failing = fused, calls, sizes, calls[0]

    def run(self, *_: object) -> Several:
        fused, count = self._fused, len(self.calls)
        run = fused.run_for(self.calls)
        stops = _run_passes(run, max(self._sizes)) if fused.holds() and run.sees_its_arguments() else None
        results = Several([None] * count if stops is None else run.results())
        for index, start in sorted((dict.fromkeys(range(count), 0) if stops is None else stops).items()):
            self.failing = self.calls[index]
            if not (start and run.take_over(index, start, fused.views[fused.program.first][self.failing].size)):
                results[index] = fused.f(*[column[index] for column in run.arguments])
        return results


def _run_passes(run: Run, largest: int) -> dict[int, int] | None:
    """Return where the engine stopped in each call that it did not finish. None if it can finish none."""
    run.allocate(largest)
    stops: dict[int, int] = {}
    for number in range(len(run.program.passes)):
        if not run.prepare(number):
            return None
        totals, call = run.new_totals(number), 0
        for end in [*sorted(stops), run.count]:
            stops |= run.execute(number, totals, call, end)
            call = end + 1
        run.take_totals(number, totals)
    return stops if run.prepare(len(run.program.passes)) else None


class Pieces:
    """One large call. The first row to start a pass prepares it, and the last row of all finishes the call."""

    def __init__(self, fused: Fused, call: int, most: int) -> None:
        program = fused.program
        self._bounds = cut_points(program, fused.views[program.first][call], most)
        self.passes = len(program.passes)
        self.rows = self.passes * (len(self._bounds) - 1)
        self._fused, self._call = fused, call
        self._planned = self._shapes()
        self._run: Run | None = None  # also once the function must start afresh, or the call has failed
        self._preparing, self._prepared = allocate_lock(), -1
        self._totals: list[Any] = []  # of each piece of the pass
        self._unfinished = list(range(self.rows))  # popping is atomic
        self._failures: list[object] = []

    def run(self, row: int, *_: object) -> Any:
        """Of the rows that fail, only the first raises, as a call fails only once."""
        try:
            self._run_piece(*divmod(row, len(self._bounds) - 1))
        except Exception:
            self._failures.append(this := object())
            self._run = None
            if self._failures[0] is this:
                raise
        if self._unfinished.pop() or self._failures:
            return UNFINISHED
        run, self._run = self._prepare(self.passes), None
        return (
            self._fused.f(*[column[self._call] for column in self._fused.columns]) if run is None else run.results()[0]
        )

    def _run_piece(self, number: int, piece: int) -> None:
        if (run := self._prepare(number)) is None:
            return
        if not self._is_as_planned(run):
            if run.program.written:
                raise RuntimeError(CHANGED)
            self._run = None
            return
        start, stop = self._bounds[piece : piece + 2]
        self._totals[piece] = totals = run.new_totals(number)
        if (stops := run.execute(number, totals, 0, 1, start, stop)) and not run.take_over(0, stops[0], stop):
            self._run = None

    def _shapes(self) -> list[tuple[int, ...]]:
        return [self._fused.views[j][self._call].shape for j in self._fused.program.arrays]

    def _is_as_planned(self, run: Run) -> bool:
        """The bounds hold only for the shapes that they were made for."""
        return self._shapes() == self._planned and run.sees_its_arguments()

    def _begin(self) -> Run | None:
        run = self._fused.run_for([self._call])
        if not (self._fused.holds() and self._is_as_planned(run)):
            return None
        run.allocate(self._bounds[-1])
        return run

    def _prepare(self, number: int) -> Run | None:
        with self._preparing:
            if self._prepared < number:
                run, self._run, self._prepared = self._run, None, number
                if not number:
                    run = self._begin()
                elif run is not None and run.program.passes[number - 1].totals:
                    run = run if run.take_totals_of_pieces(number - 1, self._totals) else None
                self._totals = [None] * (len(self._bounds) - 1)
                self._run = run if run is not None and run.prepare(number) else None
            return self._run
