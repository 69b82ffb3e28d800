"""Two treespecs laid over each other, on which both comparing and broadcasting rest."""

from itertools import count
from typing import NamedTuple, TypeAlias

from freetree._dialect import LEAF, Node, TreeDefBase, describe_keys, fold, line_up, node_class, show, show_class
from freetree.compat.optree import _nodes

_Nested: TypeAlias = int | tuple[Node, list["_Nested"]]  # a leaf's index, or a node and its children


class Overlay(NamedTuple):
    """The least structure of which both treespecs are prefixes. Where both have a node, it is the first's."""

    nodes: list[Node]
    first: list[int]  # for each of its leaves, the leaf of the first treespec that stands at or above it
    second: list[int]
    first_is_prefix: bool
    second_is_prefix: bool


class Clash(NamedTuple):
    """Why there is no such structure."""

    nodes: list[Node]  # up to the first's node that does not fit
    kind: str
    got: object


def _nest(treespec: TreeDefBase) -> _Nested:
    leaves = count()
    nested: _Nested = fold(treespec._records(), lambda: next(leaves), lambda node, children: (node, children))  # type: ignore[arg-type,return-value]
    return nested


def overlay(first: TreeDefBase, second: TreeDefBase) -> Overlay | Clash:
    merged: list[Node] = []
    of_first: list[int] = []
    of_second: list[int] = []
    first_is_prefix = second_is_prefix = True
    pending = [(_nest(first), _nest(second))]
    while pending:
        a, b = pending.pop()
        if isinstance(a, int):
            if isinstance(b, int):
                merged.append(LEAF)
                of_first.append(a)
                of_second.append(b)
                continue
            second_is_prefix, node = False, b[0]
            pending += [(a, child) for child in reversed(b[1])]
        elif isinstance(b, int):
            first_is_prefix, node = False, a[0]
            pending += [(child, b) for child in reversed(a[1])]
        else:
            node = a[0]
            order, difference = line_up(node, b[0], pair_dicts=True)
            if difference is None and _nodes.home(node) != _nodes.home(b[0]):
                difference = "type", node_class(node)
            if difference is not None:
                return Clash([*merged, node], *difference)
            pending += [(child, b[1][index]) for child, index in zip(reversed(a[1]), reversed(order), strict=True)]
        merged.append(node)
    return Overlay(merged, of_first, of_second, first_is_prefix, second_is_prefix)


def describe(node: Node, kind: str, got: object, other: str) -> str:
    """How `other`, which has `got` in the place of the first tree's `node`, differs from it."""
    name = show_class(node_class(node))
    if kind == "keys":
        return describe_keys(node.detail.keys, got, other)  # type: ignore[arg-type]
    if kind == "length":
        return f"the first has {name} of length {node.arity}, {other} of length {got}"
    if kind == "aux":
        return f"the first has {name} with the metadata {show(_nodes.metadata(node))}, and {other} has other metadata"
    if got is node_class(node):
        return f"the first and {other} have {name} as two namespaces register it"
    return f"the first has {name}, {other} has {show_class(got)}"  # type: ignore[arg-type]


def common_suffix(first: TreeDefBase, second: TreeDefBase) -> Overlay:
    found = overlay(first, second)
    if isinstance(found, Overlay):
        return found
    where = _nodes.code_at(found.nodes, {len(found.nodes) - 1})[0] or "the root"
    detail = describe(found.nodes[-1], found.kind, found.got, "the second")
    raise ValueError(f"cannot broadcast trees that differ at {where}: {detail}")
