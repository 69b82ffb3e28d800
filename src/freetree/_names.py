"""The process's named registries, by which pickles find them."""

import gc
import sys
import weakref
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from typing import Any

from freetree._base.forks import unlock_after_fork

_registries: dict[str, weakref.ref[Any]] = {}
unlock_after_fork(sys.modules[__name__], "_registries")


def _try_claim(name: str, registry: object) -> bool:
    exiting = sys.is_finalizing  # by then, a daemon thread may hold the dict's lock for good
    reference = weakref.ref(registry, lambda _: exiting() or _remove_dead_weakref(_registries, name))
    # Both steps are atomic, which WeakValueDictionary.setdefault is not.
    while (holder := _registries.setdefault(name, reference)) is not reference and holder() is None:
        _remove_dead_weakref(_registries, name)
    return holder is reference


def claim_name(name: str, registry: object) -> None:
    """Give `name` to `registry` for as long as it lives."""
    if _try_claim(name, registry):
        return
    gc.collect()  # a dropped registry is in a cycle with the treedefs that it remembers
    if not _try_claim(name, registry):
        raise ValueError(f"a registry named {name!r} already exists; use that one, or choose another name")


def find_registry(name: str) -> Any:
    """Pickled registries refer to this function by name."""
    reference = _registries.get(name)
    registry = None if reference is None else reference()
    if registry is None:
        raise ValueError(f"there is no registry named {name!r}; import the module that makes it, then load again")
    return registry
