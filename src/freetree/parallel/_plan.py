"""The plan of one map: it turns trees into rows of work, and finished rows back into a tree.

A plan runs nothing. Whoever has one calls `function` on each row of `columns`, anywhere and in any order, and hands
the results to `tree`, or what went wrong to `_failures.explain`. Only the plan knows how rows relate to leaves.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from freetree._core.trees import alignment
from freetree._native import align
from freetree.parallel._settings import UNLIMITED, check_amount, check_function

if TYPE_CHECKING:
    from array import array
    from collections.abc import Callable
    from typing import Any

    from freetree._base.errors import KeyPath
    from freetree._core.registry import Registry
    from freetree.parallel._settings import Progress


class Plan:
    """Checks a map's options and flattens its trees.

    Attributes:
        function: What to call on each row.
        columns: One list for each argument of `function`. A job empties them.
        weights: Each row's weight, or None if there is neither a `weight` nor a budget.
        total: How many calls of `f` there are, as progress counts them.
        progress, timeout, collect: The options that whoever runs the rows must honour.

    `keep_paths` is for callers that will ask for many paths, one at a time.
    """

    __slots__ = (
        "_paths",
        "_sharers",
        "_tree",
        "collect",
        "columns",
        "function",
        "progress",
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
        with_path: bool = False,
        progress: bool | Progress = False,
        timeout: float | None = None,
        errors: str = "raise",
        dedupe: bool = False,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(_describe_unknown(next(iter(unknown))))
        if errors not in ("raise", "collect"):
            raise ValueError(f"errors must be 'raise' or 'collect', not {errors!r}")
        if progress is not False and progress is not True and progress is not None:
            check_function("progress", progress)
        self.function = f
        self.progress = progress
        self.timeout = UNLIMITED if timeout is None else check_amount("timeout", timeout)
        self.collect = errors == "collect"
        self._tree = tree
        mode = alignment(strict=strict, with_path=with_path or keep_paths)
        self.treedef, self.columns, self._paths = align(registry, tree, is_leaf, rest, mode)
        self._sharers: list[list[int]] | None = None  # the leaves of each row, unless each row is one leaf
        self.weights: array[float] | None = None

        if dedupe:
            self._dedupe()
        self.total = len(self.columns[0])
        paths = [self.path_of(row) for row in range(self.total)] if with_path else None
        if weight is not None or max_bytes != UNLIMITED:
            from freetree.parallel._weights import weigh

            self.weights = weigh(weight, self.columns, paths, self.path_of, registry)
        if paths is not None:
            self.columns.insert(0, paths)

    def _dedupe(self) -> None:
        """Keep one of each set of rows whose arguments are the same objects, or the same views of memory."""
        by_identity: dict[tuple[object, ...], list[int]] = {}
        for leaf, key in enumerate(zip(*map(_identities, self.columns), strict=True)):
            by_identity.setdefault(key, []).append(leaf)
        self._sharers = sharers = list(by_identity.values())
        self.columns = [[column[leaves[0]] for leaves in sharers] for column in self.columns]

    def leaves_of(self, row: int) -> list[int]:
        """Return the leaves, in ascending order, whose result a row works on."""
        return [row] if self._sharers is None else self._sharers[row]

    def paths_of(self, leaves: list[int]) -> list[KeyPath]:
        """Return the paths of some leaves, given in ascending order."""
        if self._paths is None:
            return self.treedef._leaf_paths(leaves, self._tree)
        return [self._paths[leaf] for leaf in leaves]

    def path_of(self, row: int) -> KeyPath:
        return self.paths_of(self.leaves_of(row)[:1])[0]

    def finished(self, row: int, value: Any) -> list[tuple[KeyPath, Any]]:
        """Return the path and result of each leaf that a row's value completes. There may be none."""
        return [(path, value) for path in self.paths_of(self.leaves_of(row))]

    def per_leaf(self, values: list[Any]) -> list[Any]:
        """Turn one value for each row into one for each leaf."""
        if self._sharers is None:
            return values
        spread = [None] * self.treedef.num_leaves
        for value, leaves in zip(values, self._sharers, strict=True):
            for leaf in leaves:
                spread[leaf] = value
        return spread

    def tree(self, values: list[Any]) -> Any:
        """Return the map's result, given each row's value."""
        return self.treedef.unflatten(self.per_leaf(values))


def _identities(column: list[Any]) -> list[object]:
    from freetree._base.arrays import view_key

    # Tensors that record gradients are different nodes of the graph, whatever memory they share.
    return [id(leaf) if isinstance(key := view_key(leaf), int) or _has_graph(leaf) else key for leaf in column]


def _has_graph(array: Any) -> bool:
    return getattr(array, "requires_grad", False)


def _describe_unknown(option: str) -> str:
    if option in ("workers", "max_bytes", "weight", "context", "backend"):
        return f"{option} belongs to the executor: write TreeExecutor({option}=...)"
    return (
        f"unknown option {option!r}; the options are is_leaf, registry, strict, with_path, progress, "
        "timeout, errors and dedupe, and functools.partial passes keywords to f"
    )
