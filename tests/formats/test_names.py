import sys
from collections import OrderedDict

import pytest

from freetree import Registry
from freetree._formats.names import find_class, find_global


def steps_to_name(count):
    """How many lines of Python run to name `count` classes, in a registry with as many registered ones."""
    registry, steps = Registry(Registry()), 0
    classes = [type(f"Class{index}", (), {}) for index in range(count)]
    for cls in classes:
        registry.register(cls, vars, max, serialized_name=f"new.{cls.__name__}")

    def trace(*_):
        nonlocal steps
        steps += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        for cls in classes:
            registry.register_name(cls, f"old.{cls.__name__}")
    finally:
        sys.settrace(previous)
    return steps


def test_naming_ten_times_the_classes_takes_ten_times_the_steps():
    steps_to_name(1)  # imports
    assert 0 < steps_to_name(300) <= 11 * steps_to_name(30)


class Outer:
    class Inner: ...

    @classmethod
    def make(cls): ...

    class Trap:
        __get__ = pytest.fail

    trap = Trap()


def test_a_global_is_found_without_running_its_owners_code():
    assert find_global(__name__, "Outer.make") == Outer.make
    assert find_global("collections", "OrderedDict.fromkeys") == OrderedDict.fromkeys
    assert type(find_global(__name__, "Outer.trap")) is Outer.Trap
    assert find_class(f"{__name__}.Outer.Inner") is Outer.Inner
    assert find_class(f"{__name__}.Outer.make") is find_class("no.such.Class") is None
