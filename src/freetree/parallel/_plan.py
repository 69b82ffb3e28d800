"""The plan of one map: it turns trees into rows of work, and finished rows back into a tree.

A plan runs nothing. Whoever has one calls `function` on each row of `columns`, anywhere and in any order that
`stages` allows, and hands the results to `tree`, or what went wrong to `_failures.explain`. Only the plan knows how
rows relate to leaves.

Leaves become calls of `f`: one each, unless `where` passes some by or `dedupe` lets several share one.
Calls become rows: one each, unless one is cut into several, or several small ones are fused in one.
"""

from __future__ import annotations

import operator
import sys
from functools import partial
from typing import TYPE_CHECKING

from freetree._arrays.torch_tensors import TORCH
from freetree._core.trees import alignment
from freetree._native import LAZY_PATHS, align, may_have_arrays
from freetree.parallel._fusable import fusion_for
from freetree.parallel._rows import Rows, Tally
from freetree.parallel._settings import UNLIMITED, check_amount, check_errors, check_function
from freetree.parallel._sharing import find_order

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from freetree._base.errors import KeyPath
    from freetree._core.registry import Registry
    from freetree._core.selector import Selector
    from freetree.parallel._fused import Fusion
    from freetree.parallel._rows import Batching, Cutting
    from freetree.parallel._settings import Progress, Settings


