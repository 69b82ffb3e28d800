"""`==` on pytree classes."""

import dataclasses
from collections import OrderedDict, deque, namedtuple

import numpy
import pytest

from freetree import FrozenPyTree, PyTree, auto_pytree, field, register_pytree_node


@auto_pytree
class Box:
    value: object
    note: object = field(default=None, compare=False)


@dataclasses.dataclass
class Unregistered:
    value: object


class Custom:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value


register_pytree_node(Custom, lambda custom: ([custom.value], None), lambda _, children: Custom(*children))
Pair = namedtuple("Pair", "first second")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: [1, (x,)],
        lambda x: {"w": x},
        lambda x: OrderedDict(w=deque([x])),
        lambda x: Pair(x, 0),
        Box,
        Unregistered,
        Custom,
    ],
)
def test_arrays_give_true_or_false_at_any_depth(wrap):
    box = Box(wrap(numpy.array([1.0, numpy.nan])))
    assert (box == Box(wrap(numpy.array([1.0, numpy.nan])))) is True
    assert (box == Box(wrap(numpy.array([2.0, numpy.nan])))) is False
    assert (box != Box(wrap(numpy.zeros(3)))) is True


@pytest.mark.parametrize("other", [numpy.ones(1), numpy.ones((1, 2)), numpy.ones(2, int), 1.0, None, [1.0, 1.0]])
def test_arrays_are_not_broadcast_or_converted(other):
    assert (Box(numpy.ones(2)) == Box(other)) is False
    assert (Box(other) == Box(numpy.ones(2))) is False


def test_everything_else_compares_as_in_a_dataclass():
    values = [1, 1.0, True, numpy.float32(1), "1", None, [1], (1,), [1.0], {"a": 1, "b": 2}, {"b": 2, "a": 1}, {1}]
    values += OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), {"a": None}, {"b": None}, Pair(1, 2), (1, 2)
    for a in values:
        for b in values:
            broadcasts = any(isinstance(x, numpy.generic) and isinstance(y, list | tuple) for x, y in [(a, b), (b, a)])
            assert (Box(a, "one") == Box(b, "another")) is (not broadcasts and bool(a == b)), (a, b)
    assert Box(float("nan")) != Box(float("nan"))
    assert Box(1).__eq__(Unregistered(1)) is NotImplemented


def test_options_and_a_method_of_ones_own_are_respected():
    class Point(FrozenPyTree, slots=True):
        x: int

    class Unequal(PyTree, eq=False):
        x: int

    class Always(PyTree):
        x: int

        def __eq__(self, other):
            return True

    assert len({Point(1), Point(1), Point(2)}) == 2
    assert Unequal(1) != Unequal(1)
    assert Always(1) == Always(2)
    assert Box.__hash__ is None
