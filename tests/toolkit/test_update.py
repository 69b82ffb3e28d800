import copy
import os
import sys
from argparse import Namespace
from collections import OrderedDict, UserDict, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from types import MappingProxyType, SimpleNamespace

import attrs
import msgspec
import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import (
    HOLE,
    CycleError,
    DictKey,
    Registry,
    StructureError,
    resolve_mappings,
    resolve_models,
    tree_diff,
    tree_leaves,
    tree_map,
    tree_partition,
    tree_prune,
    tree_set,
    tree_update,
)
from freetree.testing import pytrees
from tests.toolkit.nodes import DEPTH, REGISTRY, Box, Layer, Point, loop, nested

OPEN = Registry()
OPEN.add_resolver(resolve_mappings)
OPEN.add_resolver(resolve_models)


@dataclass
class Plain:
    a: object
    b: object


class Frozen(Mapping):
    """An immutable mapping that is registered without keys."""

    def __init__(self, items, note=None):
        self._items, self.note = dict(items), note

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


OPEN.register(
    Frozen,
    lambda node: (list(node.values()), (tuple(node), node.note)),
    lambda aux, values: Frozen(zip(aux[0], values, strict=True), aux[1]),
)


@pytest.mark.parametrize(
    ("base", "update", "expected"),
    [
        ({"a": {"x": 1, "y": 2}}, {"a": {"y": 3, "z": 4}}, {"a": {"x": 1, "y": 3, "z": 4}}),
        ({"a": [1, {"x": 2}]}, {"a": [{"y": 3}]}, {"a": [{"y": 3}]}),
        ({"a": {"x": 1}, "b": None}, {"a": None, "b": {"x": 1}}, {"a": None, "b": {"x": 1}}),
        ({"a": {"x": 1}}, {"a": {}}, {"a": {"x": 1}}),
        ({"a": 1}, {"a": HOLE, "new": HOLE}, {"a": 1}),
        ({"a": 1}, HOLE, {"a": 1}),
        ({"a": HOLE}, {"a": 1}, {"a": 1}),
        ([1, [2, 3], 4], (HOLE, [5, HOLE]), (1, [5, 3])),
        ([1], [HOLE, HOLE], [1, HOLE]),
        (OrderedDict(b=1, a=2), {"c": 3, "a": 4}, OrderedDict(b=1, a=4, c=3)),
        (defaultdict(list, a=1), MappingProxyType({"b": 2}), defaultdict(list, a=1, b=2)),
        (Point(1, {"x": 2}), {"y": {"z": 3}}, Point(1, {"x": 2, "z": 3})),
        (Point(1, {"x": 2}), Point(HOLE, {"z": 3}), Point(1, {"x": 2, "z": 3})),
        (Point(1, 2), (3, 4), (3, 4)),
        (Layer(1, "a", 2), {"name": "b"}, Layer(1, "b", 2)),
        (Layer(1, "a", 2), Layer(HOLE, "b", HOLE), Layer(1, "b", 2)),
        ({"w": 1}, Layer(2), Layer(2)),
        (Box([1, 2], "a"), Box([HOLE, 3], "b"), Box([1, 3], "b")),
    ],
)
def test_an_update_is_laid_over_the_base(base, update, expected):
    before = repr((base, update))
    assert repr(tree_update(base, update, registry=REGISTRY)) == repr(expected)
    assert repr((base, update)) == before


def test_later_updates_win_and_the_rest_is_shared():
    base = {"a": 1, "b": 1, "big": [0]}
    result = tree_update(base, {"a": 2, "b": 2}, {"b": 3})
    assert result == {"a": 2, "b": 3, "big": [0]}
    assert result["big"] is base["big"]
    assert tree_update(base) == base


@given(pytrees(st.integers()))
def test_either_part_of_a_partition_is_an_update(tree):
    odd, _ = tree_partition(lambda x: x % 2, tree)
    updated = tree_update(tree, tree_map(lambda x: -x, odd))
    assert tree_diff(updated, tree_map(lambda x: -x if x % 2 else x, tree)) == []


def test_a_mapping_or_dataclass_that_is_not_registered_is_merged_unless_is_leaf_takes_it():
    base, update = {"d": UserDict(a=1, b=2), "p": Plain(1, 2)}, {"d": {"a": 3}, "p": {"a": 3}}
    result = tree_update(base, update)
    assert (result, type(result["d"])) == ({"d": {"a": 3, "b": 2}, "p": Plain(3, 2)}, UserDict)
    assert base == {"d": {"a": 1, "b": 2}, "p": Plain(1, 2)}
    assert tree_update(base, update, is_leaf=lambda x: isinstance(x, UserDict | Plain)) == update


