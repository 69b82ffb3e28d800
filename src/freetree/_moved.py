"""Keeps old pickles loading. One of `partial(tree_map, f)` names the module in which `tree_map` then stood."""

import sys
from types import ModuleType

from freetree import _mappings


def _public(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(sys.modules["freetree"], name)


for _name in "_dataclasses", "_paths", "_register", "_trees":
    _module = sys.modules[f"freetree.{_name}"] = ModuleType(f"freetree.{_name}")
    vars(_module)["__getattr__"] = _public
vars(_mappings)["__getattr__"] = _public
