"""Configuration objects, such as ml_collections' and OmegaConf's, which check, link and lock their items.

No constructor brings all of that back. So one is updated as its library would have it: on a deep copy, item by item.
"""

import copy
from collections import UserDict
from collections.abc import Mapping
from typing import Any

from freetree._arrays.facts import is_array
from freetree._base.imported import attribute_of
from freetree._core.rules.fields import attributes_of, class_attribute


def has_keys(value: object) -> bool:
    cls = type(value)
    return isinstance(value, Mapping) or (callable(class_attribute(cls, "keys")) and hasattr(cls, "__getitem__"))


def _storage(config: Any) -> dict[Any, Any] | None:
    keys = set(config.keys())
    return next(
        (held for held in attributes_of(config, ()).values() if type(held) is dict and held.keys() == keys), None
    )


def is_config(value: object) -> bool:
    """Whether its items are also attributes, and are held in memory. A copy of a store would write to the store."""
    if not hasattr(type(value), "__getattr__") or isinstance(value, dict | UserDict):
        return False
    return has_keys(value) and not is_array(value) and _storage(value) is not None


def omegaconf_of(config: object) -> Any:
    """The class that merges an OmegaConf configuration; None for any other."""
    is_config = attribute_of("omegaconf", "DictConfig") in type(config).__mro__
    return attribute_of("omegaconf", "OmegaConf") if is_config else None


def copy_config(config: Any) -> Any:
    """A copy of the configuration and of those within it, which shares their plain values."""
    shared, seen, pending = {}, {id(config)}, [config]
    while pending:
        holder = pending.pop()
        for key, value in (_storage(holder) or {}).items():
            if not is_config(value):
                if holder[key] is value:  # and not a reference to it, which the copy must have to itself
                    shared[id(value)] = value
            elif id(value) not in seen:
                seen.add(id(value))
                pending.append(value)
    return copy.deepcopy(config, shared)
