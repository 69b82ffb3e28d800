"""The pickled form of a PyTreeDef.

It is a call `load(version, registry, nodes)`, so this module's name and that function's are part of the format.
In version 1 the last two are JAX's pickle state: `nodes` lists `(kind, arity, data, registered class, leaves below,
nodes below)` with children first.
"""

from typing import Any, TypeAlias

from freetree import _native
from freetree._base.errors import show
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, LEAF_RECORD, Record, fold, node_class, walk_data
from freetree._core.registry import Registry
from freetree.compat.jax._nodes import dict_record, from_post_order, record_of

Node: TypeAlias = tuple[int, int, Any, type | None, int, int]

VERSION = 1
_CUSTOM = 6
_CODES = {
    _native.LEAF: 0,
    _native.NONE: 1,
    _native.TUPLE: 2,
    _native.NAMEDTUPLE: 3,
    _native.LIST: 4,
    _native.DICT: 5,
    _native.ORDERED_DICT: _CUSTOM,
    _native.CUSTOM: _CUSTOM,
    _native.DATACLASS: 7,
    _native.FROZEN_DICT: 8,
}
_KINDS = {code: kind for kind, code in _CODES.items()}


def nodes_of(treedef: _native.TreeDefCore) -> list[Node]:
    nodes: list[Node] = []

    def add(record: Record, children: list[Node]) -> Node:
        kind, arity, _, _ = record
        cls = node_class(record) if _KINDS[_CODES[kind]] in (_native.CUSTOM, _native.DATACLASS) else None
        leaves = 1 if kind == _native.LEAF else sum(child[4] for child in children)
        nodes.append((_CODES[kind], arity, walk_data(record), cls, leaves, 1 + sum(child[5] for child in children)))
        return nodes[-1]

    fold(treedef._records(), lambda: add(LEAF_RECORD, []), add)
    return nodes


def _record(registry: Registry, node: Node) -> Record:
    code, arity, data, cls, _, _ = node
    if code not in _KINDS or type(arity) is not int:
        raise ValueError(f"the node {show(node)} is damaged")
    kind = _KINDS[code]
    if kind in DICT_KINDS:
        return dict_record(kind, arity, data)
    if kind == _native.LEAF or kind in BUILTIN_CLASSES:
        return Record(kind, arity, None, data)
    record = record_of(registry, data if kind == _native.NAMEDTUPLE else cls, arity, data)  # type: ignore[arg-type]
    if _CODES[record.kind] != code:
        raise ValueError(f"{show(node_class(record))} is now registered as another kind of node")
    return record


def load(*state: Any) -> Any:
    """Check a pickled state, and bind it to the current registrations."""
    try:
        if not state or type(state[0]) is not int or state[0] != VERSION:
            raise ValueError(f"this freetree reads only format version {VERSION}; if the pickle is newer, upgrade")
        _, registry, nodes = state
        if not isinstance(registry, Registry) or type(nodes) is not list:
            raise ValueError("the pickle is damaged")
        treedef = from_post_order(registry, [_record(registry, node) for node in nodes])
        if [node[4:] for node in nodes] != [node[4:] for node in nodes_of(treedef)]:
            raise ValueError("its counts of leaves and nodes are damaged")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"cannot load the treedef: {error}") from error
    return treedef
