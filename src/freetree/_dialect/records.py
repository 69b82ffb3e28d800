"""A treedef as a list of nodes and back, and one level of a tree.

A `Node` has a `kind`, an `arity`, `aux` data and a `detail`. A dict's detail has its `keys` in leaf order and its
`built_keys`; that of a namedtuple, dataclass or custom node is its registration.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from freetree import _native
from freetree._base.errors import show
from freetree._core.mismatch import bare_aux
from freetree._core.paths import KeyPath
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, LEAF_RECORD, Record
from freetree._core.registry import Registry
from freetree._core.trees import below_the_root
from freetree._native import TreeDefCore

Node: TypeAlias = Record
LEAF = LEAF_RECORD
_BUILTIN_KINDS = {id(cls): kind for kind, cls in BUILTIN_CLASSES.items()}


class Kind:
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


def nodes(treedef: TreeDefCore) -> list[Node]:
    """Every container and leaf, parents first. An index in this list is a *position*."""
    return treedef._records()


def root(treedef: TreeDefCore) -> Node:
    return treedef._records(1)[0]


def child(treedef: TreeDefCore, index: int) -> Any:
    """The treedef of one of the root's children, in time that does not grow with their number."""
    return treedef._child(index)


def registry_of(treedef: TreeDefCore) -> Any:
    return treedef._registry


def paths_at(treedef: TreeDefCore, positions: Iterable[int], tree: Any = None) -> Sequence[KeyPath]:
    """The paths of ascending positions. Given the tree that was flattened, they have custom nodes' own keys."""
    return treedef._paths(tuple(positions), tree=tree, of_nodes=True)


def leaf_paths(treedef: TreeDefCore) -> Sequence[KeyPath]:
    return treedef._paths()


def bare_paths(treedef: TreeDefCore) -> Sequence[tuple[Any, ...]]:
    """Each leaf's path, of dicts' keys, dataclasses' field names, nodes' own entries, and otherwise indices."""
    return treedef._paths(bare=True)


def aux_of(node: Node) -> Any:
    """What `flatten` gave as aux data. With `entries=True` in the registration, `node.aux` is `(aux, entries)`."""
    return bare_aux(node, node.aux)


def entries_of(node: Node) -> tuple[Any, ...] | None:
    """A custom node's own path entries, one for each child, if its `flatten` gave any."""
    return node.aux[1] if node.kind == _native.CUSTOM and node.detail.entries else None


def assemble(registry: Registry, parts: Iterable[Node | TreeDefCore]) -> Any:
    """The inverse of `nodes`. A treedef, of any registry, stands for all its nodes. Misfits raise ValueError."""
    return _native.assemble(registry, parts)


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


class Opened(NamedTuple):
    node: Node
    children: list[Any]
    keys: list[Any]  # empty unless they were asked for


def open_node(registry: Registry, tree: Any, *, keyed: bool = False) -> Opened:
    """Take one level apart, as a walk would. A leaf gives `LEAF` and no children.

    >>> from freetree import default_registry
    >>> node, children, keys = open_node(default_registry, {"w": [1], "b": 2}, keyed=True)
    >>> children, keys, close_node(default_registry, node, "xy")
    ([2, [1]], [DictKey(key='b'), DictKey(key='w')], {'w': 'y', 'b': 'x'})
    """
    if keyed:
        found, treedef = _native.flatten_with_path(registry, tree, below_the_root(), False)
    else:
        found, treedef = _native.flatten(registry, tree, below_the_root())
    if (node := root(treedef)).kind == _native.LEAF:
        return Opened(node, [], [])
    return Opened(node, [item for _, item in found], [key for (key,), _ in found]) if keyed else Opened(node, found, [])


def close_node(registry: Registry, node: Node, children: Iterable[Any]) -> Any:
    """Build one level."""
    return _native.assemble(registry, [node, *[LEAF] * node.arity]).unflatten(children)
