"""Makes public functions and classes go by their public module, so that tracebacks and pickles name no private one.

`inspect` and `typing` seek a class in the module that it goes by. So `getsource` finds only its methods, and the
annotations of its attributes must not be strings.
"""

import sys
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from freetree._base.imported import finish_lazy_imports
from freetree._base.shutdown import allow_imports
from freetree._lazy import HOMES


def _rename(value: Any, module: str, name: str) -> None:
    """Pickles seek a value under its `__qualname__`, so an alias leaves it as it is."""
    old = str(getattr(value, "__module__", ""))
    if getattr(value, "__qualname__", None) != name or not old.startswith("freetree.") or "._" not in old:
        return
    if not isinstance(value, type):
        value.__module__ = module
        return
    # Plain assignment skips this for a class with a metaclass, and `inspect` would then show another file's lines.
    vars(type)["__module__"].__set__(value, module)
    for member in list(vars(value).values()):
        function = getattr(member, "__func__", member)
        if isinstance(function, FunctionType) and function.__qualname__.startswith(f"{name}."):
            function.__module__ = module


def _rename_lazy_names() -> None:
    """Those whose modules have been imported so far, by any route."""
    for name, home in HOMES.items():
        _rename(getattr(sys.modules.get(home), name, None), "freetree", name)


def publish(package: str) -> None:
    """Rename what a package lists in `__all__`, and then what its public modules list. Call it last in `__init__.py`.

    What several of them list goes by the first, and `freetree` comes before them all. A private module calls it only
    if users can meet its class without having asked `freetree` for any of its names, as with `LeafErrors`.
    """
    _rename_lazy_names()
    modules = [sys.modules[package]]
    for module in modules:
        for name in vars(module).get("__all__", ()):
            if not (package == "freetree" and name in HOMES):
                _rename(getattr(module, name), module.__name__, name)
        values = {name: getattr(module, name) for name in list(vars(module)) if not name.startswith("_")}
        modules += [
            value
            for name, value in values.items()
            if isinstance(value, ModuleType) and value.__name__ == f"{module.__name__}.{name}"
        ]


def load(name: str) -> Any:
    """The `__getattr__` of `freetree`."""
    if name not in HOMES:
        raise AttributeError(f"module 'freetree' has no attribute {name!r}")
    allow_imports()
    module = import_module(HOMES[name])
    finish_lazy_imports()
    _rename_lazy_names()
    # Its neighbours too, since JSON finds the class `freetree.Difference` without calling this function.
    loaded = {other: getattr(module, other) for other, home in HOMES.items() if home == HOMES[name]}
    vars(sys.modules["freetree"]).update(loaded)
    return loaded[name]


def names() -> list[str]:
    """The `__dir__` of `freetree`."""
    return sorted({*vars(sys.modules["freetree"]), *HOMES})
