import enum
import gc
import weakref
from collections import OrderedDict, deque
from dataclasses import dataclass, make_dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import DictKey, GetAttrKey, Registry, keystr, register_dataclass, tree_leaves_with_path, tree_to_flat
from freetree._core import flat_names
from freetree._core.flat_names import flatten_with_names
from tests.support import race
from tests.toolkit.nodes import REGISTRY, Box, Keyed, Layer, Point

pytestmark = pytest.mark.native

KEYS = st.sampled_from(["a", "b", "a.b", "", 0, 1, True, 1.0, None, (0, 1), b"a", DictKey("a")])
TREES = st.recursive(
    st.sampled_from([0, None]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).flatmap(lambda x: st.sampled_from([x, tuple(x), deque(x), Box(x)])),
        st.dictionaries(KEYS, inner, max_size=3).flatmap(lambda x: st.sampled_from([x, OrderedDict(x)])),
        st.builds(Keyed, st.lists(st.tuples(KEYS, inner), max_size=3)),
        st.builds(Point, inner, inner),
        st.builds(Layer, inner),
    ),
    max_leaves=12,
)


def names(tree, separator=".", registry=REGISTRY):
    return flatten_with_names(tree, separator, None, registry)[0].texts


@given(TREES, st.sampled_from([".", "__"]))
def test_names_are_the_simple_keystrs_of_the_paths(tree, separator):
    pairs = tree_leaves_with_path(tree, registry=REGISTRY)
    assert list(names(tree, separator)) == [keystr(path, simple=True, separator=separator) for path, _ in pairs]


def test_a_structure_is_named_once():
    assert names({"l": Layer([1, 2]), "k": Keyed([("x", 1)])}) is names({"l": Layer([3, 4]), "k": Keyed([("x", 2)])})


def test_equal_treedefs_with_other_names_are_told_apart():
    number = enum.Enum("Number", "ONE", type=int)
    for key in [1, True, 1.0, 1 + 0j, number.ONE]:
        assert names({key: 0}) == (str(key),)
    registry = Registry()
    keyed = lambda box: ([(GetAttrKey(box.tag), box.items)], None)  # noqa: E731
    registry.register(Box, lambda box: ([box.items], None), lambda _, items: Box(*items), flatten_with_keys=keyed)
    assert [names(Box(0, tag), registry=registry) for tag in "ab"] == [("a",), ("b",)]


def test_an_error_in_a_key_reaches_the_caller():
    class Mute:
        def __str__(self):
            raise LookupError("mute")

    for tree in [{Mute(): 0}, Keyed([(Mute(), 0)])]:
        with pytest.raises(LookupError, match="mute"):
            names(tree)


def test_names_keep_no_key_or_class_alive():
    class Key:
        pass

    registry, cls, key = Registry(), make_dataclass("Passing", ["x"]), Key()
    register_dataclass(cls, registry=registry)
    tree_to_flat(cls({key: 0}), registry=registry)
    references = weakref.ref(cls), weakref.ref(key)
    del registry, cls, key
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_remembered_names_stay_within_their_bounds(monkeypatch):
    for size in range(2 * flat_names.MAX_STRUCTURES):
        names([0] * size)
        assert len(flat_names._known) <= flat_names.MAX_STRUCTURES
    monkeypatch.setattr(flat_names, "MAX_BYTES", 100_000)
    for size in range(10_000, 90_000, 10_000):
        assert names({"x" * size: 0}) == ("x" * size,)
        assert sum(len(known.texts[0]) for known in flat_names._known.values() if known.texts) <= 100_000


def test_threads_that_evict_each_others_names_get_their_own():
    def name_many(thread):
        return all(names({thread: {size: 0}}) == (f"{thread}.{size}",) for size in [*range(100)] * 3)

    assert race(4, name_many) == [True] * 4


def test_another_librarys_keys_give_bare_names():
    @dataclass(frozen=True)
    class MappingKey:
        key: object

    class Derived(MappingKey):
        pass

    assert names(Keyed([(MappingKey("a"), 0), (Derived("b"), 0)])) == ("a", "b")
