"""A rule is a node type in torch's terms: its functions, its contexts and its serialised name.

Each is the owner of its registration, and so lives as long as any spec that was made with it.
"""

from collections.abc import Iterable
from typing import Any

import freetree
from freetree._dialect import Node, NodeKind, close_level, open_level, registrations, show, show_class
from freetree._dialect.registrations import Registration
from freetree.compat.torch._keys import KEYS, GetAttrKey, to_native_key
from freetree.compat.torch._types import (
    Context,
    FromDumpableContextFn,
    KeyEntry,
    NodeDef,
    ToDumpableContextFn,
    is_namedtuple_class,
)


class Rule:
    """A type with the functions that it was registered with. The engine's aux data is its context."""

    def __init__(
        self,
        node: NodeDef,
        name: str | None = None,
        dump: ToDumpableContextFn | None = None,
        load: FromDumpableContextFn | None = None,
        *,
        constant: bool = False,
    ) -> None:
        self.node, self.name, self.dump, self.load, self.constant = node, name, dump, load, constant
        self._flatten_fn, self._unflatten_fn = node.flatten_fn, node.unflatten_fn

    def registration(self, *, derived: bool = False) -> Registration:
        cls = self.node.type
        if is_namedtuple_class(cls):  # torch never calls the functions of one
            return registrations.as_namedtuple(cls, owner=self, serialized_name=self.name)
        keyed = None if self.node.flatten_with_keys_fn is None else self.flatten_with_keys
        options = {"serialized_name": self.name, "derived": derived, **self._shortcut()}
        return registrations.by_functions(cls, self.flatten, self.unflatten, keyed, owner=self, **options)

    def _shortcut(self) -> dict[str, Any]:
        return {}

    def to_context(self, aux: Any) -> Context:
        return aux

    def to_aux(self, context: Context, arity: int) -> Any:
        return context

    def flatten(self, obj: Any) -> tuple[Iterable[Any], Any]:
        children, context = self._flatten_fn(obj)  # any pair will do
        return children, context

    def unflatten(self, aux: Any, children: tuple[Any, ...]) -> Any:
        return self._unflatten_fn([*children], aux)

    def flatten_with_keys(self, obj: Any) -> tuple[Iterable[tuple[Any, Any]], Any]:
        # torch throws away the keyed function's context, so libraries return anything there.
        pairs, _ = self.node.flatten_with_keys_fn(obj)  # type: ignore[misc]
        return ((to_native_key(key), child) for key, child in pairs), self.flatten(obj)[1]


class DataclassRule(Rule):
    """Fields that hold None are no children, and the aux data is `(names present, names of None)`.

    Usually no field does, and the engine then reads and rebuilds the object without calling these methods.
    """

    def __init__(self, cls: type, fields: Iterable[str], name: str | None) -> None:
        super().__init__(NodeDef(cls, self._torch_flatten, self._torch_unflatten, self._torch_keys), name)
        self._cls, self._fields = cls, tuple(dict.fromkeys(fields))
        self._full = self._fields, ()

    def _shortcut(self) -> dict[str, Any]:
        shortcut = registrations.by_fields(self._cls, self._fields, (), may_skip_call=True)
        return {"shortcut": shortcut, "shortcut_aux": self._full}

    def to_context(self, aux: Any) -> Context:
        return [list(names) for names in aux]

    def to_aux(self, context: Context, arity: int) -> Any:
        match context:
            case [[*present], [*absent]] if len(present) == arity and all(isinstance(n, str) for n in present + absent):
                aux = tuple(present), tuple(absent)
                return self._full if aux == self._full else aux
        raise ValueError(
            f"the context of {show_class(self._cls)} must be [[a name for each of its {arity} children], "
            f"[names of fields that hold None]], got {show(context)}"
        )

    def flatten(self, obj: Any) -> tuple[Iterable[Any], Any]:
        children, present, absent = [], [], []
        for name in self._fields:
            if (value := getattr(obj, name)) is None:
                absent.append(name)
            else:
                present.append(name)
                children.append(value)
        return children, (tuple(present), tuple(absent)) if absent else self._full

    def unflatten(self, aux: Any, children: Iterable[Any]) -> Any:
        present, absent = aux
        arguments = dict.fromkeys(absent)
        arguments.update(zip(present, children, strict=True))
        return self._cls(**arguments)

    def flatten_with_keys(self, obj: Any) -> tuple[list[tuple[Any, Any]], Any]:
        children, aux = self.flatten(obj)
        return list(zip(map(freetree.GetAttrKey, aux[0]), children, strict=True)), aux

    def _torch_flatten(self, obj: Any) -> tuple[list[Any], Context]:
        children, aux = self.flatten(obj)
        return list(children), self.to_context(aux)

    def _torch_unflatten(self, values: Iterable[Any], context: Context) -> Any:
        return self.unflatten(context, values)

    def _torch_keys(self, obj: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        children, context = self._torch_flatten(obj)
        return list(zip(map(GetAttrKey, context[0]), children, strict=True)), context


class NativeRule(Rule):
    """The rule for a class that was registered through freetree's own interface."""

    def __init__(self, registry: freetree.Registry, detail: Registration) -> None:
        keyed = self._torch_keys if registrations.has_keys(detail) else None
        super().__init__(NodeDef(detail.cls, self._torch_flatten, self._torch_unflatten, keyed), detail.serialized_name)
        self._registry, self._detail = registry, detail

    def to_aux(self, context: Context, arity: int) -> Any:
        return tuple(context) if self._detail.kind == NodeKind.DATACLASS and type(context) is list else context

    def _torch_flatten(self, obj: Any) -> tuple[list[Any], Context]:
        opened = open_level(self._registry, obj)
        return opened.children, opened.node.aux

    def _torch_keys(self, obj: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        opened = open_level(self._registry, obj, keyed=True)
        return list(zip(map(KEYS.key, opened.keys), opened.children, strict=True)), opened.node.aux

    def _torch_unflatten(self, values: Iterable[Any], context: Context) -> Any:
        children = list(values)
        node = Node(self._detail.kind, len(children), self._detail, self.to_aux(context, len(children)))
        return close_level(self._registry, node, children)


def own_rule(registration: Registration) -> Rule | None:
    """The rule that made a registration, if one did."""
    rule = registrations.owner_of(registration)
    return rule if isinstance(rule, Rule) else None
