"""Node classes and random trees for the scenarios, made together with the leaves that they must give."""

from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import freetree
from freetree import GetAttrKey, Registry


class Leaf:
    """A leaf that is freed when dropped, unlike a small number, so that a lost reference shows."""

    def __init__(self, number: int = 0) -> None:
        self.number = number


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclass
class Record:
    a: Any
    b: Any
    c: Any
    label: Any = "record"


@dataclass(slots=True)
class SlottedRecord:
    a: Any
    b: Any
    c: Any
    label: Any = "slotted"


class MixedRecord(Record):
    """One field is in a slot and the others are in a dict, so reading it takes two locks."""

    __slots__ = ("b",)


@dataclass
class Box:
    items: Any
    aux: Any = None


def flatten_box(box: Box) -> tuple[Any, Any]:
    return box.items, box.aux


def flatten_box_with_keys(box: Box) -> tuple[Any, Any]:
    return [(GetAttrKey("item"), item) for item in box.items.copy()], box.aux


def unflatten_box(aux: Any, children: Any) -> Box:
    return Box(list(children), aux)


def new_registry(**options: Any) -> Registry:
    """A registry that knows the classes above, with a store of its own."""
    registry = Registry(**options)
    registry.register(Box, flatten_box, unflatten_box, flatten_with_keys=flatten_box_with_keys, serialized_name="Box")
    for cls in Record, SlottedRecord, MixedRecord:
        freetree.register_dataclass(cls, ["a", "b", "c"], ["label"], registry=registry, serialized_name=cls.__name__)
    return registry


def random_tree(random: Random, leaves: list[Leaf], depth: int = 3) -> Any:
    """A tree whose leaves are appended to `leaves`, in the order that flattening must give."""
    if depth == 0 or random.random() < 0.15:
        leaves.append(Leaf(len(leaves)))
        return leaves[-1]
    kind = random.choice([None, tuple, list, deque, dict, OrderedDict, defaultdict, Pair, Record, SlottedRecord, Box])
    size = {None: 0, Pair: 2, Record: 3, SlottedRecord: 3}.get(kind, random.choice([0, 1, 2, 3, 7]))
    children = [random_tree(random, leaves, depth - 1) for _ in range(size)]
    if kind in (dict, defaultdict, OrderedDict):
        spell = random.choice([int, float, "key {:02}".format])
        items = list(zip(map(spell, sorted(random.sample(range(12), size))), children, strict=True))
        if kind is not OrderedDict:
            random.shuffle(items)
        return defaultdict(list, items) if kind is defaultdict else kind(items)
    if kind in (Pair, Record, SlottedRecord):
        return kind(*children)
    return Box(children, random.choice([None, 1, "aux"])) if kind is Box else kind and kind(children)


def same(x: Any) -> Any:
    return x
