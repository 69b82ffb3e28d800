"""The functions on trees. The ones that programs call most are one call into C."""

import functools
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any, TypeAlias

from freetree import StructureError
from freetree._dialect import (
    NodeKind,
    registrations,
    show,
    show_class,
    show_path,
    walks,
)
from freetree.compat.torch._keys import KEYS
from freetree.compat.torch._treespec import TreeSpec, as_spec, is_spec, registry, shared, warn_deprecated
from freetree.compat.torch._types import Classes, IsLeaf, KeyPath, PyTree, is_namedtuple_instance

Unary: TypeAlias = Callable[[Any], Any]
_unflatten = walks.unflatten


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Split a tree into its leaves and its spec. None is a leaf, and dicts are read in their own order.

    >>> tree_flatten({"w": None})
    ([None], TreeSpec(dict, ['w'], [*]))
    """
    flat: Any = walks.flatten(registry, tree, is_leaf)
    return flat if flat[1].num_leaves != 1 else (flat[0], shared(flat[1]))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """Build a tree from its leaves and its spec, which may also come in the other order.

    >>> tree_unflatten("xy", tree_structure({"w": 0, "b": 0}))
    {'w': 'x', 'b': 'y'}
    """
    if type(treespec) is TreeSpec:
        return _unflatten(treespec, leaves)
    if is_spec(leaves) and not is_spec(treespec):
        return _unflatten(as_spec(leaves), treespec)  # type: ignore[arg-type]
    return _unflatten(as_spec(treespec), leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """List a tree's leaves.

    >>> tree_leaves({"w": [1, None], "b": 2})
    [1, None, 2]
    """
    return walks.leaves(registry, tree, is_leaf)


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """List the leaves of a call's arguments.

    >>> arg_tree_leaves([1, 2], dim=(3,))
    [1, 2, 3]
    """
    return walks.leaves(registry, (*args, *kwargs.values()), None)


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """Yield a tree's leaves, reading each container only when it is reached.

    >>> next(tree_iter({"w": [1], "b": 2}))
    1
    """
    yield from walks.iterate(registry, tree, is_leaf)


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """A tree's spec.

    >>> tree_structure([()])
    TreeSpec(list, None, [TreeSpec(tuple, None, [])])
    """
    return shared(walks.structure(registry, tree, is_leaf))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether flattening would leave `tree` whole.

    >>> tree_is_leaf(None), tree_is_leaf([]), tree_is_leaf([], is_leaf=lambda x: x == [])
    (True, False, True)
    """
    return bool(is_leaf is not None and is_leaf(tree)) or not walks.opens(registry, tree)


def _is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    warn_deprecated("_is_leaf", "tree_is_leaf")
    return tree_is_leaf(tree, is_leaf)


def _is_namedtuple_instance(tree: PyTree) -> bool:
    warn_deprecated("_is_namedtuple_instance", "is_namedtuple_instance")
    return is_namedtuple_instance(tree)


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree like `tree`, of `func` applied to each leaf and to what the other trees have in its place.

    >>> tree_map(pow, {"a": 2, "b": 3}, {"b": 2, "a": 5})
    {'a': 32, 'b': 9}
    """
    return walks.map(registry, tree, is_leaf, rests, walks.PLAIN, func)


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Call `func` as `tree_map` does, for its effects, and return `tree` itself.

    >>> tree_map_(set.add, [{1}], [2])
    [{1, 2}]
    """
    spec, columns, _ = walks.align(registry, tree, is_leaf, rests, walks.PLAIN)
    walks.call_each(func, columns, spec, tree, keep=False)
    return tree


def _restrict(chosen: Classes | Unary, func: Unary) -> Unary:
    if isinstance(chosen, type | tuple | UnionType):
        return lambda x: func(x) if isinstance(x, chosen) else x
    if callable(chosen):
        return lambda x: func(x) if chosen(x) else x
    raise TypeError(f"leaves are chosen by a type, a tuple or union of types, or a predicate; got {show(chosen)}")


def map_only(type_or_types_or_pred: Classes | Unary, /) -> Callable[[Unary], Unary]:
    """A decorator: the function gets only values of the given types, or that a predicate accepts. Others pass through.

    >>> tree_map(map_only(str)(len), ["abc", 7.5])
    [3, 7.5]
    """
    _restrict(type_or_types_or_pred, id)  # refuses a bad argument now, rather than on decorating
    return lambda func: functools.wraps(func)(_restrict(type_or_types_or_pred, func))


