"""Applying a selector: which leaves it takes, and a map over those alone."""

from collections.abc import Callable, Sequence
from heapq import nlargest
from itertools import compress, count, repeat
from types import UnionType
from typing import Any, NamedTuple, TypeAlias, Union, get_origin

from freetree import _native
from freetree._base.errors import show
from freetree._core.flat_names import Names, names_of
from freetree._core.globs import Glob
from freetree._core.paths import KeyPath, key_value
from freetree._core.selector import PathPattern, Selector
from freetree._core.treedef import TreeDef

Patterns: TypeAlias = tuple[tuple[str, ...], str, bool]  # with their separator, and whether each must match


class Chosen(NamedTuple):
    """What `_native.align` gives, and the ascending indices of the first tree's leaves that a selector took."""

    treedef: TreeDef
    columns: list[list[Any]]
    paths: Sequence[KeyPath] | None
    indices: Sequence[int]


def align_where(
    registry: _native.RegistryCore | None, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int, where: Selector
) -> Chosen:
    """`_native.align` with a selector. If `mode` asks for paths, a function is called as `where(path, leaf)`."""
    if patterns := _as_patterns(where):
        keyed = mode if mode & _native.WITH_PATH else mode | _native.KEYS_ONLY
        treedef, columns, paths, labels = _native.align_labelled(registry, tree, is_leaf, rest, keyed, key_value)
        return Chosen(treedef, columns, paths, _by_name(patterns, names_of(labels, patterns[1])))
    types = _as_types(where)
    if types is None and not callable(where):
        raise TypeError(
            f"where takes a type or a tuple of types, a pattern or a list of patterns, or a function; got {show(where)}"
        )
    treedef, columns, paths = _native.align(registry, tree, is_leaf, rest, mode)
    if types is not None:
        return Chosen(treedef, columns, paths, list(compress(count(), map(isinstance, columns[0], repeat(types)))))
    test: Any = where
    indices, index = [], 0
    try:
        for index, leaf in enumerate(columns[0]):
            if test(leaf) if paths is None else test(paths[index], leaf):
                indices.append(index)
    except BaseException as error:
        if columns[0]:
            treedef._blame_leaf(error, index, tree)
        raise
    return Chosen(treedef, columns, paths, indices)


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
    treedef, columns, paths, indices = align_where(registry, tree, is_leaf, rest, mode | _native.LAZY_PATHS, where)
    leaves, index = columns[0], None
    arguments: list[Sequence[Any]] = [*columns] if paths is None else [paths, *columns]
    try:
        match arguments:  # the usual calls are spelled out, which saves a list for each leaf
            case [_]:
                for index in indices:
                    leaves[index] = f(leaves[index])
            case [first, second]:
                for index in indices:
                    leaves[index] = f(first[index], second[index])
            case _:
                for index in indices:
                    leaves[index] = f(*[column[index] for column in arguments])
    except BaseException as error:
        if index is not None:
            treedef._blame_leaf(error, index, tree)
        raise
    return treedef.unflatten(leaves)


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


def _by_name(spec: Patterns, names: Names) -> tuple[int, ...]:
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
