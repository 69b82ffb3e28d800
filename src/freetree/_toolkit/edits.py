"""Copies of one container with children replaced, added or removed. A copy is whole, or is refused."""

from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

from freetree import _native
from freetree._base.errors import show_class
from freetree._base.signals import reraise_from_handler
from freetree._core.paths import key_value
from freetree._core.records import LEAF_RECORD
from freetree._core.trees import below_the_root
from freetree._toolkit.outline import Level, open_level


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
        remade = _native.structure(level.treedef._registry, cls(dict(items)), below_the_root())
    except TypeError as cause:
        reraise_from_handler(cause)
        raise refusal from cause
    if remade != level.treedef:
        raise refusal
    for key in removed:
        del items[key]
    return cls(items | added)


def fields_of(level: Level) -> dict[str, Any] | None:
    """An object's fields, the static ones last; or None if its children have no names."""
    record = level.treedef._record_at(0)
    if record.detail is None or not all(type(key).__name__ == "GetAttrKey" for key in level.keys):
        return None
    fields = dict(zip(map(key_value, level.keys), level.children, strict=True))
    if record.kind == _native.DATACLASS:
        fields.update(zip(record.detail.static_fields, record.aux, strict=True))
    return fields


def with_fields(level: Level, fields: dict[str, Any]) -> Any:
    """The object with these values for the fields that `fields_of` gave."""
    treedef, record = level.treedef, level.treedef._record_at(0)
    if record.kind == _native.DATACLASS:
        static = tuple(fields[name] for name in record.detail.static_fields)
        treedef = _native.assemble(treedef._registry, [record._replace(aux=static), *[LEAF_RECORD] * record.arity])
    return treedef.unflatten([fields[key_value(key)] for key in level.keys])


def add_fields(copy: Any, level: Level, fields: dict[Any, Any]) -> list[Any]:
    """Give a fresh copy further attributes, as a namespace allows. Returns the names that did not become children."""
    if level.treedef._record_at(0).kind != _native.CUSTOM:
        return list(fields)
    for name, value in fields.items():
        if not isinstance(name, str) or hasattr(copy, name):
            return [name]
        try:
            setattr(copy, name, value)
        except (AttributeError, TypeError, ValueError) as error:
            reraise_from_handler(error)
            return [name]
    grown = open_level(copy, level.treedef._registry)
    children = set(map(key_value, grown.keys if grown else ()))
    return [name for name in fields if name not in children]
