import gc
import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, namedtuple

import pytest

import freetree as ft
from freetree import _native
from tests.reference import Box, Layer
from tests.support import race, same

pytestmark = pytest.mark.native


class Thing:
    pass


def test_a_repeated_tree_is_not_given_a_new_treedef_or_paths():
    registry = ft.Registry()
    first, treedef = ft.tree_flatten_with_path({"b": [1], "a" * 30: 2}, registry=registry)
    second, again = ft.tree_flatten_with_path({"b": [3], "".join(["a"] * 30): 4}, registry=registry)
    assert again is treedef
    assert all(old is new for (old, _), (new, _) in zip(first, second, strict=True))


@pytest.mark.parametrize("size", range(12_000, 30_000, 2_000))
def test_paths_that_do_not_fit_do_not_evict_their_own_tree(size):
    registry, tree = ft.Registry(), {f"{index:040}": 0 for index in range(size)}
    _, treedef = ft.tree_flatten_with_path(tree, registry=registry)
    assert ft.tree_flatten_with_path(tree, registry=registry)[1] is treedef


def test_the_store_is_bounded_in_bytes():
    registry, peak = ft.Registry(), 0
    for index in range(300):
        ft.tree_flatten_with_path({f"{index} {'k' * 100_000}": [0] * index}, registry=registry)
        peak = max(peak, registry._store.nbytes)
    keys = [key for held in gc.get_referents(registry._store) if type(held) is _native.KeyOrder for key in held.keys]
    assert 0 < sum(map(sys.getsizeof, keys)) <= registry._store.nbytes
    assert _native.CACHE_BYTES / 2 < peak <= _native.CACHE_BYTES


@pytest.mark.parametrize("key", ["k" * 2**24, b"k" * 2**24, 1 << 2**27], ids=["str", "bytes", "int"])
def test_a_huge_key_is_not_kept(key):
    count = sys.getrefcount(key)
    assert ft.tree_map(same, {key: 1}) == {key: 1}
    assert sys.getrefcount(key) == count


def test_a_tree_larger_than_the_store_still_round_trips():
    tree = [{f"{index}{'k' * 1000}": index} for index in range(10_000)] * 2
    assert ft.tree_map(same, tree, registry=ft.Registry()) == tree


@pytest.mark.parametrize(
    "make",
    [
        lambda thing: {thing: 1},
        lambda thing: OrderedDict({(1, thing): 1}),
        lambda thing: Box([1], thing),
        lambda thing: Layer(1, thing),
        lambda thing: defaultdict(thing.__repr__),
        lambda thing: {"leaf": [thing]},
    ],
    ids=["key", "key part", "aux", "static field", "factory", "leaf"],
)
def test_the_store_keeps_no_user_object_alive(make):
    thing = Thing()
    dead = weakref.ref(thing)
    gc.disable()
    try:
        ft.tree_map_with_path(lambda _, x, y: x, make(thing), make(thing))
        del thing
        assert dead() is None
    finally:
        gc.enable()


def test_the_store_keeps_no_class_alive():
    classes = [namedtuple("Pair", "a"), type("Leaf", (), {}), type("Key", (str,), {})]
    ft.tree_flatten_with_path([classes[0](1), classes[1](), {classes[2]("k"): 1}])
    dead = list(map(weakref.ref, classes))
    del classes
    gc.collect()
    assert [ref() for ref in dead] == [None] * 3


def test_equal_keys_and_aux_data_come_back_as_they_went_in():
    text = type("Text", (str,), {})
    values = [1, 1.0, True, 1, 0, False, -0.0, "a", text("a"), b"a", (1,), (1.0,)]
    trees = [[{value: 0}, Box([], value), Layer(0, value)] for value in values]
    for rebuilt in ft.tree_map(same, trees), [ft.tree_map(same, tree) for tree in trees]:
        for (mapping, box, layer), value in zip(rebuilt, values, strict=True):
            assert {(type(x), repr(x)) for x in [*mapping, box.label, layer.name]} == {(type(value), repr(value))}


@pytest.mark.parametrize("keys", ["ab", "abcdefgh"])
def test_each_dict_comes_back_in_its_own_order(keys):
    for order in [keys, keys[::-1]] * 3:
        assert "".join(ft.tree_map(same, dict.fromkeys(order, 0))) == order


def test_a_dropped_registry_is_collected_with_its_store():
    registry, cls = ft.Registry(), type("Node", (), {})
    registry.register(cls, lambda _, registry=registry: ([], None), max)
    cls.treedef = ft.tree_structure(cls(), registry=registry)
    remembered = ft.tree_structure({"a": 1}, registry=registry)
    assert any(held is remembered for held in gc.get_referents(registry._store))
    dead = [weakref.ref(x) for x in (registry, cls, remembered)]
    del registry, cls, remembered
    gc.collect()
    assert [ref() for ref in dead] == [None] * 3


def test_more_calls_than_caches_can_overlap():
    registry, barrier = ft.Registry(), threading.Barrier(70)

    def wait_inside(x):
        return x == "wait" and barrier.wait() >= 0

    results = race(70, lambda index: ft.tree_map(same, {index: "wait"}, is_leaf=wait_inside, registry=registry))
    assert results == [{index: "wait"} for index in range(70)]


def large_dict(prefix="key"):
    return {f"{prefix}{n * 7919 % 40_000}": n for n in range(40_000)}


def key_order_of(tree, registry):
    leaves, treedef = ft.tree_flatten(tree, registry=registry)
    assert leaves == [tree[key] for key in sorted(tree)]
    return treedef._records(1)[0].detail


def test_a_dict_too_large_to_keep_shares_the_key_order_of_a_living_treedef():
    registry, tree = ft.Registry(), large_dict()
    held = key_order_of(tree, registry)
    gc.collect()
    assert key_order_of(tree, registry) is key_order_of(large_dict(), registry) is held
    tree["a"] = tree.pop("key5")
    assert key_order_of(tree, registry) is not held


def test_such_a_key_order_lingers_from_its_second_use_until_a_collection_or_its_replacement():
    registry, tree = ft.Registry(), large_dict()
    gc.disable()
    try:
        first, second = (weakref.ref(key_order_of(tree, registry)) for _ in range(2))
        assert first() is None
        assert second() is key_order_of(tree, registry)
        gc.collect()
        assert second() is None
        third = weakref.ref(key_order_of(tree, registry))
        assert third() is not None
        for prefix in range(8):
            ft.tree_leaves(large_dict(prefix), registry=registry)
        assert third() is None
    finally:
        gc.enable()
