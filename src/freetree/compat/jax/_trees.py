"""Flattening, rebuilding, mapping and reducing whole trees, with JAX's signatures."""

import functools
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from freetree import StructureError
from freetree._dialect import mismatches, walks
from freetree.compat.jax._mismatch import prefix_error_makers
from freetree.compat.jax._registry import IsLeaf, KeyPath, registry, strict
from freetree.compat.jax._treedef import PyTreeDef

_UNSET: Any = object()


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """Split a tree into its leaves and its structure. Whatever `is_leaf` accepts is not taken apart.

    >>> tree_flatten({"w": [1, 2], "b": 3})
    ([3, 1, 2], PyTreeDef({'b': *, 'w': [*, *]}))
    """
    return walks.flatten(registry, tree, None if is_leaf is None else strict(is_leaf))  # type: ignore[return-value]


def tree_unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> Any:
    """Build a tree from a structure and its leaves. Dicts come back with their keys sorted.

    >>> tree_unflatten(tree_structure({"w": [1, 2], "b": 3}), "xyz")
    {'b': 'x', 'w': ['y', 'z']}
    """
    return treedef.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """List a tree's leaves.

    >>> tree_leaves([1, (2, None), {"a": 3}])
    [1, 2, 3]
    """
    return walks.leaves(registry, tree, None if is_leaf is None else strict(is_leaf))


def tree_structure(tree: Any, is_leaf: IsLeaf = None) -> PyTreeDef:
    """A tree's structure.

    >>> tree_structure([1, (2, None)])
    PyTreeDef([*, (*, None)])
    """
    return walks.structure(registry, tree, None if is_leaf is None else strict(is_leaf))  # type: ignore[return-value]


def _require_prefix(name: str, treedef: PyTreeDef, tree: Any, rest: Iterable[Any]) -> None:
    """Raises JAX's error for the first mismatch. There is none if the caller caught an error of user code's."""
    for other in rest:
        if found := list(islice(mismatches(treedef, other), 1)):
            raise prefix_error_makers(treedef, tree, found)[0](name) from None


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `tree`, of `f` applied to each leaf and to what the other trees have in its place.

    `tree` must be a prefix of the others, which is checked first.

    >>> tree_map(lambda w, g: w - 0.5 * g, {"w": [1.0, 2.0]}, {"w": [2.0, 2.0]})
    {'w': [0.0, 1.0]}
    """
    try:
        return walks.map(registry, tree, None if is_leaf is None else strict(is_leaf), rest, walks.PLAIN, f)
    except StructureError:
        if rest:
            _require_prefix("tree_map tree", tree_structure(tree, is_leaf), tree, rest)
        raise


def tree_flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """`tree_flatten` with `(path, leaf)` pairs. With `is_leaf_takes_path`, the test is `is_leaf(path, x)`.

    >>> tree_flatten_with_path({"w": [7]})
    ([((DictKey(key='w'), SequenceKey(idx=0)), 7)], PyTreeDef({'w': [*]}))
    """
    return walks.flatten_with_path(registry, tree, strict(is_leaf), is_leaf_takes_path)  # type: ignore[return-value]


def tree_leaves_with_path(
    tree: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """`tree_leaves` with `(path, leaf)` pairs.

    >>> tree_leaves_with_path([7])
    [((SequenceKey(idx=0),), 7)]
    """
    return walks.flatten_with_path(registry, tree, strict(is_leaf), is_leaf_takes_path)[0]


def tree_map_with_path(
    f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> Any:
    """`tree_map` that calls `f(path, leaf, ...)`.

    >>> tree_map_with_path(lambda path, x: path[-1].idx * x, {"w": [5, 6]})
    {'w': [0, 6]}
    """
    try:
        mode = walks.IS_LEAF_TAKES_PATH if is_leaf_takes_path else walks.WITH_PATH
        return walks.map(registry, tree, strict(is_leaf), rest, mode, f)
    except StructureError:
        if rest:
            _, treedef = tree_flatten_with_path(tree, is_leaf, is_leaf_takes_path)
            _require_prefix("tree_map_with_path tree", treedef, tree, rest)
        raise


def tree_reduce(
    function: Callable[[Any, Any], Any], tree: Any, initializer: Any = _UNSET, is_leaf: IsLeaf = None
) -> Any:
    """Fold the leaves from the left.

    >>> tree_reduce(lambda total, x: total - x, [1, (2, 3)], 10)
    4
    """
    start = () if initializer is _UNSET else (initializer,)
    return functools.reduce(function, tree_leaves(tree, is_leaf), *start)


def _reduce_halves(operation: Callable[[Any, Any], Any], leaves: list[Any], start: int, end: int) -> Any:
    if end - start == 1:
        return leaves[start]
    middle = (start + end) // 2
    return operation(_reduce_halves(operation, leaves, start, middle), _reduce_halves(operation, leaves, middle, end))


def tree_reduce_associative(
    operation: Callable[[Any, Any], Any], tree: Any, *, identity: Any = _UNSET, is_leaf: IsLeaf = None
) -> Any:
    """Combine the leaves half by half. `identity` is the result for a tree that has none.

    >>> tree_reduce_associative(lambda a, b: f"({a}{b})", list("abcde"))
    '((ab)(c(de)))'
    """
    if leaves := tree_leaves(tree, is_leaf):
        return _reduce_halves(operation, leaves, 0, len(leaves))
    if identity is _UNSET:
        raise TypeError("Must specify identity to reduce a tree with no leaves")
    return identity


def tree_all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true.

    >>> tree_all({"a": 1, "b": [True, None]})
    True
    """
    return all(tree_leaves(tree, is_leaf))


