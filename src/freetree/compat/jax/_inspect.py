"""The small questions that `tree_util` answers about one node, treedef or path."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import Any, TypeAlias, TypeVar

import freetree
from freetree.compat.jax import _registry
from freetree.compat.jax._registry import IsLeaf, registry, strict
from freetree.compat.jax._treedef import PyTreeDef

KeyEntry = TypeVar("KeyEntry", bound=Any)
KeyPath: TypeAlias = tuple[KeyEntry, ...]


def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    """Whether no item is a node, besides those that `is_leaf` accepts.

    >>> all_leaves([1, [2]]), all_leaves([1, [2]], lambda x: x == [2])
    (False, True)
    """
    return _registry.all_leaves(registry, iterable if is_leaf is None else filterfalse(strict(is_leaf), iterable))


def is_tree_node(typ: type) -> bool:
    """Whether instances of a class are taken apart.

    >>> is_tree_node(dict), is_tree_node(set)
    (True, False)
    """
    return registry.is_node(typ)


def _require_node(parts: tuple[Iterable[Any], Any] | None, tree: Any) -> tuple[Iterable[Any], Any]:
    if parts is None:
        raise ValueError(f"can't tree-flatten type: {type(tree)}")
    return parts


def flatten_one_level(tree: Any) -> tuple[Iterable[Any], Any]:
    """A node's children and aux data. A leaf raises ValueError.

    >>> flatten_one_level({"b": 1, "a": [2]})
    (([2], 1), ('a', 'b'))
    """
    return _require_node(registry.flatten_one_level(tree), tree)


def flatten_one_level_with_keys(tree: Any) -> tuple[Iterable[tuple[Any, Any]], Any]:
    """`flatten_one_level` with `(key, child)` pairs.

    >>> flatten_one_level_with_keys({"a": [2]})
    (((DictKey(key='a'), [2]),), ('a',))
    """
    return _require_node(registry.flatten_one_level_with_keys(tree), tree)


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures of the root's children.

    >>> from freetree.compat.jax import tree
    >>> treedef_children(tree.structure({"a": [0], "b": 0}))
    [PyTreeDef([*]), PyTreeDef(*)]
    """
    return treedef.children()


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple of trees.

    >>> from freetree.compat.jax import tree
    >>> treedef_tuple([tree.structure([0]), tree.structure(0)])
    PyTreeDef(([*], *))
    """
    return _registry.treedef_tuple(registry, treedefs)


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether the root has no children, which holds for None and `[]` as well as for a leaf.

    >>> from freetree.compat.jax import tree
    >>> [treedef_is_leaf(tree.structure(x)) for x in (0, None, [0])]
    [True, True, False]
    """
    return treedef.num_nodes == 1


def keystr(keys: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    """Write a key path as the Python that follows it, or with `simple` as bare keys.

    >>> from freetree.compat.jax.tree_util import DictKey, SequenceKey
    >>> keystr([DictKey("w"), SequenceKey(0)]), keystr([DictKey("w"), SequenceKey(0)], simple=True, separator="/")
    ("['w'][0]", 'w/0')
    """
    return freetree.keystr(keys, simple=simple, separator=separator)
