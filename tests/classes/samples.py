"""Classes and values that the JSON tests share. stored-1.json names these classes, so they must keep their names."""

import dataclasses
import enum
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from freetree import FrozenPyTree, PyTree, field


class Color(enum.Enum):
    RED = "red"
    PAIR = (1, 2)


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Size(NamedTuple):
    width: int
    color: Color


class Layer(FrozenPyTree):
    weight: float
    name: str = "dense"


class Gated(Layer):
    gate: bool = True


class Holder(PyTree):
    value: Any


class Model(PyTree):
    layers: list[Layer]
    shape: tuple[int, ...]
    pair: tuple[str, tuple[int, int] | None]
    labels: dict[int, str]
    by_color: dict[Color, frozenset[int]]
    size: Size
    access: Access
    either: tuple[int, ...] | list[int]
    blob: bytes
    array: np.ndarray
    mapped: int
    extras: dict[str, Any]
    parent: "Model | None" = None
    steps: int = field(init=False, default=0)
    omitted: Any = ...


def model():
    """An object that uses every form of the format."""
    extras = {
        "scalars": [None, True, 2**70, -0.0, "é\n", float("nan"), float("-inf"), 1 - 2.5j, ...],
        "containers": ((1,), {2}, frozenset({3}), {(0, 1): 1}, {"$any": 1}, OrderedDict(b=1, a=2)),
        "named": [Color.PAIR, Size(1, Color.RED), Layer(1)],
        "numpy": [np.float32(1.5), np.array(["ab"]), np.array([(1, [2, 3])], [("a", "<i2"), ("b", "u1", 2)])],
    }
    result = Model(
        layers=[Layer(0.5), Gated(1.5, "out")],
        shape=(2, 3),
        pair=("a", (1, 2)),
        labels={1: "one", -2: "two"},
        by_color={Color.RED: frozenset({2, 1})},
        size=Size(3, Color.RED),
        access=Access.READ | Access.WRITE,
        either=[1],
        blob=b"\x00\xff",
        array=np.arange(6, dtype=">i2").reshape(2, 3),
        mapped=(0.5,),
        extras=extras,
    )
    result.steps = 7
    return result


def exactly(value):
    """A form that is equal only for values with the same types, order and bits all the way down."""
    if isinstance(value, np.ndarray | np.generic):
        inside = value.dtype, value.shape, value.tobytes()
    elif dataclasses.is_dataclass(value):
        inside = [exactly(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        inside = [(exactly(key), exactly(item)) for key, item in value.items()]
    elif isinstance(value, set | frozenset):
        inside = sorted(map(exactly, value), key=repr)
    else:
        inside = [*map(exactly, value)] if isinstance(value, list | tuple) else repr(value)
    return type(value), inside


def holder(hint):
    """A class whose one field, `value`, has this hint."""
    return type(PyTree)("Typed", (PyTree,), {"__annotations__": {"value": hint}, "__module__": __name__})
