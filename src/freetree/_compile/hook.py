"""Gives torch's compiler our stand-ins as soon as both it and freetree have been imported, in either order."""

import sys
from importlib import import_module
from typing import Any

from freetree._base.imported import version_of

_COMPILER = "torch._dynamo"
_OLDEST = 2, 13  # with an earlier release, a call breaks the graph


def _substitute() -> None:
    import_module(_COMPILER)  # waits for another thread's import of it
    if version_of("torch") >= _OLDEST:
        import_module("freetree._compile.substitutes").install()


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _substitute()


class _Finder:
    """Finds nothing itself. It stays, since taking it out of `sys.meta_path` could upset another thread's import."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _COMPILER:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    if sys.modules.get(_COMPILER) is None:
        sys.meta_path.insert(0, _Finder())
    else:
        _substitute()
