"""Where JAX's rules for the standard library's types are not the engine's."""

from collections import defaultdict
from collections.abc import Iterable
from types import GeneratorType
from typing import Any

from freetree import DictKey
from freetree._dialect import warn_user

_CONTAINERS: tuple[Iterable[Any], ...] = [], (), set(), {}, {}.values(), {}.items()
ITERATORS: tuple[type, ...] = GeneratorType, zip, map, filter, enumerate, reversed, type({}.values())
ITERATORS += tuple(type(iter(container)) for container in _CONTAINERS)


def warn_of_iterator(cls: type) -> None:
    """An iterator is a leaf, but more likely a mistake."""
    warn_user(
        f"Python iterable type '{cls.__name__}' is treated as a leaf in PyTree. To walk its items, make it "
        "a list; to keep it whole, claim it with is_leaf.",
        DeprecationWarning,
    )


# defaultdict is a custom node: its factory has to match, and keys that do not sort raise their own TypeError.


def flatten_defaultdict(mapping: defaultdict[Any, Any]) -> tuple[list[Any], tuple[Any, tuple[Any, ...]]]:
    snapshot = dict.copy(mapping)
    keys = tuple(sorted(snapshot))
    return [*map(snapshot.__getitem__, keys)], (mapping.default_factory, keys)


def flatten_defaultdict_with_keys(mapping: defaultdict[Any, Any]) -> tuple[Iterable[tuple[DictKey, Any]], Any]:
    values, aux = flatten_defaultdict(mapping)
    return zip(map(DictKey, aux[1]), values, strict=True), aux


def unflatten_defaultdict(aux: tuple[Any, tuple[Any, ...]], values: Iterable[Any]) -> defaultdict[Any, Any]:
    return defaultdict(aux[0], zip(aux[1], values, strict=True))
