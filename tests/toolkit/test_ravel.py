import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from freetree import tree_leaves, tree_ravel
from freetree.testing import assert_trees_equal

pytestmark = pytest.mark.native


class Sparse:
    """As SciPy's and JAX's are, of which NumPy makes an array of objects."""

    shape, dtype = (2, 2), np.dtype("f8")

    def todense(self): ...


def arrays(dtypes):
    shapes = hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
    plain = hnp.arrays(st.sampled_from(dtypes), shapes, elements=st.integers(0, 1))
    return st.lists(plain | plain.map(np.transpose), min_size=1, max_size=5)


@given(arrays(["f4"]) | arrays(["f2", "f8", "i4", "u1", "c8", ">f4"]))
def test_the_vector_is_the_leaves_end_to_end_and_unravels_to_the_tree(leaves):
    tree = {"b": leaves, "a": None}
    vector, unravel = tree_ravel(tree)
    assert_trees_equal(vector, np.concatenate([leaf.ravel() for leaf in leaves]))
    assert_trees_equal(unravel(vector), tree)
    assert not any(np.shares_memory(vector, leaf) for leaf in leaves)


def test_leaves_of_the_vectors_dtype_are_views_of_it():
    vector, unravel = tree_ravel({"steps": np.array([3]), "w": np.ones((2, 2))})
    tree = unravel(vector)
    vector *= 2
    assert_trees_equal(tree, {"steps": np.array([3]), "w": np.full((2, 2), 2.0)})


def test_an_optimisers_own_vector_gets_the_leaves_dtypes():
    _, unravel = tree_ravel([np.zeros(2, ml_dtypes.bfloat16)])
    for vector in np.array([1.0, 2.0]), [1, 2]:
        assert_trees_equal(unravel(vector), [np.array([1, 2], ml_dtypes.bfloat16)])


def test_numbers_come_back_as_arrays_with_no_axes():
    vector, unravel = tree_ravel((2, 0.5, True))
    assert_trees_equal(unravel(vector), (np.array(2), np.array(0.5), np.array(True)))


def test_a_tree_without_leaves_is_an_empty_vector():
    vector, unravel = tree_ravel({"a": None})
    assert (vector.shape, unravel(vector)) == ((0,), {"a": None})


def test_unravel_holds_no_leaf_and_ignores_later_changes_to_them():
    tree = [np.zeros((2, 3))]
    leaf = weakref.ref(tree[0])
    vector, unravel = tree_ravel(tree)
    tree.clear()
    gc.collect()
    assert (leaf(), tree_leaves(unravel(vector))[0].shape) == (None, (2, 3))


@pytest.mark.parametrize("shape", [(2,), (4,), (1, 3), ()])
def test_a_vector_of_another_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"a vector of shape \(3,\), got the shape"):
        tree_ravel([np.ones(3)])[1](np.ones(shape))


@pytest.mark.parametrize(
    ("leaf", "what"),
    [
        ("relu", "str"),
        (np.array(["relu"]), "array of <U4"),
        (np.array([1, "relu"], object), "array of object"),
        (np.zeros(1, "V2"), r"array of \|V2"),
        (np.zeros(1, "f4,f4"), r"array of \[.*\]"),
        (Sparse(), ".*Sparse"),
    ],
)
def test_a_leaf_that_holds_no_numbers_is_refused_by_path(leaf, what):
    with pytest.raises(TypeError, match=rf"cannot ravel the {what} at \['act'\]"):
        tree_ravel({"act": leaf})


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_and_an_array_of_python_numbers_give_their_elements():
    vector, unravel = tree_ravel([np.matrix([[1, 2], [3, 4]])])
    assert (vector.tolist(), unravel(vector)[0].tolist()) == ([1, 2, 3, 4], [[1, 2], [3, 4]])
    assert tree_ravel([np.array([2**70], object), 1])[0].tolist() == [2**70, 1]


def test_a_value_that_the_vector_cannot_hold_is_refused():
    with pytest.raises(ValueError) as caught:
        tree_ravel({"ids": [np.array([1]), np.array([2, 2**53 + 1])], "w": np.ones(2)})
    assert str(caught.value) == (
        "cannot ravel the leaf at ['ids'][1]: 9007199254740993 would become 9007199254740992.0 in float64; set it "
        "aside with tree_partition, or convert the leaves to one dtype that suits all"
    )


@pytest.mark.parametrize(
    ("dtype", "value", "change"),
    [
        ("i8", 1.5, "1.5 would become 1 in int64"),
        ("i8", 2.0**63, "9.223372036854776e+18 would become"),
        ("i4", np.nan, "nan would become"),
        ("u1", -1, "-1 would become 255"),
        ("?", 2, "2 would become True"),
        ("f4", 1j, "1j would become 0.0"),
        (ml_dtypes.bfloat16, 1001, "1001 would become 1000.0"),
    ],
)
def test_unravel_refuses_a_value_that_its_leaf_cannot_hold(dtype, value, change):
    _, unravel = tree_ravel({"a": np.zeros(1, dtype), "b": np.zeros(2, dtype)})
    with pytest.raises(ValueError) as caught:
        unravel(np.array([0, 1, value]))
    assert str(caught.value).startswith(f"cannot unravel the leaf at ['b']: {change}")


def test_unravel_rounds_an_optimisers_floats_to_the_leaves_precision():
    assert_trees_equal(tree_ravel([np.zeros(1, "f4")])[1](np.array([0.1])), [np.array([0.1], "f4")])


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_a_mask_unravels_to_masks(dtype):
    vector, unravel = tree_ravel([np.array([1, 2], "f4"), np.array(3, dtype)])
    assert_trees_equal(unravel(vector > 1.5), [np.array([False, True]), np.array(True)])
