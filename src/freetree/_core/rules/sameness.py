"""Whether a rebuilt object holds what the original did, down to its private attributes."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from freetree._arrays.equality import leaves_equal
from freetree._arrays.facts import is_array
from freetree._base.errors import is_ordinary
from freetree._core.rules.fields import attributes_of, class_attribute, is_cache, slots_of

Pair = tuple[Any, Any]


def native_base(cls: type) -> type:
    """The nearest class in C, which holds whatever the instances have besides their attributes."""
    return next(base for base in cls.__mro__ if isinstance(vars(base).get("__new__"), BuiltinFunctionType))


def _attributes(a: object, b: object) -> list[Pair] | None:
    cls, slots = type(a), slots_of(type(a))
    ours, theirs = attributes_of(a, slots), attributes_of(b, slots)
    names = [name for name, value in ours.items() if not is_cache(cls, name, value)]
    return [(ours[name], theirs[name]) for name in names] if theirs.keys() >= set(names) else None


def _in_order(a: Iterable[Any], b: Iterable[Any]) -> list[Pair] | None:
    a, b = list(a), list(b)
    return list(zip(a, b, strict=True)) if len(a) == len(b) else None


def native_state(value: Any) -> list[Any] | None:
    """What an object of a class in C would pickle besides its attributes, or None if it does not tell."""
    base: Any = native_base(type(value))
    try:
        if base.__reduce_ex__ is object.__reduce_ex__ and base.__reduce__ is not object.__reduce__:
            parts = base.__reduce__(value)
        else:
            parts = base.__reduce_ex__(value, 4)
    except TypeError as error:
        if not is_ordinary(error):
            raise
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _parts(a: Any, b: Any) -> list[Pair] | None:
    """The pairs that must be the same for two objects of one class to be; None if they differ, or cannot be known."""
    cls = type(a)
    if cls is dict:
        return [(value, b[key]) for key, value in a.items()] if a.keys() == b.keys() else None
    if cls in (list, tuple, deque, OrderedDict):
        return _in_order(a.items(), b.items()) if cls is OrderedDict else _in_order(a, b)
    if cls in (MethodType, BuiltinFunctionType, MethodWrapperType):
        return [(a.__name__, b.__name__), (a.__self__, b.__self__)]
    if cls is FunctionType:
        return [(a.__code__, b.__code__), (a.__defaults__, b.__defaults__), (a.__closure__, b.__closure__)]
    if cls.__name__ == "cell":
        return [(a.cell_contents, b.cell_contents)]
    if cls.__module__ == "_thread":  # a lock holds no data
        return []
    if is_array(a):
        return [] if leaves_equal(a, b) else None
    if class_attribute(cls, "__eq__") is not object.__eq__:
        return [] if a == b else None
    if native_base(cls) is object:
        return _attributes(a, b)
    state = native_state(a)
    return None if state is None else [(state, native_state(b))]


def is_same(ours: object, theirs: object, owners: Pair) -> bool:
    """Whether two values are alike all the way down. A reference to one of `owners` matches one to the other."""
    seen, pending = {(id(owners[0]), id(owners[1])): owners}, [(ours, theirs)]
    while pending:
        a, b = pair = pending.pop()
        if a is b or (id(a), id(b)) in seen:
            continue
        seen[id(a), id(b)] = pair  # kept, so that no address is used again
        try:
            parts = _parts(a, b) if type(a) is type(b) and not isinstance(a, type) else None
        except (TypeError, ValueError, RuntimeError) as error:  # an == without a truth value
            if not is_ordinary(error):
                raise
            parts = None
        if parts is None:
            return False
        pending += parts
    return True
