"""Modules that the program may have imported, may be importing now, or may have put off importing."""

import sys
from contextlib import suppress
from typing import Any


def attribute_of(module: str, name: str) -> Any:
    """None until the module's import has got that far. Plain getattr might wait for the import, or start one."""
    found = sys.modules.get(module)
    # What the dict holds may only stand for a lazy import.
    return getattr(found, name) if found is not None and name in object.__getattribute__(found, "__dict__") else None


def version_of(library: str) -> tuple[int, ...]:
    """The numbers at the start of an imported library's version; none if it does not say."""
    numbers = []
    for part in str(getattr(sys.modules.get(library), "__version__", "")).split("."):
        rest = part.lstrip("0123456789")
        numbers += [int(part.removesuffix(rest))] if rest != part else []
        if rest:
            break
    return tuple(numbers)


def finish_lazy_imports() -> None:
    """Where Python has put off the imports of freetree's loaded modules, do them now.

    Later they might fall in a finalizer at exit, or in one thread while another forks.
    """
    if getattr(sys, "get_lazy_imports", str)() != "all":
        return
    done: set[str] = set()
    while names := {name for name in sys.modules.copy() if name.partition(".")[0] == "freetree"} - done:
        done |= names
        for module in map(sys.modules.get, names):
            for attribute in [*getattr(module, "__dict__", ())]:
                with suppress(ImportError, RuntimeError):  # such as threading's, whose exit has begun
                    getattr(module, attribute)
