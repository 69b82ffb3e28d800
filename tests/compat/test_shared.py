"""A dialect sees the classes that are registered with freetree, after its own."""

import dataclasses
import gc
import pickle
import weakref

import pytest

import freetree
import freetree.compat.jax
import freetree.compat.optree
import freetree.compat.torch

DIALECTS = {"jax": freetree.compat.jax.tree_util, "optree": freetree.compat.optree, "torch": freetree.compat.torch}
pytestmark = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


def make_layer(**options):
    @freetree.auto_pytree(**options)
    class Layer:
        weight: float
        name: str = "dense"

    return Layer


def registry_of(dialect):
    return dialect.tree_structure(0)._registry


@freetree.auto_pytree
class Stored:
    weight: float
    name: str = "dense"


@pytest.mark.parametrize("rebuild", ["fields", "init"])
def test_an_auto_pytree_object_is_a_node(dialect, rebuild):
    cls = make_layer(rebuild=rebuild)
    assert dialect.tree_map(lambda x: 2 * x, [cls(1.5)]) == [cls(3.0)]


def test_a_structure_that_holds_one_pickles(dialect):
    structure = dialect.tree_structure({"layer": Stored(1.5)})
    assert pickle.loads(pickle.dumps(structure)) == structure
    assert "Stored" in repr(structure)


def test_each_change_to_the_default_registry_is_followed_and_the_dialects_own_rule_comes_first(dialect):
    class Stack(list): ...

    class Pile(Stack): ...

    tree = [Stack([1]), Pile([2])]
    assert dialect.tree_leaves(tree) == [[1], [2]]
    freetree.register_pytree_node(Stack, lambda x: (x, None), lambda _, items: Stack(items), subclasses=True)
    assert dialect.tree_leaves(tree) == [1, 2]
    assert [*map(type, dialect.tree_map(abs, tree))] == [Stack, Pile]
    registry_of(dialect).register(Pile, lambda _: ([], None), lambda *_: Pile())
    assert dialect.tree_leaves(tree) == [1]
    freetree.unregister_pytree_node(Stack)
    assert dialect.tree_leaves(tree) == [[1]]


def test_the_default_registrys_resolvers_and_another_dialects_classes_are_not_seen(dialect, monkeypatch):
    plain, theirs = (dataclasses.make_dataclass("Plain", ["a"])(1) for _ in range(2))
    monkeypatch.setattr(freetree.default_registry, "_resolvers", [freetree.resolve_dataclasses])
    for other in DIALECTS.values():
        if other is not dialect:
            freetree.register_dataclass(type(theirs), registry=registry_of(other))
    assert freetree.tree_leaves(plain) == [1]
    assert dialect.tree_leaves([plain, theirs]) == [plain, theirs]


def test_having_met_a_class_does_not_keep_it_alive(dialect):
    cls = make_layer()
    dialect.tree_leaves(cls(1.5))
    freetree.unregister_pytree_node(cls)
    reference = weakref.ref(cls)
    del cls
    gc.collect()
    gc.collect()
    assert reference() is None
