"""The pickled form of a treespec.

It is a call `load(version, registry, nodes)`, so this module's name and that function's are part of the format. In
version 1, `nodes` is a tuple, parents first, of None for a leaf and `(class, arity, aux, detail)` for a container.
`detail` is `(keys, leaf order)` for a dict, and otherwise `(namespace of the registration, path entries or None)`.
That namespace is None for a class that freetree's own functions registered, which is sought in `registry`.
A namedtuple or struct sequence has `("", None)` only if it was not registered: otherwise its entries are spelt out.
"""

from typing import Any

from freetree._dialect import (
    DICT_KINDS,
    LEAF,
    Node,
    NodeKind,
    TreeDefBase,
    assemble,
    bare_aux,
    dict_node,
    entries_of,
    make_node,
    node_class,
    show,
    show_class,
)
from freetree.compat.optree import _nodes
from freetree.compat.optree._kinds import PyTreeKind, is_namedtuple_class, is_structseq_class

VERSION = 1
_DICT_KINDS = {
    "dict": NodeKind.DICT,
    "OrderedDict": NodeKind.ORDERED_DICT,
    "defaultdict": NodeKind.DEFAULT_DICT,
    "frozendict": NodeKind.FROZEN_DICT,
}


def _dump(node: Node) -> tuple[Any, ...] | None:
    if node.kind == NodeKind.LEAF:
        return None
    if node.kind in DICT_KINDS:
        factory = node.aux if node.kind == NodeKind.DEFAULT_DICT else None  # an OrderedDict's attributes may not pickle
        return node_class(node), node.arity, factory, (node.detail.built_keys, node.detail.order)
    home = None if _nodes.registry_entry(node) is None and _nodes.kind(node) == PyTreeKind.CUSTOM else _nodes.home(node)
    if node.kind == NodeKind.DATACLASS:
        return node_class(node), node.arity, _nodes.metadata(node), (home, node.detail.fields)
    cls, entries = node_class(node), entries_of(node)
    if _nodes.registry_entry(node) is not None and (is_namedtuple_class(cls) or is_structseq_class(cls)):
        entries = tuple(_nodes.entries(node))
    return cls, node.arity, bare_aux(node, node.aux), (home, entries)


def reduce(treespec: TreeDefBase) -> tuple[Any, ...]:
    return load, (VERSION, treespec._registry, tuple(map(_dump, treespec._records())))


def _load(registry: Any, cls: type, arity: int, aux: Any, detail: Any) -> Node:
    if isinstance(detail[0], tuple):
        keys, order = detail
        return dict_node(_DICT_KINDS[cls.__name__], arity, keys, aux, order)
    home, entries = detail
    if home == "" and entries is None and (by_fields := registry._resolve_tuple(cls)) is not None:
        return Node(by_fields.kind, arity, by_fields)  # a registration that it has now would take other children
    home = registry.namespace if home is None else home
    node = make_node(registry.naming(home), cls, arity, aux)
    if node is None or _nodes.kind(node) in _nodes.TUPLES_WITH_FIELDS:
        where = f"the namespace {home!r}" if home else "the global namespace"
        raise RuntimeError(f"cannot load the treespec: {show_class(cls)} is not registered in {where}; register it")
    if node.kind == NodeKind.DATACLASS and entries != node.detail.fields:
        raise ValueError(
            f"cannot load the treespec: {show_class(cls)} had the children {show(entries)}, and now has "
            f"{show(node.detail.fields)}"
        )
    return _nodes.with_metadata(node, aux, entries) if node.kind in (NodeKind.DATACLASS, NodeKind.CUSTOM) else node


def load(version: int, registry: Any, stored: tuple[Any, ...]) -> Any:
    """Bind a pickled treespec to the current registrations."""
    if version != VERSION:
        raise ValueError(
            f"cannot load the treespec: its format version is {show(version)}, and this freetree reads {VERSION}; "
            "if it is newer, upgrade freetree"
        )
    return assemble(registry, [LEAF if node is None else _load(registry, *node) for node in stored])
