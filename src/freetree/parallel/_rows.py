"""Turns the calls of a plan into rows, and back, where they are not one to one.

A call that is cut becomes several rows. The one that finishes last has the call's result as its value, and the others
have `UNFINISHED`. A batch is one row for several calls, and its value is `Several`.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, repeat
from typing import Any, Protocol

from freetree._native import UNFINISHED, job_stopped


class Cutting(Protocol):
    """One call's rows. They come in `passes` equal parts, each of which waits for the one before."""

    rows: int
    passes: int

    def run(self, row: int, *_: object) -> Any: ...


class Batching(Protocol):
    """Some calls of one stage, in ascending order. `failing` is the one that has raised, or else the first."""

    calls: Sequence[int]
    failing: int

    def run(self, *_: object) -> Several: ...


class Several(list[Any]):
    """The results of a batch's calls."""

    __slots__ = ()


class Rows:
    """The rows are in the order of their first calls."""

    __slots__ = ("_batches", "_calls", "_count", "_has_whole", "cuts")

    def __init__(self, count: int, cuts: Mapping[int, Cutting], batches: Sequence[Batching]) -> None:
        self._count, self.cuts = count, cuts
        self._batches = by_call = {batch.calls[0]: batch for batch in batches}
        self._has_whole = len(cuts) + sum([len(batch.calls) for batch in batches]) < count
        calls = [*by_call]
        if self._has_whole:
            calls += set(range(count)).difference(cuts, *(batch.calls for batch in batches))
        for call, cut in cuts.items():
            calls += repeat(call, cut.rows)
        calls.sort()
        self._calls = calls

    def call_of(self, row: int) -> int:
        call = self._calls[row]
        return self._batches[call].failing if call in self._batches else call

    def columns(self, f: Callable[..., Any], columns: list[list[Any]]) -> list[list[Any]]:
        """Return the columns for `operator.call`: what to call, and its arguments, which only `f` looks at."""
        calls = self._calls
        runs = [f] * len(calls)
        for call, batch in self._batches.items():
            runs[bisect_left(calls, call)] = batch.run
        for call, cut in self.cuts.items():
            first = bisect_left(calls, call)
            runs[first : first + cut.rows] = map(partial, repeat(cut.run), range(cut.rows))
        return [runs, *(list(map(column.__getitem__, calls)) for column in columns)] if self._has_whole else [runs]

    def weights(self, weights: array[float]) -> array[float]:
        """Share each cut call's weight between its rows. Where there are weights, a batch has one call."""
        cuts = self.cuts
        return array("d", [weights[call] / cuts[call].rows if call in cuts else weights[call] for call in self._calls])

    def stages(self, stages: array[int] | None) -> array[int] | None:
        """Each pass of a cut call gets a stage of its own. `_sharing` says what the numbers mean."""
        long = {call: cut for call, cut in self.cuts.items() if cut.passes > 1}
        if not long:
            return None if stages is None else array("I", map(stages.__getitem__, self._calls))
        stages = array("I", [0]) * self._count if stages is None else stages[:]
        widths = [1] * (max(max(stages), 1) + 1)
        for call, cut in long.items():
            if not stages[call]:  # It gets a chain to itself, after a gap.
                stages[call] = len(widths) + 1
                widths += 1, 1
            widths[stages[call]] = max(widths[stages[call]], cut.passes)
        starts = [0, *accumulate(widths)]
        result = array("I", [starts[stages[call]] for call in self._calls])
        for call, cut in long.items():
            first = bisect_left(self._calls, call)
            for row in range(cut.rows):
                result[first + row] += row * cut.passes // cut.rows
        return result

    def results(self, row: int, value: Any) -> list[tuple[int, Any]]:
        """The calls that a row's value completes, each with its result."""
        if type(value) is Several:
            return list(zip(self._batches[self._calls[row]].calls, value, strict=True))
        return [] if value is UNFINISHED else [(self.call_of(row), value)]

    def per_call(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each call."""
        if len(values) == 1 and type(values[0]) is Several:
            return values[0]
        result = [UNFINISHED] * self._count
        for call, value in zip(self._calls, values, strict=True):
            if type(value) is not Several:
                result[call] = result[call] if value is UNFINISHED else value
            elif (calls := self._batches[call].calls)[-1] - call == len(value) - 1:
                result[call : call + len(value)] = value
            else:
                for call, part in zip(calls, value, strict=True):
                    result[call] = part
        return result


class Tally:
    """Counts whole calls, for a job whose progress counts rows."""

    def __init__(self, report: Callable[[int, int], object], total: int) -> None:
        self._report, self._total, self._reported = report, total, 0
        self._ended: list[None] = []  # extending is atomic

    def run_row(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            value = function(*arguments)
        except Exception:
            self._ended.append(None)
            raise
        self._ended.extend([None] * (len(value) if type(value) is Several else value is not UNFINISHED))
        return value

    def report(self, rows_done: int, rows: int) -> None:
        while self._reported < min(len(self._ended), self._total) and not job_stopped():
            self._reported += 1
            self._report(self._reported, self._total)