class Settings(pydantic.BaseModel):
    a: object
    b: object


@pytest.mark.parametrize("registry", [None, OPEN])
@pytest.mark.parametrize(
    "cls", [Plain, Settings, SimpleNamespace, attrs.make_class("A", ["a", "b"]), msgspec.defstruct("S", ["a", "b"])]
)
def test_objects_merge_by_name_from_a_mapping_or_their_own_class(cls, registry):
    base = cls(a=1, b={"x": 2})
    for update in [{"b": {"y": 3}}, cls(a=HOLE, b={"y": 3})]:
        assert tree_update(base, update, registry=registry) == cls(a=1, b={"x": 2, "y": 3})
    assert base == cls(a=1, b={"x": 2})


def test_an_object_that_cannot_be_rebuilt_is_replaced_by_its_own_class_but_not_by_a_mapping():
    class Derived(Plain):
        def __init__(self, a):
            self.a, self.b, self.twice = a, 0, 2 * a

    assert tree_update({"k": Derived(1)}, {"k": Derived(2)})["k"].twice == 4
    with pytest.raises(ValueError, match="'twice' is not a field"):
        tree_update({"k": Derived(1)}, {"k": {"a": 2}})


def test_a_model_keeps_its_private_attributes_and_takes_extras_only_if_it_allows_them():
    class Open(Settings, extra="allow"):
        _token: int = 0

    base = Open(a=1, b=2)
    base._token = 7
    result = tree_update(base, {"a": 3, "c": 4})
    assert (result.model_dump(), result._token, base.model_extra) == ({"a": 3, "b": 2, "c": 4}, 7, {})
    with pytest.raises(StructureError, match="has no such field"):
        tree_update(Settings(a=1, b=2), {"c": 4})


class Rates(pydantic.BaseModel, frozen=True, extra="allow"):
    lr: float = 0.1
    decay: float = 0.0


class Run(pydantic.BaseModel):
    rates: Rates = Rates()
    seed: int = 0
    steps: int = 1


def test_a_field_that_is_set_counts_as_given():
    base = Run(seed=5)
    for result, rates in [
        (tree_update(base, {"rates": {"lr": 0.5}, "steps": HOLE}), {"lr": 0.5}),
        (tree_update(base, {"rates": {"warmup": 3}}), {"warmup": 3}),
        (tree_update(base, Run.model_construct(rates=Rates(lr=0.5), seed=HOLE)), {"lr": 0.5}),
        (tree_set(base, ".rates.lr", 0.5, registry=OPEN), {"lr": 0.5}),
    ]:
        assert result.model_dump(exclude_unset=True) == {"rates": rates, "seed": 5}
    assert tree_update(base, Run.model_construct(seed=HOLE, steps=HOLE)).model_fields_set == {"seed"}
    assert base.model_dump(exclude_unset=True) == {"seed": 5}


def test_private_attributes_are_compared_but_the_set_of_fields_given_is_not():
    class Cached(Run):
        _table: object = None
        _token: int = 0

    a, b = Cached(), Cached(seed=0)
    a._table, b._table = [np.ones(2)], [np.ones(2)]
    assert tree_diff([a], [b], registry=OPEN) == []
    b._token = 7
    assert str(tree_diff([a], [b], registry=OPEN)) == "[0]: static data {'_token': 0} != {'_token': 7}"
    a._table = b._table = None
    assert str(tree_diff(a, b)).endswith("(they differ in what this does not show)")


def test_the_names_in_two_namespaces_are_compared_one_by_one():
    assert [found.kind for found in tree_diff(Namespace(a=1), Namespace(b=1), registry=OPEN)] == ["removed", "added"]


def test_an_ordered_dict_keeps_its_attributes():
    base = OrderedDict(b=1, a=2)
    base._metadata = {"version": 1}
    result = tree_update(base, {"a": 3})
    assert (result, vars(result), base["a"]) == (OrderedDict(b=1, a=3), vars(base), 2)
    assert vars(result) is not vars(base)


