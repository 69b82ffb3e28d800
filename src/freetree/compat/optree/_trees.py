"""Flattening and rebuilding. Each function is one walk of the engine."""

import builtins
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from freetree._dialect import NodeKind, node_class, open_level, show, walks
from freetree.compat.optree import _nodes
from freetree.compat.optree._entries import BUILTIN_ENTRIES, DictMetaData
from freetree.compat.optree._kinds import PyTreeKind
from freetree.compat.optree._namespaces import GLOBAL, view
from freetree.compat.optree._treespec import PyTreeSpec
from freetree.compat.optree.accessors import PyTreeAccessor, PyTreeEntry
from freetree.compat.optree.registry import get

IsLeaf: TypeAlias = Callable[[Any], object] | None
Path: TypeAlias = tuple[Any, ...]
F = TypeVar("F", bound=Callable[..., Any])

# The dialect's registries make PyTreeSpecs, which the engine's annotations cannot say.
flatten = cast("Callable[[Any, Any, IsLeaf], tuple[list[Any], PyTreeSpec]]", walks.flatten)
structure = cast("Callable[[Any, Any, IsLeaf], PyTreeSpec]", walks.structure)


def direct(target: Callable[..., Any]) -> Callable[[F], F]:
    """Send calls that give no option straight to `target`, unless `dict_insertion_ordered` may bear on them."""
    return lambda function: walks.direct_calls(function, target, GLOBAL.types, GLOBAL.blocks)


@direct(walks.flatten)
def tree_flatten(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[Any], PyTreeSpec]:
    """Split a tree into its leaves and its structure.

    Whatever `is_leaf` accepts is not taken apart. None is a node without children, unless `none_is_leaf` is set.
    Classes that were registered in `namespace` are nodes. The other functions take these three options too.

    >>> tree_flatten({"w": [1, None], "b": 2})
    ([2, 1], PyTreeSpec({'b': *, 'w': [*, None]}))
    """
    return flatten(view(namespace, none_is_leaf), tree, is_leaf)


def tree_flatten_with_path(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[Path], list[Any], PyTreeSpec]:
    """`tree_flatten`, after a list of the leaves' paths.

    >>> tree_flatten_with_path({"w": [7]})
    ([('w', 0)], [7], PyTreeSpec({'w': [*]}))
    """
    leaves, treespec = flatten(view(namespace, none_is_leaf), tree, is_leaf)
    return treespec.paths(), leaves, treespec


