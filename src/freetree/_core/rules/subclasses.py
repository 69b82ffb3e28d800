"""A class's subclasses, and the registration that one inherits from a base registered with `subclasses=True`."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from types import MethodType
from typing import Any

from freetree._base.errors import is_ordinary, show_class
from freetree._core.rules.fields import attributes_of, is_cache, slots_of
from freetree._native import Registration

_MOST_CHILDREN = 1 << 24  # in a trial, so that endless ones are left for the walker to refuse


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


class Whole:
    """Refuses an instance of a subclass that has an attribute which rebuilding does not make.

    Only a trial can tell, and one is made whenever an instance has a name that none has shown to come back.
    """

    def __init__(self, base: Registration, cls: type, unflatten: Callable[..., Any]) -> None:
        self._base, self._cls, self._unflatten, self._slots = base, cls, unflatten, slots_of(cls)
        self._restored: frozenset[str] = frozenset()

    def flatten(self, function: Callable[[Any], Any], node: Any) -> Any:
        if not self._restored.issuperset(held := attributes_of(node, self._slots)):
            self._try(node, [name for name, value in held.items() if not is_cache(self._cls, name, value)])
        return function(node)

    def _try(self, node: Any, names: list[str]) -> None:
        if self._restored.issuperset(names):
            return
        try:
            children, aux = self._base.flatten(node)
            rebuilt = self._unflatten(aux, tuple(islice(children, _MOST_CHILDREN)))
        except Exception as error:
            if not is_ordinary(error):
                raise
            return  # nothing is rebuilt, so nothing is lost; a map raises it again
        restored = attributes_of(rebuilt, slots_of(type(rebuilt)))
        self._restored = self._restored.union(restored)
        if lost := [name for name in names if name not in restored]:
            name, base = show_class(self._cls), show_class(self._base.cls)
            raise ValueError(
                f"cannot flatten {name}: its attribute {lost[0]!r} would be lost, because the functions that {base} "
                f"was registered with do not restore it; register {name} with functions of its own"
            )


def inherit(base: Registration, cls: type) -> Registration:
    flatten, unflatten, keyed = base.flatten, base.unflatten, base.flatten_with_keys
    if isinstance(unflatten, MethodType) and unflatten.__self__ is base.cls:
        # A classmethod: take the subclass's, which may be an override.
        name = unflatten.__name__
        is_attribute = getattr(base.cls, name, None) == unflatten
        unflatten = getattr(cls, name) if is_attribute else MethodType(unflatten.__func__, cls)
        is_inherited = getattr(unflatten, "__func__", None) is base.unflatten.__func__
    else:
        unflatten, is_inherited = partial(_rebuild, base, cls), True
    if is_inherited and (cls.__dictoffset__ or slots_of(cls)):
        whole = Whole(base, cls, unflatten)
        flatten, keyed = partial(whole.flatten, flatten), keyed and partial(whole.flatten, keyed)
    return Registration(cls, base.kind, flatten, unflatten, keyed, bad_result=base.bad_result, derived=True)
