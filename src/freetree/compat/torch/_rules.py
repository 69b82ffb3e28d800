"""A rule is a node type in torch's terms: its functions, its contexts and its serialised name.

The engine's Registration holds the rule's bound methods. So the rule is published by the same atomic step as the
registration, needs no table or lock of its own, and lives as long as any spec that was made with it.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._core.records import LEAF_RECORD
from freetree._core.rules import fields
from freetree._core.trees import below_the_root
from freetree._hole import HOLE_REGISTRATION
from freetree._native import Registration
from freetree.compat.torch._keys import GetAttrKey, from_native_key, to_native_key
from freetree.compat.torch._types import (
    Context,
    FromDumpableContextFn,
    KeyEntry,
    NodeDef,
    ToDumpableContextFn,
    is_namedtuple_class,
)


def _has_hooks(cls: type) -> bool:
    """Whether calling `cls` may run code that its author wrote."""
    return type(cls).__call__ is not type.__call__ or fields._constructor_hook(cls) is not None


def namedtuple_registration(cls: Any, rule: "Rule | None" = None) -> Registration:
    """torch calls a namedtuple's class. That is skipped where no code of the class's author would run."""
    return Registration(
        cls,
        _native.NAMEDTUPLE,
        None if rule is None else rule.flatten,  # never called for this kind
        fields=tuple(cls._fields),
        call_class=_has_hooks(cls),
        serialized_name=None if rule is None else rule.name,
        derived=rule is None,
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
        if is_namedtuple_class(cls):
            return namedtuple_registration(cls, self)
        keyed = None if self.node.flatten_with_keys_fn is None else self.flatten_with_keys
        functions = self.flatten, self.unflatten, keyed
        return Registration(
            cls, _native.CUSTOM, *functions, serialized_name=self.name, derived=derived, **self._shortcut()
        )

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

    def flatten_with_keys(self, obj: Any) -> tuple[list[tuple[Any, Any]], Any]:
        # torch throws away the keyed function's context, so libraries return anything there.
        pairs, _ = self.node.flatten_with_keys_fn(obj)  # type: ignore[misc]
        return [(to_native_key(key), child) for key, child in pairs], self.flatten(obj)[1]


def _only_sets_fields(cls: Any, names: tuple[str, ...]) -> bool:
    """Whether calling `cls` with these keywords would do nothing but set attributes of the same names."""
    new, code = cls.__new__, getattr(cls.__init__, "__code__", None)
    if code is None or new is not object.__new__ or _has_hooks(cls) or not dataclasses.is_dataclass(cls):
        return False
    parameters = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return {field.name for field in dataclasses.fields(cls)} == set(parameters) == set(names)


class DataclassRule(Rule):
    """Fields that hold None are no children, and the aux data is `(names present, names of None)`.

    Usually no field does, and the engine then reads and rebuilds the object without calling these methods.
    """

    def __init__(self, cls: type, fields: Iterable[str], name: str | None) -> None:
        super().__init__(NodeDef(cls, self._torch_flatten, self._torch_unflatten, self._torch_keys), name)
        self._cls, self._fields = cls, tuple(dict.fromkeys(fields))
        self._full = self._fields, ()

    def _shortcut(self) -> dict[str, Any]:
        if _only_sets_fields(self._cls, self._fields):
            declared = [field.name for field in dataclasses.fields(self._cls)]
            shortcut = fields.fields_registration(self._cls, self._fields, (), declared=declared)
        else:
            shortcut = fields.fields_registration(self._cls, self._fields, (), init_names=self._fields)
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
        return list(zip(map(_native.GetAttrKey, aux[0]), children, strict=True)), aux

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

    def __init__(self, registry: _native.RegistryCore, detail: Registration) -> None:
        keyed = self._torch_keys if has_keys(detail) else None
        super().__init__(NodeDef(detail.cls, self._torch_flatten, self._torch_unflatten, keyed), detail.serialized_name)
        self._registry, self._detail = registry, detail

    def to_aux(self, context: Context, arity: int) -> Any:
        return tuple(context) if self._detail.kind == _native.DATACLASS and type(context) is list else context

    def _open(self, obj: Any, keyed: bool) -> tuple[Any, Context]:
        arguments = self._registry, obj, below_the_root()
        children, spec = _native.flatten_with_path(*arguments, False) if keyed else _native.flatten(*arguments)
        return children, spec._record_at(0).aux

    def _torch_flatten(self, obj: Any) -> tuple[list[Any], Context]:
        return self._open(obj, keyed=False)

    def _torch_keys(self, obj: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        pairs, context = self._open(obj, keyed=True)
        return [(from_native_key(key), child) for (key,), child in pairs], context

    def _torch_unflatten(self, values: Iterable[Any], context: Context) -> Any:
        children = list(values)
        root = self._detail.kind, len(children), self._detail, self.to_aux(context, len(children))
        return _native.assemble(self._registry, [root] + [LEAF_RECORD] * len(children)).unflatten(children)


def has_keys(detail: Registration) -> bool:
    return detail.kind != _native.CUSTOM or detail.flatten_with_keys is not None or detail is HOLE_REGISTRATION


def own_rule(detail: Registration) -> Rule | None:
    """The rule that made a registration, if one did."""
    rule = getattr(detail.flatten, "__self__", None)
    return rule if isinstance(rule, Rule) else None