def tree_flatten_with_accessor(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> tuple[list[PyTreeAccessor], list[Any], PyTreeSpec]:
    """`tree_flatten`, after a list of the leaves' accessors.

    >>> tree_flatten_with_accessor([7])
    ([PyTreeAccessor(*[0], (SequenceEntry(index=0, type=<class 'list'>),))], [7], PyTreeSpec([*]))
    """
    leaves, treespec = flatten(view(namespace, none_is_leaf), tree, is_leaf)
    return treespec.accessors(), leaves, treespec


@direct(PyTreeSpec)
def tree_unflatten(treespec: PyTreeSpec, leaves: Iterable[Any]) -> Any:
    """Build a tree from a structure and its leaves.

    >>> tree_unflatten(tree_structure({"w": [1, 2], "b": 3}), "xyz")
    {'w': ['y', 'z'], 'b': 'x'}
    """
    return treespec.unflatten(leaves)


def tree_iter(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> Iterator[Any]:
    """Yield a tree's leaves, reading each container only when it is reached.

    >>> next(tree_iter({"b": 2, "a": [1]}))
    1
    """
    return walks.iterate(view(namespace, none_is_leaf), tree, is_leaf)


@direct(walks.leaves)
def tree_leaves(tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = "") -> list[Any]:
    """List a tree's leaves.

    >>> tree_leaves([1, (2, None)], none_is_leaf=True)
    [1, 2, None]
    """
    return walks.leaves(view(namespace, none_is_leaf), tree, is_leaf)


@direct(walks.structure)
def tree_structure(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> PyTreeSpec:
    """A tree's structure.

    >>> tree_structure([1, (2, None)])
    PyTreeSpec([*, (*, None)])
    """
    return structure(view(namespace, none_is_leaf), tree, is_leaf)


def tree_paths(tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = "") -> list[Path]:
    """For each leaf, the keys and indices that lead to it.

    >>> tree_paths({"w": [1, 2]})
    [('w', 0), ('w', 1)]
    """
    return structure(view(namespace, none_is_leaf), tree, is_leaf).paths()


def tree_accessors(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> list[PyTreeAccessor]:
    """For each leaf, its accessor.

    >>> tree_accessors({"w": [1]})[0].codify("tree")
    "tree['w'][0]"
    """
    return structure(view(namespace, none_is_leaf), tree, is_leaf).accessors()


def tree_is_leaf(tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = "") -> bool:
    """Whether `tree` is a leaf.

    >>> tree_is_leaf(1), tree_is_leaf([]), tree_is_leaf(None)
    (True, False, False)
    """
    registry = view(namespace, none_is_leaf)
    return bool(is_leaf is not None and is_leaf(tree)) or not walks.opens(registry, tree)


def all_leaves(
    iterable: Iterable[Any], /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> bool:
    """Whether each item is a leaf.

    >>> all_leaves([1, "a"]), all_leaves([1, [2]])
    (True, False)
    """
    registry = view(namespace, none_is_leaf)
    return all((is_leaf is not None and is_leaf(item)) or not walks.opens(registry, item) for item in iterable)


class FlattenOneLevelOutput(NamedTuple):
    """A node's parts. `unflatten_func(metadata, children)` rebuilds it."""

    children: list[Any]
    metadata: Any
    entries: tuple[Any, ...]
    unflatten_func: Callable[[Any, Iterable[Any]], Any]


class FlattenOneLevelOutputEx(FlattenOneLevelOutput):
    """The same four items, with three more facts as attributes."""

    type: builtins.type
    path_entry_type: builtins.type[PyTreeEntry]
    kind: PyTreeKind


def tree_flatten_one_level(
    tree: Any, /, is_leaf: IsLeaf = None, *, none_is_leaf: bool = False, namespace: str = ""
) -> FlattenOneLevelOutputEx:
    """Take only the root apart. A leaf raises ValueError.

    >>> children, metadata, entries, unflatten_func = tree_flatten_one_level({"w": [1], "b": 2})
    >>> children, entries, unflatten_func(metadata, "xy")
    ([2, [1]], ('b', 'w'), {'w': 'y', 'b': 'x'})
    """
    registry = view(namespace, none_is_leaf)
    if (is_leaf is not None and is_leaf(tree)) or (opened := open_level(registry, tree)).is_leaf:
        raise ValueError(f"cannot flatten one level of {show(tree)}, which is a leaf; test with tree_is_leaf first")
    node, metadata = opened.node, _nodes.metadata(opened.node)
    cls = node_class(node)
    entry = _nodes.registry_entry(node) or BUILTIN_ENTRIES[registry.in_order].get(cls) or get(cls, namespace=namespace)
    children, entries = opened.children, _nodes.entries(node)
    if node.kind == NodeKind.DICT:  # torch's twin of `unflatten_func` needs what its twin of this gives
        children, metadata, entries = entry.flatten_func(tree)
    elif node.kind in (NodeKind.DEFAULT_DICT, NodeKind.FROZEN_DICT):
        keys = DictMetaData(node.detail.keys, original_keys=node.detail.built_keys, check_keys_consistency=False)
        metadata = (node.aux, keys) if node.kind == NodeKind.DEFAULT_DICT else keys
    result = FlattenOneLevelOutputEx(list(children), metadata, tuple(entries), entry.unflatten_func)
    result.type, result.path_entry_type, result.kind = cls, entry.path_entry_type, entry.kind
    return result
