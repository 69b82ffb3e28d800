"""Standing in for optree under its own name."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_DIALECT = "freetree.compat.optree"


class _Aliases:
    """Imports `optree.x` as the very module that `freetree.compat.optree.x` is, so that there is one registry."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, dot, rest = name.partition(".")
        if package != "optree" or (own := find_spec(_DIALECT + dot + rest)) is None:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, loader_state=own, is_package=own.submodule_search_locations is not None)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = import_module(spec.loader_state.name)
        spec.loader_state = module.__spec__
        return module

    def exec_module(self, module: Any) -> None:
        module.__spec__ = module.__spec__.loader_state  # the import system has put the alias's spec there


_ALIASES = _Aliases()


def install() -> None:
    """Make `import optree` and its submodules give this dialect, whether or not optree is installed.

    Call it before importing Keras or whatever else uses optree. Calling it again does nothing. If optree itself has
    been imported already, it raises RuntimeError. docs/migrating.md has an example.
    """
    dialect = sys.modules[_DIALECT]
    if sys.modules.setdefault("optree", dialect) is not dialect:
        raise RuntimeError(
            "the real optree is already imported, so libraries may have registered their types with it; call "
            "install() at the start of the program, before importing them"
        )
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
