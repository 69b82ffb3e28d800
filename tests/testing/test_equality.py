import numpy as np
import pytest
from hypothesis import given

from freetree import Registry, tree_map
from freetree.testing import assert_trees_equal, pytrees
from tests.support import same


def failure(a, b, **options):
    with pytest.raises(AssertionError) as caught:
        assert_trees_equal(a, b, **options)
    return str(caught.value)


@given(pytrees())
def test_a_tree_equals_its_copy_and_not_a_changed_one(tree):
    assert_trees_equal(tree, tree_map(same, tree))
    assert "[1]: 0 != 1" in failure([tree, 0], tree_map(lambda x: x + 1, [{}, 0]))


def test_equal_arrays_pass_nan_included():
    assert_trees_equal({"w": np.array([1.0, np.nan])}, {"w": np.array([1.0, np.nan])})


def test_each_difference_is_reported_by_path():
    a = {"dtype": np.zeros(2, "f4"), "shape": np.zeros(2), "value": [np.arange(3.0)], "gone": 1}
    b = {"dtype": np.zeros(2, "f8"), "shape": np.zeros((1, 2)), "value": [np.ones(3)]}
    assert failure(a, b).splitlines() == [
        "the trees differ:",
        "  ['dtype']: dtype float32 != float64",
        "  ['gone']: only in the first: 1",
        "  ['shape']: shape (2,) != (1, 2)",
        "  ['value'][0]: float64[3] differs in 2 of 3 elements; largest absolute error 1 at [0], relative 1 at [0]",
    ]


def test_a_long_report_is_cut():
    lines = failure([0] * 2000, [1] * 2000).splitlines()
    assert (len(lines), lines[-1]) == (22, "  and 1,980 more")


def test_is_leaf_and_registry_are_used():
    class Box:
        def __init__(self, value):
            self.value = value

    registry = Registry()
    registry.register(Box, lambda box: ([box.value], None), lambda _, children: Box(*children))
    assert_trees_equal(Box(1), Box(1), registry=registry)
    assert "the root" in failure(Box(1), Box(1))
    assert "[1] != [2]" in failure([1], [2], is_leaf=lambda _: True)


def test_a_tolerance_excuses_small_differences_and_sizes_the_others():
    a, b = {"w": np.array([1.0, 2.0])}, {"w": np.array([1.001, 2.5])}
    assert_trees_equal(a, b, rtol=0.25)
    assert "beyond the tolerance in 1 of 2 elements; largest absolute error 0.5 at [1]" in failure(a, b, atol=0.01)
