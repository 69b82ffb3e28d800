"""Applying a selector: which leaves it takes, and a map over those alone."""

from collections.abc import Callable, Sequence
from functools import partial
from heapq import nlargest
from itertools import compress, count, repeat
from operator import length_hint
from types import UnionType
from typing import Any, NamedTuple, TypeAlias, Union, get_origin

from freetree import _native
from freetree._base.errors import show
from freetree._core.flat_names import FlatNames, names_of
from freetree._core.globs import Glob
from freetree._core.paths import KeyPath, key_value
from freetree._core.selector import PathPattern, Selector
from freetree._core.treedef import TreeDef

Patterns: TypeAlias = tuple[tuple[str, ...], str, bool]  # with their separator, and whether each must match
Choose: TypeAlias = Callable[[TreeDef, Any, Any], Sequence[int]]  # see `_native.map_chosen`


class Chosen(NamedTuple):
    """What `_native.align` gives, and the ascending indices of the first tree's leaves that a selector took."""

    treedef: TreeDef
    columns: list[list[Any]]
    paths: Sequence[KeyPath] | None
    indices: Sequence[int]


def _chooser(where: Selector, tree: Any, mode: int) -> tuple[int, bool, Choose]:
    """The mode to walk in, whether the selector goes by the tree's labels and not its leaves, and its function."""
    if patterns := _as_patterns(where):
        keyed = mode if mode & _native.WITH_PATH else mode | _native.KEYS_ONLY
        return keyed, True, lambda _, labels, __: _by_name(patterns, names_of(labels, patterns[1]))
    if (types := _as_types(where)) is not None:
        return mode, False, lambda _, leaves, __: list(compress(count(), map(isinstance, leaves, repeat(types))))
    if not callable(where):
        raise TypeError(
            f"where takes a type or a tuple of types, a pattern or a list of patterns, or a function; got {show(where)}"
        )
    return mode, False, partial(_by_function, where, tree)


def _by_function(test: Any, tree: Any, treedef: TreeDef, leaves: Sequence[Any], paths: Any) -> list[int]:
    unseen = iter(leaves)
    try:
        if paths is None:
            return [index for index, leaf in enumerate(unseen) if test(leaf)]
        return [index for index, leaf in enumerate(unseen) if test(paths[index], leaf)]
    except BaseException as error:
        if seen := len(leaves) - length_hint(unseen):
            treedef._blame_leaf(error, seen - 1, tree)
        raise


def align_where(
    registry: _native.RegistryCore | None, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int, where: Selector
) -> Chosen:
    """`_native.align` with a selector. If `mode` asks for paths, a function is called as `where(path, leaf)`."""
    mode, by_labels, choose = _chooser(where, tree, mode)
    if by_labels:
        treedef, columns, paths, labels = _native.align_labelled(registry, tree, is_leaf, rest, mode, key_value)
        return Chosen(treedef, columns, paths, choose(treedef, labels, paths))
    treedef, columns, paths = _native.align(registry, tree, is_leaf, rest, mode)
    return Chosen(treedef, columns, paths, choose(treedef, columns[0], paths))


def map_where(
    registry: _native.RegistryCore | None,
    tree: Any,
    is_leaf: Any,
    rest: tuple[Any, ...],
    mode: int,
    f: Callable[..., Any],
    where: Selector,
) -> Any:
    """`_native.map` over the leaves that `where` takes. The others pass through."""
    if not callable(f):
        raise TypeError(f"the function comes first, then the trees, but got {type(f).__name__}")
    mode, by_labels, choose = _chooser(where, tree, mode | _native.LAZY_PATHS)
    return _native.map_chosen(registry, tree, is_leaf, rest, mode, f, key_value if by_labels else None, choose)


def is_selector(where: object) -> bool:
    return bool(_as_patterns(where)) or _as_types(where) is not None or callable(where)


def _as_patterns(where: object) -> Patterns | None:
    if isinstance(where, str):
        return (where,), ".", True
    if isinstance(where, PathPattern):
        return where._spec
    if isinstance(where, list | tuple) and where and all(map(isinstance, where, repeat(str))):
        return tuple(where), ".", True
    return None


def _is_type(value: object) -> bool:
    return isinstance(value, type) or get_origin(value) in (UnionType, Union)


def _as_types(where: Any) -> Any:
    """The second argument for `isinstance`, or None if `where` is not types."""
    if _is_type(where):
        return where
    if isinstance(where, list | tuple) and all(map(_is_type, where)):
        return tuple(where)
    if get_origin(where) is not None:  # it can be called, but that would make an instance
        raise TypeError(f"a leaf cannot be tested against {show(where)}; select by a class without parameters")
    return None


def _by_name(spec: Patterns, names: FlatNames) -> tuple[int, ...]:
    if (indices := names.choices.get(spec)) is not None:
        return indices
    patterns, separator, required = spec
    PathPattern(*patterns, separator=separator)  # checks them
    taken: set[int] = set()
    for pattern in patterns:
        found = Glob(pattern.removeprefix("!"), separator).find(names.texts)
        if required and not found:
            raise _no_match(pattern, separator, names.texts)
        (taken.difference_update if pattern.startswith("!") else taken.update)(found)
    names.remember(spec, indices := tuple(sorted(taken)))
    return indices


def _no_match(pattern: str, separator: str, names: Sequence[str]) -> ValueError:
    def pairs(text: str) -> set[str]:
        text = f"{separator}{text[-200:].lower()}{separator}"
        return {text[index : index + 2] for index in range(len(text) - 1)}

    bare = pattern.removeprefix("!")
    wanted = pairs(bare)
    nearest = nlargest(3, names, key=lambda name: (len(wanted & pairs(name)), -len(name)))
    found = f"the nearest names are {', '.join(map(show, nearest))}" if names else "the tree has no leaves"
    wider = f"**{separator}{bare}", f"{bare}{separator}**", f"**{separator}{bare}{separator}**"
    meant = next((other for other in wider if Glob(other, separator).find(names)), None)
    advice = (
        f"A pattern must match a whole name, as {show('!' * (bare != pattern) + meant)} would"
        if meant
        else "If it may match none, use PathPattern(..., required=False)"
    )
    return ValueError(f"the pattern {show(pattern)} matches no leaf; {found}. {advice}")