@pytest.mark.parametrize("cls", [UserDict, Frozen, MappingProxyType, type("Sub", (dict,), {})])
def test_any_mapping_gains_and_loses_keys_and_keeps_its_class(cls):
    base = cls({"b": 1, "a": HOLE})
    for result, expected in [
        (tree_update(base, {"b": 2, "c": 3}, registry=OPEN), {"b": 2, "a": HOLE, "c": 3}),
        (tree_set(base, ["c"], 3, create=True, registry=OPEN), {"b": 1, "a": HOLE, "c": 3}),
        (tree_prune(base, registry=OPEN), {"b": 1}),
    ]:
        assert (type(result), list(result.items())) == (cls, list(expected.items()))
    assert dict(base) == {"b": 1, "a": HOLE}


def test_a_mapping_that_would_lose_something_is_refused():
    with pytest.raises(TypeError, match="cannot change the keys of a Frozen"):
        tree_update(Frozen({"a": 1}, note="kept"), {"b": 2}, registry=OPEN)


def test_a_namespace_takes_new_names():
    base = Namespace(a=1, b=2)
    for update in [{"b": 3, "c": 4}, Namespace(b=3, c=4)]:
        assert tree_update(base, update, registry=OPEN) == Namespace(a=1, b=3, c=4)
    assert base == Namespace(a=1, b=2)


def test_strict_refuses_a_new_key_by_path():
    with pytest.raises(StructureError) as caught:
        tree_update({"model": {"depth": 2}}, {}, {"model": {"dpeth": 3}}, strict=True)
    assert str(caught.value) == (
        "update 2 sets ['model']['dpeth'], but the dict at ['model'] has no such key; it has 'depth'; "
        "pass strict=False to add it"
    )
    assert (caught.value.path, caught.value.tree_index, caught.value.kind) == ((DictKey("model"),), 2, "keys")


def test_strict_refuses_keys_in_place_of_a_list():
    with pytest.raises(StructureError) as caught:
        tree_update({"betas": [0.9, 0.99]}, {"betas": {"0": 0.8}}, strict=True)
    assert str(caught.value) == (
        "update 1 sets ['betas']['0'], but the list at ['betas'] has no keys; give a whole list, with HOLE for each "
        "item to keep"
    )


@pytest.mark.parametrize("base", [Point(1, 2), Layer(1), Plain(1, 2)])
def test_a_class_never_gains_a_field(base):
    with pytest.raises(StructureError, match=r"sets \['k'\]\.z, but the \w+ at \['k'\] has no such field"):
        tree_update({"k": base}, {"k": {"z": 3}}, registry=REGISTRY)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ({"a": HOLE, "b": None, "c": {"d": [HOLE, (HOLE,)]}, "e": [[]]}, {"b": None, "e": [[]]}),
        ((1, HOLE, [HOLE, 2]), (1, [2])),
        (deque([HOLE, 1], 5), deque([1], 5)),
        ([Point(HOLE, {"a": HOLE}), Layer([HOLE, 1]), Box([HOLE])], [Point(HOLE, HOLE), Layer([1]), Box([HOLE])]),
        ({"a": {"b": HOLE}}, {}),
        (HOLE, HOLE),
    ],
)
def test_pruning_drops_holes_and_what_that_empties(tree, expected):
    before = copy.deepcopy(tree)
    assert repr(tree_prune(tree, registry=REGISTRY)) == repr(expected)
    assert tree == before


@given(pytrees(st.integers()))
def test_pruning_loses_no_leaf(tree):
    odd, _ = tree_partition(lambda x: x % 2, tree)
    assert sorted(tree_leaves(tree_prune(odd))) == sorted(tree_leaves(odd))
    assert tree_prune(tree) is tree


def test_deep_trees_work():
    base, update = {"x": 1}, {"y": 2}
    for _ in range(DEPTH):
        base, update = {"k": base}, {"k": update}
    assert tree_leaves(tree_update(base, update)) == [1, 2]
    assert tree_leaves(tree_update(nested(1), nested(HOLE))) == [1]
    assert tree_prune(nested(HOLE)) == []


def test_cycles_are_errors():
    with pytest.raises(CycleError):
        tree_update({}, {"a": loop()})
    with pytest.raises(CycleError):
        tree_prune(loop())
    endless = UserDict()
    endless["a"] = endless
    with pytest.raises(RecursionError, match="contains itself"):
        tree_update(endless, endless, registry=Registry(max_depth=20))


