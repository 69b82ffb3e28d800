"""A treedef's records, which is how Python code reads and makes treedefs.

`treedef._records()` lists `(kind, arity, head, aux)` for every container and leaf, parents first, and
`_native.assemble` is its inverse. `head` is a dict's `Layout` or a class's `Registration`.
"""

import builtins
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from freetree import _native

Record: TypeAlias = tuple[int, int, Any, Any]
T = TypeVar("T")

LEAF_RECORD: Record = (_native.LEAF, 0, None, None)
DICT_KINDS = frozenset({_native.DICT, _native.ORDERED_DICT, _native.DEFAULT_DICT, _native.FROZEN_DICT})
CLASS_KINDS = frozenset({_native.NAMEDTUPLE, _native.DATACLASS, _native.CUSTOM})

BUILTIN_CLASSES: dict[int, type] = {
    _native.NONE: type(None),
    _native.TUPLE: tuple,
    _native.LIST: list,
    _native.DEQUE: deque,
    _native.DICT: dict,
    _native.ORDERED_DICT: OrderedDict,
    _native.DEFAULT_DICT: defaultdict,
}
if hasattr(builtins, "frozendict"):
    BUILTIN_CLASSES[_native.FROZEN_DICT] = builtins.frozendict

# What stored treedefs call the kinds. These names can never change.
KIND_NAMES = {
    _native.LEAF: "leaf",
    _native.NONE: "None",
    _native.TUPLE: "tuple",
    _native.LIST: "list",
    _native.DEQUE: "deque",
    _native.DICT: "dict",
    _native.ORDERED_DICT: "OrderedDict",
    _native.DEFAULT_DICT: "defaultdict",
    _native.FROZEN_DICT: "frozendict",
    _native.NAMEDTUPLE: "namedtuple",
    _native.DATACLASS: "dataclass",
    _native.CUSTOM: "custom",
}
KINDS_BY_NAME = {name: kind for kind, name in KIND_NAMES.items()}


def node_class(record: Record) -> type:
    """The class of a record that is not a leaf."""
    kind, _, head, _ = record
    cls: type = head.cls if kind in CLASS_KINDS else BUILTIN_CLASSES[kind]
    return cls


def node_data(record: Record) -> Any:
    """What a node holds besides its class and children, in the forms that JAX uses."""
    kind, _, head, aux = record
    if kind == _native.ORDERED_DICT:
        return head.keys
    if kind == _native.DEFAULT_DICT:
        return aux, head.keys
    return list(head.keys) if kind in DICT_KINDS else aux


def walk_data(record: Record) -> Any:
    """`node_data`, except that a namedtuple's is its class."""
    return record[2].cls if record[0] == _native.NAMEDTUPLE else node_data(record)


def fold(records: Iterable[Record], on_leaf: Callable[[], T], on_node: Callable[[Record, list[T]], T]) -> T:
    """Combine a tree from the leaves up, left to right."""
    open_nodes: list[tuple[Record, list[T]]] = []
    for record in records:
        if record[1]:
            open_nodes.append((record, []))
            continue
        value = on_leaf() if record[0] == _native.LEAF else on_node(record, [])
        while open_nodes:
            parent, children = open_nodes[-1]
            children.append(value)
            if len(children) < parent[1]:
                break
            value = on_node(*open_nodes.pop())
    return value


def child_positions(records: Sequence[Record]) -> list[list[int]]:
    """For each record, where its children's records are."""
    positions: list[list[int]] = []
    waiting: list[int] = []
    for position in reversed(range(len(records))):
        positions.append([waiting.pop() for _ in range(records[position][1])])
        waiting.append(position)
    return positions[::-1]


def render(records: Iterable[Record], punctuate: Callable[[Record], tuple[str, Sequence[str], str]]) -> str:
    """Print a treedef, given each node's opening text, labels for its children (or none) and closing text."""
    parts: list[str] = []
    pending: list[str | None] = [None]  # text still to write; None is the place of the next record
    for record in records:
        while (text := pending.pop()) is not None:
            parts.append(text)
        opening, labels, closing = ("*", (), "") if record[0] == _native.LEAF else punctuate(record)
        parts.append(opening)
        pending.append(closing)
        for index in reversed(range(record[1])):
            pending += None, (", " if index else "") + (labels[index] if index < len(labels) else "")
    return "".join(parts) + "".join(filter(None, reversed(pending)))
