"""A fused call whose new arrays are never whole in memory: each range of them is computed when it is asked for."""

from _thread import allocate_lock
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from freetree._fusion.operations import ELEMENTS
from freetree._fusion.program import Program
from freetree._fusion.running import Run, cut_points


class Pending:
    """Stands in a result for a new array. `like` is an array of the same library and dtype, with one element."""

    __slots__ = ("like", "shape")

    def __init__(self, like: Any, shape: tuple[int, ...]) -> None:
        self.like, self.shape = like, shape


class Part(NamedTuple):
    """Some elements of a new array, from `start` on in C's order, as an array with one axis."""

    of: Pending
    start: int
    elements: Any


class Streamed:
    """One thread calls `begin`, and then any number may call `compute`.

    Attributes:
        bounds: Of the ranges to compute, in elements of the arguments.
        pending: One for each new array, in the order of the parts that `compute` gives.
        result: What the function returns, with a `Pending` for each new array. `begin` sets it.
    """

    def __init__(self, program: Program, f: Callable[..., Any], arguments: list[Any], views: list[Any], most: int):
        """The program writes to no argument, and the arrays are in C's order. A range has about `most` elements."""
        self._f, self._arguments, shape = f, arguments, views[program.first].shape
        self._run = Run(program, f, [[argument] for argument in arguments], [[view] for view in views])
        self.pending = [
            Pending(output.sample, shape if output.extent == ELEMENTS else shape[:-1] + (1,) * output.kept)
            for output in program.outputs
        ]
        self._whole: list[Any] = []  # the function's own result, if the engine has stopped where nothing else will do
        self._computing_whole = allocate_lock()
        self.bounds = cut_points(program, views[program.first], most)

    def begin(self) -> bool:
        """Run any reductions of the whole call. False means that the function must be called instead."""
        run, ranges = self._run, list(pairwise(self.bounds))
        for number, each in enumerate(run.program.passes):
            if not (run.sees_its_arguments() and run.prepare(number)):
                return False
            if each.totals:
                totals = [run.new_totals(number) for _ in ranges]
                if any(run.part(*span).execute(number, own, 0, 1) for span, own in zip(ranges, totals, strict=True)):
                    return False
                if not run.take_totals_of_pieces(number, totals):
                    return False
        if not run.prepare(len(run.program.passes)):
            return False
        run.place([[pending] for pending in self.pending])
        self.result = run.results()[0]
        return True

    def compute(self, start: int, stop: int) -> list[Part]:
        """Take two neighbours from `bounds`."""
        program, flat = self._run.program, self._run.program.library.flat
        row, last = self._run.row_length(0), len(program.passes) - 1
        units = [1 if output.extent == ELEMENTS else row for output in program.outputs]
        part = self._run.part(start, stop)
        is_usable = not self._whole and self._run.sees_its_arguments()
        stops = part.execute(last, part.new_totals(last), 0, 1) if is_usable else None
        if stops is not None and (not stops or part.take_over(0, stops[0], stop - start)):
            arrays = [flat(array) for (array,) in part.outputs()]
        else:
            with self._computing_whole:
                self._whole = self._whole or [self._f(*self._arguments)]
            wholes = [flat(output.within(self._whole[0])) for output in program.outputs]
            arrays = [whole[start // unit : stop // unit] for whole, unit in zip(wholes, units, strict=True)]
        return list(map(Part, self.pending, [start // unit for unit in units], arrays))
