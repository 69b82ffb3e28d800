import dataclasses
import gc
import weakref
from collections import OrderedDict, namedtuple

import pytest

from freetree import TreeDef, tree_leaves, tree_map, tree_structure
from freetree._dialect import DialectRegistry, TreeDefBase, WalkRules, new_registry, registrations
from tests.support import race, same

pytestmark = pytest.mark.native


class Stack(list):
    pass


def stack(**options):
    return registrations.by_functions(Stack, lambda x: (x, None), lambda _, items: Stack(items), **options)


def view(registry, **rules):
    return new_registry(DialectRegistry, WalkRules(TreeDef, **rules), parent=registry)


@pytest.fixture
def registry():
    return new_registry(DialectRegistry, WalkRules(TreeDef))


def test_a_view_has_its_own_options_and_follows_the_types(registry):
    other = view(registry, none_is_leaf=True, dict_order="insertion")
    tree = {"w": Stack([1]), "b": None}
    assert tree_leaves(tree, registry=other) == [[1], None]
    registrations.add(registry, stack())
    assert (tree_leaves(tree, registry=other), tree_leaves(tree, registry=registry)) == ([1, None], [1])
    registrations.remove(registry, Stack)
    assert tree_leaves(tree, registry=other) == [[1], None]


def test_a_view_has_its_own_limits(registry):
    with pytest.raises(RecursionError, match="max_depth"):
        tree_leaves([[[0]]], registry=view(registry, max_depth=2))
    with pytest.raises(ValueError, match="max_nodes"):
        tree_leaves([0, 0], registry=view(registry, max_nodes=2))


def test_views_do_not_keep_a_registry_alive():
    reference = weakref.ref(view(new_registry(DialectRegistry, WalkRules(TreeDef)), none_is_leaf=True))
    gc.collect()
    assert reference() is None


def test_the_options_choose_the_treedef_class_the_builtins_and_the_order():
    class Spec(TreeDefBase):
        __slots__ = ()

    registry = new_registry(DialectRegistry, WalkRules(Spec, (dict,), dict_order="sorted always"))
    spec = tree_structure({"w": [0, 0], "b": OrderedDict(a=0)}, registry=registry)
    assert (type(spec), spec._registry) == (Spec, registry)
    assert list(spec.unflatten("xy").items()) == [("b", "x"), ("w", "y")]


def test_a_class_is_added_once_even_in_the_same_way(registry):
    point = dataclasses.make_dataclass("Point", ["x"])
    added = [registrations.add(registry, registrations.by_fields(point, ["x"], [])) for _ in range(2)]
    assert added == [True, False]
    assert not registrations.add(registry, registrations.by_functions(list, same, same))


def test_of_threads_that_add_or_remove_a_class_one_wins(registry):
    added = race(4, lambda _: registrations.add(registry, stack(owner="mine")))
    removed = race(4, lambda _: registrations.remove(registry, Stack))
    assert sorted(added) == [False, False, False, True]
    assert [registrations.owner_of(found) for found in removed if found] == ["mine"]


def test_an_error_that_is_not_a_refusal_comes_through_add(registry, monkeypatch):
    monkeypatch.setattr("freetree._core.foreign.libraries.listeners", [lambda cls: int("not a refusal")])
    with pytest.raises(ValueError, match="not a refusal"):
        registrations.add(registry, stack())


def test_a_registration_gives_back_its_owner_and_changes_the_version(registry):
    pair, before = namedtuple("Pair", "a b"), registry._version
    registrations.add(registry, registrations.as_namedtuple(pair, owner="pair"))
    registrations.add(registry, stack())
    assert [*map(registrations.owner_of, registry._own())] == ["pair", None]
    assert registry._version != before
    assert tree_map(str, pair(Stack([1]), 2), registry=registry) == pair(["1"], "2")
