"""Enum members, dict keys and default factories in a serialised spec. Reading them never imports a module."""

import json
import math
from enum import Enum
from typing import Any

from freetree._dialect import show
from freetree._dialect.stored import Codec, Form, find_global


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
        """Describe an enum member, and refuse anything else."""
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


def _has_name(key: Any) -> bool:
    """JSON would write a member of an IntEnum or StrEnum as its bare value. It is named if that leads back to it."""
    try:
        return isinstance(key, Enum) and enum_object_hook(_describe(key)) is key
    except ValueError:
        return False


class _Keys(Codec):
    """A key is hashable, so an array was a tuple, and an object an enum member."""

    max_length, max_nesting = math.inf, 1000  # the text's own limits come first
    forms = (
        Form(
            {"__enum__": object, "fqn": object, "name": object},
            _has_name,
            lambda _, member: _describe(member).values(),
            lambda _, mark, fqn, name: enum_object_hook({"__enum__": mark, "fqn": fqn, "name": name}),
        ),
    )

    def write(self, value: Any) -> Any:
        return super().write(tuple(value) if isinstance(value, tuple) else value)

    def is_plain(self, value: Any) -> bool:
        return type(value) is not tuple and not _has_name(value)


def write_key(key: Any) -> Any:
    return _Keys().write(key)


def read_keys(values: Any) -> list[Any]:
    if not isinstance(values, list):
        raise ValueError(f"a dict's keys must be a list, got {show(values)}")
    return list(_Keys().read(values))


def name_factory(factory: Any) -> tuple[str, str]:
    if factory is None:
        return "builtins", "None"  # which torch reads correctly too
    module, qualname = getattr(factory, "__module__", None), getattr(factory, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(qualname, str):
        raise TypeError(f"the default factory {show(factory)} has no name; use a class or a module's function")
    return module, qualname
