"""The functions and decorators that register classes."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, overload

from freetree._base.errors import show_class
from freetree._core.registry import Flatten, FlattenWithKeys, Registry, Unflatten, check_class, registry_or_default
from freetree._core.rules.dataclasses import dataclass_registration

T = TypeVar("T")

# One object each, so that registering a class twice gives equal registrations.
_call_flatten = operator.methodcaller("tree_flatten")
_call_flatten_with_keys = operator.methodcaller("tree_flatten_with_keys")


def register_pytree_node(
    cls: type[T],
    flatten: Flatten[T],
    unflatten: Unflatten[T],
    *,
    registry: Registry | None = None,
    flatten_with_keys: FlattenWithKeys[T] | None = None,
    subclasses: bool = False,
    replace: bool = False,
    serialized_name: str | None = None,
) -> None:
    """`Registry.register`, by default on the default registry.

    >>> from freetree import tree_leaves
    >>> class Box:
    ...     def __init__(self, value):
    ...         self.value = value
    >>> register_pytree_node(Box, lambda box: ([box.value], None), lambda _, children: Box(*children))
    >>> tree_leaves(Box([1, 2]))
    [1, 2]
    """
    registry_or_default(registry).register(
        cls,
        flatten,
        unflatten,
        flatten_with_keys=flatten_with_keys,
        subclasses=subclasses,
        replace=replace,
        serialized_name=serialized_name,
    )


def unregister_pytree_node(cls: type, *, registry: Registry | None = None) -> None:
    """`Registry.unregister`, by default on the default registry.

    >>> from freetree import default_registry
    >>> @register_static
    ... class Mode: ...
    >>> unregister_pytree_node(Mode)
    >>> default_registry.is_node(Mode)
    False
    """
    registry_or_default(registry).unregister(cls)


@overload
def register_pytree_node_class(cls: type[T], **options: Any) -> type[T]: ...
@overload
def register_pytree_node_class(cls: None = None, **options: Any) -> Callable[[type[T]], type[T]]: ...
def register_pytree_node_class(cls: Any = None, **options: Any) -> Any:
    """Register a class by its `tree_flatten` method and its `tree_unflatten` classmethod.

    A `tree_flatten_with_keys` method is used if there is one. The options are `register_pytree_node`'s.

    >>> from freetree import tree_map
    >>> @register_pytree_node_class
    ... class Box:
    ...     def __init__(self, value):
    ...         self.value = value
    ...     def tree_flatten(self):
    ...         return [self.value], None
    ...     @classmethod
    ...     def tree_unflatten(cls, aux, children):
    ...         return cls(*children)
    >>> tree_map(abs, Box(-1)).value
    1
    """
    if cls is None:
        return lambda cls: register_pytree_node_class(cls, **options)
    check_class(cls)
    if not (hasattr(cls, "tree_flatten") and hasattr(cls, "tree_unflatten")):
        raise TypeError(f"{show_class(cls)} needs a tree_flatten method and a tree_unflatten classmethod")
    keyed = _call_flatten_with_keys if hasattr(cls, "tree_flatten_with_keys") else None
    register_pytree_node(cls, _call_flatten, cls.tree_unflatten, **{"flatten_with_keys": keyed, **options})
    return cls


def flatten_static(value: T) -> tuple[tuple[()], T]:
    return (), value


def unflatten_static(value: T, children: object) -> T:
    return value


@overload
def register_static(cls: type[T], **options: Any) -> type[T]: ...
@overload
def register_static(cls: None = None, **options: Any) -> Callable[[type[T]], type[T]]: ...
def register_static(cls: Any = None, **options: Any) -> Any:
    """Make instances of `cls` part of the structure: nodes with no children, compared with `==`.

    The options are `register_pytree_node`'s.

    >>> from freetree import tree_leaves
    >>> @register_static
    ... class Activation(str): ...
    >>> tree_leaves([Activation("gelu"), 1.0])
    [1.0]
    """
    if cls is None:
        return lambda cls: register_static(cls, **options)
    register_pytree_node(cls, flatten_static, unflatten_static, **options)
    return cls


def register_dataclass(
    cls: type[T],
    data_fields: Iterable[str] | None = None,
    meta_fields: Iterable[str] | None = None,
    *,
    rebuild: Literal["fields", "init"] = "fields",
    registry: Registry | None = None,
    replace: bool = False,
    serialized_name: str | None = None,
) -> type[T]:
    """Make a dataclass or attrs class a node, whose children are `data_fields`; `meta_fields` are static.

    With neither list, the fields whose metadata has `static=True` or `pytree_node=False` are static. Any other
    class needs both lists. Rebuilding sets the fields and runs no constructor, unless `rebuild="init"`.

    >>> from dataclasses import dataclass, field
    >>> from freetree import tree_map
    >>> @register_dataclass
    ... @dataclass
    ... class Layer:
    ...     weight: float
    ...     name: str = field(metadata={"static": True})
    >>> tree_map(lambda x: x * 2, Layer(1.5, "dense"))
    Layer(weight=3.0, name='dense')
    """
    check_class(cls)
    registration = dataclass_registration(cls, data_fields, meta_fields, rebuild, serialized_name=serialized_name)
    registry_or_default(registry)._add(registration, replace)
    return cls
