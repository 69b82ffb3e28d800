"""The names by which stored forms know classes and functions. Finding one never imports a module."""

import sys
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import ClassMethodDescriptorType, ModuleType
from typing import Any

from freetree._base.errors import show
from freetree._core.name_book import check_rivals, claims
from freetree._core.name_book import origin as origin
from freetree._core.registry import Registry
from freetree._core.rules.fields import is_namedtuple_class
from freetree._moved import locate


def find_global(module: object, qualname: object) -> Any:
    """The object with this name, in a module that is already imported. Runs none of that module's code."""
    if not isinstance(module, str) or not isinstance(qualname, str):
        raise ValueError(f"a module and a name in it must be strings, got {show(module)} and {show(qualname)}")
    module, qualname = locate(module, qualname)
    found: Any = sys.modules.get(module)
    if found is None:
        raise ValueError(f"it needs {show(qualname)} from a module that is not imported; import {show(module)} first")
    for name in qualname.split("."):
        # Not getattr: a module's hooks, and a lazy module's, may import.
        owner, kind = found, type(found)
        holders = owner.__mro__ if issubclass(kind, type) else [owner] if issubclass(kind, ModuleType) else []
        spaces = [object.__getattribute__(holder, "__dict__") for holder in holders]
        if not (values := [space[name] for space in spaces if name in space]):
            raise ValueError(
                f"the module {show(module)} has no {show(qualname)}; lambdas and local classes cannot load"
            )
        found = values[0]
        if issubclass(kind, type) and type(found) in (classmethod, staticmethod, ClassMethodDescriptorType):
            found = found.__get__(None, owner)
    return found


def find_class(name: str) -> type | None:
    """The class whose `origin` this is, if its module is imported."""
    parts = name.split(".") if len(name) < 1000 else []
    for cut in range(1, len(parts)):
        with suppress(ValueError):
            if issubclass(type(found := find_global(".".join(parts[:cut]), ".".join(parts[cut:]))), type):
                return found  # type: ignore[no-any-return]
    return None


class Origins:
    """Finds classes by their `origin`: a registry's own, and the enums and namedtuples of the imported modules."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    @cached_property
    def _registered(self) -> dict[str, type]:
        return {origin(cls): cls for cls in self._registry.snapshot()}

    def find(self, name: str, *, any_node: bool = False) -> type | None:
        """With `any_node`, also an imported class that is a node by a resolver, or as another's subclass."""
        if name in self._registered:
            return self._registered[name]
        if (cls := find_class(name)) is None or issubclass(cls, Enum) or is_namedtuple_class(cls):
            return cls
        return cls if any_node and self._registry.is_node(cls) else None


class Names:
    """The names in a registry and its ancestors, as they were at one moment."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        held = claims(registry)
        self._name_by_id = {id(named): name for name, named in held}
        self.claimants: dict[str, list[Any]] = {}
        for name, named in held:
            self.claimants.setdefault(name, []).append(named)
        self._found: dict[str, Any] = {}

    def find(self, name: str) -> Any:
        """The newest definition with this name. Raises ValueError if there is none, or the name is ambiguous."""
        if name not in self._found:
            if name not in self.claimants:
                raise ValueError(
                    f"nothing is named {show(name)} in {self.registry!r}; import the module that registers it, or "
                    "pass the registry that has it"
                )
            check_rivals(name, self.claimants[name])
            self._found[name] = self.claimants[name][-1]
        return self._found[name]

    def name_of(self, named: Any, name: str | None = None) -> str:
        """A name, by default the newest, with which `find` gives back this very object. Raises ValueError if none."""
        name = self._name_by_id.get(id(named)) if name is None else name
        label = getattr(named, "__name__", "it")
        if name is None:
            raise ValueError(
                f"{origin(named)} has no name in {self.registry!r}, or has been defined again; name it with "
                f'registry.register_name({label if label.isidentifier() else "it"}, "some.name")'
            )
        if name not in self.claimants or self.find(name) is not named:
            raise ValueError(
                f"the name {show(name)} no longer stands for this {origin(named)}, which has been defined again or "
                "registered differently; make the tree and its treedef again"
            )
        return name
