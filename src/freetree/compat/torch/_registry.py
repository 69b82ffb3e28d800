"""The dialect's kind of registry, and the translation between the engine's records and torch's node types."""

from collections import OrderedDict, defaultdict, deque, namedtuple
from typing import Any, Self

from freetree import _native
from freetree._base.errors import show, show_class
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, LEAF_RECORD, Record, node_class
from freetree._core.registry import Registry
from freetree._core.rules import fields
from freetree._core.treedef import TreeDef
from freetree._native import KeyOrder, Registration
from freetree.compat.torch._handlers import BUILTIN_NODES
from freetree.compat.torch._installed import resolve_with_torch, torch_rule, torch_type_named, torch_types
from freetree.compat.torch._rules import NativeRule, Rule, namedtuple_registration, own_rule
from freetree.compat.torch._types import Context, is_namedtuple_class

_CLASSES = tuple, list, dict, OrderedDict, defaultdict, deque
_KINDS = {id(cls): kind for kind, cls in BUILTIN_CLASSES.items() if cls in _CLASSES}
BUILTIN_RULES = {id(node.type): Rule(node, f"{node.type.__module__}.{node.type.__name__}") for node in BUILTIN_NODES}


class TorchRegistry(Registry):
    """None and structseqs are leaves, dicts keep their order, and torch's own registrations show through."""

    __module__ = "freetree.compat.torch"
    _peers = ()  # torch's nodes are nodes here, and JAX's are silently leaves in torch
    _epoch: object  # replaced after every change
    _inert: dict[Any, Rule]  # torch also lets one register what is no class, and so matches no object

    @classmethod
    def _for(cls, spec_type: type[TreeDef]) -> Self:
        self = cls._create(None, "freetree.compat.torch", _CLASSES, _native.ORDER_INSERTION, treedef_type=spec_type)
        self._epoch, self._inert = object(), {}
        self.add_resolver(resolve_with_torch)
        return self

    def __reduce__(self) -> str:
        return "registry"

    def _resolve_tuple(self, cls: type) -> Registration | None:
        return namedtuple_registration(cls) if fields.is_namedtuple_class(cls) else None

    def _exchange(self, cls: type, expected: int, desired: int) -> int:
        try:
            return super()._exchange(cls, expected, desired)
        finally:
            self._epoch = object()

    def _add_rule(self, rule: Rule, *, replace: bool) -> bool:
        """False if the type has a rule already, and that stays."""
        cls = rule.node.type
        if cls is namedtuple:
            return False
        if not isinstance(cls, type):
            if replace:
                self._inert[cls] = rule
            return self._inert.setdefault(cls, rule) is rule
        registration = rule.registration()
        try:
            self._add(registration, replace)
        except ValueError:
            return False
        return True

    def _rule_of(self, detail: Registration) -> Rule:
        return own_rule(detail) or NativeRule(self, detail)

    def _rule_for(self, cls: object) -> Rule | None:
        """The current rule for a node type. A namedtuple class has one only if it was registered."""
        if not isinstance(cls, type):
            return BUILTIN_RULES.get(id(cls)) or self._inert.get(cls)
        if (detail := self._find(cls)) is None:
            if id(cls) in BUILTIN_RULES:
                return BUILTIN_RULES[id(cls)]
            if is_namedtuple_class(cls):
                return torch_rule(cls)
            detail = self._registration_of(cls)
        return None if detail is None else self._rule_of(detail)

    def _types(self) -> list[Any]:
        builtins = [node.type for node in BUILTIN_NODES]
        return list(dict.fromkeys([*builtins, *torch_types(), *self.snapshot(), *self._inert.copy()]))

    def _type_named(self, name: str) -> Any:
        """The type that was last given this serialised name, or None."""
        named = [detail.cls for detail in self._own() if detail.serialized_name == name]
        builtin = [rule.node.type for rule in BUILTIN_RULES.values() if rule.name == name]
        return (builtin + named)[-1] if builtin or named else torch_type_named(name)

    def _context_of(self, record: Record) -> Context:
        kind, _, detail, aux = record
        if kind in DICT_KINDS:
            return [aux, list(detail.keys)] if kind == _native.DEFAULT_DICT else list(detail.keys)
        if kind == _native.NAMEDTUPLE:
            return detail.cls
        rule = own_rule(detail) if kind == _native.CUSTOM else None
        return aux if rule is None else rule.to_context(aux)

    def _record_for(self, cls: Any, context: Context, arity: int) -> Record:
        """The inverse of `type_of` and `_context_of`. What this does not check, `_native.assemble` does."""
        if cls is None:
            if context is not None or arity:
                raise ValueError("a leaf has neither a context nor children")
            return LEAF_RECORD
        if cls is namedtuple:
            if not is_namedtuple_class(context) or len(context._fields) != arity:
                raise ValueError(
                    f"a namedtuple's context must be its class, with a field for each child; got {show(context)}"
                )
            cls, context = context, None
        kind = _KINDS.get(id(cls))
        if kind is not None and self._find(cls) is None:
            return _dict_record(kind, context, arity) if kind in DICT_KINDS else Record(kind, arity, None, context)
        detail = self._registration_of(cls) if isinstance(cls, type) else None
        if detail is None:
            name = show_class(cls) if isinstance(cls, type) else show(cls)
            raise ValueError(f"{name} is not a node type; register it before making a spec of it")
        if detail.kind == _native.NAMEDTUPLE:  # its registered functions, and so their context, play no part
            return Record(detail.kind, arity, detail, None)
        return Record(detail.kind, arity, detail, self._rule_of(detail).to_aux(context, arity))


def _dict_record(kind: int, context: Context, arity: int) -> Record:
    factory, keys = None, context
    if kind == _native.DEFAULT_DICT:
        if not isinstance(context, list | tuple) or len(context) != 2:
            raise ValueError(f"a defaultdict's context must be [default factory, keys], got {show(context)}")
        factory, keys = context
    keys = tuple(keys)
    if len(keys) != arity or len(set(keys)) != arity:
        raise ValueError(f"a dict with {arity} children needs as many distinct keys, got {show(list(keys))}")
    return Record(kind, arity, KeyOrder(keys), factory)


def type_of(record: Record) -> Any:
    """What torch calls the type of a node."""
    if record.kind == _native.LEAF:
        return None
    return namedtuple if record.kind == _native.NAMEDTUPLE else node_class(record)
