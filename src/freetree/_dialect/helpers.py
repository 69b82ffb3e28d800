"""What `testing` and `demo` need to know about objects and the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from freetree._arrays.facts import is_array
from freetree._core.records import BUILTIN_CLASSES
from freetree._core.registry import registry_or_default
from freetree._core.rules.fields import attributes_of, is_disposable, slots_of
from freetree._core.trees import IsLeaf
from freetree.parallel._cpus import usable_cpus

__all__ = [
    "BUILTIN_NODES",
    "IsLeaf",
    "cutting_small_arrays",
    "is_array",
    "registry_or_default",
    "state_of",
    "usable_cpus",
]

BUILTIN_NODES = tuple(BUILTIN_CLASSES.values())


def state_of(instance: object) -> dict[str, Any]:
    """The attributes that a rebuilt object must have too: all but the caches."""
    found = attributes_of(instance, slots_of(type(instance)))
    return {name: value for name, value in found.items() if not is_disposable(type(instance), name)}


@contextmanager
def cutting_small_arrays() -> Iterator[None]:
    """Have `split` cut NumPy arrays of any size into at least a few blocks."""
    from freetree.parallel._split.blocks import cut_small_arrays

    token = cut_small_arrays.set(True)
    try:
        yield
    finally:
        cut_small_arrays.reset(token)
