"""The ways in which a class can be a node, and a registry's set of them.

A registration is immutable, and a treedef keeps those that it was made with. It has `cls`, `kind`, `fields`,
`serialized_name` and the three functions. One that a resolver or a hook returns must be made with `derived=True`.
"""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._core.register import flatten_static, unflatten_static
from freetree._core.registry import Flatten, FlattenWithKeys, Registry, Unflatten, check_class, check_functions
from freetree._core.rules import fields
from freetree._core.rules.dataclasses import declared_fields, init_only_stores
from freetree._core.rules.fields import is_namedtuple_class, is_structseq_class
from freetree._ffi import lib
from freetree._hole import HOLE_REGISTRATION
from freetree._native import Registration

__all__ = [
    "Flatten",
    "FlattenWithKeys",
    "Registration",
    "Unflatten",
    "add",
    "as_namedtuple",
    "by_fields",
    "by_functions",
    "check_class",
    "check_functions",
    "declared_fields",
    "flatten_static",
    "has_keys",
    "is_namedtuple_class",
    "is_structseq_class",
    "is_withdrawn",
    "owner_of",
    "remove",
    "unflatten_static",
]


def _owned(function: Callable[..., Any], owner: object) -> Callable[..., Any]:
    """The owner rides on a function, so it is published in the same atomic step and needs no table or lock."""
    if owner is None:
        return function
    carrier = partial(function)
    vars(carrier)["dialect_owner"] = owner
    return carrier


def owner_of(registration: Registration) -> Any:
    """The dialect's own object that a registration was made with, or None."""
    return vars(registration.unflatten).get("dialect_owner") if type(registration.unflatten) is partial else None


def by_functions(
    cls: type,
    flatten: Flatten[Any],
    unflatten: Unflatten[Any],
    flatten_with_keys: FlattenWithKeys[Any] | None = None,
    *,
    owner: object = None,
    **options: Any,
) -> Registration:
    """A custom node. _native.pyi has the options: `serialized_name`, `entries`, `derived`, `bad_result`, `shortcut`."""
    return Registration(cls, _native.CUSTOM, flatten, _owned(unflatten, owner), flatten_with_keys, **options)


def by_fields(
    cls: type,
    data: Sequence[str],
    static: Sequence[str],
    *,
    keywords: Sequence[str] | None = None,
    may_skip_call: bool = False,
    owner: object = None,
) -> Registration:
    """A node whose children and aux data are attributes, and which is rebuilt by `cls(**attributes)`.

    `keywords` are the constructor's names for them, if those are others.
    With `may_skip_call` they are set directly, if the constructor as it is now would do nothing else.
    """
    names = [sys.intern(str(name)) for name in (*data, *static)]
    if len(set(names)) != len(names):
        raise ValueError(f"each field of {show_class(cls)} can be listed only once, got {show(names)}")
    make = partial(
        fields.fields_registration, cls, data, static, unflatten=None if owner is None else _owned(cls, owner)
    )
    if may_skip_call and fields.constructor_hook(cls) is None and init_only_stores(cls, names):
        return make(declared=[field.name for field in dataclasses.fields(cls)], guarded=False)
    return make(init_names=names if keywords is None else keywords)


def as_namedtuple(cls: Any, *, owner: object = None, **options: Any) -> Registration:
    """A tuple with `_fields`, rebuilt by `cls(*children)`. The call is skipped only where nothing could tell."""
    stock = (
        str(getattr(cls.__new__, "__globals__", {}).get("__name__")).startswith("namedtuple_")
        and cls.__init__ is object.__init__
        and type(cls).__call__ is type.__call__
    )
    named = isinstance(cls._fields, tuple | list) and all(isinstance(name, str) for name in cls._fields)
    names = tuple(cls._fields) if named else ()
    return Registration(
        cls, _native.NAMEDTUPLE, None, _owned(cls, owner), fields=names, call_class=not stock, **options
    )


def has_keys(registration: Registration) -> bool:
    """Whether paths into such a node are better than flat indices."""
    return (
        registration.kind != _native.CUSTOM
        or registration.flatten_with_keys is not None
        or registration.entries
        or registration is HOLE_REGISTRATION
    )


def add(registry: Registry, registration: Registration, *, replace: bool = False) -> bool:
    """False, with nothing changed, if the class is built in or registered here already, even in the same way."""
    cls = registration.cls
    try:
        registry._add(registration, replace)
    except ValueError:
        if registry._find(cls) is registration or not (id(cls) in registry._builtins or registry._find(cls)):
            raise  # not the registry's refusal, but a listener's error
        return False
    return replace or registry._find(cls) in (registration, None)


def remove(registry: Registry, cls: type) -> Registration | None:
    """Take out this registry's own registration of `cls`. Of callers that race, one gets it."""
    while current := lib.ft_table_lookup(registry._table, id(cls)):
        found = registry._registrations.get(current)
        if registry._exchange(cls, current, 0) == current:
            return found
    return None


def is_withdrawn(flatten: object) -> bool:
    """Whether the bridge gave a library this function, for a class that has since been unregistered here."""
    native = getattr(flatten, "__self__", None)
    return isinstance(native, _native.Exporter) and bool(native.other_flatten.__self__.is_withdrawn())
