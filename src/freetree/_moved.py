"""Keeps stored data opening after the function or class that it names has moved to another module.

A pickle refers to each of them by module and name, and JSON refers to some classes in the same way.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# From a path that a release stored to today's. `"module:name"` stands for one name, and `"module"` for all the others.
# Lead to a public module where there is one, and the row will never need to change.
# If the old module still exists, it must also call `forward(__name__)`.
MOVED = {
    # 0.1.0
    "freetree._dataclasses": "freetree",
    "freetree._mappings:resolve_mappings": "freetree:resolve_mappings",
    "freetree._paths": "freetree",
    "freetree._register": "freetree",
    "freetree._registry": "freetree",
    "freetree._treedef": "freetree",
    "freetree._trees": "freetree",
    # 0.2.0
    "freetree._base.elements": "freetree._arrays.elements",
    "freetree._toolkit.checkpoint": "freetree",
}


def locate(module: str, name: str) -> tuple[str, str]:
    """Today's module and name for stored ones. It imports nothing."""
    new_module, _, new_name = (MOVED.get(f"{module}:{name}") or MOVED.get(module, module)).partition(":")
    return new_module, new_name or name


def forward(module: str) -> None:
    """Have `module` answer for the names that have left it."""

    def find(name: str) -> Any:
        new_module, new_name = locate(module, name)
        if new_module == module or name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(new_module), new_name)

    vars(sys.modules[module])["__getattr__"] = find


class _FormerModules:
    """Imports a module that no longer exists as one that only forwards. Python asks it after every other finder."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith("freetree.") and any(f"{old}:".startswith((f"{name}:", f"{name}.")) for old in MOVED):
            loader: Any = self
            return ModuleSpec(name, loader, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        forward(module.__name__)


def install() -> None:
    sys.meta_path.append(_FormerModules())
