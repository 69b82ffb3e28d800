"""The nodes that a treedef is a list of.

A `Node` has a `kind`, an `arity`, `aux` data and a `detail`. A dict's detail has its `keys` in leaf order and its
`built_keys`; that of a namedtuple, dataclass or custom node is its registration.
"""

from collections.abc import Callable, Iterable
from typing import Any, Final, TypeAlias

from freetree import _native
from freetree._base.errors import show
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, LEAF_RECORD, Record
from freetree._core.registry import Registry
from freetree._native import TreeDefCore

Node: TypeAlias = Record
LEAF = LEAF_RECORD
# The inverse of `treedef._records()`. A treedef, of any registry, stands for all its nodes. Misfits raise ValueError.
assemble: Callable[[Registry, Iterable[Node | TreeDefCore]], Any] = _native.assemble
_BUILTIN_KINDS = {id(cls): kind for kind, cls in BUILTIN_CLASSES.items()}


class NodeKind:
    """The values of a node's `kind`. Not an enum, whose members are slow to look up in a loop over nodes."""

    LEAF: Final = _native.LEAF
    NONE: Final = _native.NONE
    TUPLE: Final = _native.TUPLE
    LIST: Final = _native.LIST
    DEQUE: Final = _native.DEQUE
    DICT: Final = _native.DICT
    ORDERED_DICT: Final = _native.ORDERED_DICT
    DEFAULT_DICT: Final = _native.DEFAULT_DICT
    FROZEN_DICT: Final = _native.FROZEN_DICT
    NAMEDTUPLE: Final = _native.NAMEDTUPLE
    DATACLASS: Final = _native.DATACLASS
    CUSTOM: Final = _native.CUSTOM


def entries_of(node: Node) -> tuple[Any, ...] | None:
    """A custom node's own path entries, one for each child, if its `flatten` gave any."""
    return node.aux[1] if node.kind == _native.CUSTOM and node.detail.entries else None


def dict_node(
    kind: int, arity: int, keys: Iterable[Any], factory: Any = None, order: tuple[int, ...] | None = None
) -> Node:
    """The keys are in the order of the rebuilt dict. `order` lists their indices in leaf order, if that is another."""
    keys = tuple(keys)
    if len(keys) != arity or len(set(keys)) != arity:
        rule = "a dict's keys must differ" if len(keys) == arity else "a dict needs one key for each child"
        raise ValueError(f"{rule}, so {arity} children need as many distinct keys; got {show(list(keys))}")
    return Record(kind, arity, _native.KeyOrder(keys, order), factory)


def make_node(registry: Registry, cls: Any, arity: int, data: Any) -> Node | None:
    """The inverse of `node_class` and `node_data`, or None if `cls` is not a node in `registry`."""
    if id(cls) not in registry._builtins or registry._find(cls) is not None:
        if (found := registry._registration_of(cls) if isinstance(cls, type) else None) is None:
            return None
        return Record(found.kind, arity, found, None if found.kind == _native.NAMEDTUPLE else data)
    kind = _BUILTIN_KINDS[id(cls)]
    if kind != _native.DEFAULT_DICT:
        return dict_node(kind, arity, data) if kind in DICT_KINDS else Record(kind, arity, None, data)
    if not isinstance(data, list | tuple) or len(data) != 2:
        raise ValueError(f"a defaultdict's context must be [default factory, keys], got {show(data)}")
    return dict_node(kind, arity, data[1], data[0])
