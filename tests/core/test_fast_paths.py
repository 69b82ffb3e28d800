"""The paths that rest on CPython's internals give what the public API gives, and can be done without."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import sysconfig
from collections import OrderedDict, deque
from dataclasses import dataclass, make_dataclass

import pytest

import freetree as ft
from freetree import _native
from tests.support import ROOT, same

pytestmark = pytest.mark.native

SWITCHED_OFF = os.environ.get("FREETREE_FAST_PATHS") == "0"


def test_each_fast_path_is_in_use_where_it_was_written_for():
    free_threaded, minor = bool(sysconfig.get_config_var("Py_GIL_DISABLED")), sys.version_info.minor
    known = minor == 14 or (minor == 15 and not free_threaded)
    expected = dict.fromkeys(["read_dicts", "read_attributes", "write_attributes"], known)
    expected["copy_dicts"] = known and not hasattr(sys, "gettotalrefcount")
    expected |= {"traverse_deques": True, "traverse_ordered_dicts": True, "object_locks": free_threaded}
    assert _native.fast_paths() == (dict.fromkeys(expected, False) if SWITCHED_OFF else expected)


def test_these_tests_pass_with_no_fast_path():
    files = ["test_fast_paths.py", "rules/test_dataclasses.py"]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "not with_no_fast_path", *files]
    environment = {**os.environ, "FREETREE_FAST_PATHS": "0"}
    done = subprocess.run(command, cwd=ROOT / "tests/core", env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("size", [0, 1, 5, 6, 86, 200, 22_000])
@pytest.mark.parametrize("spell", [str, int, lambda n: [str(n), n, b"%d" % n][n % 3]])
def test_a_rebuilt_dict_is_an_ordinary_one(size, spell):
    original = {spell(n): [n] for n in reversed(range(size))}
    leaves, treedef = ft.tree_flatten(original, lambda x: type(x) is list)
    for _ in range(3):  # the first is built key by key, and the rest are copies
        rebuilt = treedef.unflatten(leaves)
        assert list(rebuilt.items()) == list(original.items())
        assert all(rebuilt[key] is value for key, value in original.items())
        rebuilt.update({(n,): n for n in range(20)})
        assert [rebuilt.pop(key) for key in original] == list(original.values())
        assert len(rebuilt) == 20


def test_rebuilding_dicts_balances_the_references_to_keys_and_values():
    key, value = "".join(["a", " key"]), object()
    treedef = ft.tree_structure({key: 0})
    treedef.unflatten([value]), treedef.unflatten([value])
    before = sys.getrefcount(key), sys.getrefcount(value)
    rebuilt = [treedef.unflatten([value]) for _ in range(10)]
    assert (sys.getrefcount(key), sys.getrefcount(value)) == (before[0] + 10, before[1] + 10)
    del rebuilt
    assert (sys.getrefcount(key), sys.getrefcount(value)) == before


def test_the_model_for_rebuilt_dicts_is_out_of_reach():
    key = os.urandom(8).hex()
    treedef = ft.tree_structure({key: 0}, registry=ft.Registry())
    treedef.unflatten([1]), treedef.unflatten([1])
    key_order = treedef._records()[0].detail
    within_reach = [*gc.get_referents(key_order), *gc.get_objects()]
    assert not [found for found in within_reach if type(found) is dict and key in found]


@dataclass
class Three:
    a: object
    b: object
    c: object


def test_a_rebuilt_instance_is_an_ordinary_one():
    registry = ft.Registry()
    ft.register_dataclass(Three, ["c", "a"], ["b"], registry=registry)
    rebuilt = ft.tree_map(str, Three(1, 2, 3), registry=registry)
    assert pickle.loads(pickle.dumps(copy.copy(rebuilt))) == rebuilt == Three("1", 2, "3")
    rebuilt = ft.tree_map(str, Three(1, 2, 3), registry=registry)
    del rebuilt.a
    rebuilt.extra, rebuilt.a = 4, 5
    assert list(vars(rebuilt).items()) == [("b", 2), ("c", "3"), ("extra", 4), ("a", 5)]


@pytest.mark.parametrize("count", [0, 3, 29, 30, 31, 32, 33, 100])
def test_attributes_may_be_set_in_any_order_and_number(count):
    names, registry = [f"f{index}" for index in range(count)], ft.Registry()
    cls = ft.register_dataclass(make_dataclass("Wide", names), registry=registry)
    backwards = object.__new__(cls)  # the class meets its names in this order
    for index in reversed(range(count)):
        setattr(backwards, names[index], index)
    assert ft.tree_leaves(backwards, registry=registry) == list(range(count))
    for _ in range(40):  # the room that a class gives its instances shrinks as they are made
        assert list(vars(ft.tree_map(same, backwards, registry=registry)).items()) == list(
            zip(names, range(count), strict=True)
        )


@pytest.mark.parametrize("slots", [False, True])
def test_a_descriptor_that_is_added_after_registration_is_honoured(slots):
    registry, written = ft.Registry(), []
    cls = ft.register_dataclass(make_dataclass("Late", ["a", "b"], slots=slots), registry=registry)
    tree, original = cls(1, 2), vars(cls).get("a")
    assert ft.tree_map(same, tree, registry=registry) == tree
    cls.a = property(lambda self: "read", lambda self, value: written.append(value))
    assert ft.tree_leaves(tree, registry=registry) == ["read", 2]
    ft.tree_map(same, tree, registry=registry)
    assert written == ["read"]
    cls.a = original
    assert ft.tree_leaves(tree, registry=registry) == [1, 2]
    cls.__getattribute__ = lambda self, name: name
    assert ft.tree_leaves(tree, registry=registry) == ["a", "b"]


def test_a_class_that_keeps_changing_is_still_read_rightly():
    registry = ft.Registry()
    cls = ft.register_dataclass(make_dataclass("Counting", ["a"]), registry=registry)
    for count in range(1200):  # CPython stops giving it version tags after a thousand
        cls.count = count
        assert ft.tree_map(abs, cls(-count), registry=registry) == cls(count)
    tree, cls.a = cls(1), property(lambda self: "read", lambda self, value: None)
    assert ft.tree_leaves(tree, registry=registry) == ["read"]


def test_a_deque_is_read_in_its_own_order():
    ring = deque(range(100))
    ring.rotate(1)
    assert ft.tree_map(same, ring) == ring


def test_an_ordered_dict_is_read_in_its_own_order():
    moved = OrderedDict(a=1, b=2, c=3)
    moved.move_to_end("a")
    assert ft.tree_leaves(moved) == [2, 3, 1]


def test_a_dict_too_large_to_keep_is_sorted_rightly_from_what_is_remembered():
    registry, keys = ft.Registry(), [n * 7919 % 50_000 + 10 for n in range(50_000)]
    for first in 0, 0, 2**61 - 1:  # the last two hash alike, and sort to opposite ends
        tree = {key: key for key in [first, *keys]}
        assert ft.tree_leaves(tree, registry=registry) == sorted(tree)
    assert 4 * len(keys) < registry._store.nbytes < 32 * len(keys)
