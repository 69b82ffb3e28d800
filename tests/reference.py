"""The native dialect in plain, recursive Python: the oracle for the C engine."""

import builtins
import dataclasses
import os
from collections import OrderedDict, defaultdict, deque
from enum import Enum
from itertools import pairwise
from numbers import Real

import freetree
from freetree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

SORTED_DICTS = (dict, defaultdict, getattr(builtins, "frozendict", dict))


class Box:
    """A custom node."""

    def __init__(self, items, label=None):
        self.items, self.label = list(items), label


@dataclasses.dataclass
class Layer:
    weight: object
    name: str = dataclasses.field(metadata={"static": True})
    bias: object = None


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    left: object
    right: object


freetree.register_pytree_node(Box, lambda box: (box.items, box.label), lambda label, items: Box(items, label))
freetree.register_dataclass(Layer)
freetree.register_dataclass(Slotted)


def strictly_sorted(keys, key=lambda k: k):
    try:
        ordered = sorted(keys, key=key)
        return ordered if all(key(a) < key(b) for a, b in pairwise(ordered)) else None
    except TypeError:
        return None


def leaf_order(keys):
    if (ordered := strictly_sorted(keys)) is not None:
        return ordered
    groups = defaultdict(list)
    for key in keys:
        cls = Real if isinstance(key, Real) else type(key)
        groups[cls.__module__, cls.__qualname__].append(key)
    ordered = []
    for name in sorted(groups):
        group = groups[name]
        by_name = strictly_sorted(group, lambda member: member.name) if isinstance(group[0], Enum) else None
        ordered += strictly_sorted(group) or by_name or group
    return ordered


def open_node(x):
    """None for a leaf; else the (key, child) pairs, what must be equal besides, and a function to rebuild."""
    cls = type(x)
    if x is None:
        return [], None, lambda _: None
    if cls in (tuple, list):
        return [(SequenceKey(i), child) for i, child in enumerate(x)], None, cls
    if cls is deque:
        return [(SequenceKey(i), child) for i, child in enumerate(x)], x.maxlen, lambda new: deque(new, x.maxlen)
    if cls in SORTED_DICTS or cls is OrderedDict:
        keys = list(x) if cls is OrderedDict else leaf_order(list(x))
        factory = [x.default_factory] if cls is defaultdict else []

        def rebuild(new):
            values = dict(zip(keys, new, strict=True))
            return cls(*factory, {key: values[key] for key in x})

        return [(DictKey(key), x[key]) for key in keys], factory, rebuild
    if isinstance(x, tuple) and hasattr(x, "_fields"):
        return list(zip(map(GetAttrKey, x._fields), x, strict=True)), None, cls._make
    if cls is os.terminal_size:
        return [(GetAttrKey("columns"), x.columns), (GetAttrKey("lines"), x.lines)], None, cls
    if cls is Layer:
        children = [(GetAttrKey("weight"), x.weight), (GetAttrKey("bias"), x.bias)]
        return children, x.name, lambda new: Layer(new[0], x.name, new[1])
    if cls is Slotted:
        return [(GetAttrKey("left"), x.left), (GetAttrKey("right"), x.right)], None, lambda new: Slotted(*new)
    if cls is Box:
        return [(FlattenedIndexKey(i), c) for i, c in enumerate(x.items)], x.label, lambda new: Box(new, x.label)
    return None


def leaves_with_path(tree, is_leaf=lambda x: False, path=()):
    node = None if is_leaf(tree) else open_node(tree)
    if node is None:
        return [(path, tree)]
    return [pair for key, child in node[0] for pair in leaves_with_path(child, is_leaf, (*path, key))]


def structure(tree):
    """A value that is equal for two trees exactly when their treedefs should be."""
    node = open_node(tree)
    return "*" if node is None else (type(tree), node[1], [(key, structure(child)) for key, child in node[0]])


def count_nodes(tree):
    node = open_node(tree)
    return 1 if node is None else 1 + sum(count_nodes(child) for _, child in node[0])


def map_leaves(f, tree):
    node = open_node(tree)
    return f(tree) if node is None else node[2]([map_leaves(f, child) for _, child in node[0]])


def spelled(tree):
    """Everything about a tree, down to its keys' types and order and its leaves' identity."""
    node = open_node(tree)
    if node is None:
        return id(tree)
    keys = [(type(key), key) for key in tree] if isinstance(tree, SORTED_DICTS) else None
    return type(tree), node[1], keys, [(key, spelled(child)) for key, child in node[0]]
