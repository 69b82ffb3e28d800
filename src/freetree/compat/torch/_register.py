"""Registering node types, and the live views of what is registered."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from freetree._dialect import registrations, show, show_class
from freetree.compat.torch import _handlers
from freetree.compat.torch._installed import NO_SERIALIZED_TYPE_NAME_FOUND
from freetree.compat.torch._rules import DataclassRule, Rule
from freetree.compat.torch._treespec import TreeSpec, as_spec, registry, warn_deprecated
from freetree.compat.torch._types import (
    ConstantNode,
    FlattenFn,
    FlattenWithKeysFn,
    FromDumpableContextFn,
    MaybeFromStrFunc,
    NodeDef,
    ToDumpableContextFn,
    ToStrFunc,
    UnflattenFn,
)

V = TypeVar("V")


def _rule(
    cls: type,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    flatten_with_keys_fn: FlattenWithKeysFn | None = None,
) -> Rule:
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError(f"Both to_dumpable_context and from_dumpable_context must be given for {cls}, or neither")
    node = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    return Rule(node, serialized_type_name, to_dumpable_context, from_dumpable_context)


def _overwrite(rule: Rule) -> None:
    if not registry._add_rule(rule, replace=False):
        warnings.warn(f"{rule.node.type} is already registered as a pytree node; overwriting that", stacklevel=3)
        if not registry._add_rule(rule, replace=True):
            raise ValueError("the rule for all namedtuples cannot be replaced")


def register_pytree_node(
    cls: type,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    flatten_with_keys_fn: FlattenWithKeysFn | None = None,
) -> None:
    """Make `cls` a node: `flatten_fn(x)` returns `(children, context)`; `unflatten_fn(children, context)` undoes it.

    Key paths need `flatten_with_keys_fn`, which returns `([(key, child), ...], context)`. `treespec_dumps` needs
    `serialized_type_name`, and both dump functions if JSON cannot hold the context.

    >>> from freetree.compat.torch import tree_map
    >>> class Stack(list): ...
    >>> register_pytree_node(Stack, lambda stack: (list(stack), None), lambda items, _: Stack(items))
    >>> tree_map(abs, Stack([-1, 2]))
    [1, 2]
    """
    stored = serialized_type_name, to_dumpable_context, from_dumpable_context
    rule = _rule(cls, flatten_fn, unflatten_fn, *stored, flatten_with_keys_fn)
    if not registry._add_rule(rule, replace=False):
        raise ValueError(f"{cls} is already registered as a pytree node; register each type once")


def _private_register_pytree_node(cls: type, flatten_fn: FlattenFn, unflatten_fn: UnflattenFn, **options: Any) -> None:
    """`register_pytree_node`, except that it overwrites with a warning."""
    _overwrite(_rule(cls, flatten_fn, unflatten_fn, **options))


def _register_pytree_node(
    cls: type,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    to_str_fn: ToStrFunc | None = None,
    maybe_from_str_fn: MaybeFromStrFunc | None = None,
    **options: Any,
) -> None:
    """Deprecated: use `register_pytree_node`."""
    warn_deprecated("_register_pytree_node", "register_pytree_node")
    if to_str_fn is not None or maybe_from_str_fn is not None:
        warn_deprecated("passing to_str_fn or maybe_from_str_fn", "to_dumpable_context and from_dumpable_context")
    _overwrite(_rule(cls, flatten_fn, unflatten_fn, **options))


def _register_namedtuple(cls: type, *, serialized_type_name: str) -> None:
    """Give a namedtuple class the name that `treespec_dumps` writes."""
    functions = _handlers._namedtuple_flatten, _handlers._namedtuple_unflatten, _handlers._namedtuple_flatten_with_keys
    _overwrite(Rule(NodeDef(cls, *functions), serialized_type_name))


def _deregister_pytree_node(cls: type) -> None:
    """Undo a registration that was made through this module."""
    if not (registrations.remove(registry, cls) if isinstance(cls, type) else registry._inert.pop(cls, None)):
        raise KeyError(f"{cls} was not registered through freetree.compat.torch")


def _field_names(cls: type, given: Iterable[str] | None, dropped: Iterable[str]) -> list[str]:
    if isinstance(given, str) or isinstance(dropped, str):
        raise ValueError("field_names and drop_field_names must be lists of names, not a string")
    if not dataclasses.is_dataclass(cls):
        if given is None:
            raise ValueError(f"field_names must be specified for {show_class(cls)}, which is not a dataclass")
        return list(given)
    unwanted = set(dropped)
    wanted = [field.name for field in dataclasses.fields(cls) if field.init and field.name not in unwanted]
    names = wanted if given is None else list(given)
    if set(names) != set(wanted):
        raise ValueError(
            f"field_names must list each field of {show_class(cls)} that its constructor takes and that is not in "
            f"drop_field_names; missing: {show([name for name in wanted if name not in names])}, "
            f"unexpected: {show([name for name in names if name not in wanted])}"
        )
    return names


def register_dataclass(
    cls: type,
    *,
    field_names: Iterable[str] | None = None,
    drop_field_names: Iterable[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a dataclass a node whose children are the fields that do not hold None. It is rebuilt by calling it.

    Dropped fields get their defaults again. Any other class can be registered by listing its `field_names`.

    >>> from freetree.compat.torch import tree_flatten
    >>> @dataclasses.dataclass
    ... class Linear:
    ...     weight: float
    ...     bias: float | None = None
    >>> register_dataclass(Linear)
    >>> tree_flatten(Linear(2.0))
    ([2.0], TreeSpec(Linear, [['weight'], ['bias']], [*]))
    """
    registrations.check_class(cls)
    _overwrite(DataclassRule(cls, _field_names(cls, field_names, drop_field_names or ()), serialized_type_name))


