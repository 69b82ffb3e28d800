"""The dialect's kind of registry, and the translation between the engine's nodes and torch's node types."""

from collections import OrderedDict, defaultdict, deque, namedtuple
from typing import Any, Self

from freetree import TreeDef
from freetree._dialect import (
    CLASS_KINDS,
    DICT_KINDS,
    LEAF,
    DialectRegistry,
    Node,
    NodeKind,
    WalkRules,
    make_node,
    new_registry,
    node_class,
    registrations,
    show,
    show_class,
)
from freetree._dialect.registrations import Registration
from freetree.compat.torch._handlers import BUILTIN_NODES
from freetree.compat.torch._installed import follow_torch, resolve_with_torch, torch_rule, torch_types
from freetree.compat.torch._rules import NativeRule, Rule, own_rule
from freetree.compat.torch._types import Context, is_namedtuple_class

_CLASSES = tuple, list, dict, OrderedDict, defaultdict, deque
BUILTIN_RULES = {id(node.type): Rule(node, f"{node.type.__module__}.{node.type.__name__}") for node in BUILTIN_NODES}


class TorchRegistry(DialectRegistry):
    """None and structseqs are leaves, dicts keep their order, and torch's own registrations show through."""

    _inert: dict[Any, Rule]  # torch also lets one register what is no class, and so matches no object

    @classmethod
    def _for(cls, spec_type: type[TreeDef]) -> Self:
        options = WalkRules(spec_type, _CLASSES, dict_order="insertion")
        self = new_registry(cls, options, name="freetree.compat.torch", library=lambda c: resolve_with_torch(self, c))
        self._inert, self.__module__ = {}, "freetree.compat.torch"  # where pickles look for it
        follow_torch(self)
        return self

    def __reduce__(self) -> str:
        return "registry"

    def _resolve_tuple(self, cls: type) -> Registration | None:
        return registrations.as_namedtuple(cls, derived=True) if is_namedtuple_class(cls) else None

    def _add_rule(self, rule: Rule, *, replace: bool) -> bool:
        """False if the type has a rule already, and that stays."""
        cls = rule.node.type
        if cls is namedtuple:
            return False
        if not isinstance(cls, type):
            if replace:
                self._inert[cls] = rule
            return self._inert.setdefault(cls, rule) is rule
        return registrations.add(self, rule.registration(), replace=replace)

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
        registered = self.snapshot() | self._borrowed()
        return list(dict.fromkeys([*builtins, *torch_types(), *registered, *self._inert.copy()]))

    def _types_by_name(self) -> dict[str | None, Any]:
        """The type that was last given each serialised name here."""
        builtin = {rule.name: rule.node.type for rule in BUILTIN_RULES.values()}
        return builtin | {found.serialized_name: found.cls for found in [*self._borrowed().values(), *self._own()]}

    def _context_of(self, node: Node) -> Context:
        if node.kind in DICT_KINDS:
            return [node.aux, list(node.detail.keys)] if node.kind == NodeKind.DEFAULT_DICT else list(node.detail.keys)
        if node.kind == NodeKind.NAMEDTUPLE:
            return node.detail.cls
        rule = own_rule(node.detail) if node.kind == NodeKind.CUSTOM else None
        return node.aux if rule is None else rule.to_context(node.aux)

    def _node_for(self, cls: Any, context: Context, arity: int) -> Node:
        """The inverse of `type_of` and `_context_of`. What this does not check, `assemble` does."""
        if cls is None:
            if context is not None or arity:
                raise ValueError("a leaf has neither a context nor children")
            return LEAF
        if cls is namedtuple:
            if not is_namedtuple_class(context) or len(context._fields) != arity:
                raise ValueError(
                    f"a namedtuple's context must be its class, with a field for each child; got {show(context)}"
                )
            cls, context = context, None
        if (node := make_node(self, cls, arity, context)) is None:
            name = show_class(cls) if isinstance(cls, type) else show(cls)
            raise ValueError(f"{name} is not a node type; register it before making a spec of it")
        is_custom = node.kind in CLASS_KINDS and node.kind != NodeKind.NAMEDTUPLE
        return node._replace(aux=self._rule_of(node.detail).to_aux(context, arity)) if is_custom else node


def type_of(node: Node) -> Any:
    """What torch calls the type of a node."""
    if node.kind == NodeKind.LEAF:
        return None
    return namedtuple if node.kind == NodeKind.NAMEDTUPLE else node_class(node)
