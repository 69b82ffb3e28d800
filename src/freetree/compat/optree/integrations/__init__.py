"""Helpers for other libraries. Each submodule imports its library, and so is loaded only when it is asked for."""

from importlib import import_module
from types import ModuleType

SUBMODULES = frozenset({"attrs", "jax", "numpy", "torch"})


def __getattr__(name: str) -> ModuleType:
    if name not in SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
