"""`==` for a pytree class: that of a dataclass, except that arrays are compared whole, at any depth."""

import dataclasses
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import Any

from freetree._arrays.equality import leaves_equal
from freetree._arrays.facts import is_array
from freetree._base.errors import is_ordinary
from freetree._core.registry import default_registry
from freetree._core.rules.fields import is_generated
from freetree._core.trees import tree_flatten

_SCALARS = frozenset(map(id, (bool, int, float, complex, str, bytes, type(None))))
_SEQUENCES: tuple[object, ...] = list.__eq__, tuple.__eq__, deque.__eq__
_DICTS: tuple[object, ...] = dict.__eq__, OrderedDict.__eq__


def has_generated_eq(cls: type) -> bool:
    """Whether `dataclass` wrote this very class's `__eq__`."""
    return "__dataclass_fields__" in vars(cls) and "__eq__" in vars(cls) and is_generated(cls.__eq__)


def _compared_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def _has_axes(value: object) -> bool:
    return (hasattr(type(value), "__array__") or is_array(value)) and getattr(value, "shape", None) != ()


def _fields_equal(a: object, b: object, names: Iterable[str]) -> bool:
    for name in names:  # noqa: SIM110 (a generator would double the cost)
        if not _equal(getattr(a, name), getattr(b, name)):
            return False
    return True


def _equal(a: Any, b: Any) -> bool:
    if a is b:
        return True
    cls, other = type(a), type(b)
    if id(cls) in _SCALARS and id(other) in _SCALARS:
        return bool(a == b)
    if cls.__eq__ in _SEQUENCES and cls.__eq__ is other.__eq__:
        return len(a) == len(b) and all(map(_equal, a, b))
    if cls.__eq__ in _DICTS and other.__eq__ in _DICTS:
        ordered = isinstance(a, OrderedDict) and isinstance(b, OrderedDict)
        same_keys = list(a) == list(b) if ordered else dict.keys(a) == dict.keys(b)
        return same_keys and all(_equal(value, dict.get(b, key)) for key, value in dict.items(a))
    if _has_axes(a) or _has_axes(b):
        return leaves_equal(a, b)
    if (isinstance(a, list | tuple) and is_array(b)) or (is_array(a) and isinstance(b, list | tuple)):
        return False  # a scalar's == would be broadcast
    if cls is other and has_generated_eq(cls):
        return _fields_equal(a, b, _compared_names(cls))
    try:
        return bool(a == b)
    except (ValueError, RuntimeError) as error:  # an array inside has no truth value
        if not is_ordinary(error) or not default_registry.is_node(cls):
            raise
    (ours, our_structure), (theirs, their_structure) = tree_flatten(a), tree_flatten(b)
    return our_structure == their_structure and all(map(_equal, ours, theirs))


def make_eq(cls: type) -> Callable[[Any, Any], bool]:
    names = _compared_names(cls)

    def __eq__(self: Any, other: Any) -> Any:
        return _fields_equal(self, other, names) if other.__class__ is self.__class__ else NotImplemented

    __eq__.__qualname__ = f"{cls.__qualname__}.__eq__"
    return __eq__
