"""Lets a `__del__` that runs at exit be the first to use a part of freetree that is imported on demand.

By then Python has emptied `sys.modules` and taken away its importers and `open`. They are noted beforehand, and put
back only if freetree is called and may need them, so any other exit goes as it would have.
"""

import atexit
import builtins
import io
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from freetree._base.imported import finish_lazy_imports

_IMPORTERS = "path", "path_hooks", "path_importer_cache", "meta_path"

# Python may free a module before the finalizers run, and a second copy would have other classes than users' objects
# have. So these are kept. To keep all would change the order in which a program's own objects die.
_KEPT = {"freetree", "abc", "collections", "dataclasses", "datetime", "decimal", "enum", "numbers", "numpy", "pathlib"}
_KEPT.add("_signal")  # a second import of it, this late, crashes Python

_importers: dict[str, Any] = {}
_modules: dict[str, Callable[[], ModuleType | None]] = {}
_kept: list[ModuleType] = []


def _take_note() -> None:
    finish_lazy_imports()
    _importers.update({name: getattr(sys, name) for name in _IMPORTERS})
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            _modules[name] = weakref.ref(module)
            if name.partition(".")[0] in _KEPT:
                _kept.append(module)


def take_note_at_exit() -> None:
    atexit.register(_take_note)


def allow_imports() -> None:
    """Call before an import inside a function. It does nothing until the exit has passed `atexit`."""
    if sys.is_finalizing():
        vars(sys).update(_importers)
        vars(builtins).setdefault("open", io.open)
        for name, reference in _modules.items():
            if (module := reference()) is not None:
                sys.modules[name] = module
            elif sys.modules.get(name) is None:
                sys.modules.pop(name, None)  # None would bar it
