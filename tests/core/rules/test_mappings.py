"""resolve_mappings."""

import os
import pickle
import threading
from collections import ChainMap, Counter, OrderedDict, UserDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from random import Random
from types import MappingProxyType

import numpy
import pytest

from freetree import (
    DictKey,
    Registry,
    StructureError,
    resolve_dataclasses,
    resolve_mappings,
    tree_diff,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
    tree_structure,
)

pytestmark = pytest.mark.native

registry = Registry(name="every mapping")
registry.add_resolver(resolve_dataclasses)
registry.add_resolver(resolve_mappings)


class Plain(dict): ...


class Ordered(OrderedDict): ...


class Tally(Counter): ...


class Lists(defaultdict):
    def __init__(self, items):
        super().__init__(list, items)


class Frozen(Mapping):
    def __init__(self, items):
        self._items, self._hash = dict(items), None

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


def negated(tree):
    return tree_map(lambda x: -x, tree, registry=registry)


each = pytest.mark.parametrize("cls", [Plain, Counter, Tally, Lists, MappingProxyType, UserDict, ChainMap, Frozen])


@each
def test_a_mapping_is_a_leaf_until_the_resolver_is_added(cls):
    mapping = cls({"w": 1, "b": 2})
    assert tree_leaves([mapping])[0] is mapping
    assert tree_leaves_with_path(mapping, registry=registry) == [((DictKey("b"),), 2), ((DictKey("w"),), 1)]


@each
def test_a_mapping_is_rebuilt_as_its_class_in_its_order(cls):
    for items in {"w": 1, "b": 2}, {"b": 2, "w": 1}, {"lr": 1, 3: 2, None: 4}, {}:
        mapped = negated(cls(items))
        assert type(mapped) is cls
        assert list(mapped.items()) == [(key, -value) for key, value in items.items()]
        assert tree_leaves(cls(items), registry=registry) == tree_leaves(items)


@each
def test_equal_mappings_give_equal_treedefs_and_pair_by_key(cls):
    a, b = cls({"w": 1, "b": 2}), cls({"b": 20, "w": 10})
    assert len({tree_structure(mapping, registry=registry) for mapping in (a, b)}) == 1
    assert list(tree_map(lambda x, y: x + y, a, b, registry=registry).items()) == [("w", 11), ("b", 22)]
    with pytest.raises(StructureError, match="'c'"):
        tree_map(max, a, cls({"w": 1, "c": 2}), registry=registry)


@pytest.mark.parametrize("cls", [Plain, MappingProxyType])
def test_mappings_that_differ_in_a_key_are_told_apart_as_dicts_are(cls):
    shared = {f"k{index}": 0 for index in range(500)}
    a, b = cls({**shared, "k2x": 1}), cls({**shared, "k2y": 1})
    for strict in False, True:
        with pytest.raises(StructureError, match=r"at \[0\]: the first has key 'k2x', the second has 'k2y'$") as caught:
            tree_map(max, [a], [b], registry=registry, strict=strict)
        assert caught.value.kind == "keys"
    assert [difference.kind for difference in tree_diff(a, b, registry=registry)] == ["removed", "added"]


def test_a_difference_in_attributes_is_listed_alone():
    a, b = Plain(w=1), Plain(w=1)
    a.unit, b.unit = "m", "s"
    assert tree_diff(a, b, registry=registry) == [((), "aux", {"unit": "m"}, {"unit": "s"})]


def test_an_ordered_dict_subclass_keeps_its_order():
    ordered = Ordered(a=1, w=2, b=3)
    ordered.move_to_end("a")
    assert tree_leaves(ordered, registry=registry) == [2, 3, 1]
    assert negated(ordered) == Ordered(w=-2, b=-3, a=-1)


def test_a_registry_in_insertion_order_applies_it_to_mappings():
    child = Registry(registry, dict_order="insertion")
    assert tree_leaves(Plain(w=1, b=2), registry=child) == [1, 2]


