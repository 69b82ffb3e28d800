"""The engine agrees with the plain-Python reference on random trees."""

import itertools
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import freetree as ft
from freetree.testing import pytrees
from tests import reference
from tests.reference import Box, Layer, Slotted, spelled
from tests.support import same

pytestmark = pytest.mark.native

scalars = st.integers() | st.text(max_size=2) | st.floats(allow_nan=False)
builtin_trees = pytrees(leaves=scalars)
labels = st.sampled_from(["a", "b"])
class_trees = st.recursive(
    scalars | st.none(),
    lambda inner: (
        st.builds(Box, st.lists(inner, max_size=3), labels)
        | st.builds(Layer, inner, labels, inner)
        | st.builds(Slotted, inner, inner)
        | st.dictionaries(labels, inner)
    ),
    max_leaves=6,
)
trees = builtin_trees | class_trees | pytrees(leaves=class_trees)
tiny_trees = st.recursive(
    st.just(0) | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.sampled_from([1, "a"]), inner),
    max_leaves=3,
)


@given(trees)
def test_leaves_paths_and_counts_match_the_reference(tree):
    expected = reference.leaves_with_path(tree)
    for _ in range(2):  # the second time, from the store
        pairs, treedef = ft.tree_flatten_with_path(tree)
        assert [(path, id(leaf)) for path, leaf in pairs] == [(path, id(leaf)) for path, leaf in expected]
    for leaves in ft.tree_flatten(tree)[0], ft.tree_leaves(tree), ft.tree_iter(tree), treedef.flatten_up_to(tree):
        assert list(map(id, leaves)) == [id(leaf) for _, leaf in expected]
    assert treedef.paths() == [path for path, _ in expected]
    assert (treedef.num_leaves, treedef.num_nodes) == (len(expected), reference.count_nodes(tree))


@given(trees)
def test_a_round_trip_gives_back_the_same_tree(tree):
    leaves, treedef = ft.tree_flatten(tree)
    for _ in range(2):  # the second time, from templates
        assert spelled(ft.tree_unflatten(treedef, leaves)) == spelled(tree)
    assert spelled(ft.tree_map(same, tree)) == spelled(tree)


@given(trees)
def test_map_visits_leaves_in_order_and_pairs_them_across_trees(tree):
    numbers = [object() for _ in reference.leaves_with_path(tree)]
    take = iter(numbers).__next__
    other = reference.map_leaves(lambda _: take(), tree)
    take = iter(numbers).__next__
    assert spelled(ft.tree_map(lambda _: take(), tree)) == spelled(other)
    for strict in False, True:
        assert spelled(ft.tree_map(lambda x, y, z: y, tree, other, tree, strict=strict)) == spelled(other)


@given(trees, st.sampled_from([tuple, list, dict, type(None), Box]))
def test_is_leaf_stops_the_walk(tree, cls):
    def is_leaf(x):
        return isinstance(x, cls)

    expected = reference.leaves_with_path(tree, is_leaf)
    assert ft.tree_leaves_with_path(tree, is_leaf) == expected
    assert list(ft.tree_iter(tree, is_leaf)) == [leaf for _, leaf in expected]


@given(trees)
def test_is_leaf_is_given_each_nodes_own_path(tree):
    seen = {}
    pairs = ft.tree_leaves_with_path(tree, lambda path, x: seen.update({path: x}), is_leaf_takes_path=True)
    assert len(seen) == reference.count_nodes(tree)
    assert all(seen[path] is leaf for path, leaf in pairs)


@given(st.lists(tiny_trees | class_trees, min_size=2, max_size=6))
def test_treedefs_are_equal_exactly_when_structures_are(some):
    for a, b in itertools.combinations(some, 2):
        first, second = ft.tree_structure(a), ft.tree_structure(b)
        assert (first == second) == (reference.structure(a) == reference.structure(b)) != (first != second)
        if first == second:
            assert hash(first) == hash(second)
        else:
            with pytest.raises(ft.StructureError):
                ft.tree_map(max, a, b, strict=True)


@given(st.lists(tiny_trees | class_trees, min_size=2, max_size=6))
def test_is_prefix_says_whether_flatten_up_to_works(some):
    for a, b in itertools.permutations(some, 2):
        try:
            ft.tree_structure(a).flatten_up_to(b)
            works = True
        except ft.StructureError:
            works = False
        assert ft.tree_structure(a).is_prefix(ft.tree_structure(b)) == works


@given(trees, trees)
def test_compose_puts_the_inner_tree_at_each_leaf(outer, inner):
    whole = reference.map_leaves(lambda _: inner, outer)
    composed = ft.tree_structure(outer).compose(ft.tree_structure(inner))
    assert composed == ft.tree_structure(whole)
    assert spelled(composed.unflatten(ft.tree_leaves(whole))) == spelled(whole)
    assert all(subtree is inner for subtree in ft.tree_structure(outer).flatten_up_to(whole))


@given(trees)
def test_children_are_the_treedefs_of_the_children(tree):
    children = [child for _, child in (reference.open_node(tree) or [[]])[0]]
    found = ft.tree_structure(tree).children()
    assert found == [ft.tree_structure(child) for child in children]
    for treedef, child in zip(found, children, strict=True):
        assert spelled(treedef.unflatten(ft.tree_leaves(child))) == spelled(child)


@given(trees, st.integers(0, 5))
def test_a_pickled_treedef_builds_the_same_tree(tree, protocol):
    leaves, treedef = ft.tree_flatten(tree)
    loaded = pickle.loads(pickle.dumps(treedef, protocol))
    assert loaded == treedef
    assert hash(loaded) == hash(treedef)
    assert spelled(loaded.unflatten(leaves)) == spelled(tree)


@given(
    st.sets(st.text("ab\0", max_size=12), max_size=80)
    | st.sets(st.text(max_size=3), max_size=40)
    | st.sets(st.integers() | st.integers(2**63 - 2, 2**63 + 2) | st.integers(-(2**63) - 2, 2 - 2**63), max_size=80)
    | st.sets(st.binary(max_size=3))
    | st.sets(st.tuples(st.integers(0, 3), st.floats(allow_nan=False))),
    st.randoms(),
)
def test_sortable_keys_are_in_pythons_order(keys, random):
    shuffled = random.sample(sorted(keys), len(keys))
    assert ft.tree_leaves({key: key for key in shuffled}, lambda x: type(x) is not dict) == sorted(keys)
