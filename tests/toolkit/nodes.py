"""Node classes and trees that the toolkit's tests share."""

from dataclasses import dataclass, field
from typing import NamedTuple

from freetree import Registry, register_dataclass

REGISTRY = Registry()
DEPTH = 6000


class Point(NamedTuple):
    x: object
    y: object


@dataclass
class Layer:
    w: object
    name: str = field(default="dense", metadata={"static": True})
    size: int = field(default=1, metadata={"static": True})


@dataclass
class Keyed:
    """A custom node whose own keys are whatever `items` pairs with its children."""

    items: list


@dataclass
class Box:
    """A custom node without keys."""

    items: list
    tag: object = None


register_dataclass(Layer, registry=REGISTRY)
REGISTRY.register(Box, lambda box: (box.items, box.tag), lambda tag, items: Box(list(items), tag))
REGISTRY.register(
    Keyed,
    lambda node: ([child for _, child in node.items], [key for key, _ in node.items]),
    lambda keys, children: Keyed(list(zip(keys, children, strict=True))),
    flatten_with_keys=lambda node: (node.items, [key for key, _ in node.items]),
)


def nested(leaf, depth=DEPTH):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def comb(leaf, depth=DEPTH):
    """A leaf at every level, so that all the paths together are quadratic in size."""
    for _ in range(depth):
        leaf = [0, leaf]
    return leaf


def loop():
    tree = []
    tree.append(tree)
    return tree
