"""Where JAX's rules for the standard library's types are not the engine's."""

from collections import defaultdict
from collections.abc import Iterable
from types import GeneratorType
from typing import Any

from freetree import _native
from freetree._core.unbridged import warn_user
from freetree._native import DictKey, Registration

_CONTAINERS: tuple[Iterable[Any], ...] = [], (), set(), {}, {}.values(), {}.items()
_ITERATORS: tuple[type, ...] = GeneratorType, zip, map, filter, enumerate, reversed, type({}.values())
_ITERATORS += tuple(type(iter(container)) for container in _CONTAINERS)


def _warn(leaf: object) -> None:
    warn_user(
        f"Python iterable type '{type(leaf).__name__}' is treated as a leaf in PyTree. To walk its items, make it "
        "a list; to keep it whole, claim it with is_leaf.",
        DeprecationWarning,
    )


def iterator_registration(cls: type) -> Registration | None:
    """For an iterator, which is a leaf but more likely a mistake."""
    return Registration(cls, _native.WATCHED_LEAF, _warn, derived=True) if issubclass(cls, _ITERATORS) else None


def _has_stock_constructor(cls: Any) -> bool:
    return (
        str(getattr(cls.__new__, "__globals__", {}).get("__name__")).startswith("namedtuple_")
        and cls.__init__ is object.__init__
        and type(cls).__call__ is type.__call__
    )


def namedtuple_registration(cls: Any) -> Registration | None:
    """For any tuple class with `_fields`. JAX calls the class, which is skipped only where nothing could tell."""
    if not hasattr(cls, "_fields"):
        return None
    named = isinstance(cls._fields, tuple | list) and all(isinstance(name, str) for name in cls._fields)
    fields = tuple(cls._fields) if named else ()
    return Registration(
        cls, _native.NAMEDTUPLE, fields=fields, call_class=not _has_stock_constructor(cls), derived=True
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
