"""Laying one tree over another, and dropping holes."""

import gc
from collections import OrderedDict
from collections.abc import Generator, Mapping, MutableSequence
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

from freetree import _native
from freetree._arrays.facts import is_array
from freetree._base.errors import StructureError, add_note, is_ordinary, show, show_class, show_path
from freetree._core.levels import Level, open_level, treedef_of
from freetree._core.paths import key_value
from freetree._core.registry import Registry, registry_or_default
from freetree._core.rules.dataclasses import dataclass_registration, declared_fields
from freetree._core.rules.fields import attributes_of, constructor_hook, copy_further_attributes, slots_of
from freetree._core.rules.mappings import resolve_mappings
from freetree._core.rules.models import resolve_models
from freetree._core.trees import IsLeaf
from freetree._hole import HOLE
from freetree._native import DictKey, GetAttrKey
from freetree._toolkit.configs import copy_config, has_keys, is_config, omegaconf_of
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


def _resolve_dataclasses(cls: type) -> _native.Registration | None:
    """An update carries further attributes over, unless a constructor may have worked them out from the fields."""
    if declared_fields(cls) is None or issubclass(cls, dict):
        return None
    return dataclass_registration(cls, derived=True, guarded=constructor_hook(cls) is not None)


@cache
def _opener() -> Registry:
    """For mappings and objects with fields that are leaves to the caller's registry: replacing one would lose data."""
    registry = Registry()
    for resolver in resolve_mappings, _resolve_dataclasses, resolve_models:
        registry.add_resolver(resolver)
    return registry


def _attributes(value: object) -> dict[str, Any]:
    return {} if isinstance(value, type) else attributes_of(value, slots_of(type(value)))


