"""Whatever state the loaders are given, they raise ValueError or return a treedef that works."""

import pickle
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freetree import _native, tree_structure
from freetree._core.records import KINDS_BY_NAME
from freetree._formats.treedef_pickle import dump, load
from stress.trees import Box, Leaf, Pair, Record, SlottedRecord, new_registry, random_tree
from tests.support import examples

pytestmark = pytest.mark.native

REGISTRY = new_registry(name="pickle fuzz")

treedefs = st.integers(0, 10_000).map(lambda seed: tree_structure(random_tree(Random(seed), [], 2), registry=REGISTRY))
details = st.sampled_from(
    [
        record[2]
        for record in tree_structure([{"a": 0}, {}, Pair(0, 0), Record(0, 0, 0), Box([])], registry=REGISTRY)._records()
    ]
)
junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 13)
    | st.sampled_from([2**31 - 1, 2**31, 2**32, 2**63, -(2**64), 1.0, float("nan"), "", "a", b"a", "default", print])
    | st.sampled_from([*KINDS_BY_NAME, Box, Leaf, Pair, Record, SlottedRecord, dict, tuple, type, object])
    | details
    | treedefs,
    lambda inner: st.lists(inner, max_size=4) | st.lists(inner, max_size=4).map(tuple),
    max_leaves=5,
)


def places(value, path=()):
    """The path to every item of nested tuples."""
    for index, item in enumerate(value if type(value) is tuple else ()):
        yield (*path, index)
        yield from places(item, (*path, index))


def splice(value, path, change):
    index, *rest = path
    items = (splice(value[index], rest, change),) if rest else change(value[index])
    return (*value[:index], *items, *value[index + 1 :])


@st.composite
def damaged(draw, states):
    """A good state with a few items replaced, dropped, doubled or nudged, so that it gets past the first checks."""
    state = draw(states)
    for _ in range(draw(st.integers(1, 2))):
        if paths := list(places(state)):
            change = draw(
                junk.map(lambda new: lambda old: (new,))
                | st.sampled_from(
                    [
                        lambda old: (),
                        lambda old: (old, old),
                        lambda old: (old + 1 if type(old) is int else None,),
                        lambda old: (old[::-1] if type(old) is tuple else 0,),
                    ]
                )
            )
            state = splice(state, draw(st.sampled_from(paths[::-1])), change)
    return state


def check_works(treedef):
    leaves = [Leaf(number) for number in range(treedef.num_leaves)]
    tree = treedef.unflatten(leaves)
    assert treedef.flatten_up_to(tree) == leaves
    assert len(treedef.paths()) == len(leaves)
    assert sum(child.num_nodes for child in treedef.children()) == treedef.num_nodes - 1
    assert repr(treedef).startswith("TreeDef(")
    copy = _native.assemble(REGISTRY, treedef._records())
    assert (copy, hash(copy)) == (treedef, hash(treedef))
    return tree


@given(treedefs, st.integers(0, pickle.HIGHEST_PROTOCOL))
def test_an_undamaged_pickle_loads(treedef, protocol):
    loaded = pickle.loads(pickle.dumps(treedef, protocol))
    check_works(loaded)
    assert loaded == treedef


@settings(max_examples=examples(1500))
@given(damaged(treedefs.map(dump)) | st.lists(junk, max_size=4))
def test_a_damaged_pickle_is_refused_or_describes_a_real_tree(state):
    try:
        treedef = load(*state)
    except ValueError as error:
        assert str(error).startswith("cannot load the treedef: ")
    else:
        assert tree_structure(check_works(treedef), registry=treedef._registry) == treedef


@settings(max_examples=examples(1500))
@given(damaged(treedefs.map(lambda treedef: tuple(treedef._records()))) | st.lists(junk, max_size=4))
def test_damaged_records_are_refused_or_make_a_treedef_that_works(records):
    try:
        treedef = _native.assemble(REGISTRY, records)
    except ValueError as error:
        assert "treedef" in str(error)
    else:
        check_works(treedef)


@pytest.mark.parametrize("arity", [2**31 - 1, 2**31, 2**64])
def test_a_huge_claimed_size_is_refused_without_allocating_it(arity):
    with pytest.raises(ValueError, match="cannot load the treedef"):
        load(1, REGISTRY.name, (("list", arity, None, None),) * 3)
