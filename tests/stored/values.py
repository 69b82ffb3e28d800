"""A value of every kind that checkpoints and class JSON can hold. Stored files name this module, so only add to it."""

import re
import time as clock
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

import attrs
import ml_dtypes
import numpy as np

import freetree
from freetree.compat import optree
from tests.stored.checkpoint import Access, Layer, Moments, Phase

Level = IntEnum("Level", "LOW HIGH")

TEXTS = [
    *(Path("runs/é"), PurePosixPath("/runs"), PureWindowsPath("C:\\runs")),
    *(datetime(2025, 1, 31, 8, 30, 0, 5), datetime(2025, 1, 31, tzinfo=UTC), date(2025, 1, 31)),
    *(time(8, 30, tzinfo=timezone(timedelta(hours=-5))), timedelta(days=1, seconds=0.5), timedelta(seconds=-5)),
    *(Decimal("0.10"), Fraction(-1, 3), UUID(int=2**100), re.compile("(?i)layer[0-9]+"), range(0, 10, 2)),
    *(IPv4Address("192.0.2.1"), IPv4Network("192.0.2.0/24"), IPv6Address("2001:db8::1"), IPv6Network("2001:db8::/32")),
    *(np.dtype("<i2"), np.dtype(ml_dtypes.bfloat16), np.float32),
]
ATOMS = [
    *(True, -3, 2**70, 0.5, -0.0, float("nan"), float("-inf"), 1 - 2.5j, "é", "\ud800", b"\0\xff", ...),
    *(Phase.WARM, Level.HIGH, Access.READ | Access.WRITE, {2, 1}, frozenset({"a"})),
    *(np.int8(-1), np.bool_(True), ml_dtypes.bfloat16(1.5), np.str_("a"), np.datetime64("2025-01-31")),
]
# Files name these classes by the modules in which the release had them.
OURS = [freetree.Difference((), "value", 1, 2), optree.PyTreeKind.DICT]

DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
]


def halve(x):
    return x / 2


@dataclass
class Tagged:
    """A node whose aux data may be anything."""

    child: object
    tag: object


@dataclass
class Renamed:
    weight: object
    activation: object


freetree.register_pytree_node(Tagged, lambda node: ([node.child], node.tag), lambda tag, one: Tagged(*one, tag))
freetree.register_dataclass(Renamed, ["weight"], ["activation"], serialized_name="stored.Block")
freetree.default_registry.register_name(halve, "stored.halve")
freetree.default_registry.register_name(clock.struct_time, "stored.struct_time")


def tensors():
    return {name: np.array([[1, 2, 4]]).astype(getattr(ml_dtypes, name, name)) for name in DTYPES}


def checkpoint():
    tied, state = np.arange(3.0), OrderedDict(z=np.array(7), a=np.zeros((0, 2), "i1"))
    state._metadata = OrderedDict({"": {"version": 1}})
    containers = [1], (2,), {(3,): [4]}, OrderedDict(z=5, a=6), Moments(7, 8), None
    return {
        "tied": {"wte": tied, "lm_head": tied},
        "names that clash": {1: np.ones(1), "1": np.zeros(1), "a.b": 2, "a": {"b": 3}, "\ud800": np.ones(2)},
        "__metadata__": np.ones(3),
        "keys": {None: 0, 2**70: 1, b"k": 2, (0, "a"): 3, Phase.WARM: 4, 0.5: 5, frozenset({1}): 6},
        "nodes": [state, None, freetree.HOLE, (), deque([1], 2), defaultdict(list, a=2), Moments(3, 4)],
        "classes": [Layer(np.ones(1), "head"), Renamed(1, halve), clock.struct_time(range(9), {"tm_zone": "UTC"})],
        "aux data": [Tagged(0, tag) for tag in (*containers, np.arange(2, dtype="<i2"), int, *ATOMS, *TEXTS)],
        "leaves": [*ATOMS, *TEXTS, int, halve],
        "ours": OURS,
    }


@attrs.define
class Schedule:
    warmup: int
    _peak: float = 0.1


class Tokenizer:
    """It has a stored form of its own."""

    def __init__(self, words):
        self.words = words

    def __repr__(self):
        return f"Tokenizer({self.words})"

    def to_dict(self):
        return {"words": self.words}

    @classmethod
    def from_dict(cls, data):
        return cls(data["words"])


class Config(freetree.PyTree):
    folder: Path
    started: datetime | None
    level: Level
    sizes: tuple[int, ...]
    tags: frozenset[str]
    schedule: Schedule
    tokenizer: Tokenizer
    weights: dict[str, np.ndarray]
    anything: Any
    unset: Any = ...


def config():
    weights = {name: np.array([1, 2], getattr(ml_dtypes, name, name)) for name in ("bfloat16", ">i4", "<M8[s]", "<c16")}
    anything = [*ATOMS, *TEXTS, *OURS, Moments(1, 2), Layer(np.ones(1))]
    plain = TEXTS[0], TEXTS[4], Level.LOW, (2, 3), frozenset({"a"})
    return Config(*plain, Schedule(5), Tokenizer(["a"]), weights, anything)
