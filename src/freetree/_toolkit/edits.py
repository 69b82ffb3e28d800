"""Copies of one container with children replaced, added or removed. A copy is whole, or is refused."""

from collections.abc import Collection, Iterable, Mapping, MutableMapping
from typing import Any

from freetree import _native
from freetree._base.errors import show_class
from freetree._core.levels import Level, open_level, treedef_of
from freetree._core.mismatch import difference
from freetree._core.paths import key_value
from freetree._core.rules.model_state import ModelState


def _places(mapping: Mapping[Any, Any], level: Level) -> dict[Any, int] | None:
    """Each key's child, or None for a custom mapping whose path keys are not its own keys."""
    if any(type(key) is _native.FlattenedIndexKey for key in level.keys[:1]) or len(level.keys) != len(mapping):
        return None
    places = {key_value(key): index for index, key in enumerate(level.keys)}
    return places if places.keys() == set(mapping) else None


def items_of(mapping: Mapping[Any, Any], level: Level) -> dict[Any, Any]:
    places = _places(mapping, level)
    return dict(mapping.items()) if places is None else dict(zip(places, level.children, strict=True))


def with_items(mapping: Any, level: Level, changes: dict[Any, Any], removed: Collection[Any] = ()) -> Any:
    """A mapping of the same class and attributes. New keys come last."""
    places, children = _places(mapping, level) or {}, level.children.copy()
    for key in changes.keys() & places.keys():
        children[places[key]] = changes[key]
    copy = level.treedef.unflatten(children)
    added = {key: value for key, value in changes.items() if key not in places}
    if not added and not removed:
        return copy
    if isinstance(copy, MutableMapping) and copy is not mapping:
        for key in removed:
            del copy[key]
        for key, value in added.items():
            copy[key] = value
        return copy
    cls, items = type(mapping), dict(copy.items())
    refusal = TypeError(
        f"cannot change the keys of a {show_class(cls)}: it is immutable, and calling its class with a dict does not "
        "make it again; convert it to a dict first"
    )
    try:
        remade = open_level(level.treedef._registry, cls(dict(items)))
    except TypeError as cause:
        raise refusal from cause
    if difference(level.node, remade.node):
        raise refusal
    for key in removed:
        del items[key]
    return cls(items | added)


def fields_of(level: Level) -> dict[str, Any] | None:
    """An object's fields, the static ones last; or None if its children have no names."""
    record = level.node
    if record.detail is None or not all(type(key).__name__ == "GetAttrKey" for key in level.keys):
        return None
    fields = dict(zip(map(key_value, level.keys), level.children, strict=True))
    if record.kind == _native.DATACLASS:
        fields.update(zip(record.detail.static_fields, record.aux, strict=True))
    return fields


def with_fields(level: Level, fields: dict[str, Any]) -> Any:
    """The object with these values for the fields that `fields_of` gave."""
    record = level.node
    if record.kind == _native.DATACLASS:
        level = _with_aux(level, tuple(fields[name] for name in record.detail.static_fields))
    return level.treedef.unflatten([fields[key_value(key)] for key in level.keys])


def _with_aux(level: Level, aux: Any) -> Level:
    node = level.node._replace(aux=aux)
    return level._replace(treedef=treedef_of(level.treedef._registry, node), node=node)


def given_in(level: Level) -> tuple[str, ...]:
    """The fields that a pydantic model was given, as opposed to those that have their defaults."""
    state = level.node.aux
    return state.given or () if isinstance(state, ModelState) else ()


def with_given(level: Level, names: Iterable[Any]) -> Level:
    """The same level, but a pydantic model counts just these fields as given."""
    state = level.node.aux
    if not isinstance(state, ModelState) or state.given is None:
        return level
    return _with_aux(level, state._replace(given=tuple(sorted(set(names)))))


def add_fields(copy: Any, level: Level, fields: dict[Any, Any]) -> list[Any]:
    """Give a fresh copy further attributes, as a namespace allows. Returns the names that did not become children."""
    kind, _, _, state = level.node
    if kind != _native.CUSTOM:
        return list(fields)
    for name, value in fields.items():
        if not isinstance(name, str) or hasattr(copy, name):
            return [name]
        try:
            if isinstance(state, ModelState) and state.takes_extras:  # assigning would validate, or find it frozen
                copy.model_extra[name] = value
                copy.model_fields_set.add(name)
            else:
                setattr(copy, name, value)
        except (AttributeError, TypeError, ValueError):
            return [name]
    grown = open_level(level.treedef._registry, copy, keyed=True)
    children = set(map(key_value, grown.keys))
    return [name for name in fields if name not in children]
