import os
import pickle
import sys

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from freetree import tree_flatten, tree_leaves, tree_structure
from freetree._core.records import BUILTIN_CLASSES, DICT_KINDS, node_class
from freetree.testing import pytrees
from freetree.testing._strategies import Pair
from tests.support import run_script

SEARCH = settings(max_examples=2000, phases=[Phase.generate])


def nodes(tree):
    return [record for record in tree_structure(tree)._records() if record[0]]


def key_sets(tree):
    return [detail.keys for kind, _, detail, _ in nodes(tree) if kind in DICT_KINDS]


@pytest.mark.parametrize("cls", [*BUILTIN_CLASSES.values(), Pair, os.terminal_size])
def test_every_kind_of_node_comes_up(cls):
    find(pytrees(), lambda tree: cls in map(node_class, nodes(tree)), settings=SEARCH)


@pytest.mark.parametrize("types", [{str, int}, {frozenset}, {complex}])
def test_mixed_and_unsortable_keys_come_up(types):
    def has_such_a_dict(tree):
        return any(len(keys) > 1 and types <= set(map(type, keys)) for keys in key_sets(tree))

    find(pytrees(), has_such_a_dict, settings=SEARCH)


@given(pytrees(leaves=st.just("leaf"), keys=st.integers(), max_leaves=5))
def test_leaves_keys_and_size_are_as_asked(tree):
    assert tree_leaves(tree) in [["leaf"] * count for count in range(6)]
    assert all(type(key) is int for keys in key_sets(tree) for key in keys)


@given(pytrees())
def test_trees_round_trip_and_pickle(tree):
    leaves, treedef = tree_flatten(tree)
    assert treedef.unflatten(leaves) == tree == pickle.loads(pickle.dumps(tree))


def test_hypothesis_is_imported_only_by_the_call():
    assert run_script("import sys, freetree.testing; print('hypothesis' in sys.modules)") == "False"


def test_a_missing_hypothesis_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ModuleNotFoundError, match=r"freetree\[hypothesis\]"):
        pytrees()
