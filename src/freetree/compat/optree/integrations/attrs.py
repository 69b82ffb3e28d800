"""attrs, whose decorators also register the class, and whose fields may be metadata."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform, overload

import attrs as _attrs
from attrs import (
    NOTHING,
    Attribute,
    Factory,
    asdict,
    astuple,
    cmp_using,
    converters,
    evolve,
    exceptions,
    fields,
    fields_dict,
    filters,
    has,
    resolve_types,
    setters,
    validate,
    validators,
)

from freetree.compat.optree._fields import (
    as_register_node,
    checked_namespace,
    field_metadata,
    register_fields,
    register_or_decorate,
)
from freetree.compat.optree.accessors import FieldEntry
from freetree.compat.optree.registry import apply_or_decorate

__all__ = [
    "NOTHING", "Attribute", "AttrsEntry", "Factory", "asdict", "astuple", "cmp_using", "converters", "define", "evolve",
    "exceptions", "field", "fields", "fields_dict", "filters", "frozen", "has", "make_class", "mutable",
    "register_node", "resolve_types", "setters", "validate", "validators",
]  # fmt: skip

C = TypeVar("C", bound=type)


class AttrsEntry(FieldEntry):
    """A step into an attrs class.

    >>> from freetree.compat.optree import PyTreeKind
    >>> AttrsEntry(0, _attrs.make_class("Layer", ["weight"]), PyTreeKind.CUSTOM).codify("x")
    'x.weight'
    """

    __slots__ = ()
    RECORD = "__optree_attrs_fields__"
    _MARK, _MADE_BY = "__attrs_attrs__", "an attrs class; decorate it with @attrs.define"


def field(**kwargs: Any) -> Any:
    """`attrs.field`. With `pytree_node=False` the field is metadata, and not a child.

    >>> field(pytree_node=False).metadata
    {'pytree_node': False}
    """
    given = kwargs.pop("metadata", None), kwargs.pop("pytree_node", None), kwargs.get("init", True)
    return _attrs.field(metadata=field_metadata(*given), **kwargs)


@as_register_node
def register_node(cls: Any = None, /, *, namespace: str | None = None) -> Any:
    """Register a class that is an attrs class already. It is rebuilt by calling it with its fields as keywords.

    >>> from freetree.compat.optree import tree_leaves
    >>> Box = register_node(_attrs.make_class("Box", ["item"]), namespace="boxes")
    >>> tree_leaves(Box(1), namespace="boxes")
    [1]
    """
    return register_or_decorate(AttrsEntry, cls, namespace)


@overload
def define(cls: None = None, /, *, namespace: str, **kwargs: Any) -> Callable[[C], C]: ...
@overload
def define(cls: C, /, *, namespace: str, **kwargs: Any) -> C: ...
@dataclass_transform(field_specifiers=(field,))
def define(cls: Any = None, /, *, namespace: str, **kwargs: Any) -> Any:
    """`attrs.define`, and then `register_node`.

    >>> from freetree.compat.optree import tree_map
    >>> @define(namespace="layers")
    ... class Layer:
    ...     weight: float
    ...     name: str = field(pytree_node=False)
    >>> tree_map(abs, Layer(-1.5, "dense"), namespace="layers")
    Layer(weight=1.5, name='dense')
    """
    home = checked_namespace(namespace)
    return apply_or_decorate(
        lambda cls, home: register_fields(AttrsEntry, _attrs.define(cls, **kwargs), home), cls, home
    )


mutable = define


@overload
def frozen(cls: None = None, /, *, namespace: str, **kwargs: Any) -> Callable[[C], C]: ...
@overload
def frozen(cls: C, /, *, namespace: str, **kwargs: Any) -> C: ...
@dataclass_transform(field_specifiers=(field,), frozen_default=True)
def frozen(cls: Any = None, /, *, namespace: str, **kwargs: Any) -> Any:
    """`define` for a class whose instances cannot be changed.

    >>> @frozen(namespace="layers")
    ... class Scale:
    ...     factor: float
    >>> len({Scale(2.0), Scale(2.0)})
    1
    """
    return define(cls, namespace=namespace, **{"frozen": True, "on_setattr": None, **kwargs})


def make_class(name: str, attrs: Any, /, *, namespace: str, **kwargs: Any) -> type:
    """`attrs.make_class`, and then `register_node`.

    >>> from freetree.compat.optree import tree_leaves
    >>> tree_leaves(make_class("Pair", ["a", "b"], namespace="pairs")(1, 2), namespace="pairs")
    [1, 2]
    """
    cls = _attrs.make_class(name, attrs, **kwargs)
    cls.__module__ = sys._getframe(1).f_globals.get("__name__", "__main__")
    return register_node(cls, namespace=checked_namespace(namespace))
