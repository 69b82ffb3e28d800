"""The step of a plan that decides, for each call on arrays, whether it is fused, runs in blocks or runs whole."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, compress
from typing import TYPE_CHECKING, Any

from freetree._arrays.torch_tensors import TORCH
from freetree._fusion.choice import Choice, Group, divide
from freetree._fusion.running import WarningOnce
from freetree.parallel._fused_rows import Batch, Fused, Pieces
from freetree.parallel._sharing import Order, find_order

if TYPE_CHECKING:
    from freetree._core.registry import Registry
    from freetree.parallel._settings import Settings

# In elements: the work of a row, which also bounds how long a stop takes; and what a call adds besides its elements.
# That is less than it costs, since small results that another thread has made are slow to free.
_LEAST_ROW, _MOST_ROW, _CALL = 1 << 18, 1 << 20, 1 << 6
_ROWS_PER_WORKER = 8
_BEYOND_THE_CACHE = 1 << 22  # elements in a map
_LEAST_ALONE = 1 << 15  # elements times operations, below which a call does not pay for a row of its own


class Fusion:
    """What becomes of the calls of one map.

    Attributes:
        groups: The calls, with the verdicts that hold under this map's options.
        is_proved: Whether the function is, for any of the calls.
        views: The columns as the engine sees them.
    """

    __slots__ = ("_alone", "_columns", "_f", "_workers", "groups", "is_proved", "views")

    def __init__(
        self, f: Callable[..., Any], columns: list[list[Any]], settings: Settings, thorough: bool, alone: bool
    ) -> None:
        """With `alone`, a row can have only one call."""
        choice = Choice(f, columns, thorough, settings.context is None if TORCH.is_among(columns) else None)
        self._f, self._columns, self.views = f, columns, choice.views
        self._workers, self._alone = settings.workers, alone
        self.groups = groups = choice.groups
        self.is_proved = False
        for index, group in enumerate(groups):
            verdict, program = group.verdict, group.verdict.program
            self.is_proved |= verdict.written is not None
            if (program.written if program else verdict.cut) and not verdict.library.only_warns():
                reason = "numpy.errstate would stop it half-way"
                groups[index] = group._replace(verdict=verdict._replace(program=None, cut=None, reason=reason))
            elif program and alone and min(group.sizes) * program.steps < _LEAST_ALONE:
                small = verdict._replace(
                    program=None, reason="it is small, and weights or errors='collect' keep it apart"
                )
                parts = divide(group, (size * program.steps < _LEAST_ALONE for size in group.sizes))
                groups[index], *others = [
                    part._replace(verdict=small) if is_small else part for is_small, part in parts.items()
                ]
                groups += others

    def order(self, registry: Registry | None) -> Order | None:
        """Calls need not wait for each other over what the function is proved only to read."""
        columns, flags = self._columns, [group.verdict.written for group in self.groups]
        if None not in flags and len(set(flags)) == 1:
            return find_order(columns, registry, flags[0]) if True in flags[0] else None  # type: ignore[operator]
        if (order := find_order(columns, registry)) is None or flags.count(None) == len(flags):
            return order
        read, written = ([[None] * len(column) for column in columns] for _ in range(2))
        for verdict, calls, _ in self.groups:
            for position, column in enumerate(columns):
                side = written if verdict.written is None or verdict.written[position] else read
                for call in calls:
                    side[position][call] = column[call]
        return find_order(read + written, registry, (False,) * len(read) + (True,) * len(written))

    def blocks(self, split: str | None) -> Callable[[int], tuple[str, Callable[..., Any]] | None] | None:
        """How to cut each call that may run in blocks, and what to call. A proof outranks the promise `split`."""
        found: dict[int, tuple[str, Callable[..., Any]]] = {}
        for verdict, calls, sizes in self.groups:
            if verdict.written is None and split is not None:
                found |= dict.fromkeys(calls, (split, self._f))
            elif verdict.program is None and verdict.cut is not None:
                large = compress(calls, map(_LEAST_ALONE.__lt__, sizes))
                found |= {call: (verdict.cut, WarningOnce(self._f)) for call in large}
        return found.get if found else None

    def rows(self, order: Order | None) -> tuple[dict[int, Any], list[Batch]]:
        """The fused calls that are cut into pieces, and batches of the rest."""
        groups = [group for group in self.groups if group.verdict.program is not None]
        pieces: dict[int, Any] = {}
        batches: list[Batch] = []
        if not groups:
            return pieces, batches
        workers, columns, views = self._workers, self._columns, self.views
        is_mixed = len(groups) < len(self.groups)
        work = sum([sum(sizes) + _CALL * len(sizes) for _, _, sizes in groups])
        most = (
            _MOST_ROW if workers == 1 else min(max(work // (workers * _ROWS_PER_WORKER) & -4096, _LEAST_ROW), _MOST_ROW)
        )
        for group in groups:
            verdict = group.verdict
            assert verdict.program is not None
            fused = Fused(
                verdict.program, self._f, columns, views, verdict.reads if is_mixed else [], work >= _BEYOND_THE_CACHE
            )
            for _, calls, sizes in self._companies(group, order, most):
                if sizes[0] > most:
                    pieces |= {call: Pieces(fused, call, most) for call in calls}
                else:
                    batches += [Batch(fused, calls[part], sizes[part]) for part in _parts(sizes, most)]
        return pieces, batches

    def _companies(self, group: Group, order: Order | None, most: int) -> Iterable[Group]:
        """The calls that could share a batch, and those that are too large for one.

        One worker goes through the leaves in order, so there a batch does not reach across a call that is not fused.
        """
        keys: list[Iterator[Any]] = [map(most.__lt__, group.sizes)] if max(group.sizes) > most else []
        if self._alone:
            keys.append(iter(group.calls))
        if order is not None:
            keys.append(map(order.stages.__getitem__, group.calls))
        if self._workers == 1:
            unfused = sorted(call for verdict, calls, _ in self.groups if verdict.program is None for call in calls)
            keys += [(bisect_left(unfused, call) for call in group.calls)] if unfused else []
        return divide(group, zip(*keys, strict=True)).values() if keys else [group]


def _parts(sizes: list[int], most: int) -> Iterator[slice]:
    """Runs of calls that each make about a row's work."""
    start, alike = 0, max(sizes) == min(sizes)
    ends = [] if alike else list(accumulate(map(_CALL.__add__, sizes), initial=0))
    while start < len(sizes):
        stop = start - (-most // (_CALL + sizes[0])) if alike else bisect_left(ends, ends[start] + most, start)
        yield slice(start, stop)
        start = stop
