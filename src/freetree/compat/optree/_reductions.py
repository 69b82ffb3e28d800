"""Folding a tree's leaves into one value."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from freetree._dialect import walks
from freetree.compat.optree._namespaces import view
from freetree.compat.optree._trees import IsLeaf


class _Missing:
    def __repr__(self) -> str:
        return "<MISSING>"


_MISSING: Any = _Missing()


def tree_reduce(
    func: Callable[[Any, Any], Any],
    tree: Any,
    /,
    initial: Any = _MISSING,
    *,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`functools.reduce` over the leaves.

    >>> tree_reduce(lambda a, b: a * b, {"w": [2, 3], "b": 4})
    24
    """
    leaves = walks.leaves(view(namespace, none_is_leaf), tree, is_leaf)
    return reduce(func, leaves) if initial is _MISSING else reduce(func, leaves, initial)


def tree_sum(
    tree: Any, /, start: Any = 0, *, is_leaf: IsLeaf = None, none_is_leaf: bool = False, namespace: str = ""
) -> Any:
    """`sum` over the leaves. Given text or bytes as `start`, it joins them.

    >>> tree_sum([1, (2, 3)]), tree_sum(["a", ("b",)], "")
    (6, 'ab')
    """
    leaves = walks.leaves(view(namespace, none_is_leaf), tree, is_leaf)
    if isinstance(start, str):
        return "".join([start, *leaves])
    if isinstance(start, bytes | bytearray):
        return (b"" if isinstance(start, bytes) else bytearray()).join([start, *leaves])
    return sum(leaves, start)


def tree_max(
    tree: Any,
    /,
    *,
    default: Any = _MISSING,
    key: Callable[[Any], Any] | None = None,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`max` over the leaves.

    >>> tree_max([2, (3, 1)])
    3
    """
    leaves = walks.leaves(view(namespace, none_is_leaf), tree, is_leaf)
    return max(leaves, key=key) if leaves or default is _MISSING else default


def tree_min(
    tree: Any,
    /,
    *,
    default: Any = _MISSING,
    key: Callable[[Any], Any] | None = None,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`min` over the leaves.

    >>> tree_min([2, (3, 1)])
    1
    """
    leaves = walks.leaves(view(namespace, none_is_leaf), tree, is_leaf)
    return min(leaves, key=key) if leaves or default is _MISSING else default


def tree_all(tree: Any, /, *, is_leaf: IsLeaf = None, none_is_leaf: bool = False, namespace: str = "") -> bool:
    """Whether every leaf is true. It stops reading at the first that is not.

    >>> tree_all([1, (0,)])
    False
    """
    return all(walks.iterate(view(namespace, none_is_leaf), tree, is_leaf))


def tree_any(tree: Any, /, *, is_leaf: IsLeaf = None, none_is_leaf: bool = False, namespace: str = "") -> bool:
    """Whether some leaf is true. It stops reading at the first that is.

    >>> tree_any([1, (0,)])
    True
    """
    return any(walks.iterate(view(namespace, none_is_leaf), tree, is_leaf))
