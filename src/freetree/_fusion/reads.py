"""Reading what a function captures without running anybody's code, and telling later whether it is still the same.

A trace notes each of its reads as a way from the function itself, and never keeps the user's objects.
"""

import functools
import sys
from collections import namedtuple
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

MISSING: Any = object()  # there is no such thing
HIDDEN: Any = object()  # only running somebody's code would tell
LONGEST_TUPLE = 64
_LONGEST_TEXT = 1024  # a longer string is not worth keeping alive in a mark

Reader: TypeAlias = Callable[[Any, Any], Any]
Read: TypeAlias = tuple[Reader, int, Any, Any, Any]  # the reader, an earlier read, a key, a kept value and a mark

# By address, with each object to keep that alive: the functions, classes and constants that the spellings know.
KNOWN: dict[int, Any] = {}
CONSTANTS: set[int] = set()  # those of them that are immutable values, such as torch's dtypes
if sys.version_info >= (3, 14):
    KNOWN[id(functools.Placeholder)] = functools.Placeholder
    CONSTANTS.add(id(functools.Placeholder))

_PLAIN_LOOKUPS = [vars(cls).get("__getattribute__") for cls in (object, SimpleNamespace, tuple, list, dict, partial)]
_MODULE_LOOKUP, _CLASS_LOOKUP = vars(ModuleType)["__getattribute__"], vars(type)["__getattribute__"]
_PLAIN_DESCRIPTORS = FunctionType, staticmethod, MemberDescriptorType, type(vars(namedtuple("_", "field"))["field"])
_SIMPLE = frozenset({type(None), type(...), bool, int})
_ENUM_FIELDS = {id(vars(Enum)[name]): f"_{name}_" for name in ("name", "value")}
_mro, _names = vars(type)["__mro__"].__get__, vars(type)["__dict__"].__get__  # a metaclass could replace either


def is_plain_dtype(dtype: Any) -> bool:
    """Whether it is one of numbers, in this machine's byte order."""
    if dtype.metadata is not None or not dtype.isnative or type(dtype.type) is not type:
        return False
    return dtype.type.__module__ == "ml_dtypes" or (dtype.kind in "biufc" and dtype.type.__module__ == "numpy")


def _mark_of_value(value: Any) -> Any:
    """What is equal for just those immutable values that nothing can tell apart. None for anything else."""
    cls = type(value)
    if type(cls) is type and cls in _SIMPLE:
        return cls, value
    if cls is str or cls is bytes:
        return (cls, value) if len(value) <= _LONGEST_TEXT else None
    if cls is float or cls is complex:
        return cls, repr(value)  # -0.0 is not 0.0, and a NaN is a NaN
    if issubclass(cls, np.dtype):
        return (np.dtype, value.type) if is_plain_dtype(value) else None
    if is_scalar_class(cls):
        return cls, value.tobytes()
    return (type, value) if cls is type and is_scalar_class(value) else None


def is_scalar_class(cls: type) -> bool:
    """Whether it is one such as `numpy.float32`, or `numpy.floating`."""
    if type(cls) is not type or cls.__module__ not in ("numpy", "ml_dtypes") or not issubclass(cls, np.generic):
        return False
    return not issubclass(cls, np.flexible | np.object_ | np.datetime64 | np.timedelta64)


def is_immutable(value: Any) -> bool:
    """Whether a traced function may have the value itself."""
    return _mark_of_value(value) is not None or id(value) in CONSTANTS


def has_identity(value: Any) -> bool:
    """Whether it is marked by its address: it is known, a member of an enum, or a sentinel made with `object()`."""
    return id(value) in KNOWN or type(value) is object or issubclass(type(value), Enum)


def mark_of(value: Any) -> Any:
    """All that a trace may know of a value without a further read."""
    cls = type(value)
    if has_identity(value):  # as MISSING and HIDDEN have
        return id(value)
    if cls is FunctionType:
        return FunctionType, value.__code__, value.__defaults__ is None, value.__kwdefaults__ is None
    if cls is tuple:
        return tuple, len(value)
    return _mark_of_value(value) or (cls if cls is partial or cls is MethodType or cls is dict or cls is list else None)


def _of_class(cls: type, name: str) -> Any:
    for base in _mro(cls):
        if (found := _names(base).get(name, MISSING)) is not MISSING:
            return found
    return MISSING


