"""`explain_map`: what a plan has decided, leaf by leaf."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from freetree._arrays.facts import count_bytes
from freetree._base.errors import KeyPath, show_path
from freetree._base.text import inert, show_size
from freetree._core.trees import tree_leaves
from freetree.parallel._fusable import MOST_TREES
from freetree.parallel._plan import Plan
from freetree.parallel._settings import Settings, check_function

_WAYS = "fused", "blocks", "whole", "passed"
_MOST_LINES = 20


class LeafWay(NamedTuple):
    path: KeyPath
    way: Literal["fused", "blocks", "whole", "passed"]
    reason: str


class Explanation(list[LeafWay]):
    """A record for each leaf. It prints as a table, with the bytes of the first tree's leaves."""

    def __init__(self, records: list[LeafWay], sizes: list[int]) -> None:
        super().__init__(records)
        self._groups: dict[tuple[str, str], list[int]] = {}
        for record, size in zip(records, sizes, strict=True):
            self._groups.setdefault((record.way, record.reason), []).append(size)

    def __repr__(self) -> str:
        groups = sorted(self._groups.items(), key=lambda group: (_WAYS.index(group[0][0]), -sum(group[1])))
        if len(groups) > _MOST_LINES:
            rest = groups[_MOST_LINES - 1 :]
            groups[_MOST_LINES - 1 :] = [(("...", f"{len(rest):,} more"), [n for _, sizes in rest for n in sizes])]
        rows = [("way", "leaves", "bytes", "reason")]
        rows += [(way, f"{len(sizes):,}", show_size(sum(sizes)), inert(reason)) for (way, reason), sizes in groups]
        a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
        return "\n".join(f"{way:{a}}  {n:>{b}}  {size:>{c}}  {reason}".rstrip() for way, n, size, reason in rows)


def explain(settings: Settings, f: Callable[..., Any], tree: Any, rest: tuple[Any, ...], options: Any) -> Explanation:
    check_function("f", f)
    plan = Plan(f, tree, rest, settings.weight, settings.max_bytes, True, settings, True, **options)
    leaves = plan.passed or tree_leaves(tree, is_leaf=options.get("is_leaf"), registry=options.get("registry"))
    paths = plan.paths_of(range(len(leaves)))
    records = [LeafWay(path, "passed", "") for path in paths]
    for call, (way, reason) in enumerate(_ways(plan, 1 + len(rest), options)):
        if plan.order is not None and (earlier := plan.order.awaited[call]) >= 0:
            waits = f"it waits for {show_path(paths[plan.leaves_of_call(earlier)[0]])}, which shares its memory"
            reason = f"{reason}; {waits}" if reason else waits
        for leaf in plan.leaves_of_call(call):
            records[leaf] = LeafWay(paths[leaf], way, reason)
    return Explanation(records, [count_bytes(leaf) or 0 for leaf in leaves])


def _ways(plan: Plan, trees: int, options: Any) -> list[tuple[Any, str]]:
    """For each call."""
    found = [("whole", "" if plan.fusion else _why_not_tried(trees, options))] * plan.total
    for verdict, calls, _ in plan.fusion.groups if plan.fusion else ():
        for call in calls:
            found[call] = "whole" if verdict.program is None else "fused", verdict.reason
    for call in plan.rows.cuts if plan.rows else ():
        if found[call][0] == "whole":
            found[call] = "blocks", found[call][1]
    return found


def _why_not_tried(trees: int, options: Any) -> str:
    if not options.get("fuse", True):
        return "fuse=False"
    if options.get("combine") is not None:
        return "combine is given"
    if options.get("with_path"):
        return "with_path gives each leaf an argument of its own"
    if trees > MOST_TREES:
        return f"there are more than {MOST_TREES} trees"
    return "it has no array that the engine can read"
