"""One container, taken apart no further than its children, and put together again."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from freetree import _native
from freetree._core.records import LEAF_RECORD, Record
from freetree._core.treedef import TreeDef
from freetree._core.trees import below_the_root


class Level(NamedTuple):
    treedef: TreeDef  # with a leaf for each child
    node: Record
    children: list[Any]
    keys: list[Any]  # empty unless they were asked for

    @property
    def is_leaf(self) -> bool:
        return self.node.kind == _native.LEAF


def open_level(registry: _native.RegistryCore | None, tree: Any, *, keyed: bool = False) -> Level:
    """Take one level apart, as a walk would. A leaf has no children.

    >>> level = open_level(None, {"w": [1], "b": 2}, keyed=True)
    >>> level.children, level.keys, level.treedef.unflatten("xy")
    ([2, [1]], [DictKey(key='b'), DictKey(key='w')], {'w': 'y', 'b': 'x'})
    """
    if keyed:
        found, treedef = _native.flatten_with_path(registry, tree, below_the_root(), False)
    else:
        found, treedef = _native.flatten(registry, tree, below_the_root())
    if (node := treedef._record_at(0)).kind == _native.LEAF:
        return Level(treedef, node, [], [])
    if keyed:
        return Level(treedef, node, [child for _, child in found], [key for (key,), _ in found])
    return Level(treedef, node, found, [])


def treedef_of(registry: _native.RegistryCore | None, node: Record) -> TreeDef:
    return _native.assemble(registry, [node, *[LEAF_RECORD] * node.arity])


def close_level(registry: _native.RegistryCore | None, node: Record, children: Iterable[Any]) -> Any:
    return treedef_of(registry, node).unflatten(children)
