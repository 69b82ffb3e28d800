from collections import OrderedDict

import pytest

from freetree import HOLE, StructureError, TreeDef, tree_diff, tree_leaves, tree_merge, tree_partition, tree_set
from freetree.compat.jax import tree_util

JAX = tree_util.default_registry


def test_the_toolkit_follows_a_dialects_registry():
    tree = {"b": [1, None], "a": OrderedDict(z=0, y=2)}
    matching, rest = tree_partition(lambda x: x > 0, tree, registry=JAX)
    assert tree_leaves(matching, registry=JAX) == [2, 1]
    assert tree_diff(tree_merge(rest, matching, registry=JAX), tree, registry=JAX) == []
    assert list(tree_set(tree, "['b'][0]", 5, registry=JAX)) == ["a", "b"]


def test_merge_pairs_dicts_only_as_the_dialect_does():
    for other in ({"a": 1, "b": 2}, OrderedDict(b=2, a=1)):
        with pytest.raises(StructureError):
            tree_merge(OrderedDict(a=HOLE, b=2), other, registry=JAX)


def test_json_loads_as_a_dialects_treedef():
    tree = {"b": [1, HOLE], "a": None}
    assert TreeDef.from_json(TreeDef.to_json(tree_util.tree_structure(tree)), JAX) == tree_util.tree_structure(tree)
