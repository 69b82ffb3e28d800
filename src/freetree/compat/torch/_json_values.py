"""Enum members, dict keys and default factories in a serialised spec. Reading them never imports a module."""

import json
import sys
from enum import Enum
from types import ModuleType
from typing import Any

from freetree._base.errors import show


def find_global(module: object, qualname: object) -> Any:
    """The object with this name, in a module that is already imported."""
    if not isinstance(module, str) or not isinstance(qualname, str):
        raise ValueError(f"a module and a name in it must be strings, got {show(module)} and {show(qualname)}")
    found: Any = sys.modules.get(module)
    if found is None:
        raise ValueError(f"it needs {show(qualname)} from a module that is not imported; import {show(module)} first")
    missing = object()
    for name in qualname.split("."):
        # A module's own attribute hooks, and a lazy module's, may import.
        if issubclass(type(found), ModuleType):
            found = object.__getattribute__(found, "__dict__").get(name, missing)
        else:
            found = getattr(found, name, missing) if issubclass(type(found), type) else missing
    if found is missing:
        raise ValueError(f"the module {show(module)} has no {show(qualname)}; lambdas and local classes cannot load")
    return found


def _describe(member: Enum) -> dict[str, Any]:
    cls = type(member)
    return {"__enum__": True, "fqn": f"{cls.__module__}:{cls.__qualname__}", "name": member.name}


class EnumEncoder(json.JSONEncoder):
    """A JSON encoder that writes enum members by name.

    >>> from uuid import SafeUUID
    >>> json.dumps(SafeUUID.safe, cls=EnumEncoder)
    '{"__enum__": true, "fqn": "uuid:SafeUUID", "name": "safe"}'
    """

    def default(self, o: object) -> Any:
        return _describe(o) if isinstance(o, Enum) else super().default(o)


def enum_object_hook(obj: dict[str, Any]) -> Any:
    """The `object_hook` that reads what `EnumEncoder` writes. The enum's module must be imported already.

    >>> import uuid
    >>> enum_object_hook({"__enum__": True, "fqn": "uuid:SafeUUID", "name": "safe"})
    <SafeUUID.safe: 0>
    """
    if "__enum__" not in obj:
        return obj
    fqn, name = obj.get("fqn"), obj.get("name")
    if not isinstance(fqn, str) or not isinstance(name, str):
        raise ValueError(f"an enum member needs the strings fqn and name, got {show(obj)}")
    module, _, qualname = fqn.partition(":")
    cls = find_global(module, qualname)
    if not issubclass(type(cls), type(Enum)) or name not in cls.__members__:
        raise ValueError(f"{show(fqn)} is not an enum with the member {show(name)}")
    return cls.__members__[name]


def write_key(key: Any) -> Any:
    """JSON would write a member of an IntEnum or StrEnum as its bare value. Name it, if the name leads back to it."""
    if isinstance(key, tuple):
        return tuple(map(write_key, key))
    if not isinstance(key, Enum):
        return key
    try:
        return described if enum_object_hook(described := _describe(key)) is key else key
    except ValueError:
        return key


def read_key(value: Any) -> Any:
    """A key is hashable, so a list was a tuple, and an object an enum member."""
    if isinstance(value, list):
        return tuple(map(read_key, value))
    if isinstance(value, dict) and (member := enum_object_hook(value)) is not value:
        return member
    if isinstance(value, dict):
        raise ValueError(f"{show(value)} cannot be a dict's key")
    return value


def read_keys(values: Any) -> list[Any]:
    if not isinstance(values, list):
        raise ValueError(f"a dict's keys must be a list, got {show(values)}")
    return list(map(read_key, values))


def name_factory(factory: Any) -> tuple[str, str]:
    if factory is None:
        return "builtins", "None"  # which torch reads correctly too
    module, qualname = getattr(factory, "__module__", None), getattr(factory, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(qualname, str):
        raise TypeError(f"the default factory {show(factory)} has no name; use a class or a module's function")
    return module, qualname
