"""The functions and decorators that register classes in the dialect's registry."""

import dataclasses
from collections.abc import Sequence
from operator import methodcaller
from typing import Any, TypeVar

from freetree._dialect import show
from freetree._dialect.registrations import Flatten, FlattenWithKeys, Unflatten, flatten_static, unflatten_static
from freetree.compat.jax._registry import WithoutKeys, registry

T = TypeVar("T")
Class = TypeVar("Class", bound=type[Any])


def register_pytree_node(
    nodetype: type[T],
    flatten_func: Flatten[T],
    unflatten_func: Unflatten[T],
    flatten_with_keys_func: FlattenWithKeys[T] | None = None,
) -> None:
    """Make a class a node: `flatten_func(x)` returns `(children, aux)`, `unflatten_func(aux, children)` undoes it.

    >>> from freetree.compat.jax import tree
    >>> class Stack(list): ...
    >>> register_pytree_node(Stack, lambda stack: (stack, None), lambda _, children: Stack(children))
    >>> tree.flatten(Stack([1, 2]))
    ([1, 2], PyTreeDef(CustomNode(Stack[None], [*, *])))
    """
    registry.register_node(nodetype, flatten_func, unflatten_func, flatten_with_keys_func)


def register_pytree_with_keys(
    nodetype: type[T],
    flatten_with_keys: FlattenWithKeys[T],
    unflatten_func: Unflatten[T],
    flatten_func: Flatten[T] | None = None,
) -> None:
    """Make a class a node with paths: `flatten_with_keys(x)` returns `([(key, child), ...], aux)`.

    `flatten_func`, if given, is a quicker way to the same children.

    >>> from freetree.compat.jax import tree
    >>> class Cell(list): ...
    >>> register_pytree_with_keys(Cell, lambda cell: ([("top", cell[0])], None), lambda _, children: Cell(children))
    >>> tree.leaves_with_path(Cell([7]))
    [(('top',), 7)]
    """
    flatten = flatten_func or WithoutKeys(flatten_with_keys)
    registry.register_node(nodetype, flatten, unflatten_func, flatten_with_keys)


def register_pytree_node_class(cls: Class) -> Class:
    """Register a class by its `tree_flatten` method and its `tree_unflatten` classmethod.

    >>> from freetree.compat.jax import tree
    >>> @register_pytree_node_class
    ... class Stack(list):
    ...     def tree_flatten(self):
    ...         return self, None
    ...     @classmethod
    ...     def tree_unflatten(cls, aux, children):
    ...         return cls(children)
    >>> tree.map(abs, Stack([-1]))
    [1]
    """
    register_pytree_node(cls, methodcaller("tree_flatten"), cls.tree_unflatten)
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    """Register a class by `tree_flatten_with_keys`, `tree_unflatten` and, if it has one, `tree_flatten`.

    >>> from freetree.compat.jax import tree
    >>> @register_pytree_with_keys_class
    ... class Cell(list):
    ...     def tree_flatten_with_keys(self):
    ...         return [("top", self[0])], None
    ...     @classmethod
    ...     def tree_unflatten(cls, aux, children):
    ...         return cls(children)
    >>> tree.leaves_with_path(Cell([7]))
    [(('top',), 7)]
    """
    flatten = methodcaller("tree_flatten") if hasattr(cls, "tree_flatten") else None
    register_pytree_with_keys(cls, methodcaller("tree_flatten_with_keys"), cls.tree_unflatten, flatten)
    return cls


def register_static(cls: Class) -> Class:
    """Make instances of a class part of the structure: nodes with no children, compared with `==`.

    >>> from freetree.compat.jax import tree
    >>> @register_static
    ... class Activation(str): ...
    >>> tree.flatten([Activation("gelu"), 1.0])
    ([1.0], PyTreeDef([CustomNode(Activation[gelu], []), *]))
    """
    register_pytree_node(cls, flatten_static, unflatten_static)
    return cls


def static(**kwargs: Any) -> Any:
    """A `dataclasses.field` that `register_dataclass` takes for a meta field.

    >>> static(default="gelu", metadata={"unit": None}).metadata
    mappingproxy({'static': True, 'unit': None})
    """
    kwargs["metadata"] = {"static": True, **(kwargs.get("metadata") or {})}
    return dataclasses.field(**kwargs)


def _check_listed_fields(cls: Any, listed: set[str], drop_fields: Sequence[str]) -> None:
    keywords = {field.name for field in dataclasses.fields(cls) if field.init and field.name not in drop_fields}
    problems = [
        f" {label} fields: {names}. {advice}"
        for label, names, advice in [
            ("Missing", keywords - listed, "List them, or put them in drop_fields."),
            ("Unexpected", listed - keywords, "Leave them out; a field with init=False belongs in drop_fields."),
        ]
        if names
    ]
    if problems:
        raise ValueError(f"data_fields and meta_fields must be the init=True fields of {show(cls)}.{''.join(problems)}")


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Make a class a node whose children are `data_fields`, and whose aux data is the values of `meta_fields`.

    A dataclass needs neither list: fields with `static` metadata are meta, and those in `drop_fields` are left
    out. Rebuilding calls the class with the fields as keywords.

    >>> from freetree.compat.jax import tree
    >>> @register_dataclass
    ... @dataclasses.dataclass
    ... class Layer:
    ...     weight: float
    ...     name: str = static()
    >>> tree.flatten(Layer(1.5, "dense"))
    ([1.5], PyTreeDef(CustomNode(Layer[('dense',)], [*])))
    """
    is_dataclass = dataclasses.is_dataclass(nodetype)
    if data_fields is None and meta_fields is None:
        if not is_dataclass:
            raise TypeError(f"data_fields and meta_fields are required, because {show(nodetype)} is not a dataclass")
        kept = [field for field in dataclasses.fields(nodetype) if field.name not in drop_fields]
        data = [field.name for field in kept if not field.metadata.get("static")]
        meta = [field.name for field in kept if field.metadata.get("static")]
    elif data_fields is None or meta_fields is None:
        raise TypeError("data_fields and meta_fields must both be specified, or neither; pass [] for an empty one")
    else:
        data, meta = list(data_fields), list(meta_fields)
    if is_dataclass:
        _check_listed_fields(nodetype, {*data, *meta}, drop_fields)
    if both := set(data).intersection(meta):
        raise ValueError(f"data_fields and meta_fields must not overlap. Overlapping fields: {both}.")
    registry.register_dataclass_node(nodetype, data, meta)
    return nodetype
