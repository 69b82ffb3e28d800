import copy
import operator
import pickle
from collections import OrderedDict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from freetree import (
    HOLE,
    CycleError,
    Registry,
    StructureError,
    TreeDef,
    default_registry,
    keystr,
    tree_diff,
    tree_leaves,
    tree_map,
    tree_merge,
    tree_partition,
    tree_structure,
)
from freetree.testing import pytrees
from tests.toolkit.nodes import REGISTRY, Box, Keyed, Layer, comb, loop

pytestmark = pytest.mark.native


def is_list(x):
    return isinstance(x, list)


def test_hole_is_a_childless_node_in_every_registry():
    greedy = Registry(default_registry)
    greedy.add_resolver(lambda cls: (lambda x: ([1], None), lambda *_: 1) if cls is not int else None)
    for registry in (None, Registry(), Registry(none_is_leaf=True), greedy):
        assert tree_leaves([HOLE], registry=registry) == []
        assert tree_map(abs, [HOLE, -1], registry=registry) == [HOLE, 1]
    assert tree_structure(HOLE) != tree_structure(None)
    assert repr(tree_structure([HOLE])) == "TreeDef([HOLE])"


@pytest.mark.parametrize("protocol", range(6))
def test_hole_is_a_singleton_alone_and_in_stored_treedefs(protocol):
    assert copy.copy(HOLE) is copy.deepcopy(HOLE) is pickle.loads(pickle.dumps(HOLE, protocol)) is HOLE
    treedef = tree_structure(HOLE)
    for loaded in (pickle.loads(pickle.dumps(treedef, protocol)), TreeDef.from_json(treedef.to_json())):
        assert loaded == treedef
        assert loaded.unflatten([]) is HOLE


@pytest.mark.parametrize("registry", [None, Registry(none_is_leaf=True)])
@pytest.mark.parametrize("pred", [operator.truth, operator.not_])
def test_a_real_none_survives_in_either_order(registry, pred):
    tree = {"g": None, "h": 3}
    matching, rest = tree_partition(pred, tree, registry=registry)
    assert tree_merge(matching, rest, registry=registry) == tree_merge(rest, matching, registry=registry) == tree


@given(pytrees())
def test_merge_undoes_partition(tree):
    for is_leaf in (None, is_list):
        parts = tree_partition(lambda path, _: len(keystr(path)) % 2, tree, with_path=True, is_leaf=is_leaf)
        assert tree_diff(tree_merge(*parts), tree) == tree_diff(tree_merge(*parts[::-1]), tree) == []


def test_a_part_can_be_mapped_and_split_again():
    odd, even = tree_partition(lambda x: x % 2, Layer([1, 2, 3]), registry=REGISTRY)
    large, small = tree_partition(lambda x: x > 1, odd, registry=REGISTRY)
    large = tree_map(lambda x: -x, large, registry=REGISTRY)
    assert tree_merge(small, even, large, registry=REGISTRY) == Layer([1, 2, -3])


def test_the_predicate_sees_custom_keys():
    parts = tree_partition(lambda path, _: path == ("a",), Keyed([("a", 1)]), with_path=True, registry=REGISTRY)
    assert parts == (Keyed([("a", 1)]), Keyed([("a", HOLE)]))


def test_a_failing_predicate_names_its_leaf():
    with pytest.raises(ZeroDivisionError) as caught:
        tree_partition(lambda x: 1 / x, {"enc": [1, 0]})
    assert caught.value.__notes__ == ["while mapping the leaf at ['enc'][1]"]


def test_the_first_leaf_wins_and_a_hole_in_all_stays():
    assert tree_merge([1, HOLE, HOLE], [2, 3, HOLE]) == [1, 3, HOLE]
    assert tree_merge([1, HOLE, HOLE], [2, [3], HOLE]) == [1, [3], HOLE]
    assert tree_merge(([1],), ([2, 3],), is_leaf=is_list) == ([1],)


def test_a_hole_can_stand_for_a_subtree():
    parts = {"a": HOLE, "b": HOLE}, {"a": Box([1, HOLE]), "b": None}, OrderedDict(b=HOLE, a=Box([HOLE, 2]))
    assert tree_diff(tree_merge(*parts, registry=REGISTRY), {"a": Box([1, 2]), "b": None}) == []


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [(1, [1], "type"), ([1], 1, "type"), ([1], [], "length"), ({1: 1}, {2: 1}, "keys"), (Box([], 1), Box([]), "aux")],
)
def test_trees_that_differ_elsewhere_do_not_merge(a, b, kind):
    with pytest.raises(StructureError) as caught:
        tree_merge([HOLE, a], [[0], HOLE], [HOLE, b], registry=REGISTRY)
    assert (keystr(caught.value.path), caught.value.tree_index, caught.value.kind) == ("[1]", 2, kind)


def test_bad_arguments_are_explained():
    with pytest.raises(TypeError, match="at least one tree"):
        tree_merge()
    with pytest.raises(TypeError, match="the predicate comes first"):
        tree_partition([1], bool)
    with pytest.raises(CycleError):
        tree_merge(HOLE, [], loop())


def test_deep_trees_work():
    assert tree_diff(tree_merge(*tree_partition(operator.truth, comb(1))), comb(1)) == []
    assert tree_diff(tree_merge(comb(HOLE), comb([1])), comb([1])) == []


def test_types_and_patterns_stand_in_for_the_predicate():
    tree = {"ln": {"weight": 0.0}, "mlp": {"weight": 2.0, "size": 3}}
    assert tree_leaves(tree_partition(float, tree)[0]) == [0.0, 2.0]
    assert tree_leaves(tree_partition(["**.weight", "!ln.*"], tree)[0]) == [2.0]
    assert tree_leaves(tree_partition("**.size", tree, with_path=True)[1]) == [0.0, 2.0]
    for absent in [np.ndarray, np.floating, Path, Fraction, str]:
        assert tree_partition(absent, [1]) == ([HOLE], [1])


def test_a_class_is_a_type_even_if_it_gives_a_truth_value():
    class Positive:
        def __init__(self, value):
            self.value = value

        def __bool__(self):
            return self.value > 0

    assert tree_partition(Positive, [False, 2]) == ([HOLE, HOLE], [False, 2])
    assert tree_partition(bool, [False, 2]) == ([False, HOLE], [HOLE, 2])
    assert tree_partition((bool,), [False, 2]) == ([False, HOLE], [HOLE, 2])
    assert tree_partition(Positive, [leaf := Positive(-1), 2])[0] == [leaf, HOLE]
