"""The pickled form of a PyTreeDef.

It is a call `load(version, registry, nodes)`, so this module's name and that function's are part of the format.
In version 1 the last two are JAX's pickle state: `nodes` lists `(kind, arity, data, registered class, leaves below,
nodes below)` with children first.
"""

from typing import Any, TypeAlias

from freetree import Registry, TreeDef
from freetree._dialect import (
    CLASS_KINDS,
    DICT_KINDS,
    LEAF,
    Node,
    NodeKind,
    dict_node,
    fold,
    is_ordinary,
    node_class,
    show,
    walk_data,
)
from freetree.compat.jax._nodes import JaxRuntimeError, from_post_order, node_of

Saved: TypeAlias = tuple[int, int, Any, type | None, int, int]

VERSION = 1
_CUSTOM = 6
_CODES = {
    NodeKind.LEAF: 0,
    NodeKind.NONE: 1,
    NodeKind.TUPLE: 2,
    NodeKind.NAMEDTUPLE: 3,
    NodeKind.LIST: 4,
    NodeKind.DICT: 5,
    NodeKind.ORDERED_DICT: _CUSTOM,
    NodeKind.CUSTOM: _CUSTOM,
    NodeKind.DATACLASS: 7,
    NodeKind.FROZEN_DICT: 8,
}
_KINDS = {code: kind for kind, code in _CODES.items()}


def save(treedef: TreeDef) -> list[Saved]:
    saved: list[Saved] = []

    def add(node: Node, children: list[Saved]) -> Saved:
        code = _CODES[node.kind]
        cls = node_class(node) if _KINDS[code] in (NodeKind.CUSTOM, NodeKind.DATACLASS) else None
        num_leaves = 1 if node.kind == NodeKind.LEAF else sum(below for *_, below, _ in children)
        saved.append((code, node.arity, walk_data(node), cls, num_leaves, 1 + sum(below for *_, below in children)))
        return saved[-1]

    fold(treedef._records(), lambda: add(LEAF, []), add)
    return saved


def _node(registry: Registry, saved: Saved) -> Node:
    code, arity, data, cls, _, _ = saved
    if code not in _KINDS or type(arity) is not int:
        raise ValueError(f"the node {show(saved)} is damaged")
    kind = _KINDS[code]
    if kind not in CLASS_KINDS:
        return dict_node(kind, arity, data) if kind in DICT_KINDS else Node(kind, arity, aux=data)
    node = node_of(registry, data if kind == NodeKind.NAMEDTUPLE else cls, arity, data)
    if _CODES[node.kind] != code:
        raise ValueError(f"{show(node_class(node))} is now registered as another kind of node")
    return node


def load(*state: Any) -> Any:
    """Check a pickled state, and bind it to the current registrations."""
    try:
        if not state or type(state[0]) is not int or state[0] != VERSION:
            raise ValueError(f"this freetree reads only format version {VERSION}; if the pickle is newer, upgrade")
        _, registry, saved = state
        if not isinstance(registry, Registry) or type(saved) is not list:
            raise ValueError("the pickle is damaged")
        treedef = from_post_order(registry, [_node(registry, node) for node in saved])
        if [node[4:] for node in saved] != [node[4:] for node in save(treedef)]:
            raise ValueError("its counts of leaves and nodes are damaged")
    except (TypeError, ValueError, RuntimeError) as error:
        if not (is_ordinary(error) or isinstance(error, JaxRuntimeError)):
            raise
        raise ValueError(f"cannot load the treedef: {error}") from error
    return treedef
