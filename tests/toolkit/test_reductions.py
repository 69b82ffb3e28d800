import operator

import pytest

from freetree import tree_all, tree_any, tree_reduce
from tests.toolkit.nodes import REGISTRY, Box, loop, nested


def is_list(x):
    return isinstance(x, list)


def test_reduce_folds_from_the_left_in_leaf_order():
    assert tree_reduce(operator.add, {"b": "z", "a": ["x", "y"]}) == "xyz"
    assert tree_reduce(lambda a, b: (a, b), [1, 2], None) == ((None, 1), 2)


def test_reducing_no_leaves_needs_an_initializer():
    assert tree_reduce(operator.add, [None], 7) == 7
    with pytest.raises(TypeError, match="pass an initializer"):
        tree_reduce(operator.add, [None])


@pytest.mark.parametrize(
    ("leaves", "initializer", "path"), [([1, "x", 2], (), "[1]"), ([1, 2, "x"], (), "[2]"), (["x", 1], (0,), "[0]")]
)
def test_a_failing_reduction_names_its_leaf(leaves, initializer, path):
    with pytest.raises(TypeError) as caught:
        tree_reduce(operator.add, {"enc": leaves}, *initializer)
    assert caught.value.__notes__ == [f"while mapping the leaf at ['enc']{path}"]


def test_swapped_arguments_are_explained():
    with pytest.raises(TypeError, match="the function comes first"):
        tree_reduce([1], operator.add)


@pytest.mark.parametrize(("tree", "every", "some"), [([], 1, 0), ([1, [2]], 1, 1), ([1, [0]], 0, 1), ([0, None], 0, 0)])
def test_all_and_any_judge_the_leaves(tree, every, some):
    assert (tree_all(tree), tree_any(tree)) == (every, some)


def test_all_and_any_stop_at_the_deciding_leaf():
    assert tree_all([0, loop()]) is False
    assert tree_any([1, loop()]) is True


def test_is_leaf_and_registry_are_used():
    assert tree_reduce(operator.add, Box([[1], [2]]), [], is_list, registry=REGISTRY) == [1, 2]
    assert tree_all(([0],), is_leaf=is_list)
    assert tree_any(([0],), is_leaf=is_list)
    assert not tree_all(Box([0]), registry=REGISTRY)
    assert not tree_any(Box([0]), registry=REGISTRY)


def test_deep_trees_work():
    assert (tree_reduce(max, nested(3)), tree_all(nested(0)), tree_any(nested(1))) == (3, False, True)
