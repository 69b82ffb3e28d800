"""One value from all of a tree's leaves."""

import functools
from collections.abc import Callable
from operator import length_hint
from typing import Any, TypeVar

from freetree import _native
from freetree._core.registry import Registry
from freetree._core.trees import IsLeaf

T = TypeVar("T")
_UNSET: Any = object()


def tree_reduce(
    function: Callable[[T, Any], T],
    tree: Any,
    initializer: T = _UNSET,
    is_leaf: IsLeaf = None,
    *,
    registry: Registry | None = None,
) -> T:
    """Fold the leaves from left to right, starting from `initializer` or else from the first leaf.

    >>> tree_reduce(max, {"a": [1, 5], "b": 3})
    5
    """
    if not callable(function):
        raise TypeError(f"the function comes first, then the tree, but got {type(function).__name__}")
    leaves, treedef = _native.flatten(registry, tree, is_leaf)
    if initializer is _UNSET and not leaves:
        raise TypeError("cannot reduce a tree with no leaves; pass an initializer")
    rest = iter(leaves)
    try:
        return functools.reduce(function, rest, next(rest) if initializer is _UNSET else initializer)
    except Exception as error:
        treedef._blame_leaf(error, len(leaves) - length_hint(rest) - 1, tree)
        raise


def tree_all(tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None) -> bool:
    """Whether every leaf is true. Stops walking at the first that is not.

    >>> tree_all({"a": [1, 0]})
    False
    """
    return all(_native.iterate(registry, tree, is_leaf))


def tree_any(tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None) -> bool:
    """Whether some leaf is true. Stops walking at the first that is.

    >>> tree_any({"a": [1, 0]})
    True
    """
    return any(_native.iterate(registry, tree, is_leaf))
