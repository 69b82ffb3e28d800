"""A dialect does not see the default registry, and says so when that may be a surprise."""

import dataclasses
import gc
import warnings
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


@pytest.mark.parametrize("rebuild", ["fields", "init"])
def test_an_auto_pytree_object_is_a_leaf_with_one_warning_whose_line_makes_it_a_node(dialect, rebuild):
    cls = make_layer(rebuild=rebuild)
    layer = cls(1.5)
    with pytest.warns(UserWarning, match="Layer is a node in freetree's default registry") as caught:
        assert dialect.tree_leaves([layer, layer]) == dialect.tree_leaves([layer, layer]) == [layer, layer]
    assert [warning.filename for warning in caught] == [__file__]
    line = str(caught[0].message).partition("first call ")[2]
    assert ('rebuild="init"' in line) == (rebuild == "init")
    exec(line, {"freetree": freetree, "Layer": cls})
    assert dialect.tree_map(lambda x: 2 * x, [layer]) == [cls(3.0)]


def test_a_class_with_functions_of_its_own_warns_and_so_do_the_subclasses_that_it_covers(dialect):
    class Stack(list): ...

    class Pile(Stack): ...

    freetree.register_pytree_node(Stack, lambda x: (x, None), lambda _, items: Stack(items), subclasses=True)
    for cls in Stack, Pile:
        with pytest.warns(UserWarning, match=rf"call freetree.register_pytree_node\({cls.__name__}, flatten"):
            assert dialect.tree_leaves(cls([1])) == [[1]]


def test_nothing_is_said_of_a_leaf_that_is_claimed_or_is_a_leaf_everywhere(dialect):
    layer, plain = make_layer()(1.5), dataclasses.make_dataclass("Plain", [])()
    assert dialect.tree_leaves([layer, plain], lambda x: x is layer) == [layer, plain]


def test_where_warnings_are_errors_a_second_try_does_not_pass(dialect):
    layer = make_layer()(1.5)
    for _ in range(2):
        with pytest.raises(UserWarning):
            dialect.tree_leaves(layer)


def test_having_warned_of_a_class_does_not_keep_it_alive(dialect):
    cls = make_layer()
    with warnings.catch_warnings(action="ignore"):
        dialect.tree_leaves(cls(1.5))
    freetree.unregister_pytree_node(cls)
    reference = weakref.ref(cls)
    del cls
    gc.collect()
    gc.collect()
    assert reference() is None
