"""Broadcasting: a leaf stands for the whole subtree that another tree has in its place."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from freetree._dialect import mismatches, walks
from freetree.compat.optree import _nodes
from freetree.compat.optree._maps import Rows
from freetree.compat.optree._namespaces import View, view
from freetree.compat.optree._overlay import common_suffix, describe
from freetree.compat.optree._trees import IsLeaf, flatten, structure
from freetree.compat.optree._treespec import PyTreeSpec

_DIFFERENCES = {"type": "types", "length": "numbers of children", "keys": "keys", "aux": "metadata"}


def tree_broadcast_prefix(
    prefix_tree: Any, full_tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> Any:
    """`prefix_tree` with each leaf repeated over the subtree that `full_tree` has in its place.

    >>> tree_broadcast_prefix([1, 2], [0, (0, 0)])
    [1, (2, 2)]
    """
    registry = view(namespace, none_is_leaf)

    def spread(leaf: Any, subtree: Any) -> Any:
        treespec = structure(registry, subtree, is_leaf)
        return treespec.unflatten([leaf] * treespec.num_leaves)

    return walks.map(registry, prefix_tree, is_leaf, (full_tree,), walks.PLAIN, spread)


def broadcast_prefix(
    prefix_tree: Any, full_tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> list[Any]:
    """The leaves of what `tree_broadcast_prefix` gives.

    >>> broadcast_prefix([1, 2], [0, (0, 0)])
    [1, 2, 2]
    """
    registry = view(namespace, none_is_leaf)
    _, columns, _ = walks.align(registry, prefix_tree, is_leaf, (full_tree,), walks.PLAIN)
    return [leaf for leaf, subtree in zip(*columns, strict=True) for _ in walks.leaves(registry, subtree, is_leaf)]


def _broadcast(flattened: list[tuple[list[Any], PyTreeSpec]]) -> tuple[PyTreeSpec, list[list[Any]]]:
    """The least structure that has each tree as a prefix, and each tree's leaves spread over it."""
    common = reduce(PyTreeSpec.broadcast_to_common_suffix, [treespec for _, treespec in flattened])
    return common, [[leaves[index] for index in common_suffix(common, own).second] for leaves, own in flattened]


def tree_broadcast_common(
    tree: Any, other_tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[Any, Any]:
    """Both trees, each with its leaves repeated over the subtrees that the other has in their places.

    >>> tree_broadcast_common([1, (2, 3)], [(4, 5), 6])
    ([(1, 1), (2, 3)], [(4, 5), (6, 6)])
    """
    registry = view(namespace, none_is_leaf)
    first, second = flatten(registry, tree, is_leaf), flatten(registry, other_tree, is_leaf)
    (ours, (our_leaves, _)), (theirs, (their_leaves, _)) = _broadcast([first, second]), _broadcast([second, first])
    return ours.unflatten(our_leaves), theirs.unflatten(their_leaves)


def broadcast_common(
    tree: Any, other_tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[Any], list[Any]]:
    """The leaves of what `tree_broadcast_common` gives, both in the order of the first.

    >>> broadcast_common([1, (2, 3)], [(4, 5), 6])
    ([1, 1, 2, 3], [4, 5, 6, 6])
    """
    registry = view(namespace, none_is_leaf)
    _, (ours, theirs) = _broadcast([flatten(registry, tree, is_leaf), flatten(registry, other_tree, is_leaf)])
    return ours, theirs


def _rows(registry: View, trees: tuple[Any, ...], is_leaf: IsLeaf) -> Rows:
    return Rows(*_broadcast([flatten(registry, tree, is_leaf) for tree in trees]), trees[0])


def tree_broadcast_map(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_map` over trees that are first broadcast to the least structure that has them all as prefixes.

    >>> tree_broadcast_map(pow, [2, (3, 4)], [(1, 2), 2])
    [(2, 4), (9, 16)]
    """
    return _rows(view(namespace, none_is_leaf), (tree, *rests), is_leaf).map(func, None)


def tree_broadcast_map_with_path(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_broadcast_map` that calls `func(path, leaf, ...)`.

    >>> tree_broadcast_map_with_path(lambda path, x, y: path, 1, [2])
    [(0,)]
    """
    return _rows(view(namespace, none_is_leaf), (tree, *rests), is_leaf).map(func, PyTreeSpec.paths)


def tree_broadcast_map_with_accessor(
    func: Callable[..., Any],
    tree: Any,
    /,
    *rests: Any,
    is_leaf: IsLeaf = None,
    none_is_leaf: bool = False,
    namespace: str = "",
) -> Any:
    """`tree_broadcast_map` that calls `func(accessor, leaf, ...)`.

    >>> tree_broadcast_map_with_accessor(lambda accessor, x, y: accessor.codify(), 1, [2])
    ['*[0]']
    """
    return _rows(view(namespace, none_is_leaf), (tree, *rests), is_leaf).map(func, PyTreeSpec.accessors)


def _prefix_error(what: str, where: str, detail: str, name: str) -> ValueError:
    return ValueError(f"pytree structure error: different {what} at key path {name}{where}: {detail}")


def prefix_errors(
    prefix_tree: Any, full_tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> list[Callable[[str], ValueError]]:
    """For each place where `prefix_tree` is no prefix of `full_tree`, a function from the former's name to an error.

    >>> print(prefix_errors({"w": [1]}, {"w": (1,)})[0]("axes"))
    pytree structure error: different types at key path axes['w']: the first has list, the full tree has tuple
    """
    treespec = structure(view(namespace, none_is_leaf), prefix_tree, is_leaf)
    found = list(mismatches(treespec, full_tree))
    places = _nodes.code_at(treespec._records(), {each.position for each in found}) if found else []
    return [
        partial(
            _prefix_error, _DIFFERENCES[each.kind], where, describe(each.node, each.kind, each.got, "the full tree")
        )
        for each, where in zip(found, places, strict=True)
    ]
