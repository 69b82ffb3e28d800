"""However CPython happens to store a dict or an instance, it is read the same."""

import gc
import json
import sys
import threading
from dataclasses import dataclass, field, make_dataclass

import pytest

import freetree as ft
from tests.support import race, same

pytestmark = pytest.mark.native


class Plain:
    pass


def with_gaps():
    tree = dict.fromkeys("xcyab", 0) | {"c": 3, "a": 1, "b": 2}
    del tree["x"], tree["y"]
    return tree


def after_popitem():
    tree = {"c": 3, "a": 1, "b": 2, "x": 0}
    tree.popitem()
    return tree


def once_with_other_keys():
    tree = {"c": 3, "a": 1, "b": 2, 0: 0}
    tree.popitem()
    return tree


def of_an_instance():
    first, second = Plain(), Plain()
    first.a = first.b = first.c = 0
    second.c, second.a, second.b = 3, 1, 2
    return vars(second)


@pytest.mark.parametrize("make", [with_gaps, after_popitem, once_with_other_keys, of_an_instance])
def test_a_dict_is_read_in_order_whatever_its_past(make):
    registry = ft.Registry()
    for _ in range(3):  # new keys, then known ones, then guessed ones
        leaves, treedef = ft.tree_flatten(make(), registry=registry)
        assert list(treedef.unflatten(leaves).items()) == [("c", 3), ("a", 1), ("b", 2)]
        assert leaves == treedef.flatten_up_to(make()) == [1, 2, 3]


def test_dicts_that_differ_in_one_key_are_told_apart():
    keys = list("abcdefg")
    trees = [{key: key for key in [*keys[:i], "z", *keys[i + 1 :]]} for i in range(7)] * 3
    assert ft.tree_map(same, trees) == trees
    assert ft.tree_leaves(trees) == [key for tree in trees for key in sorted(tree)]


def define():
    @dataclass
    class Record:
        a: int
        b: int
        c: int

    return ft.register_dataclass(Record)


def reorder(record):
    del record.a
    record.a = 1


def crowd(record):
    for index in range(40):
        setattr(record, f"_cached_{index}", [index])


def replace_dict(record):
    record.__dict__ = {"c": 3, "b": 2, "a": 1}


def lose_dict(record):
    del record.__dict__
    record.c, record.b, record.a = 3, 2, 1


def change_class(record):
    record.__class__ = define()


@pytest.mark.parametrize("change", [same, vars, reorder, crowd, replace_dict, lose_dict, change_class])
def test_an_instance_is_read_wherever_its_attributes_are(change):
    record = define()(1, 2, 3)
    change(record)
    assert ft.tree_leaves(record) == [1, 2, 3]
    assert ft.tree_map(max, record, record) == type(record)(1, 2, 3)


@pytest.mark.skipif("t" in sys.abiflags and sys.version_info >= (3, 15), reason="promised on 3.14t and GIL builds")
def test_reading_an_instance_does_not_give_it_a_dict():
    record = define()(1, 2, 3)
    assert ft.tree_leaves(record) == [1, 2, 3]
    assert dict not in map(type, gc.get_referents(record))


@pytest.mark.parametrize("extra", [0, 1, [1]])
def test_an_attribute_does_not_pass_for_a_field_that_is_left_to_its_default(extra):
    cls = ft.register_dataclass(make_dataclass("Record", ["a", ("b", int, field(default=0))]))
    record = object.__new__(cls)
    record.a, record.extra = 1, extra
    with pytest.raises(ValueError, match="'extra' is not a field"):
        ft.tree_map(abs, record)


@pytest.mark.parametrize("sibling", [False, True])
def test_attributes_whose_names_are_not_interned_are_read_as_one_snapshot(sibling):
    names = [f"field{index}" for index in range(12)]
    cls = ft.register_dataclass(make_dataclass("Record", names))
    loaded = object.__new__(cls)
    vars(loaded).update(json.loads(json.dumps(dict.fromkeys(names, 0))))
    record = cls(*[0] * len(names)) if sibling else loaded  # later instances share the first one's names
    done = threading.Event()

    def write():
        number = 0
        while not done.is_set():
            number += 1
            for name in names:
                setattr(record, name, number)

    def read():
        try:
            return [ft.tree_leaves(record) for _ in range(100_000)]
        finally:
            done.set()

    for leaves in race(2, lambda index: (read, write)[index]())[0]:
        ahead = leaves.count(leaves[0])
        assert leaves == [leaves[0]] * ahead + [leaves[0] - 1] * (len(names) - ahead)


def use_up_version_tags(cls):
    """From 3.13 on, a class that has changed a thousand times gets no further tag."""
    for count in range(2000):
        cls.count = count
        assert cls.count == count


@pytest.mark.parametrize("change", [same, use_up_version_tags])
def test_a_new_class_at_a_leaf_classes_address_is_not_taken_for_it(change):
    registry = ft.Registry()
    registry.add_resolver(lambda cls: ((lambda _: ([7], None)), max) if cls.__name__ == "Node" else None)
    leaf, late = type("Leaf", (), {})(), Plain()
    change(type(leaf))

    def is_leaf(x):
        if x is late:
            address, leaf.__class__ = id(type(leaf)), Plain
            gc.collect()
            classes = [type("Node", (), {}) for _ in range(2000)]
            late.__class__ = min(classes, key=lambda cls: id(cls) != address)
        return False

    assert ft.tree_leaves([leaf, late], is_leaf=is_leaf, registry=registry) == [leaf, 7]