def tree_map_only(
    type_or_types_or_pred: Classes | Unary, /, func: Unary, tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """`tree_map` for the leaves of the given types, or that a predicate accepts. The others stay.

    >>> tree_map_only(int | float, abs, [-1, "-", -2.5])
    [1, '-', 2.5]
    """
    return walks.map(registry, tree, is_leaf, (), walks.PLAIN, _restrict(type_or_types_or_pred, func))


def tree_map_only_(
    type_or_types_or_pred: Classes | Unary, /, func: Unary, tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """`tree_map_` for the leaves of the given types, or that a predicate accepts.

    >>> tree_map_only_(set, set.clear, [{1}, 2])
    [set(), 2]
    """
    return tree_map_(_restrict(type_or_types_or_pred, func), tree, is_leaf=is_leaf)


def tree_all(pred: Unary, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` accepts every leaf. It stops at the first that fails.

    >>> tree_all(str.isupper, ["A", ("b", 3)])
    False
    """
    return all(map(pred, walks.iterate(registry, tree, is_leaf)))


def tree_any(pred: Unary, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` accepts some leaf. It stops at the first that passes.

    >>> tree_any(str.isupper, ["a", ("B", 3)])
    True
    """
    return any(map(pred, walks.iterate(registry, tree, is_leaf)))


def _leaves_of_type(classes: Classes, tree: PyTree, is_leaf: IsLeaf) -> Iterator[Any]:
    return (leaf for leaf in walks.iterate(registry, tree, is_leaf) if isinstance(leaf, classes))


def tree_all_only(type_or_types: Classes, /, pred: Unary, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """`tree_all` over the leaves of the given types.

    >>> tree_all_only(str, str.isupper, [3, "A"])
    True
    """
    return all(map(pred, _leaves_of_type(type_or_types, tree, is_leaf)))


def tree_any_only(type_or_types: Classes, /, pred: Unary, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """`tree_any` over the leaves of the given types.

    >>> tree_any_only(str, str.isupper, [3, "a"])
    False
    """
    return any(map(pred, _leaves_of_type(type_or_types, tree, is_leaf)))


def _align_with_paths(tree: PyTree, rests: tuple[PyTree, ...], is_leaf: IsLeaf) -> tuple[TreeSpec, list[list[Any]]]:
    """The spec, and as columns the paths and each tree's leaves."""
    spec, columns, paths = walks.align(registry, tree, is_leaf, rests, walks.WITH_PATH)
    for position, node in enumerate(spec._records()):
        if node.kind == NodeKind.CUSTOM and not registrations.has_keys(node.detail):
            raise ValueError(
                f"Did not find a flatten_with_keys_fn for the {show_class(node.detail.cls)} at "
                f"{show_path(spec._paths((position,), tree=tree, of_nodes=True)[0])}; pass one to register_pytree_node"
            )
    return shared(spec), [KEYS.paths(paths or ()), *columns]


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_flatten` with `(path, leaf)` pairs.

    >>> tree_flatten_with_path({"w": 7})
    ([((MappingKey(key='w'),), 7)], TreeSpec(dict, ['w'], [*]))
    """
    spec, (paths, leaves) = _align_with_paths(tree, (), is_leaf)
    return list(zip(paths, leaves, strict=True)), spec


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """`tree_leaves` with `(path, leaf)` pairs.

    >>> tree_leaves_with_path([7])
    [((SequenceKey(idx=0),), 7)]
    """
    return tree_flatten_with_path(tree, is_leaf)[0]


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` that calls `func(path, leaf, ...)`.

    >>> from freetree.compat.torch import keystr
    >>> tree_map_with_path(lambda path, _: keystr(path), {"w": [1]})
    {'w': ["['w'][0]"]}
    """
    spec, columns = _align_with_paths(tree, rests, is_leaf)
    return _unflatten(spec, walks.call_each(func, columns, spec, tree, keep=True))


def _broadcast_to_and_flatten(tree: PyTree, treespec: TreeSpec, is_leaf: IsLeaf = None) -> list[Any] | None:
    """For each leaf of `treespec`, the leaf of `tree` above it; None if `tree` is no prefix of that structure."""
    full = tree_unflatten([0] * treespec.num_leaves, treespec)
    try:
        _, columns, _ = walks.align(registry, tree, is_leaf, (full,), walks.PLAIN)
    except StructureError:
        return None
    return [value for value, below in zip(*columns, strict=True) for _ in tree_leaves(below, is_leaf)]
