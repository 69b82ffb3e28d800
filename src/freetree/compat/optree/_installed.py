"""What optree itself knows, if the program has imported it. Nothing here imports it or changes it."""

import sys
from typing import Any

from freetree import Registry
from freetree._dialect import LeafUntil, leaf_until, registrations
from freetree.compat.optree import accessors
from freetree.compat.optree._entries import PyTreeNodeRegistryEntry
from freetree.compat.optree._keys import flatten_with_keys


def registration_of(entry: PyTreeNodeRegistryEntry[Any], *, derived: bool = False) -> registrations.Registration:
    keyed = flatten_with_keys(entry.type, entry.flatten_func, entry.path_entry_type)
    options: dict[str, Any] = {"owner": entry, "entries": True, "bad_result": RuntimeError, "derived": derived}
    return registrations.by_functions(entry.type, entry.flatten_func, entry.unflatten_func, keyed, **options)


def _entry_class(theirs: type) -> type[accessors.PyTreeEntry]:
    """The dialect's class in place of one of optree's, or of a subclass of one."""
    own = next(base for base in theirs.__mro__ if base.__module__.partition(".")[0] == "optree")
    found: type[accessors.PyTreeEntry] = getattr(accessors, own.__name__, accessors.AutoEntry)
    return found


def resolve_with_optree(registry: Registry, namespace: str, cls: type) -> registrations.Registration | LeafUntil | None:
    """By what optree has in exactly this namespace."""
    if sys.modules.get("optree") is sys.modules["freetree.compat.optree"] or type(cls).__hash__ is None:
        return None
    table = getattr(sys.modules.get("optree.registry"), "__dict__", {}).get("_NODETYPE_REGISTRY")
    if table is None:
        return leaf_until(cls, "optree.registry")
    registry._follow(table)  # optree announces nothing
    if (theirs := table.get((namespace, cls) if namespace else cls)) is None:
        return None
    functions, entry_class = (theirs.flatten_func, theirs.unflatten_func), _entry_class(theirs.path_entry_type)
    entry: Any = PyTreeNodeRegistryEntry(cls, *functions, path_entry_type=entry_class, namespace=namespace)
    return registration_of(entry, derived=True)
