"""PyTreeSpec's methods as functions."""

from collections.abc import Callable
from typing import Any, SupportsIndex

from freetree.compat.optree._treespec import PyTreeSpec
from freetree.compat.optree.accessors import PyTreeAccessor


def treespec_paths(treespec: PyTreeSpec, /) -> list[tuple[Any, ...]]:
    """For each leaf, the keys and indices that lead to it.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_paths(tree_structure({"w": [0]}))
    [('w', 0)]
    """
    return treespec.paths()


def treespec_accessors(treespec: PyTreeSpec, /) -> list[PyTreeAccessor]:
    """For each leaf, its accessor.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_accessors(tree_structure([0]))
    [PyTreeAccessor(*[0], (SequenceEntry(index=0, type=<class 'list'>),))]
    """
    return treespec.accessors()


def treespec_entries(treespec: PyTreeSpec, /) -> list[Any]:
    """The key or index of each of the root's children.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_entries(tree_structure({"w": [0], "b": 0}))
    ['b', 'w']
    """
    return treespec.entries()


def treespec_entry(treespec: PyTreeSpec, index: SupportsIndex, /) -> Any:
    """The key or index of one of the root's children.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_entry(tree_structure({"w": [0], "b": 0}), -1)
    'w'
    """
    return treespec.entry(index)


def treespec_children(treespec: PyTreeSpec, /) -> list[PyTreeSpec]:
    """The treespecs of the root's children.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_children(tree_structure([0, (0,)]))
    [PyTreeSpec(*), PyTreeSpec((*,))]
    """
    return treespec.children()


def treespec_child(treespec: PyTreeSpec, index: SupportsIndex, /) -> PyTreeSpec:
    """The treespec of one of the root's children.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_child(tree_structure([0, (0,)]), 1)
    PyTreeSpec((*,))
    """
    return treespec.child(index)


def treespec_one_level(treespec: PyTreeSpec, /) -> PyTreeSpec | None:
    """The root with leaves for children, or None for a leaf.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_one_level(tree_structure([0, (0,)]))
    PyTreeSpec([*, *])
    """
    return treespec.one_level()


def treespec_transform(
    treespec: PyTreeSpec,
    /,
    f_node: Callable[[PyTreeSpec], PyTreeSpec] | None = None,
    f_leaf: Callable[[PyTreeSpec], PyTreeSpec] | None = None,
) -> PyTreeSpec:
    """Replace each leaf by `f_leaf` of it, and each node by `f_node` of its one level.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_transform(tree_structure([0]), lambda node: tree_structure((0,)))
    PyTreeSpec((*,))
    """
    return treespec.transform(f_node, f_leaf)


def treespec_is_leaf(treespec: PyTreeSpec, /, *, strict: bool = True) -> bool:
    """Whether it is one leaf; without `strict`, None and empty containers count too.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_is_leaf(tree_structure([]), strict=False)
    True
    """
    return treespec.is_leaf(strict=strict)


def treespec_is_strict_leaf(treespec: PyTreeSpec, /) -> bool:
    """Whether it is one leaf.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_is_strict_leaf(tree_structure([]))
    False
    """
    return treespec.is_leaf()


def treespec_is_one_level(treespec: PyTreeSpec, /) -> bool:
    """Whether it is one node whose children are all leaves.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_is_one_level(tree_structure([0, 0]))
    True
    """
    return treespec.is_one_level()


def treespec_is_prefix(treespec: PyTreeSpec, other_treespec: PyTreeSpec, /, *, strict: bool = False) -> bool:
    """Whether the second is the first with subtrees at its leaves; with `strict`, at least one is no leaf.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_is_prefix(tree_structure([0]), tree_structure([(0, 0)]))
    True
    """
    return treespec.is_prefix(other_treespec, strict=strict)


def treespec_is_suffix(treespec: PyTreeSpec, other_treespec: PyTreeSpec, /, *, strict: bool = False) -> bool:
    """Whether the second is a prefix of the first.

    >>> from freetree.compat.optree import tree_structure
    >>> treespec_is_suffix(tree_structure([0]), tree_structure([(0, 0)]))
    False
    """
    return treespec.is_suffix(other_treespec, strict=strict)
