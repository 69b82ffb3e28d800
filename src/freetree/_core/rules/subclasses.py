"""A class's subclasses, and the registration that one inherits from a base registered with `subclasses=True`."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

from freetree._base.errors import is_ordinary, show_class
from freetree._core.rules.fields import attributes_of, is_cache, slots_of
from freetree._core.rules.sameness import is_same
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


def _defaults(cls: type) -> dict[str, Any]:
    """The optional arguments of a class's constructor and of its bases', by the attributes that usually hold them."""
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if isinstance(init := vars(base).get("__init__"), FunctionType):
            names = init.__code__.co_varnames[: init.__code__.co_argcount]
            found.update(zip(reversed(names), reversed(init.__defaults__ or ()), strict=False))
            found.update(init.__kwdefaults__ or {})
    return {f"_{name}": value for name, value in found.items()} | found


class Whole:
    """Refuses an instance of a subclass that has an attribute which rebuilding does not make.

    Only a trial can tell, and one is made whenever an instance has a name that none has shown to come back.
    An optional argument that the subclass adds has not come back while the rebuilt object has its default.
    """

    def __init__(self, base: Registration, cls: type, unflatten: Callable[..., Any]) -> None:
        self._base, self._cls, self._unflatten, self._slots = base, cls, unflatten, slots_of(cls)
        self._restored: frozenset[str] = frozenset()
        self._reset: frozenset[str] = frozenset()  # seen to come back as their defaults
        inherited = _defaults(base.cls)
        self._defaults = {name: value for name, value in _defaults(cls).items() if name not in inherited}

    def _is_default(self, name: str, value: Any) -> bool:
        return name in self._defaults and is_same(value, self._defaults[name], (None, None))

    def _can_go(self, name: str, value: Any) -> bool:
        return is_cache(self._cls, name, value) or (name in self._reset and self._is_default(name, value))

    def flatten(self, function: Callable[[Any], Any], node: Any) -> Any:
        if not self._restored.issuperset(held := attributes_of(node, self._slots)):
            unknown = [(name, value) for name, value in held.items() if name not in self._restored]
            self._try(node, {name: value for name, value in unknown if not self._can_go(name, value)})
        return function(node)

    def _try(self, node: Any, held: dict[str, Any]) -> None:
        if not held:
            return
        try:
            children, aux = self._base.flatten(node)
            rebuilt = self._unflatten(aux, tuple(islice(children, _MOST_CHILDREN)))
        except Exception as error:
            if not is_ordinary(error):
                raise
            return  # nothing is rebuilt, so nothing is lost; a map raises it again
        made = attributes_of(rebuilt, slots_of(type(rebuilt)))
        reset = {name for name, value in made.items() if self._is_default(name, value)}
        self._restored, self._reset = self._restored | (made.keys() - reset), self._reset | reset
        restored = made.keys() - {name for name in reset & held.keys() if not self._is_default(name, held[name])}
        if lost := [name for name in held if name not in restored]:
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
