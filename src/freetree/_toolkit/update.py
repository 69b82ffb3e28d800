"""Laying one tree over another, and dropping holes."""

from collections import OrderedDict
from collections.abc import Generator, Mapping, MutableSequence
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

from freetree import _native
from freetree._arrays.facts import is_array
from freetree._base.errors import StructureError, is_ordinary, show, show_class, show_path
from freetree._core.levels import Level, open_level
from freetree._core.paths import key_value
from freetree._core.registry import Registry, registry_or_default
from freetree._core.rules.dataclasses import resolve_dataclasses
from freetree._core.rules.mappings import resolve_mappings
from freetree._core.rules.models import resolve_models
from freetree._core.trees import IsLeaf
from freetree._hole import HOLE, HOLE_REGISTRATION
from freetree._native import DictKey, GetAttrKey
from freetree._toolkit.edits import add_fields, fields_of, given_in, items_of, with_fields, with_given, with_items
from freetree._toolkit.outline import Outline, Trail, check_is_leaf, path_of

T = TypeVar("T")

# Recursion without the C stack: a step yields each step whose result it needs, and returns its own.
Step: TypeAlias = Generator["Step", Any, Any]


def _run(step: Step, max_depth: int) -> Any:
    stack, result = [step], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as done:
            stack.pop()
            result = done.value
        if len(stack) > 2 * max_depth + 2:  # a level may take two steps
            raise RecursionError(f"the update contains itself, or is nested deeper than max_depth={max_depth}")
    return result


@cache
def _opener() -> Registry:
    """For mappings and objects with fields that are leaves to the caller's registry: replacing one would lose data."""
    registry = Registry()
    registry.add_resolver(resolve_mappings)
    registry.add_resolver(resolve_dataclasses)
    registry.add_resolver(resolve_models)
    return registry


def _copy(mapping: dict[Any, Any]) -> dict[Any, Any]:
    copy = type(mapping).copy(mapping)
    if type(mapping) is OrderedDict:
        vars(copy).update(vars(mapping))
    return copy


class _Overlay:
    """Applies one update."""

    def __init__(self, tree_index: int, strict: bool, is_leaf: IsLeaf, registry: Registry) -> None:
        self.tree_index, self.strict, self.is_leaf, self.registry = tree_index, strict, is_leaf, registry

    def _is_whole(self, node: Any) -> bool:
        return self.is_leaf is not None and bool(self.is_leaf(node))

    def _open(self, node: Any) -> Level | None:
        return self._open_in(self.registry, node)

    def _open_in(self, registry: Registry, node: Any) -> Level | None:
        return (
            open_level(registry, node, keyed=True)
            if _native.opens(registry, node) and not self._is_whole(node)
            else None
        )

    def _open_record(self, node: Any, *, replaceable: bool) -> Level | None:
        """If the update is a whole object of the same class, one that could not be rebuilt is `replaceable`."""
        if _native.opens(self.registry, node) or isinstance(node, tuple) or is_array(node):
            return self._open(node)
        try:
            return self._open_in(_opener(), node)
        except (TypeError, ValueError) as error:
            if not is_ordinary(error):
                raise
            if not replaceable:
                raise
        return None

    def merge(self, base: Any, update: Any, trail: Trail) -> Step:
        if update is HOLE:
            return base
        by_key = isinstance(update, Mapping) and not self._is_whole(update)
        if by_key and type(base) in (dict, OrderedDict) and not self._is_whole(base):  # needs no object for each child
            changes, new = yield from self._merge_items(base, items := _copy(base), update, DictKey, trail)
            items.update(changes | new)
            return items
        level = self._open_record(base, replaceable=not by_key) if by_key or type(update) is type(base) else None
        if level is not None and isinstance(base, Mapping):
            if by_key:
                changes, new = yield from self._merge_items(base, items_of(base, level), update, DictKey, trail)
                return with_items(base, level, changes | new)
        elif level is not None and (fields := fields_of(level)) is not None:
            theirs = None if by_key else self._open_record(update, replaceable=True)
            if (given := update if by_key else theirs and fields_of(theirs)) is not None:
                changes, new = yield from self._merge_items(base, fields, given, GetAttrKey, trail)
                named = [name for name in (given_in(theirs) if theirs else changes) if given.get(name) is not HOLE]
                # A custom node's aux data is the update's, as a static field would be.
                source = theirs if theirs and given.keys() == fields.keys() else level
                merged = with_fields(with_given(source, [*given_in(level), *named]), fields | changes)
                if new and (refused := add_fields(merged, level, new)):
                    raise self._refusal(base, fields, given, refused[0], trail)
                return merged
        elif by_key and update and self.strict and isinstance(base, list | tuple) and not self._is_whole(base):
            raise self._refusal(base, None, update, next(iter(update)), trail)
        return (yield self._fill(base, update)) if self._has_holes(update) else update

    def _merge_items(self, base: Any, items: dict[Any, Any], update: Any, wrap: Any, trail: Trail) -> Step:
        changes, new = {}, {}
        for key, value in list(update.items()):
            if key in items:
                changes[key] = yield self.merge(items[key], value, (trail, wrap(key)))
            elif self.strict:
                raise self._refusal(base, items, update, key, trail)
            elif value is not HOLE:
                new[key] = value
        return changes, new

    def _has_holes(self, tree: Any) -> bool:
        if not _native.opens(self.registry, tree):
            return False
        records = _native.structure(self.registry, tree, self.is_leaf)._records()
        return any(record.detail is HOLE_REGISTRATION for record in records)

    def _fill(self, base: Any, update: Any) -> Step:
        """`update`, with each HOLE replaced by what `base` has at the same path, if anything."""
        theirs = self._open(update)
        if update is HOLE or theirs is None or (ours := self._open(base)) is None:
            return base if update is HOLE else update
        places = {_identity(key): child for key, child in zip(ours.keys, ours.children, strict=True)}
        children = []
        for key, child in zip(theirs.keys, theirs.children, strict=True):
            children.append((yield self._fill(places.get(_identity(key), HOLE), child)))
        return theirs.close(children)

    def _refusal(self, base: Any, items: dict[Any, Any] | None, update: Any, key: Any, trail: Trail) -> StructureError:
        """`items` is None for a sequence."""
        path, keyed = path_of(trail), items is None or isinstance(base, Mapping)
        step = DictKey(key) if keyed or not isinstance(key, str) else GetAttrKey(key)
        if items is None:
            lack = "keys; give a whole list, with HOLE for each item to keep"
        else:
            some = ", ".join([*map(show, list(items)[:8]), *["..."] * (len(items) > 8)]) or "none"
            lack = f"such key; it has {some}; pass strict=False to add it" if keyed else f"such field; it has {some}"
        return StructureError(
            f"update {self.tree_index} sets {show_path((*path, step))}, but the {show_class(type(base))} at "
            f"{show_path(path)} has no {lack}",
            path=path,
            tree_index=self.tree_index,
            kind="keys",
            expected=tuple(items or ()),
            got=tuple(update),
        )