def _is_position(key: object) -> bool:
    return type(key) is int or (type(key) is str and key.removeprefix("-").isdecimal())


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

    def _is_record(self, node: Any) -> bool:
        """Whether a leaf of the caller's registry is a mapping or an object with fields."""
        return _native.opens(_opener(), node) and not (
            isinstance(node, tuple) or is_array(node) or self._is_whole(node)
        )

    def _is_config(self, node: Any) -> bool:
        return is_config(node) and self.registry._find(type(node)) is None and not self._is_whole(node)

    def _has_items(self, node: Any) -> bool:
        return not self._is_whole(node) if isinstance(node, Mapping) else self._is_config(node)

    def _open(self, node: Any, trail: Trail, *, replaceable: bool = False) -> Level | None:
        """None for a leaf, and for a `replaceable` object that could not be rebuilt."""
        if _native.opens(self.registry, node):
            if self._is_whole(node):
                return None
            registry, replaceable = self.registry, False
        elif self._is_record(node):
            registry = _opener()
        else:
            return None
        try:
            return open_level(registry, node, keyed=True)
        except (TypeError, ValueError) as error:
            if replaceable and is_ordinary(error):
                return None
            add_note(error, self._place(trail))
            raise

    def _place(self, trail: Trail) -> str:
        return f"while applying update {self.tree_index} at {show_path(path_of(trail))}"

    def merge(self, base: Any, update: Any, trail: Trail) -> Step:
        if update is HOLE:
            return base
        if not (_native.opens(self.registry, update) or _native.opens(_opener(), update) or is_config(update)):
            return update
        by_key = self._has_items(update)
        if by_key and type(base) in (dict, OrderedDict) and not self._is_whole(base):  # needs no object for each child
            changes, new = yield from self._merge_items(base, items := _copy(base), update, DictKey, trail)
            items.update(changes | new)
            return items
        if by_key and self._is_config(base):
            return (yield from self._merge_config(base, update, trail))
        is_alike = not by_key and type(update) is type(base)
        # An update of the same class, with all that the base has, loses nothing if it is taken whole.
        is_complete = is_alike and self._is_record(base) and _attributes(update).keys() >= _attributes(base).keys()
        level = self._open(base, trail, replaceable=is_complete) if by_key or is_alike else None
        if level is not None and isinstance(base, Mapping):
            if by_key:
                changes, new = yield from self._merge_items(base, items_of(base, level), update, DictKey, trail)
                return with_items(base, level, changes | new)
        elif level is not None and (fields := fields_of(level)) is not None:
            theirs = None if by_key else self._open(update, trail, replaceable=is_complete)
            if (given := dict(update.items()) if by_key else theirs and fields_of(theirs)) is not None:
                return (yield from self._merge_fields(base, level, fields, update, theirs, given, trail))
        elif by_key and not self._is_whole(base):
            self._check_replaceable(base, update, trail)
            if has_keys(base):
                return base
        return (yield self._fill(base, update, trail)) if self._has_holes(update) else update

    def _check_replaceable(self, base: Any, update: Any, trail: Trail) -> None:
        """Keys that name parts of `base` are meant to change those, and must not take the place of it all."""
        keys = list(update.keys())
        if isinstance(base, list | tuple):
            if keys and (self.strict or (base and all(map(_is_position, keys)))):
                raise self._refusal(base, None, update, keys[0], trail)
        elif named := keys if has_keys(base) else list(filter(_attributes(base).__contains__, keys)):
            name, path = show_class(type(base)), path_of(trail)
            raise TypeError(
                f"update {self.tree_index} sets {show_path((*path, DictKey(named[0])))}, but the {name} at "
                f"{show_path(path)} cannot be merged, and replacing it would lose the rest of it; give a whole {name}, "
                "register its class with named keys, or pass is_leaf to replace it"
            )

    def _merge_fields(
        self,
        base: Any,
        level: Level,
        fields: dict[str, Any],
        update: Any,
        theirs: Level | None,
        given: Any,
        trail: Trail,
    ) -> Step:
        changes, new = yield from self._merge_items(base, fields, given, GetAttrKey, trail)
        named = [name for name in (given_in(theirs) if theirs else changes) if given.get(name) is not HOLE]
        # A custom node's aux data is the update's, as a static field would be.
        source = theirs if theirs and given.keys() == fields.keys() else level
        merged = with_fields(with_given(source, [*given_in(level), *named]), fields | changes)
        if new and (refused := add_fields(merged, level, new)):
            raise self._refusal(base, fields, given, refused[0], trail)
        if level.treedef._registry is _opener():
            for original in [update, base] if theirs else [base]:
                copy_further_attributes(original, merged)
        return merged

    def _merge_config(self, base: Any, update: Any, trail: Trail) -> Step:
        try:
            if (library := omegaconf_of(base)) is None:
                return (yield from self._assign(copy_config(base), update, trail))
            changes = yield from self._changes(base, update, trail)
            return library.merge(base, changes)
        except Exception as error:
            name = show_class(type(base))
            add_note(error, f"{self._place(trail)}, to a copy of the {name}; to replace that whole, pass is_leaf")
            raise

    def _assign(self, config: Any, update: Any, trail: Trail) -> Step:
        """Change a configuration that nothing else refers to."""
        for key, value in self._given(config, update, trail):
            below = trail, DictKey(key)
            if key not in config:
                config[key] = value
            elif self._has_items(value) and self._is_config(config[key]):
                yield from self._assign(config[key], value, below)
            else:
                config[key] = yield self.merge(config[key], value, below)
        return config

    def _changes(self, config: Any, update: Any, trail: Trail) -> Step:
        """What OmegaConf is to merge. Its own kind of update is not read, since that would resolve it."""
        changes, is_own = {}, omegaconf_of(update) is not None
        if is_own and not self.strict:
            return update
        plain = omegaconf_of(update).to_container(update) if is_own else update
        for key, value in self._given(config, plain, trail):
            changes[key], below = value, (trail, DictKey(key))
            if self._has_items(value) and omegaconf_of(held := config.get(key)):
                changes[key] = yield from self._changes(held, value, below)
            elif self._has_holes(value):
                changes[key] = yield self._fill(omegaconf_of(config).to_container(config).get(key, HOLE), value, below)
        return update if is_own else changes

    def _given(self, config: Any, update: Any, trail: Trail) -> list[tuple[Any, Any]]:
        known, pairs = dict.fromkeys(config.keys()), list(update.items())
        for key, _ in pairs if self.strict else ():
            if key not in known:
                raise self._refusal(config, known, update, key, trail)
        return [(key, value) for key, value in pairs if value is not HOLE]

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
        """Also within leaves that have fields or items, which are only looked into here, and so never refused."""
        _, (pending,), _ = _native.align(self.registry, tree, self.is_leaf, (), _native.KEEP_HOLES)
        seen, opener = {}, _opener()
        while pending:
            if (part := pending.pop()) is HOLE:
                return True
            opens = _native.opens(opener, part) or _native.opens(self.registry, part)
            if opens and id(part) not in seen and not self._is_whole(part):
                seen[id(part)] = part
                pending += gc.get_referents(part)
        return False

    def _fill(self, base: Any, update: Any, trail: Trail) -> Step:
        """`update`, with each HOLE replaced by what `base` has at the same path, if anything."""
        if update is HOLE:
            return base
        if not _native.opens(self.registry, update) and not self._has_holes(update):
            return update
        if (theirs := self._open(update, trail)) is None or (ours := self._open(base, trail)) is None:
            return update
        places = {_identity(key): child for key, child in zip(ours.keys, ours.children, strict=True)}
        places |= fields_of(ours) or {}
        fields = fields_of(theirs)  # with the static ones
        filled = []
        keys, children = (map(GetAttrKey, fields), fields.values()) if fields else (theirs.keys, theirs.children)
        for key, child in zip(keys, children, strict=True):
            filled.append((yield self._fill(places.get(_identity(key), HOLE), child, (trail, key))))
        result = (
            with_fields(theirs, dict(zip(fields, filled, strict=True))) if fields else theirs.treedef.unflatten(filled)
        )
        if fields and theirs.treedef._registry is _opener():
            copy_further_attributes(update, result)
        return result

    def _refusal(self, base: Any, items: dict[Any, Any] | None, update: Any, key: Any, trail: Trail) -> StructureError:
        """`items` is None for a sequence."""
        path, keyed = path_of(trail), items is None or has_keys(base)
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
            got=tuple(update.keys()),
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
    copy = level.treedef.unflatten(level.children)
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
            node = outline.records[position]
            level = Level(treedef_of(registry, node), node, [values[at] for at in places], outline.keys(position))
            value, emptied = _without_holes(values[position], level)
            values[position] = HOLE if emptied and position else value
    return cast("T", values[0])
