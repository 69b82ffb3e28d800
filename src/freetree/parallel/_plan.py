"""The plan of one map: it turns trees into rows of work, and finished rows back into a tree.

A plan runs nothing. Whoever has one calls `function` on each row of `columns`, anywhere and in any order that
`stages` allows, and hands the results to `tree`, or what went wrong to `_failures.explain`. Only the plan knows how
rows relate to leaves.

Leaves become calls of `f`: one each, unless `where` passes some by or `dedupe` lets several share one.
Calls become rows: one each, unless `split` cuts one into several.
"""

from __future__ import annotations

import operator
import sys
from functools import partial
from typing import TYPE_CHECKING

from freetree._core.trees import alignment
from freetree._native import LAZY_PATHS, align
from freetree.parallel._settings import UNLIMITED, check_amount, check_errors, check_function
from freetree.parallel._sharing import find_order

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from freetree._base.errors import KeyPath
    from freetree._core.registry import Registry
    from freetree._core.selector import Selector
    from freetree.parallel._settings import Progress
    from freetree.parallel._split.cuts import Rows


class Plan:
    """Checks a map's options and flattens its trees.

    Attributes:
        function: What to call on each row.
        columns: One list for each argument of `function`. A job empties them.
        weights: Each row's weight, or None if there is neither a `weight` nor a budget.
        stages: Each row's stage, as `_sharing` numbers them, or None if no call waits for another.
        total: How many calls of `f` there are, as progress counts them.
        progress, timeout, collect: The options that whoever runs the rows must honour.

    `keep_paths` is for callers that will ask for many paths, one at a time.
    """

    __slots__ = (
        "_order",
        "_passed",
        "_paths",
        "_rows",
        "_sharers",
        "_tree",
        "collect",
        "columns",
        "function",
        "progress",
        "stages",
        "timeout",
        "total",
        "treedef",
        "weights",
    )

    def __init__(
        self,
        f: Callable[..., Any],
        tree: Any,
        rest: tuple[Any, ...],
        weight: Callable[..., float] | None = None,
        max_bytes: float = UNLIMITED,
        keep_paths: bool = False,
        /,
        *,
        is_leaf: Callable[[Any], object] | None = None,
        registry: Registry | None = None,
        strict: bool = False,
        where: Selector | None = None,
        with_path: bool = False,
        progress: bool | Progress = False,
        timeout: float | None = None,
        errors: str = "raise",
        dedupe: bool = False,
        split: str | None = None,
        combine: Callable[[Any, Any], Any] | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(_describe_unknown(next(iter(unknown))))
        if errors != "raise":
            check_errors(errors)
        if progress is not False and progress is not True and progress is not None:
            check_function("progress", progress)
        if split is not None or combine is not None:
            _check_split(split, combine)
        self.function = f
        self.progress = progress
        self.timeout = UNLIMITED if timeout is None else check_amount("timeout", timeout)
        self.collect = errors == "collect"
        self._tree = tree
        self._paths: Sequence[KeyPath] | None
        self._passed: list[Any] | None = None  # all the leaves, if some of them pass through
        self._sharers: list[list[int]] | None = None  # the leaves of each call, unless each leaf is one call
        self._rows: Rows | None = None  # unless each call is one row
        self.weights: array[float] | None = None

        if where is None:
            mode = alignment(strict=strict, with_path=with_path or keep_paths) | LAZY_PATHS
            self.treedef, self.columns, self._paths = align(registry, tree, is_leaf, rest, mode)
        else:
            from freetree._core.where import align_where

            mode = alignment(strict=strict, with_path=with_path) | LAZY_PATHS
            self.treedef, self.columns, self._paths, chosen = align_where(registry, tree, is_leaf, rest, mode, where)
            if keep_paths and self._paths is None:
                self._paths = self.treedef._lazy_paths(tree)
            self._passed = self.columns[0]
            self._keep(chosen, [[leaf] for leaf in chosen])
        if dedupe:
            self._dedupe()
        self.total = len(self.columns[0])
        self._order = order = find_order(self.columns, registry)
        self.stages: array[int] | None = None if order is None else order.stages
        paths = self._path_column() if with_path else None
        if weight is not None or max_bytes != UNLIMITED:
            from freetree.parallel._weights import weigh

            self.weights = weigh(weight, self.columns, paths, self.path_of, registry)
        if paths is not None:
            self.columns.insert(0, paths)
        if split is not None and sys.modules.get("numpy") is not None:
            self._split(split, combine, registry)

    def _path_column(self) -> list[Any]:
        if self._paths is None or isinstance(self._paths, tuple):
            return self._paths_of_calls(range(self.total))
        from freetree.parallel._late_paths import LatePath, call_with_path

        self.function = partial(call_with_path, self.function)
        return [LatePath(self._paths, self.leaves_of(call)[0]) for call in range(self.total)]

    def _dedupe(self) -> None:
        """Keep one of each set of calls whose arguments are the same objects, or the same views of memory."""
        first: dict[tuple[object, ...], int] = {}
        sharers: dict[int, list[int]] = {}
        for call, key in enumerate(zip(*map(_identities, self.columns), strict=True)):
            sharers.setdefault(first.setdefault(key, call), []).extend(self.leaves_of(call))
        self._keep(list(sharers), list(sharers.values()))

    def _keep(self, calls: Sequence[int], sharers: list[list[int]]) -> None:
        self.columns = [[column[call] for call in calls] for column in self.columns]
        self._sharers = sharers

    def _split(self, split: str, combine: Callable[[Any, Any], Any] | None, registry: Registry | None) -> None:
        from freetree.parallel._split.cuts import Rows, find_cuts

        if cuts := find_cuts(self.function, self.columns, split, combine, self._paths_of_calls, registry):
            self._rows = rows = Rows(cuts)
            self.function, self.columns = operator.call, rows.columns(self.function, self.columns, cuts)
            if self.weights is not None:
                self.weights = rows.weights(self.weights)
            if self.stages is not None:
                self.stages = rows.stages(self.stages)

    def reporting(self, report: Progress) -> tuple[Callable[..., Any], Progress]:
        """Return what to use as `function`, and what to tell after each row, for `report` to count calls."""
        if self._rows is None:
            return self.function, report
        from freetree.parallel._split.cuts import Tally

        tally = Tally(report, self.total)
        return tally.run_row, tally.report

    def _paths_of_calls(self, calls: Iterable[int]) -> list[KeyPath]:
        sharers = self._sharers
        return self.paths_of(calls if sharers is None else [sharers[call][0] for call in calls])

    def leaves_of(self, row: int) -> list[int]:
        """Return the leaves, in ascending order, whose result a row works on."""
        call = row if self._rows is None else self._rows.call_of(row)
        return [call] if self._sharers is None else self._sharers[call]

    def awaited_leaf(self, row: int) -> int | None:
        """Return the earlier leaf that a row waits for, since they share memory, if there is one."""
        call = row if self._rows is None else self._rows.call_of(row)
        if self._order is None or (earlier := self._order.awaited[call]) < 0:
            return None
        return earlier if self._sharers is None else self._sharers[earlier][0]

    def paths_of(self, leaves: Iterable[int]) -> list[KeyPath]:
        """Return the paths of some leaves, given in ascending order."""
        if self._paths is None:
            return self.treedef._leaf_paths(leaves, self._tree)
        return [self._paths[leaf] for leaf in leaves]

    def path_of(self, row: int) -> KeyPath:
        return self.paths_of(self.leaves_of(row)[:1])[0]

    def finished(self, row: int, value: Any) -> list[tuple[KeyPath, Any]]:
        """Return the path and result of each leaf that a row's value completes. There may be none."""
        if self._rows is not None and not self._rows.is_result(value):
            return []
        return [(path, value) for path in self.paths_of(self.leaves_of(row))]

    def per_leaf(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each leaf."""
        if self._rows is not None:
            values = self._rows.per_call(values)
        if self._sharers is None:
            return values
        spread = [None] * self.treedef.num_leaves if self._passed is None else self._passed.copy()
        for value, leaves in zip(values, self._sharers, strict=True):
            for leaf in leaves:
                spread[leaf] = value
        return spread

    def tree(self, values: list[Any]) -> Any:
        """Return the map's result, given each row's value."""
        return self.treedef.unflatten(self.per_leaf(values))


def _identities(column: list[Any]) -> list[object]:
    from freetree._arrays.facts import view_key

    # Tensors that record gradients are different nodes of the graph, whatever memory they share.
    return [id(leaf) if isinstance(key := view_key(leaf), int) or _has_graph(leaf) else key for leaf in column]


def _has_graph(array: Any) -> bool:
    return getattr(array, "requires_grad", False)


def _check_split(split: object, combine: object) -> None:
    if split is None:
        raise ValueError("combine folds the results of a leaf's blocks, so it needs split='elements' or split='rows'")
    if not isinstance(split, str) or split not in ("elements", "rows"):
        raise ValueError(f"split must be 'elements', 'rows' or None, not {split!r}")
    if combine is not None:
        check_function("combine", combine)


def _describe_unknown(option: str) -> str:
    if option in ("workers", "max_bytes", "weight", "context", "backend"):
        return f"{option} belongs to the executor: write TreeExecutor({option}=...)"
    return (
        f"unknown option {option!r}; the options are is_leaf, registry, strict, where, with_path, progress, "
        "timeout, errors, dedupe, split and combine, and functools.partial passes keywords to f"
    )
