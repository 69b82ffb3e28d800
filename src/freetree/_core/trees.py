"""Flattening, rebuilding and mapping. Each function is one call into C."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, update_wrapper
from itertools import chain, repeat
from typing import Any, TypeAlias, TypeVar, cast

from freetree import _native
from freetree._base.shutdown import allow_imports
from freetree._base.tracing import traced_as
from freetree._core.paths import KeyPath
from freetree._core.registry import Registry
from freetree._core.selector import Selector
from freetree._core.treedef import TreeDef

IsLeaf: TypeAlias = Callable[[Any], object] | None
IsLeafWithPath: TypeAlias = Callable[..., object] | None
F = TypeVar("F", bound=Callable[..., Any])


def below_the_root() -> Callable[[Any], Any]:
    """An `is_leaf` for one walk, which accepts everything but the first thing that it is asked about."""
    return partial(next, chain([False], repeat(True)))


def alignment(*, strict: object = False, with_path: object = False, is_leaf_takes_path: object = False) -> int:
    """The `mode` for `_native.align` and `_native.map`."""
    paths = _native.IS_LEAF_TAKES_PATH if is_leaf_takes_path else _native.WITH_PATH if with_path else _native.PLAIN
    return paths | _native.STRICT if strict else paths


def _where() -> Any:
    """The module that applies selectors, which is loaded when the first is used."""
    allow_imports()
    import freetree._core.where as module

    return module


def direct_calls(function: F, target: Callable[..., Any], *registry_and_unless: Any) -> F:
    """`function`, but for the calls that give no option, which go straight to `target`. See `_native.Direct`."""
    shortcut = update_wrapper(_native.Direct(function, target, target is _native.map, *registry_and_unless), function)
    return cast("F", traced_as(shortcut, function))


def _direct(target: Callable[..., Any]) -> Callable[[F], F]:
    """Send calls that give no option straight to `target`, with the defaults that the function would pass."""
    return lambda function: direct_calls(function, target)


@_direct(_native.flatten)
def tree_flatten(tree: Any, is_leaf: IsLeaf = None, *, registry: Registry | None = None) -> tuple[list[Any], TreeDef]:
    """Split a tree into its leaves and its structure. Whatever `is_leaf` accepts is not taken apart.

    >>> tree_flatten({"w": [1, 2], "b": 3})
    ([3, 1, 2], TreeDef({'b': *, 'w': [*, *]}))
    """
    return _native.flatten(registry, tree, is_leaf)


@_direct(TreeDef)
def tree_unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Any:
    """Build a tree from a structure and its leaves.

    >>> tree_unflatten(tree_structure({"w": [1, 2], "b": 3}), "xyz")
    {'w': ['y', 'z'], 'b': 'x'}
    """
    try:
        return treedef.unflatten(leaves)
    except AttributeError:
        if isinstance(treedef, _native.TreeDefCore):
            raise
    raise TypeError(f"tree_unflatten takes a TreeDef and then the leaves, but got {type(treedef).__name__} first")


@_direct(_native.leaves)
def tree_leaves(
    tree: Any, is_leaf: IsLeaf = None, *, where: Selector | None = None, registry: Registry | None = None
) -> list[Any]:
    """List a tree's leaves, or those that `where` takes: by types, by patterns or by a function of the leaf.

    >>> tree_leaves([1, (2, None), {"a": 3}])
    [1, 2, 3]
    >>> tree_leaves({"lr": 0.1, "steps": 3}, where=float)
    [0.1]
    """
    if where is None:
        return _native.leaves(registry, tree, is_leaf)
    _, (leaves,), _, indices = _where().align_where(registry, tree, is_leaf, (), _native.PLAIN, where)
    return [leaves[index] for index in indices]


@_direct(_native.structure)
def tree_structure(tree: Any, is_leaf: IsLeaf = None, *, registry: Registry | None = None) -> TreeDef:
    """A tree's structure.

    >>> tree_structure([1, (2, None)])
    TreeDef([*, (*, None)])
    """
    return _native.structure(registry, tree, is_leaf)


def tree_iter(tree: Any, is_leaf: IsLeaf = None, *, registry: Registry | None = None) -> Iterator[Any]:
    """Yield a tree's leaves, reading each container only when it is reached.

    >>> next(tree_iter({"b": 2, "a": [1]}))
    1
    """
    return _native.iterate(registry, tree, is_leaf)


@_direct(_native.map)
def tree_map(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    strict: bool = False,
    where: Selector | None = None,
    registry: Registry | None = None,
) -> Any:
    """A tree like `tree`, of `f` applied to each leaf and to what the other trees have in its place.

    `tree` must be a prefix of the others, or with `strict` have the same structure. That is checked first. With
    `where`, which is types, patterns or a function of the leaf, the leaves that it does not take pass through.

    >>> tree_map(lambda w, g: w - 0.5 * g, {"w": [1.0, 2.0]}, {"w": [2.0, 2.0]})
    {'w': [0.0, 1.0]}
    >>> tree_map(abs, {"head": {"w": -1, "bias": -2}}, where="**.bias")
    {'head': {'w': -1, 'bias': 2}}
    """
    mode = _native.STRICT if strict else _native.PLAIN
    if where is None:
        return _native.map(registry, tree, is_leaf, rest, mode, f)
    return _where().map_where(registry, tree, is_leaf, rest, mode, f, where)


def tree_flatten_with_path(
    tree: Any,
    is_leaf: IsLeafWithPath = None,
    is_leaf_takes_path: bool = False,
    *,
    registry: Registry | None = None,
) -> tuple[list[tuple[KeyPath, Any]], TreeDef]:
    """`tree_flatten` with `(path, leaf)` pairs. With `is_leaf_takes_path`, the test is `is_leaf(path, x)`.

    >>> tree_flatten_with_path({"w": [7]})
    ([((DictKey(key='w'), SequenceKey(idx=0)), 7)], TreeDef({'w': [*]}))
    """
    return _native.flatten_with_path(registry, tree, is_leaf, is_leaf_takes_path)


def tree_leaves_with_path(
    tree: Any,
    is_leaf: IsLeafWithPath = None,
    is_leaf_takes_path: bool = False,
    *,
    where: Selector | None = None,
    registry: Registry | None = None,
) -> list[tuple[KeyPath, Any]]:
    """`tree_leaves` with `(path, leaf)` pairs. A function in `where` is called as `where(path, leaf)`.

    >>> tree_leaves_with_path([7])
    [((SequenceKey(idx=0),), 7)]
    """
    if where is None:
        return _native.flatten_with_path(registry, tree, is_leaf, is_leaf_takes_path)[0]
    mode = alignment(with_path=True, is_leaf_takes_path=is_leaf_takes_path) | _native.LAZY_PATHS
    _, (leaves,), paths, indices = _where().align_where(registry, tree, is_leaf, (), mode, where)
    return [(paths[index], leaves[index]) for index in indices]


def tree_map_with_path(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeafWithPath = None,
    is_leaf_takes_path: bool = False,
    strict: bool = False,
    where: Selector | None = None,
    registry: Registry | None = None,
) -> Any:
    """`tree_map` that calls `f(path, leaf, ...)`, and a function in `where` as `where(path, leaf)`.

    >>> from freetree import keystr
    >>> tree_map_with_path(lambda path, x: keystr(path), {"w": [1, 2]})
    {'w': ["['w'][0]", "['w'][1]"]}
    """
    mode = alignment(strict=strict, with_path=True, is_leaf_takes_path=is_leaf_takes_path)
    if where is None:
        return _native.map(registry, tree, is_leaf, rest, mode, f)
    return _where().map_where(registry, tree, is_leaf, rest, mode, f, where)