def tree_transpose(outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: Any) -> Any:
    """Turn an outer tree of inner trees inside out. An inner structure of None is read from the first of them.

    >>> tree_transpose(tree_structure([0, 0]), None, [{"x": 1, "y": 2}, {"x": 3, "y": 4}])
    {'x': [1, 3], 'y': [2, 4]}
    """
    leaves, treedef = tree_flatten(pytree_to_transpose)
    if inner_treedef is None:
        inner_trees = outer_treedef.flatten_up_to(pytree_to_transpose)
        if not inner_trees:
            raise ValueError("the outer tree has no leaf at which to read the inner structure; pass inner_treedef")
        inner_treedef = tree_structure(inner_trees[0])
    stride = inner_treedef.num_leaves
    if len(leaves) != outer_treedef.num_leaves * stride:
        raise TypeError(f"Mismatch\n{treedef}\n != \n{outer_treedef.compose(inner_treedef)}")
    return inner_treedef.unflatten([outer_treedef.unflatten(leaves[start::stride]) for start in range(stride)])


def tree_broadcast(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `full_tree`, with each leaf of `prefix_tree` repeated over the subtree in its place.

    >>> tree_broadcast({"a": 0.1, "b": 0.2}, {"a": [1, 2], "b": 3})
    {'a': [0.1, 0.1], 'b': 0.2}
    """
    values, treedef = tree_flatten(prefix_tree, is_leaf)
    try:
        subtrees = walks.flatten_up_to(treedef, full_tree)
    except StructureError:
        _require_prefix("broadcast_prefix prefix_tree", treedef, prefix_tree, [full_tree])
        raise
    leaves = [value for value, subtree in zip(values, subtrees, strict=True) for _ in tree_leaves(subtree)]
    return tree_structure(full_tree).unflatten(leaves)


def prefix_errors(prefix_tree: Any, full_tree: Any, is_leaf: IsLeaf = None) -> list[Callable[[str], ValueError]]:
    """One function for each place where `prefix_tree` is not a prefix. Given that tree's name, it makes the error.

    >>> (make_error,) = prefix_errors({"w": [0, 0]}, {"w": [1]})
    >>> print(make_error("axes"))
    pytree structure error: different lengths of list at key path
        axes['w']
    The first tree must be a prefix of the other, but at that path the first has <class 'list'> of length 2, the
    other of length 1.
    """
    treedef = tree_structure(prefix_tree, is_leaf)
    return prefix_error_makers(treedef, prefix_tree, list(mismatches(treedef, full_tree)))