def _flatten_constant(value: object) -> tuple[list[Any], ConstantNode[Any]]:
    return [], ConstantNode(value)


def register_constant(cls: type) -> None:
    """Make `cls` a node with no children, whose instances become part of the spec. It must define `==` and a hash.

    >>> from freetree.compat.torch import tree_flatten
    >>> class Mode(str): ...
    >>> register_constant(Mode)
    >>> tree_flatten(Mode("train"))
    ([], TreeSpec(Mode, ConstantNode(value='train'), []))
    """
    equal: object = cls.__eq__
    if equal is object.__eq__:
        raise TypeError(f"register_constant needs a non-default `__eq__`, which {cls} lacks; specs compare by it")
    if cls.__hash__ is None:
        raise TypeError(f"register_constant needs a non-default `__hash__`, but {cls} is unhashable")
    node = NodeDef(cls, _flatten_constant, lambda _, context: context.value, _flatten_constant)
    _overwrite(Rule(node, constant=True))


def is_constant_class(cls: object) -> bool:
    """Whether `cls` was passed to `register_constant`.

    >>> is_constant_class(int)
    False
    """
    rule = registry._rule_for(cls) if isinstance(cls, type) else None
    return rule is not None and rule.constant


def _is_constant_holder(spec: TreeSpec) -> bool:
    return isinstance(spec.context, ConstantNode) or is_constant_class(spec.type)


def _retrieve_constant(spec: TreeSpec) -> Any:
    if not _is_constant_holder(spec):
        raise AssertionError("the spec is not that of a registered constant")
    return as_spec(spec).unflatten(())


class _View(Mapping[Any, V]):
    """A mapping that asks the registry each time. `find` returns None for a missing key."""

    def __init__(self, keys: Callable[[], Iterable[Any]], find: Callable[[Any], V | None]) -> None:
        self._keys, self._find = keys, find

    def __getitem__(self, key: Any) -> V:
        if (value := self._find(key)) is None:
            raise KeyError(key)
        return value

    def copy(self) -> dict[Any, V]:
        return {key: value for key in self._keys() if (value := self._find(key)) is not None}

    def __iter__(self) -> Iterator[Any]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    # From one copy, so that a type that another thread removes meanwhile cannot raise KeyError.
    def items(self) -> Any:
        return self.copy().items()

    def values(self) -> Any:
        return self.copy().values()

    def __repr__(self) -> str:
        return repr(self.copy())

    def __setitem__(self, key: Any, value: V) -> None:
        raise TypeError("this is a read-only view of the registry; call register_pytree_node")

    def __delitem__(self, key: Any) -> None:
        raise TypeError("this is a read-only view of the registry; call _deregister_pytree_node")


class _SerializeNodeDef(NamedTuple):
    typ: Any
    serialized_type_name: str
    to_dumpable_context: ToDumpableContextFn | None
    from_dumpable_context: FromDumpableContextFn | None


def _node_def(cls: object) -> NodeDef | None:
    rule = registry._rule_for(cls)
    return None if rule is None else rule.node


def _serialize_def(cls: object) -> _SerializeNodeDef | None:
    if (rule := registry._rule_for(cls)) is None:
        return None
    return _SerializeNodeDef(cls, rule.name or NO_SERIALIZED_TYPE_NAME_FOUND, rule.dump, rule.load)


SUPPORTED_NODES: Mapping[Any, NodeDef] = _View(registry._types, _node_def)
SUPPORTED_SERIALIZED_TYPES: Mapping[Any, _SerializeNodeDef] = _View(registry._types, _serialize_def)
