"""Classes with declared fields as nodes: what `dataclasses` and `integrations.attrs` share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Protocol, TypeVar, overload

from freetree._dialect import registrations, show_class, warn_user
from freetree.compat.optree._entries import PyTreeNodeRegistryEntry
from freetree.compat.optree._namespaces import GLOBAL_NAMESPACE, find, find_to_change
from freetree.compat.optree.accessors import FieldEntry
from freetree.compat.optree.registry import apply_or_decorate

C = TypeVar("C", bound=type)


def field_metadata(metadata: Mapping[Any, Any] | None, pytree_node: bool | None, init: bool) -> dict[Any, Any]:
    """A field's metadata, which says whether it is a child."""
    merged = dict(metadata or {})
    merged["pytree_node"] = merged.get("pytree_node", True) if pytree_node is None else pytree_node
    if merged["pytree_node"] and not init:
        raise TypeError("a field with init=False cannot be a child, as it could not be rebuilt; pass pytree_node=False")
    return merged


def checked_namespace(namespace: str) -> str:
    """For a class with fields, the keyword may be the empty name, which means the global namespace."""
    return GLOBAL_NAMESPACE if namespace in ("", GLOBAL_NAMESPACE) else find(namespace).name


def check_unregistered(cls: type, entry_class: type[FieldEntry]) -> None:
    if entry_class.RECORD in vars(cls):
        raise TypeError(
            f"{show_class(cls)} has been registered by its fields already; for a second namespace, use "
            "register_pytree_node"
        )


class RegisterNode(Protocol):
    @overload
    def __call__(self, cls: str | None = None, /, *, namespace: str | None = None) -> Callable[[C], C]: ...
    @overload
    def __call__(self, cls: C, /, *, namespace: str) -> C: ...


def as_register_node(function: Callable[..., Any]) -> RegisterNode:
    return function


def register_or_decorate(entry_class: type[FieldEntry], cls: Any, namespace: str | None) -> Any:
    home = None if namespace is None else checked_namespace(namespace)
    return apply_or_decorate(partial(register_fields, entry_class), cls, home)


def register_fields(entry_class: type[FieldEntry], cls: C, namespace: str) -> C:
    """Make `cls` a node that is rebuilt by calling it, with a keyword for each field that it takes."""
    if not hasattr(cls, entry_class._MARK):
        raise TypeError(f"{show_class(cls)} is not {entry_class._MADE_BY} first")
    for name, declared in getattr(cls, "__dataclass_fields__", {}).items():
        if declared._field_type is vars(dataclasses)["_FIELD_INITVAR"]:
            raise TypeError(
                f"{show_class(cls)} cannot be rebuilt, because it does not keep its InitVar {name!r}; make that a "
                "field, or use register_pytree_node"
            )
    check_unregistered(cls, entry_class)
    children, static = {}, {}
    fields = registrations.declared_fields(cls) or []
    for field in fields:
        if field.metadata.get("pytree_node", True):
            if not field.keyword:
                raise TypeError(
                    f"the field {field.name!r} of {show_class(cls)} has init=False, so it cannot be a child; declare "
                    "it with field(init=False, pytree_node=False)"
                )
            children[field.name] = field.source
        elif field.keyword:
            static[field.name] = field.source
    if "__attrs_init__" in vars(cls) or not getattr(vars(cls).get("__dataclass_params__"), "init", True):
        warn_user(f"{show_class(cls)} has an __init__ of its own, which must take every field by keyword to be rebuilt")
    names = tuple(children)
    keywords = {field.name: field.keyword for field in fields if field.keyword}

    def flatten(node: Any) -> tuple[Any, ...]:
        metadata = tuple([(name, getattr(node, name)) for name in static])
        return tuple([getattr(node, name) for name in names]), metadata, names

    def unflatten(metadata: Iterable[tuple[str, Any]], values: Iterable[Any]) -> Any:
        return cls(**{keywords[name]: value for name, value in (*zip(names, values, strict=True), *metadata)})

    # The engine reads and sets the fields itself. The two functions are for those who ask the registry.
    home = find_to_change(namespace)
    entry: Any = PyTreeNodeRegistryEntry(cls, flatten, unflatten, path_entry_type=entry_class, namespace=home.name)
    order = [keywords[name] for name in children | static]
    home.add(registrations.by_fields(cls, names, [*static], keywords=order, may_skip_call=True, owner=entry))
    setattr(cls, entry_class.RECORD, (MappingProxyType(children), MappingProxyType(static)))
    return cls