def _identity(key: Any) -> Any:
    value = key_value(key)
    return str(key) if type(value).__hash__ is None else value  # a custom node's own keys need not hash


def tree_update(
    base: T, *updates: Any, strict: bool = False, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> T:
    """Lay each update over `base` in turn. No input is changed, and what no update touches is shared.

    Mappings are merged by key, and objects with fields by name, from a mapping or from their own class. Anything else
    is replaced whole. HOLE keeps the base's value. A new key is added, or with `strict` raises StructureError.

    >>> tree_update({"lr": 0.1, "model": {"depth": 2, "sizes": [8, 8]}}, {"model": {"sizes": [4]}}, {"seed": 7})
    {'lr': 0.1, 'model': {'depth': 2, 'sizes': [4]}, 'seed': 7}
    """
    check_is_leaf(is_leaf)
    registry = registry_or_default(registry)
    for tree_index, update in enumerate(updates, 1):
        _native.leaves(registry, update, is_leaf)  # refuses cycles, and trees past the registry's limits
        base = _run(_Overlay(tree_index, strict, is_leaf, registry).merge(base, update, None), registry._max_depth)
    return base


def _without_holes(node: Any, level: Level) -> tuple[Any, bool]:
    """A container rebuilt from `level`, less the HOLEs that it can drop; and whether that emptied it."""
    copy = level.close(level.children)
    if isinstance(node, Mapping):
        copy = with_items(copy, level, {}, [key for key, value in items_of(copy, level).items() if value is HOLE])
    elif type(node) is tuple:
        copy = tuple(value for value in copy if value is not HOLE)
    elif isinstance(node, MutableSequence):
        kept = [value for value in copy if value is not HOLE]
        copy.clear()
        copy.extend(kept)
    else:
        return copy, False
    return copy, len(copy) == 0 < len(node)


def tree_prune(tree: T, *, is_leaf: IsLeaf = None, registry: Registry | None = None) -> T:
    """Drop each HOLE from its mapping or sequence, and each container that this empties.

    A class cannot lose a field, so there the HOLE stays. So do the root, and containers that were empty already.

    >>> tree_prune({"w": [HOLE, 2], "optimizer": {"m": HOLE}, "tags": []})
    {'w': [2], 'tags': []}
    """
    outline = Outline(tree, is_leaf, registry)
    values = outline.objects.copy()
    for position in reversed(range(len(values))):
        places = outline.children[position]
        if any(values[child] is HOLE or values[child] is not outline.objects[child] for child in places):
            level = Level(registry, outline.records[position], [values[at] for at in places], outline.keys(position))
            value, emptied = _without_holes(values[position], level)
            values[position] = HOLE if emptied and position else value
    return cast("T", values[0])