@pytest.mark.parametrize("cls", [dict, OrderedDict, UserDict])
def test_the_calls_that_a_small_update_makes_grow_no_faster_than_the_base(cls):
    def calls(size):
        base, events = cls((f"w{index}", 0) for index in range(size)), []
        tree_update(base, {"w0": 1})
        previous = sys.getprofile()
        sys.setprofile(lambda *_: events.append(None))
        try:
            tree_update(base, {"w0": 1})
        finally:
            sys.setprofile(previous)
        return len(events)

    assert calls(2000) <= (11 if cls is UserDict else 2) * calls(200)


def test_a_small_update_opens_only_what_it_touches():
    seen = []
    tree_update({"a": {"x": 1}, "big": [[0]] * 1000}, {"a": {"x": 2}}, is_leaf=seen.append)
    assert len(seen) < 20


@pytest.mark.parametrize("cls", [Plain, attrs.make_class("A", ["a", "b"]), SimpleNamespace])
def test_an_object_keeps_its_further_attributes(cls):
    base, other = cls(a=1, b=2), cls(a=3, b=HOLE)
    base.run_dir = base.name = "x"
    other.name = "y"
    assert vars(tree_update(base, {"a": 3})) == {"a": 3, "b": 2, "run_dir": "x", "name": "x"}
    assert vars(tree_update(base, other)) == {"a": 3, "b": 2, "run_dir": "x", "name": "y"}
    assert vars(tree_update([base], [other])[0]) == {"a": 3, "b": 2, "name": "y"}


def test_an_object_that_cannot_be_rebuilt_is_not_replaced_by_one_with_less():
    class Hooked(Plain):
        def __post_init__(self): ...

    base = Hooked(1, 2)
    base.run_dir = "x"
    with pytest.raises(ValueError, match=r"(?s)'run_dir' is not a field.*update 1 at \['k'\]"):
        tree_update({"k": base}, {"k": Hooked(3, 4)})


@pytest.mark.parametrize(
    "cls",
    [
        Plain,
        Settings,
        SimpleNamespace,
        UserDict,
        attrs.make_class("A", ["a", "b"], slots=True),
        msgspec.defstruct("S", ["a", "b"]),
        make_dataclass("Static", [("a", int, field(metadata={"static": True})), "b"]),
        lambda **items: MappingProxyType(items),
    ],
)
def test_a_hole_is_filled_inside_an_object_that_is_not_registered(cls):
    assert tree_update([cls(a=1, b=2)], [cls(a=HOLE, b=5)]) == [cls(a=1, b=5)]
    assert tree_update([cls(a=0, b=[cls(a=1, b=2)])], [cls(a=3, b=[cls(a=4, b=HOLE)])]) == [cls(a=3, b=[cls(a=4, b=2)])]


def test_an_object_without_holes_is_taken_as_it_is():
    looped = Plain(loop(), os.environ)
    looped.itself = looped
    assert tree_update([1], [looped])[0] is looped


class Store:
    """It has keys, and writes through to what its copies share."""

    shelf = {"lr": 0.1, "seed": 1}  # noqa: RUF012
    keys, __getitem__, __setitem__ = shelf.keys, shelf.__getitem__, shelf.__setitem__

    def __getattr__(self, name):
        raise AttributeError(name)


class Handwritten:
    def __init__(self):
        self.lr, self.seed = 0.1, 1


@pytest.mark.parametrize("cls", [Store, Handwritten])
def test_an_object_that_cannot_be_merged_is_never_replaced_by_a_part_of_it(cls):
    with pytest.raises(TypeError, match=r"sets \['k'\]\['lr'\], but the \w+ at \['k'\] cannot be merged.*is_leaf"):
        tree_update({"k": cls()}, {"k": {"lr": 0.2}})
    assert tree_update({"k": cls()}, {"k": {"lr": 0.2}}, is_leaf=lambda x: type(x) is cls) == {"k": {"lr": 0.2}}
    assert Store.shelf["lr"] == 0.1


@pytest.mark.parametrize("key", [0, "0", "-1"])
def test_positions_never_replace_a_list(key):
    with pytest.raises(StructureError, match="give a whole list"):
        tree_update({"betas": [0.9, 0.99]}, {"betas": {key: 0.8}})
    assert tree_update({"betas": [0.9]}, {"betas": {"first": 0.8}}) == {"betas": {"first": 0.8}}
