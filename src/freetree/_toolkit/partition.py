"""Splitting a tree in two, and putting the parts together again."""

from functools import partial
from operator import is_
from typing import Any

from freetree import _native
from freetree._base.errors import StructureError, is_ordinary
from freetree._core import mismatch
from freetree._core.records import Record
from freetree._core.registry import Registry, registry_or_default
from freetree._core.selector import Selector
from freetree._core.trees import IsLeaf, alignment
from freetree._core.where import align_where, is_selector
from freetree._hole import HOLE
from freetree._toolkit.outline import Outline, Trail, check_is_leaf, path_of

_IS_HOLE = partial(is_, HOLE)  # runs no Python code


def tree_partition(
    pred: Selector,
    tree: Any,
    *,
    with_path: bool = False,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> tuple[Any, Any]:
    """Two trees like `tree`: the leaves that a selector takes, and the rest. Each has HOLE in place of the other's.

    `pred` is types, patterns or a function, which with `with_path` is called as `pred(path, leaf)`.

    >>> tree_partition(float, {"w": 0.5, "steps": 3})
    ({'w': 0.5, 'steps': HOLE}, {'w': HOLE, 'steps': 3})
    >>> tree_partition("*.bias", {"head": {"bias": 1, "w": 2}})[0]
    {'head': {'bias': 1, 'w': HOLE}}
    """
    if not is_selector(pred):
        raise TypeError(
            f"the predicate comes first, then the tree, but got {type(pred).__name__}; it is a function, types or "
            "patterns"
        )
    mode = alignment(with_path=with_path) | _native.LAZY_PATHS
    treedef, (leaves,), _, indices = align_where(registry, tree, is_leaf, (), mode, pred)
    taken = [HOLE] * len(leaves)
    for index in indices:
        taken[index], leaves[index] = leaves[index], HOLE
    return treedef.unflatten(taken), treedef.unflatten(leaves)


def tree_merge(*trees: Any, is_leaf: IsLeaf = None, registry: Registry | None = None) -> Any:
    """Fill each HOLE with the leaf or subtree that another tree has there. Of several leaves, the first is kept.

    >>> tree_merge({"w": 0.5, "steps": HOLE}, {"w": HOLE, "steps": 3})
    {'w': 0.5, 'steps': 3}
    """
    if not trees:
        raise TypeError("tree_merge needs at least one tree")
    check_is_leaf(is_leaf)
    stop = _IS_HOLE if is_leaf is None else lambda node: node is HOLE or is_leaf(node)
    asked, mode = None if is_leaf is None else stop, _native.STRICT | _native.KEEP_HOLES
    try:
        treedef, (leaves, *others), _ = _native.align(registry, trees[0], asked, trees[1:], mode)
    except StructureError:
        pass  # a hole may stand for a whole subtree
    else:
        for other in others:
            leaves = [theirs if ours is HOLE else ours for ours, theirs in zip(leaves, other, strict=True)]
        return treedef.unflatten(leaves)
    return _merge_uneven([Outline(tree, stop, registry) for tree in trees], registry_or_default(registry))


def _child_order(ours: Record, theirs: Record, trail: Trail, tree_index: int, registry: Registry) -> list[int]:
    """Which of their children goes with each of ours. Raises if the two do not match, as `tree_map` would."""
    try:
        order, found = mismatch.line_up(ours, theirs, registry._pair_dicts)
    except (TypeError, ValueError, RuntimeError) as cause:
        if not is_ordinary(cause):
            raise
        raise mismatch.uncomparable_error(ours, path_of(trail), cause) from cause
    if found:
        raise mismatch.structure_error(ours, path_of(trail), tree_index, *found)
    return list(order)


def _stands_in(node: Any, nodes: list[Any]) -> bool:
    """Whether it is the tuple of holes that a partition left for a torch.Size, which cannot hold them."""
    return (
        type(node) is tuple
        and all(map(_IS_HOLE, node))
        and any(type(other) is not tuple and isinstance(other, tuple) and len(other) == len(node) for other in nodes)
    )


def _merge_uneven(outlines: list[Outline], registry: Registry) -> Any:
    records, leaves = [], []
    pending: list[tuple[Trail, list[tuple[int, int]]]] = [(None, [(index, 0) for index in range(len(outlines))])]
    while pending:
        trail, places = pending.pop()  # each place is a tree's index, and a position in it
        places = [(index, at) for index, at in places if outlines[index].objects[at] is not HOLE] or places[:1]
        if any(type(outlines[index].objects[at]) is tuple for index, at in places):
            nodes = [outlines[index].objects[at] for index, at in places]
            places = [place for place, node in zip(places, nodes, strict=True) if not _stands_in(node, nodes)]
        first, position = outlines[places[0][0]], places[0][1]
        record = first.records[position]
        columns = []
        for index, at in places:
            order = _child_order(record, outlines[index].records[at], trail, index, registry)
            columns.append([(index, outlines[index].children[at][child]) for child in order])
        records.append(record)
        if first.is_leaf(position):
            leaves.append(first.objects[position])
        else:
            children = zip(first.keys(position), *columns, strict=True)
            pending += reversed([((trail, key), below) for key, *below in children])
    return _native.assemble(registry, records).unflatten(leaves)