@pytest.mark.parametrize("resolver", [lambda cls: resolve_mappings(cls), partial(resolve_mappings)])
def test_insertion_order_reaches_a_wrapped_resolver(resolver):
    in_order = Registry(dict_order="insertion")
    in_order.add_resolver(resolver)
    pairs = tree_leaves_with_path(Plain(w=1, b=2), registry=in_order)
    assert pairs == [((DictKey("w"),), 1), ((DictKey("b"),), 2)]
    assert tree_leaves(Plain(w=1, b=2), registry=in_order) == [1, 2]
    assert tree_leaves(Plain(w=1, b=2), registry=Registry(in_order)) == [2, 1]


def test_a_default_factory_is_kept():
    assert negated(Lists({"a": 1}))["new"] == []


@pytest.mark.parametrize("slots", [("name",), ("__dict__",)])
def test_attributes_of_a_dict_subclass_are_static(slots):
    class Named(dict):
        __slots__ = slots

        def __init__(self, name, **items):
            super().__init__(items)
            self.name = name

    mapped = negated(Named("first", w=1))
    assert (mapped.name, mapped) == ("first", {"w": -1})
    assert tree_structure(Named("a"), registry=registry) != tree_structure(Named("b"), registry=registry)


def test_attributes_that_are_the_items_follow_them():
    class OwnDict(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    class Forwarding(dict):
        __getattr__ = dict.__getitem__

    @dataclass
    class Output(OrderedDict):
        w: int
        unused: None = None

        def __post_init__(self):
            self["w"] = self.w

    for mapping in OwnDict(w=1), Forwarding(w=1), Output(1):
        mapped = negated(mapping)
        assert mapped.w == mapped["w"] == -1


def test_a_dict_subclass_does_not_share_its_bookkeeping():
    class Journal(dict):
        def __init__(self, items):
            super().__init__(items)
            self._written = list(items)

        def __setitem__(self, key, value):
            super().__setitem__(key, value)
            self._written.append(key)

    journal = Journal({"a": 1})
    negated(journal)["b"] = 2
    assert journal._written == ["a"]


def test_a_mapping_that_its_constructor_cannot_bring_back_is_refused():
    class Titled(Frozen):
        def __init__(self, items, title=None):
            super().__init__(items)
            self.title = title

    class Keywords(Frozen):
        def __init__(self, **items):
            super().__init__(items)

    assert negated(Titled({"a": 1})) == {"a": -1}
    with pytest.raises(TypeError, match=r"would lose its attribute 'title'.*register_pytree_node"):
        negated(Titled({"a": 1}, "mine"))
    with pytest.raises(TypeError, match="calling it with a dict, which raised TypeError"):
        negated(Keywords(a=1))


def test_caches_do_not_count_as_lost():
    frozen = Frozen({"a": 1})
    frozen._hash = 5
    assert negated(frozen)._hash is None
    frozen._lookup_cache = {"a": 1}
    assert not hasattr(negated(frozen), "_lookup_cache")


def test_a_chain_map_keeps_its_layers_and_what_they_hide():
    assert negated(ChainMap({"a": 1}, {}, {"a": 5, "b": 2})).maps == [{"a": -1}, {}, {"a": 5, "b": -2}]


def test_a_view_keeps_the_class_of_what_is_behind_it():
    chain = negated(ChainMap(OrderedDict(a=1), MappingProxyType(defaultdict(list, a=5, b=2))))
    assert repr(chain.maps) == repr([OrderedDict(a=-1), MappingProxyType(defaultdict(list, a=5, b=-2))])
    assert negated(ChainMap(Counter(a=1))).maps[0].total() == -1
    with pytest.raises(TypeError, match="_Environ as a mapping node"):
        negated(ChainMap({}, os.environ))


def test_a_view_that_shows_other_values_than_are_stored_is_refused():
    class First(dict):
        def items(self):
            return [(key, values[0]) for key, values in dict.items(self)]

    with pytest.raises(TypeError, match=r"mappingproxy as a mapping node: its values are not those that the .*First"):
        negated(MappingProxyType(First(a=[1, 2])))


def test_attributes_are_found_behind_a_property_named_dict():
    class Posing(dict):
        __dict__ = property(dict)

    posing = Posing(a=1)
    posing.note = "kept"
    assert (negated(posing).note, hasattr(negated(posing), "a")) == ("kept", False)


class Settings:
    def __init__(self, level):
        self.level = level


def closure(value):
    return lambda: value


@pytest.mark.parametrize("name", ["_hash_algo", "_hash_seed", "_Configured__secret", "public"])
@pytest.mark.parametrize(
    "make",
    [str, float, lambda n: [n], lambda n: {"k": (n,)}, Settings, closure, Random, lambda n: numpy.full(2, n)],
)
def test_whatever_else_a_constructor_was_given_is_not_reset(name, make):
    class Configured(Frozen):
        def __init__(self, items, setting=1):
            super().__init__(items)
            self._lock, self._get, self._me = threading.RLock(), self._items.get, self
            setattr(self, name, make(setting))

    assert negated(Configured({"a": 1})) == {"a": -1}
    with pytest.raises(TypeError, match=f"Configured as a mapping node.*would lose its attribute '{name}'"):
        negated(Configured({"a": 1}, 2))


@pytest.mark.parametrize(
    ("prepare", "outcome"),
    [
        (lambda items: reversed(items.items()), "would put its keys in another order"),
        (lambda items: {key: 2 * value for key, value in items.items()}, "would change its values"),
    ],
)
def test_a_constructor_that_alters_the_items_is_refused(prepare, outcome):
    class Altering(Frozen):
        def __init__(self, items):
            super().__init__(prepare(items))

    with pytest.raises(TypeError, match=outcome):
        negated(Altering({"a": 1, "b": 2}))


def test_a_user_dict_keeps_its_attributes_and_works_out_the_derived_ones():
    class Batch(UserDict):
        def __init__(self, items, encodings=None):
            super().__init__(items)
            self._encodings, self.total = encodings, sum(items.values())

    mapped = negated(Batch({"z": 1, "a": 2}, ["first"]))
    assert (list(mapped.items()), mapped._encodings, mapped.total) == ([("z", -1), ("a", -2)], ["first"], -3)
    with pytest.raises(StructureError, match="second"):
        tree_map(max, Batch({}, ["first"]), Batch({}, ["second"]), registry=registry)


def test_a_user_dict_whose_constructor_does_not_serve_is_filled():
    class Scaled(UserDict):
        def __init__(self, factor, **items):
            self.factor = factor
            super().__init__(items)

        def __setitem__(self, key, value):
            self.data[key] = value * self.factor

    mapped = negated(Scaled(10, a=1))
    assert (type(mapped), mapped.factor, mapped.data) == (Scaled, 10, {"a": -10})


def test_a_dict_subclass_does_not_pass_on_its_hash_or_its_own_methods():
    class Hashed(dict):
        def __hash__(self):
            return vars(self).setdefault("_hash", hash(frozenset(self.items())))

    class Bound(dict):
        def __init__(self, items):
            super().__init__(items)
            self.find = self.get

    hashed = Hashed(a=1)
    hash(hashed)
    assert hash(negated(hashed)) == hash(Hashed(a=-1))
    assert negated(Bound({"a": 1})).find("a") == -1


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("cls", [Plain, MappingProxyType])
def test_a_mapping_treedef_pickles(cls, protocol):
    treedef = pickle.loads(pickle.dumps(tree_structure(cls({"w": 1, "b": 2}), registry=registry), protocol))
    assert list(treedef.unflatten([2, 1]).items()) == [("w", 1), ("b", 2)]
