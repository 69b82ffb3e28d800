from collections import OrderedDict

import numpy as np
import pytest

from freetree import (
    StructureError,
    keystr,
    tree_broadcast,
    tree_diff,
    tree_map,
    tree_structure,
    tree_transpose,
    tree_unzip,
)
from tests.toolkit.nodes import REGISTRY, Box, Keyed, Point, nested

PAIR = tree_structure([0, 0])


def is_tuple(x):
    return isinstance(x, tuple)


def test_transposing_twice_gives_the_tree_back():
    tree, inner = [{"a": 1, "b": (2,)}, {"b": (4,), "a": 3}], tree_structure({"a": 0, "b": (0,)})
    flipped = tree_transpose(PAIR, inner, tree)
    assert flipped == tree_transpose(PAIR, None, tree) == {"a": [1, 3], "b": ([2, 4],)}
    assert tree_transpose(inner, PAIR, flipped) == tree


def test_transpose_infers_with_is_leaf_and_the_outer_registry():
    tree, expected = [Box([(1,)]), Box([(2,)])], Box([[(1,), (2,)]])
    assert tree_transpose(tree_structure([0, 0], registry=REGISTRY), None, tree, is_leaf=is_tuple) == expected
    assert tree_transpose(PAIR, None, tree, is_leaf=is_tuple, registry=REGISTRY) == expected


def test_transpose_checks_structure_not_just_the_number_of_leaves():
    with pytest.raises(StructureError, match=r"at \[1\]: the first has key 'a', the second has 'b'"):
        tree_transpose(PAIR, None, [{"a": 1}, {"b": 2}])


def test_transposing_empty_trees():
    assert tree_transpose(tree_structure([]), PAIR, []) == [[], []]
    assert tree_transpose(PAIR, None, [(), ()]) == ()
    with pytest.raises(ValueError, match="pass inner_treedef"):
        tree_transpose(tree_structure([]), None, [])


def test_a_tree_in_place_of_a_treedef_is_explained():
    for call in (lambda: tree_transpose([0], PAIR, 0), lambda: tree_transpose(PAIR, [0], 0), lambda: tree_unzip([], 0)):
        with pytest.raises(TypeError, match="use tree_structure"):
            call()


def test_broadcast_has_the_full_trees_types_and_order():
    result = tree_broadcast({"a": 1, "b": 2}, OrderedDict(b=[0, None], a=Point(0, 0)))
    assert tree_diff(result, OrderedDict(b=[2, None], a=Point(1, 1))) == []


def test_broadcasts_is_leaf_applies_to_the_prefix_only():
    assert tree_broadcast([(1, 2)], [Box([(0,)])], is_tuple, registry=REGISTRY) == [Box([((1, 2),)])]
    assert tree_broadcast(None, [0, 0], lambda x: x is None) == [None, None]


def test_broadcast_needs_a_prefix():
    with pytest.raises(StructureError, match=r"at \['a'\]"):
        tree_broadcast({"a": [1]}, {"a": [1, 2]})


def test_several_outputs_become_several_trees():
    tree = {"a": 7, "b": (9, 4)}
    pairs = tree_map(lambda x: divmod(x, 4), tree)
    assert tree_unzip(tree_structure(tree), pairs) == ({"a": 1, "b": (2, 1)}, {"a": 3, "b": (1, 0)})


def test_unzip_splits_arrays_by_their_first_axis():
    first, second = tree_unzip(None, {"x": np.array([[1, 2], [3, 4]]), "y": np.array([5, 6])})
    assert (first["x"].tolist(), first["y"], second["x"].tolist(), second["y"]) == ([1, 2], 5, [3, 4], 6)


def test_unzip_uses_is_leaf_and_registry():
    assert tree_unzip(None, Box([(1, 2)]), is_leaf=is_tuple, registry=REGISTRY) == (Box([1]), Box([2]))


def test_unzip_names_where_lengths_differ():
    with pytest.raises(StructureError, match=r"the length is 2 at \.x, but 1 at \.y") as caught:
        tree_unzip(None, Keyed([(".x", (1, 2)), (".y", (3,))]), is_leaf=is_tuple, registry=REGISTRY)
    assert (keystr(caught.value.path), caught.value.expected, caught.value.got) == (".y", 2, 1)


@pytest.mark.parametrize("item", ["ab", b"ab", {0: 1, 1: 2}, {1, 2}, np.float32(1), 3])
def test_unzip_refuses_what_has_no_positions(item):
    with pytest.raises(TypeError, match=r"cannot unzip the \w+ at \[1\]"):
        tree_unzip(PAIR, [(1, 2), item])


def test_unzip_refuses_to_guess_how_many_trees():
    with pytest.raises(ValueError, match="no leaves"):
        tree_unzip(None, {})


def test_deep_trees_work():
    outer, expected = tree_structure(nested(0)), (nested(1), nested(2))
    assert tree_diff(tree_transpose(outer, None, nested((1, 2))), expected) == []
    assert tree_diff(tree_unzip(outer, nested((1, 2))), expected) == []
    assert tree_diff(tree_broadcast((1, 2), (nested(0), nested(0))), expected) == []
