"""The standard `dataclasses`, whose decorator also registers the class, and whose fields may be metadata."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import (
    KW_ONLY,
    MISSING,
    Field,
    FrozenInstanceError,
    InitVar,
    asdict,
    astuple,
    fields,
    is_dataclass,
    replace,
)
from typing import Any, TypeVar, dataclass_transform, overload

from freetree._dialect import registrations
from freetree.compat.optree._fields import (
    as_register_node,
    check_unregistered,
    checked_namespace,
    field_metadata,
    register_fields,
    register_or_decorate,
)
from freetree.compat.optree._namespaces import GLOBAL_NAMESPACE
from freetree.compat.optree.accessors import DataclassEntry

__all__ = [
    "KW_ONLY", "MISSING", "DataclassEntry", "Field", "FrozenInstanceError", "InitVar", "asdict", "astuple", "dataclass",
    "field", "fields", "is_dataclass", "make_dataclass", "register_node", "replace",
]  # fmt: skip

C = TypeVar("C", bound=type)


def field(
    *,
    default: Any = MISSING,
    default_factory: Any = MISSING,
    init: bool = True,
    repr: bool = True,
    hash: bool | None = None,
    compare: bool = True,
    metadata: Mapping[Any, Any] | None = None,
    kw_only: Any = MISSING,
    doc: str | None = None,
    pytree_node: bool | None = None,
) -> Any:
    """`dataclasses.field`. With `pytree_node=False` the field is metadata, and not a child.

    >>> field(pytree_node=False).metadata["pytree_node"]
    False
    """
    options: dict[str, Any] = {"init": init, "repr": repr, "hash": hash, "compare": compare, "kw_only": kw_only}
    if doc is not None:  # Python has it from 3.14
        options["doc"] = doc
    metadata = field_metadata(metadata, pytree_node, init)
    return dataclasses.field(default=default, default_factory=default_factory, metadata=metadata, **options)


@as_register_node
def register_node(cls: Any = None, /, *, namespace: str | None = None) -> Any:
    """Register a class that is a dataclass already. It is rebuilt by calling it with its fields as keywords.

    >>> from freetree.compat.optree import tree_structure
    >>> Box = register_node(dataclasses.make_dataclass("Box", ["item"]), namespace="boxes")
    >>> tree_structure(Box(1), namespace="boxes")
    PyTreeSpec(CustomTreeNode(Box[()], [*]), namespace='boxes')
    """
    return register_or_decorate(DataclassEntry, cls, namespace)


@overload
def dataclass(cls: None = None, /, *, namespace: str, **options: bool) -> Callable[[C], C]: ...
@overload
def dataclass(cls: C, /, *, namespace: str, **options: bool) -> C: ...
@dataclass_transform(field_specifiers=(field,))  # type: ignore[misc]
def dataclass(
    cls: Any = None,
    /,
    *,
    init: bool = True,
    repr: bool = True,
    eq: bool = True,
    order: bool = False,
    unsafe_hash: bool = False,
    frozen: bool = False,
    match_args: bool = True,
    kw_only: bool = False,
    slots: bool = False,
    weakref_slot: bool = False,
    namespace: str,
) -> Any:
    """`dataclasses.dataclass`, and then `register_node`.

    >>> from freetree.compat.optree import tree_map
    >>> @dataclass(namespace="layers")
    ... class Layer:
    ...     weight: float
    ...     name: str = field(pytree_node=False)
    >>> tree_map(abs, Layer(-1.5, "dense"), namespace="layers")
    Layer(weight=1.5, name='dense')
    """
    define = dataclasses.dataclass(
        init=init, repr=repr, eq=eq, order=order, unsafe_hash=unsafe_hash, frozen=frozen, match_args=match_args,
        kw_only=kw_only, slots=slots, weakref_slot=weakref_slot,
    )  # fmt: skip

    def decorate(cls: Any) -> Any:
        registrations.check_class(cls)
        check_unregistered(cls, DataclassEntry)
        home = checked_namespace(namespace)
        return register_fields(DataclassEntry, define(cls), home)

    return decorate if cls is None else decorate(cls)


def make_dataclass(
    cls_name: str,
    fields: Iterable[Any],
    *,
    bases: tuple[type, ...] = (),
    ns: Any = None,
    init: bool = True,
    repr: bool = True,
    eq: bool = True,
    order: bool = False,
    unsafe_hash: bool = False,
    frozen: bool = False,
    match_args: bool = True,
    kw_only: bool = False,
    slots: bool = False,
    weakref_slot: bool = False,
    module: str | None = None,
    decorator: Callable[..., Any] = dataclasses.dataclass,
    namespace: Any,
) -> type:
    """`dataclasses.make_dataclass`, and then `register_node`. The standard function's `namespace` is called `ns`.

    >>> from freetree.compat.optree import tree_leaves
    >>> tree_leaves(make_dataclass("Pair", ["a", "b"], namespace="pairs")(1, 2), namespace="pairs")
    [1, 2]
    """
    if isinstance(namespace, dict | None) and (isinstance(ns, str) or ns is GLOBAL_NAMESPACE):
        ns, namespace = namespace, ns  # a caller that keeps the standard function's meaning
    home = checked_namespace(namespace)
    options: dict[str, Any] = {} if decorator in (dataclasses.dataclass, dataclass) else {"decorator": decorator}
    cls = dataclasses.make_dataclass(
        cls_name, fields, bases=bases, namespace=ns, init=init, repr=repr, eq=eq, order=order, unsafe_hash=unsafe_hash,
        frozen=frozen, match_args=match_args, kw_only=kw_only, slots=slots, weakref_slot=weakref_slot, **options,
    )  # fmt: skip
    cls.__module__ = module or sys._getframe(1).f_globals.get("__name__", "__main__")
    return register_fields(DataclassEntry, cls, home)
