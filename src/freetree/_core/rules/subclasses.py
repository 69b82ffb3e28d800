"""A class's subclasses, and the registration that one inherits from a base registered with `subclasses=True`."""

import sys
from functools import partial
from types import MethodType
from typing import Any

from freetree._base.errors import show_class
from freetree._native import Registration


def family(cls: type) -> list[type]:
    """`cls` and each of its subclasses once, level by level, and the children of one class oldest first."""
    found, seen = [cls], {id(cls)}
    for member in found:
        children: list[type] = type.__subclasses__(member)
        new = [child for child in children if id(child) not in seen]
        seen.update(map(id, new))
        found += new
    return found


def _rebuild(base: Registration, cls: type, aux: Any, children: tuple[Any, ...]) -> Any:
    """Runs an unflatten function that may know only the base class."""
    result, unshared = base.unflatten(aux, children), object()
    if type(result) is not base.cls:
        return result
    if sys.getrefcount(result) == sys.getrefcount(unshared):
        try:
            object.__setattr__(result, "__class__", cls)
        except TypeError:
            pass
        else:
            return result
    raise TypeError(
        f"the unflatten function of {show_class(base.cls)} returned an object that cannot become its subclass "
        f"{show_class(cls)}; make the function a classmethod, or put type(x) in the aux data"
    )


def inherit(base: Registration, cls: type) -> Registration:
    unflatten = base.unflatten
    if isinstance(unflatten, MethodType) and unflatten.__self__ is base.cls:
        # A classmethod: take the subclass's, which may be an override.
        name = unflatten.__name__
        is_attribute = getattr(base.cls, name, None) == unflatten
        unflatten = getattr(cls, name) if is_attribute else MethodType(unflatten.__func__, cls)
    else:
        unflatten = partial(_rebuild, base, cls)
    return Registration(
        cls,
        base.kind,
        base.flatten,
        unflatten,
        base.flatten_with_keys,
        bad_result=base.bad_result,
        derived=True,
    )