class Plan:
    """Checks a map's options and flattens its trees.

    Attributes:
        function: What to call on each row.
        columns: One list for each argument of `function`. A job empties them.
        weights: Each row's weight, or None if there is neither a `weight` nor a budget.
        stages: Each row's stage, as `_sharing` numbers them, or None if no call waits for another.
        total: How many calls of `f` there are, as progress counts them.
        progress, timeout, collect: The options that whoever runs the rows must honour.

    `keep_paths` is for callers that will ask for many paths, one at a time. Calls are fused only if they run on this
    process's threads, with the settings `local`; and if the plan is `thorough`, however little that gains.
    """

    __slots__ = (
        "_paths",
        "_sharers",
        "_tree",
        "collect",
        "columns",
        "function",
        "fusion",
        "order",
        "passed",
        "progress",
        "rows",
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
        local: Settings | None = None,
        thorough: bool = False,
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
        fuse: bool = True,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(_describe_unknown(next(iter(unknown))))
        if errors != "raise":
            check_errors(errors)
        if fuse is not True and fuse is not False:
            raise TypeError(f"fuse must be True or False, not {type(fuse).__name__}")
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
        self.passed: list[Any] | None = None  # all the leaves, if some of them pass through
        self._sharers: list[list[int]] | None = None  # the leaves of each call, unless each leaf is one call
        self.rows: Rows | None = None  # unless each call is one row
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
            self.passed = self.columns[0]
            self._keep(chosen, [[leaf] for leaf in chosen])
        if dedupe:
            self._dedupe()
        self.total = len(self.columns[0])
        is_weighed = weight is not None or max_bytes != UNLIMITED
        self.fusion: Fusion | None = None
        local = local if may_have_arrays(self.columns, thorough) else None
        if fuse and local and combine is None and not with_path and (fusing := fusion_for(self.columns)):
            fusion = fusing(f, self.columns, local, thorough or split is not None, is_weighed or self.collect)
            self.fusion = fusion if thorough or fusion.is_proved else None
        self.order = order = self.fusion.order(registry) if self.fusion else find_order(self.columns, registry)
        self.stages: array[int] | None = None if order is None else order.stages
        paths = self._path_column() if with_path else None
        if is_weighed:
            from freetree.parallel._weights import weigh

            self.weights = weigh(weight, self.columns, paths, self.path_of, registry)
        if paths is not None:
            self.columns.insert(0, paths)
        workers = local.workers if local and "torch" in sys.modules and TORCH.is_among(self.columns) else 1
        if self.fusion or workers > 1 or split is not None:
            self._make_rows(split, combine, registry, workers)

    def _path_column(self) -> list[Any]:
        if self._paths is None or isinstance(self._paths, tuple):
            return self._paths_of_calls(range(self.total))
        from freetree.parallel._late_paths import LatePath, call_with_path

        self.function = partial(call_with_path, self.function)
        return [LatePath(self._paths, self.leaves_of_call(call)[0]) for call in range(self.total)]

    def _dedupe(self) -> None:
        """Keep one of each set of calls whose arguments are the same objects, or the same views of memory."""
        first: dict[tuple[object, ...], int] = {}
        sharers: dict[int, list[int]] = {}
        for call, key in enumerate(zip(*map(_identities, self.columns), strict=True)):
            sharers.setdefault(first.setdefault(key, call), []).extend(self.leaves_of_call(call))
        self._keep(list(sharers), list(sharers.values()))

    def _keep(self, calls: Sequence[int], sharers: list[list[int]]) -> None:
        self.columns = [[column[call] for call in calls] for column in self.columns]
        self._sharers = sharers

    def _make_rows(
        self, split: str | None, combine: Callable[[Any, Any], Any] | None, registry: Registry | None, workers: int
    ) -> None:
        """`workers` are those that share the cores with torch's own threads."""
        f, fusion = self.function, self.fusion
        cuts: dict[int, Cutting] = {}
        batches: Sequence[Batching] = ()
        if fusion:
            cuts, batches = fusion.rows(self.order)
        if how := fusion.blocks(split) if fusion else split and sys.modules.get("numpy") and (lambda _: (split, f)):
            from freetree.parallel._split.cuts import find_cuts

            cuts |= find_cuts(self.columns, how, combine, self._paths_of_calls, registry)
        if workers > 1:
            from freetree.parallel._torch_threads import take_turns

            others = {*cuts, *(call for batch in batches for call in batch.calls)}
            self.stages = take_turns(self.columns, self.stages, others, workers)
        if cuts or batches:
            self.rows = rows = Rows(self.total, cuts, batches)
            self.function, self.columns = operator.call, rows.columns(f, self.columns)
            self.weights = self.weights and rows.weights(self.weights)
            self.stages = rows.stages(self.stages) if cuts or self.stages else None

    def reporting(self, report: Progress) -> tuple[Callable[..., Any], Progress]:
        """Return what to use as `function`, and what to tell after each row, for `report` to count calls."""
        if self.rows is None:
            return self.function, report
        tally = Tally(report, self.total)
        return tally.run_row, tally.report

    def _paths_of_calls(self, calls: Iterable[int]) -> list[KeyPath]:
        sharers = self._sharers
        return self.paths_of(calls if sharers is None else [sharers[call][0] for call in calls])

    def leaves_of(self, row: int) -> list[int]:
        """Return the leaves, in ascending order, whose result a row works on."""
        return self.leaves_of_call(row if self.rows is None else self.rows.call_of(row))

    def leaves_of_call(self, call: int) -> list[int]:
        return [call] if self._sharers is None else self._sharers[call]

    def paths_of(self, leaves: Iterable[int]) -> list[KeyPath]:
        """Return the paths of some leaves, given in ascending order."""
        if self._paths is None:
            return self.treedef._leaf_paths(leaves, self._tree)
        return [self._paths[leaf] for leaf in leaves]

    def path_of(self, row: int) -> KeyPath:
        return self.paths_of(self.leaves_of(row)[:1])[0]

    def finished(self, row: int, value: Any) -> list[tuple[KeyPath, Any]]:
        """Return the path and result of each leaf that a row's value completes. There may be none."""
        results = [(row, value)] if self.rows is None else self.rows.results(row, value)
        return [(path, result) for call, result in results for path in self.paths_of(self.leaves_of_call(call))]

    def per_leaf(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each leaf."""
        if self.rows is not None:
            values = self.rows.per_call(values)
        if self._sharers is None:
            return values
        spread = [None] * self.treedef.num_leaves if self.passed is None else self.passed.copy()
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
        "timeout, errors, dedupe, split, combine and fuse, and functools.partial passes keywords to f"
    )
