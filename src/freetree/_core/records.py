"""A treedef's records, which is how Python code reads and makes treedefs.

`treedef._records()` lists a `Record` for every container and leaf, parents first, and
`_native.assemble` is its inverse.
"""

import builtins
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from freetree import _native

T = TypeVar("T")


class Record(NamedTuple):
    """One node of a treedef, or a leaf."""

    kind: int
    arity: int  # how many children it has
    detail: Any = None  # a dict's KeyOrder, or a class's Registration
    aux: Any = None  # aux data, static fields, a default factory or a maxlen


LEAF_RECORD = Record(_native.LEAF, 0)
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
    kind, _, detail, _ = record
    cls: type = detail.cls if kind in CLASS_KINDS else BUILTIN_CLASSES[kind]
    return cls


def node_data(record: Record) -> Any:
    """What a node holds besides its class and children, in the forms that JAX uses."""
    kind, _, detail, aux = record
    if kind == _native.ORDERED_DICT:
        return detail.keys
    if kind == _native.DEFAULT_DICT:
        return aux, detail.keys
    return list(detail.keys) if kind in DICT_KINDS else aux


def walk_data(record: Record) -> Any:
    """`node_data`, except that a namedtuple's is its class."""
    return record.detail.cls if record.kind == _native.NAMEDTUPLE else node_data(record)


def fold(records: Iterable[Record], on_leaf: Callable[[], T], on_node: Callable[[Record, list[T]], T]) -> T:
    """Combine a tree from the leaves up, left to right."""
    open_nodes: list[tuple[Record, list[T]]] = []
    for record in records:
        if record.arity:
            open_nodes.append((record, []))
            continue
        value = on_leaf() if record.kind == _native.LEAF else on_node(record, [])
        while open_nodes:
            parent, children = open_nodes[-1]
            children.append(value)
            if len(children) < parent.arity:
                break
            value = on_node(*open_nodes.pop())
    return value


def child_positions(records: Sequence[Record]) -> list[list[int]]:
    """For each record, where its children's records are."""
    positions: list[list[int]] = []
    waiting: list[int] = []
    for position in reversed(range(len(records))):
        positions.append([waiting.pop() for _ in range(records[position].arity)])
        waiting.append(position)
    return positions[::-1]


def render(records: Iterable[Record], punctuate: Callable[[Record], tuple[str, Sequence[str], str]]) -> str:
    """Print a treedef, given each node's opening text, labels for its children (or none) and closing text."""
    parts: list[str] = []
    pending: list[str | None] = [None]  # text still to write; None is the place of the next record
    for record in records:
        while (text := pending.pop()) is not None:
            parts.append(text)
        opening, labels, closing = ("*", (), "") if record.kind == _native.LEAF else punctuate(record)
        parts.append(opening)
        pending.append(closing)
        for index in reversed(range(record.arity)):
            pending += None, (", " if index else "") + (labels[index] if index < len(labels) else "")
    return "".join(parts) + "".join(filter(None, reversed(pending)))