def read_attribute(owner: Any, name: str) -> Any:
    cls = type(owner)
    if cls is ModuleType:
        return vars(owner).get(name, HIDDEN)
    lookup, found = _of_class(cls, "__getattribute__"), _of_class(cls, name)
    if id(found) in _ENUM_FIELDS and lookup is _PLAIN_LOOKUPS[0]:
        return read_attribute(owner, _ENUM_FIELDS[id(found)])
    try:
        if lookup is _MODULE_LOOKUP and found is MISSING:
            return object.__getattribute__(owner, "__dict__").get(name, HIDDEN)
        if lookup is _CLASS_LOOKUP and found is MISSING and _is_plain(_of_class(owner, name)):
            return type.__getattribute__(owner, name)
        if any(lookup is plain for plain in _PLAIN_LOOKUPS) and _is_plain(found):
            return object.__getattribute__(owner, name)
    except AttributeError:
        if _of_class(cls, "__getattr__") is MISSING:
            return MISSING
    return HIDDEN


def _is_plain(found: Any) -> bool:
    """Whether getting what a class has runs no code but Python's own."""
    cls = type(found)
    if cls is classmethod:
        return type(found.__func__) is FunctionType
    return any(cls is plain for plain in _PLAIN_DESCRIPTORS) or _of_class(cls, "__get__") is MISSING


def read_call(owner: Any, _: None) -> Any:
    """What calling an object calls."""
    found = _of_class(type(owner), "__call__")
    return MethodType(found, owner) if type(found) is FunctionType else HIDDEN


def read_class(owner: Any, _: None) -> type:
    return type(owner)


def read_compared(owner: Any, _: None) -> Any:
    """What `==` compares: a string or an integer that it inherits from, or None for its identity."""
    for base, convert in (object, lambda _: None), (str, str.__str__), (int, int.__int__):
        if all(_of_class(type(owner), name) is vars(base)[name] for name in ("__eq__", "__ne__")):
            return convert(owner)  # type: ignore[operator,unused-ignore]
    return HIDDEN


def read_global(function: Any, name: str) -> Any:
    names, builtins = function.__globals__, function.__builtins__
    if type(names) is not dict or type(builtins) is not dict:
        return HIDDEN
    found = names.get(name, MISSING)
    return builtins.get(name, MISSING) if found is MISSING else found


def read_cell(function: Any, number: int) -> Any:
    try:
        return function.__closure__[number].cell_contents
    except ValueError:
        return MISSING


def read_item(container: Any, key: Any) -> Any:
    """Of a plain dict, list or tuple."""
    try:
        return container[key]
    except LookupError:
        return MISSING


def read_keys(container: Any, _: None) -> Any:
    """As one string, since only keywords are wanted."""
    keys = list(container)
    return " ".join(keys) if all(type(key) is str and key.isidentifier() for key in keys) else HIDDEN


def read_length(container: Any, _: None) -> int:
    return len(container)


def _itself(function: Any, _: None) -> Any:
    return function


def _is_imported(value: Any) -> bool:
    return type(value) is ModuleType and sys.modules.get(vars(value).get("__name__", "")) is value


class Reads:
    """The reads of one trace. The first gives the function."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.values: list[Any] = [f]  # which the trace empties at its end
        self.made: list[Read] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.read(_itself, 0, None)

    def read(self, reader: Reader, source: int, key: Any) -> int:
        """Return the number of the value that `reader` gets from the value number `source`."""
        if (number := self._numbers.get(way := (reader, source, key))) is None:
            value = reader(self.values[source], key)
            # Most reads give the very same module, function of a library's or number each time.
            kept = value if id(value) in KNOWN or _is_imported(value) or is_immutable(value) else MISSING
            self.made.append((*way, kept, mark_of(value)))
            self.values.append(value)
            number = self._numbers[way] = len(self.made)
        return number

    def mark(self, number: int) -> Any:
        return self.made[number - 1][4]


def still_hold(reads: list[Read], f: Callable[..., Any]) -> bool:
    """Whether tracing `f` now would read all the same."""
    values = [f]
    for reader, source, key, kept, mark in reads:
        value = reader(values[source], key)
        if (value is not kept or value is MISSING) and mark_of(value) != mark:
            return False
        values.append(value)
    return True
