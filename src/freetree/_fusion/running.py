"""Runs a program for some calls, and hands to the function itself whatever the engine stops at.

The engine reports no floating-point error. It stops at one that the caller has not chosen to ignore, and the library
then gives its own warning or exception, from the function's own line.
"""

import sys
import warnings
from array import array
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from freetree._fusion.formulas import Columns, Formula, evaluate
from freetree._fusion.operations import DOUBT, ROWS
from freetree._fusion.program import Program

EVERYTHING = sys.maxsize
CHANGED = "an array was changed while the map was writing to it, so a part of it may have been written"
_FEW_CALLS = 16
_LARGE = 1 << 14  # elements, from which a result's place in memory matters
_BLOCK = 1 << 18  # elements that the function takes over at a time
_NO_TOTALS = array("d")
_COMBINE = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class WarningOnce:
    """Calls a function on one block after another. NumPy gives each of its warnings once, as for the whole array."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        self._given: dict[Any, object] = {}

    def __call__(self, *arguments: Any) -> Any:
        modes = np.geterr()
        if not {"ignore", "warn"}.issuperset(modes.values()):
            return self._f(*arguments)
        logged: Any = {error: "log" for error, mode in modes.items() if mode == "warn"}
        with np.errstate(call=self, **logged):
            return self._f(*arguments)

    def write(self, text: str) -> None:
        frame = sys._getframe(1)
        if self._given.setdefault((text, frame.f_code, frame.f_lasti), mine := object()) is mine:
            warnings.warn(text.removeprefix("Warning: ").rstrip(), RuntimeWarning, stacklevel=2)


class Run:
    """One thread prepares each pass, and then any number may execute parts of it."""

    __slots__ = (
        "_columns",
        "_constants",
        "_f",
        "_once",
        "_views",
        "_watched",
        "arguments",
        "count",
        "program",
        "streams",
    )

    def __init__(self, program: Program, f: Callable[..., Any], arguments: list[list[Any]], views: list[list[Any]]):
        """There is a list of arguments for each of the function's, and one of the same as the engine sees them."""
        self.program, self._f, self.arguments, self.count = program, f, arguments, len(arguments[0])
        self._columns: Columns = dict(zip(program.arguments, arguments, strict=True))
        self._views: Columns = dict(zip(program.arguments, views, strict=True))
        self._watched = program.library.possible_errors  # until one comes, since asking takes time
        self.streams = False  # whether the results are to pass the cache by
        self._once: dict[int, WarningOnce] = {}

    def sees_its_arguments(self) -> bool:
        """Other code may have run since the views were made. False means that the function must take over."""
        sources, still_shows = self.program.arguments, self.program.library.still_shows
        return all(still_shows(self._views[sources[j]], self.arguments[j]) for j in self.program.arrays)

    def allocate(self, largest: int) -> None:
        program, likes = self.program, self.arguments[self.program.first]
        for output in program.outputs:
            made = program.library.allocate(output, likes, largest >= _LARGE)
            self._columns[output.source], self._views[output.source] = made

    def prepare(self, number: int) -> bool:
        """Evaluate what comes before a pass, or after the last. False means that the function must take over."""
        program = self.program
        if not number and program.assumed and program.assumed & program.library.watched_errors():
            return False
        if number < len(program.formulas) and program.formulas[number]:
            try:
                with np.errstate(all="raise"):
                    evaluate(program.formulas[number], self._columns, self.count)
            except (ArithmeticError, ValueError, TypeError):  # which the function will meet too, or would only warn of
                return False
        if number < len(program.passes):
            _, _, constants, _, fixed = program.passes[number]
            self._constants = self._table(constants) if fixed is None else fixed
        if program.noticed and number == len(program.passes) - 1:
            for position in program.noticed:
                program.library.will_write(self.arguments[position])
        return True

    def _table(self, constants: list[float | Formula]) -> Any:
        table = np.empty((self.count, len(constants)))
        for index, constant in enumerate(constants):
            table[:, index] = self._columns[constant] if isinstance(constant, Formula) else constant
        return table

    def new_totals(self, number: int) -> Any:
        wanted = len(self.program.passes[number].totals)
        return array("d", bytes(8 * wanted * self.count)) if wanted else _NO_TOTALS

    def take_totals(self, number: int, totals: Any) -> None:
        nodes = self.program.passes[number].totals
        for index, node in enumerate(nodes):
            self._columns[node.detail] = totals[index :: len(nodes)].tolist()

    def take_totals_of_pieces(self, number: int, pieces: list[Any]) -> bool:
        """For one call, which was cut at its `bounds`. False means that the function must start afresh."""
        for node, column in zip(self.program.passes[number].totals, np.array(pieces).T, strict=True):
            column, combine = column.astype(node.type), _COMBINE[node.op]
            try:
                with np.errstate(all="raise"):
                    while len(column) > 1:
                        column = combine(column[::2], column[1::2])
            except FloatingPointError:
                return False
            self._columns[node.detail] = column.tolist()
        return True

    def execute(
        self, number: int, totals: Any, call: int, end: int, start: int = 0, stop: int = EVERYTHING
    ) -> dict[int, int]:
        """Run a pass for a range of calls, or of one call's elements. Return where it stopped, in each that it did."""
        program, streams, stops = self.program, self.streams, {}
        kernel, sources, *_ = program.passes[number]
        arrays = [self._views[source] for source in sources]
        is_rehearsed = program.rehearsed and number == len(program.passes) - 1
        watched = 0 if is_rehearsed else self._watched
        reach = end - call  # The engine first reads every call that it is given, so after a stop it gets only a few.
        while call < end:
            until = min(call + reach, end)
            if not (found := kernel.run(arrays, self._constants, totals, call, until, start, stop, watched, streams)):
                call, start, reach = until, 0, 4 * reach
                continue
            if is_rehearsed:
                raise RuntimeError(CHANGED)
            (call, start, why), reach = found, _FEW_CALLS
            if watched == program.library.possible_errors:
                self._watched = watched = program.library.watched_errors()
            if why & (watched | DOUBT):
                stops[call] = start
                call, start = call + 1, 0
        return stops

    def take_over(self, call: int, start: int, stop: int) -> bool:
        """Have the function compute a range of one call's elements. False means that it must start afresh, whole."""
        program = self.program
        if program.cut is None or not (program.written or program.library.only_warns()):
            return False
        row = self.row_length(call)
        step = max(_BLOCK // row, 1) * row
        try:
            for begin in range(start, stop, step):
                self._compute_block(call, begin, min(begin + step, stop), row)
        except Warning:  # which was made an error. The whole array may meet another one first.
            if program.written:
                raise
            return False
        return True

    def _compute_block(self, call: int, start: int, stop: int, row: int) -> None:
        program, flat = self.program, self.program.library.flat
        result = self._once.setdefault(call, WarningOnce(self._f))(*self._block(self.arguments, call, start, stop))
        for output in program.outputs:
            unit = row if output.extent == ROWS else 1
            flat(self._columns[output.source][call])[start // unit : stop // unit] = output.within(result).reshape(-1)

    def _block(self, columns: list[list[Any]], call: int, start: int, stop: int) -> list[Any]:
        """A call's arguments for a range of the elements. They keep their number of axes, and one array stays one."""
        program, blocks = self.program, {}
        arguments, shape = [column[call] for column in columns], (-1, self.row_length(call))[: 1 + program.by_rows]
        for whole in map(arguments.__getitem__, program.arrays):
            flat = whole.ravel("K") if isinstance(whole, np.ndarray) else program.library.flat(whole)
            blocks[id(whole)] = flat[start:stop].reshape(((1,) * whole.ndim + shape)[-whole.ndim :])
        return [blocks.get(id(argument), argument) for argument in arguments]

    def row_length(self, call: int) -> int:
        """The elements that no cut may separate."""
        return int(self.arguments[self.program.first][call].shape[-1]) if self.program.by_rows else 1

    def part(self, start: int, stop: int) -> "Run":
        """A range of one call as a call of its own, with new arrays to fill. It is ready for the pass that this is."""
        views = [self._views[source] for source in self.program.arguments]
        blocks = ([[block] for block in self._block(side, 0, start, stop)] for side in (self.arguments, views))
        part = Run(self.program, self._f, *blocks)
        part._constants, part._once = self._constants, self._once
        part.allocate(stop - start)
        return part

    def place(self, outputs: list[list[Any]]) -> None:
        """Have these in the results, in place of the new arrays."""
        self._columns.update(zip([output.source for output in self.program.outputs], outputs, strict=True))

    def outputs(self) -> list[list[Any]]:
        return [self._columns[output.source] for output in self.program.outputs]

    def results(self) -> list[Any]:
        evaluate(self.program.assembly, self._columns, self.count)
        return self._columns[self.program.result]


def cut_points(program: Program, first: Any, most: int) -> list[int]:
    """The bounds of pieces of about `most` elements, for a call with this view as its first array."""
    if any(each.totals for each in program.passes):
        return _halves(first.size, most)
    row = first.shape[-1] if program.by_rows else 1
    return [*range(0, first.size, max(most // row, 1) * row), first.size]


def _halves(size: int, most: int) -> list[int]:
    """The bounds of a power of two of pieces, at which NumPy's pairwise summation divides too. `most` is above 256."""
    bounds = [0, size]
    while bounds[-1] - bounds[-2] > most:
        middles = [start + (stop - start) // 16 * 8 for start, stop in pairwise(bounds)]
        bounds = sorted(bounds + middles)
    return bounds
