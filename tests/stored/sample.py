"""The tree that the stored files describe. They refer to this module and its classes, so change none of it."""

import time
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum, Flag
from typing import NamedTuple

from freetree import HOLE, Registry, register_dataclass


class Color(Enum):
    RED = 1


class Access(Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: object
    y: object


@dataclass
class Layer:
    weight: object
    name: str = field(metadata={"static": True})


@dataclass
class Box:
    items: tuple
    tag: object


def zero():
    return 0


REGISTRY = Registry(name="stored samples")
REGISTRY.register(Box, lambda box: (box.items, box.tag), lambda tag, items: Box(items, tag), serialized_name="Box")
register_dataclass(Layer, registry=REGISTRY, serialized_name="Layer")
for named in (Color, Access, Point, zero, time.struct_time):
    REGISTRY.register_name(named, named.__name__)

VALUES = (None, True, -3, 2**70, 0.5, float("inf"), "é", "\ud800", b"\0\xff", (1, ()), Color.RED, Point(1, 2), int)

# Its leaves, in order, are 0, 1, 2, ...
TREE = [
    (0, None, HOLE),
    deque([1], maxlen=4),
    {"w": 3, "b": 2},
    {(0, 1): 7, "a": 6, None: 4, b"k": 5},
    OrderedDict(z=8, a=9),
    defaultdict(list, {Color.RED: 10}),
    defaultdict(zero),
    Point(11, 12),
    Layer(13, "dense"),
    Box((14, 15), (*VALUES, Access.READ | Access.WRITE)),
    time.struct_time(range(16, 25), {"tm_zone": "UTC", "tm_gmtoff": 0}),
]
