"""Splitting a tree in two, and putting the parts together again."""

from collections.abc import Callable
from typing import Any

from freetree import _native
from freetree._base.errors import StructureError
from freetree._core import mismatch
from freetree._core.records import Record
from freetree._core.registry import Registry, registry_or_default
from freetree._core.trees import IsLeaf, alignment
from freetree._hole import HOLE
from freetree._toolkit.outline import Outline, Trail, check_is_leaf, path_of


def tree_partition(
    pred: Callable[..., object],
    tree: Any,
    *,
    with_path: bool = False,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> tuple[Any, Any]:
    """Two trees like `tree`: the leaves that `pred` accepts, and the rest. Each has HOLE in place of the other's.

    With `with_path`, the test is `pred(path, leaf)`.

    >>> tree_partition(lambda x: isinstance(x, float), {"w": 0.5, "steps": 3})
    ({'w': 0.5, 'steps': HOLE}, {'w': HOLE, 'steps': 3})
    """
    if not callable(pred):
        raise TypeError(f"the predicate comes first, then the tree, but got {type(pred).__name__}")
    treedef, (leaves,), paths = _native.align(registry, tree, is_leaf, (), alignment(with_path=with_path))
    matching = [HOLE] * len(leaves)
    for index, leaf in enumerate(leaves):
        try:
            if pred(leaf) if paths is None else pred(paths[index], leaf):
                matching[index], leaves[index] = leaf, HOLE
        except Exception as error:
            treedef._blame_leaf(error, index, tree)
            raise
    return treedef.unflatten(matching), treedef.unflatten(leaves)


def tree_merge(*trees: Any, is_leaf: IsLeaf = None, registry: Registry | None = None) -> Any:
    """Fill each HOLE with the leaf or subtree that another tree has there. Of several leaves, the first is kept.

    >>> tree_merge({"w": 0.5, "steps": HOLE}, {"w": HOLE, "steps": 3})
    {'w': 0.5, 'steps': 3}
    """
    if not trees:
        raise TypeError("tree_merge needs at least one tree")
    check_is_leaf(is_leaf)

    def stop(node: Any) -> object:
        return node is HOLE or (is_leaf is not None and is_leaf(node))

    try:
        treedef, (leaves, *others), _ = _native.align(registry, trees[0], stop, trees[1:], _native.STRICT)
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
        raise mismatch.uncomparable_error(ours, path_of(trail), cause) from cause
    if found:
        raise mismatch.structure_error(ours, path_of(trail), tree_index, *found)
    return list(order)


def _merge_uneven(outlines: list[Outline], registry: Registry) -> Any:
    records, leaves = [], []
    pending: list[tuple[Trail, list[tuple[int, int]]]] = [(None, [(index, 0) for index in range(len(outlines))])]
    while pending:
        trail, places = pending.pop()  # each place is a tree's index, and a position in it
        places = [(index, at) for index, at in places if outlines[index].objects[at] is not HOLE] or places[:1]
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
