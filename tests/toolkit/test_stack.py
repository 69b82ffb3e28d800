import pickle
from collections import namedtuple
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from freetree import StructureError, tree_stack, tree_structure, tree_unzip
from freetree._arrays import joining
from freetree.testing import assert_trees_equal
from tests.support import run_script

pytestmark = pytest.mark.native

Sample = namedtuple("Sample", "image label")
DTYPES = ["f4", "f8", ">f4", "i2", "u8", "?", "c8", "U3", "M8[s]", "O", "i1,f8", ml_dtypes.bfloat16]
LAYOUTS = [lambda x: x, lambda x: x.copy("F"), lambda x: np.stack([x, x], -1)[..., 0], pickle.loads]


@st.composite
def columns(draw):
    shape = draw(hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
    kinds = [draw(st.sampled_from(DTYPES))] if draw(st.booleans()) else ["f4", "i2", "u8", ">f4"]
    column = []
    for start in range(draw(st.integers(1, 4))):
        array = np.arange(start, start + np.prod(shape, dtype=int)).reshape(shape).astype(draw(st.sampled_from(kinds)))
        layout = draw(st.sampled_from(LAYOUTS))
        column.append(layout(pickle.dumps(array) if layout is pickle.loads else array))
    return column, draw(st.sampled_from([0, 0, -1, len(shape)]))


@given(columns())
def test_each_leaf_is_what_numpy_stacks(case):
    column, axis = case
    expected = np.stack(column, axis)
    (stacked,) = tree_stack([[leaf] for leaf in column], axis=axis)
    assert (type(stacked), stacked.dtype, stacked.shape) == (np.ndarray, expected.dtype, expected.shape)
    assert stacked.tolist() == expected.tolist()
    assert not any(np.shares_memory(stacked, leaf) for leaf in column)


@pytest.mark.parametrize(
    "column",
    [[1, 2], [True, False], [1, 2.5], [2**63, -1], [2**70, 1], [np.float32(1), 2.0], [1j, 2j], [Fraction(1, 3)] * 2],
)
def test_numbers_promote_as_in_numpy(column):
    stacked, expected = tree_stack(column), np.stack(column)
    assert (stacked.dtype, stacked.tolist()) == (expected.dtype, expected.tolist())


NUMBERS = [st.booleans(), st.floats(), st.integers(-(2**63) - 1, 2**63), st.integers(-9, 9)]


@given(st.one_of([st.lists(kind, min_size=1) for kind in [*NUMBERS, st.one_of(NUMBERS)]]), st.sampled_from([0, -1]))
def test_columns_of_numbers_are_what_numpy_stacks(column, axis):
    expected = np.stack(column, axis)
    if any(ours != theirs and ours == ours for ours, theirs in zip(column, expected.tolist(), strict=True)):
        with pytest.raises(ValueError, match="would become"):
            tree_stack(column, axis=axis)
    else:
        stacked = tree_stack(column, axis=axis)
        assert (stacked.dtype, repr(stacked.tolist())) == (expected.dtype, repr(expected.tolist()))


@pytest.mark.parametrize(
    ("first", "second", "change"),
    [
        (5, 2**63 + 1, "9223372036854775809 would become 9.223372036854776e+18 in float64"),
        (0.5, 2**53 + 1, "9007199254740993 would become 9007199254740992.0"),
        (np.zeros(2), np.array([1, 2**63 - 1]), "9223372036854775807 would become"),
        (np.int64(-1), np.uint64(2**64 - 1), "18446744073709551615 would become"),
        (np.zeros(1, ml_dtypes.float8_e4m3fn), np.array([19], "i1"), "19 would become 20.0"),
        (np.array(["a"]), np.array([1]), "1 would become '1'"),
        (np.array(["a"]), np.array([b"a"]), "b'a' would become 'a'"),
    ],
)
def test_a_value_that_promotion_would_change_is_refused(first, second, change):
    with pytest.raises(ValueError) as caught:
        tree_stack([{"id": first}, {"id": first}, {"id": second}], axis=-1)
    assert str(caught.value).startswith(f"cannot stack at ['id']: in sample 2, {change}")


def test_small_arrays_are_joined_natively_and_large_ones_by_numpy():
    assert joining.join_small((np.ones((2, 2)), np.zeros(1)))[0].tolist() == [1, 1, 1, 1, 0]
    large = [np.full(2**14, fill) for fill in (1.0, 2.0)]
    assert joining.join_small(tuple(large)) is None
    assert tree_stack(large).sum(axis=1).tolist() == [2**14, 2**15]


def test_unzip_undoes_it():
    samples = tuple(Sample({"rgb": np.full((2, 3), n, "u1"), "mask": None}, np.int64(n)) for n in range(3))
    assert_trees_equal(tree_unzip(None, tree_stack(iter(samples))), samples)


def test_unzip_undoes_it_for_gathered_leaves_too():
    samples = tuple(
        {"x": [np.full(2, n)], "name": str(n), "tags": ["a", b"b"], "meta": [{"id": "c"}]} for n in range(3)
    )
    assert_trees_equal(tree_unzip(None, tree_stack(samples)), samples)
    assert tree_unzip(None, tree_stack(["a", 7])) == ("a", 7)


def test_other_leaves_are_gathered_in_a_list():
    samples = {"id": "a", "raw": b"x", "n": 1}, {"id": 7, "raw": b"y", "n": 2}
    batch = tree_stack(samples)
    assert (batch["id"], batch["raw"]) == (["a", 7], [b"x", b"y"])
    assert tree_unzip(tree_structure(samples[0]), batch) == samples


def test_a_mask_is_kept():
    assert tree_stack([np.ma.array([1, 2], mask=[0, 1]), np.array([3, 4])]).tolist() == [[1, None], [3, 4]]


@pytest.mark.parametrize("odd", [(3, 2), (6,), (2, 4), ()])
def test_unequal_shapes_are_named_with_their_place_and_sample(odd):
    samples = [{"a": 0, "x": [np.zeros(shape)]} for shape in [(2, 3), (2, 3), odd]]
    with pytest.raises(ValueError) as caught:
        tree_stack(samples)
    assert str(caught.value) == (
        f"cannot stack at ['x'][0]: sample 0 has the shape (2, 3), but sample 2 has {odd}; "
        "pad or crop them to one shape"
    )


def test_shapes_that_pack_alike_are_told_apart():
    with pytest.raises(ValueError, match="sample 1 has"):
        tree_stack([np.zeros(1), np.zeros((1, 1, 1))])
    with pytest.raises(ValueError, match="sample 1 has"):
        tree_stack([np.zeros((2, 2, 2, 2)), np.zeros((4, 2)), np.zeros(())])


@pytest.mark.parametrize("odd", [{"y": 1}, {"x": [1]}, {"x": None}])
def test_unequal_structures_are_refused(odd):
    with pytest.raises(StructureError) as caught:
        tree_stack([{"x": 1}, {"x": 1}, odd])
    assert caught.value.tree_index == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tree_stack([]), ValueError, "no trees"),
        (lambda: tree_stack({"x": 1}), TypeError, "a list of trees, got a dict"),
        (lambda: tree_stack([{"x": 1}], axis=1), ValueError, r"at \['x'\]: the shape \(\) has no room"),
        (lambda: tree_stack([[np.ones(2)], ["lost"]]), TypeError, r"at \[0\]: sample 0 has an array, but sample 1"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_numpys_own_refusal_names_the_leaf():
    with pytest.raises(TypeError) as caught:
        tree_stack([{"when": np.zeros(1, "M8[s]")}, {"when": np.zeros(1)}])
    assert caught.value.__notes__ == ["while stacking the leaves at ['when']"]


def test_only_numbers_need_numpy():
    script = """
        import sys
        sys.modules["numpy"] = None
        from freetree import tree_stack
        print(tree_stack([["a"], ["b"]]))
        try:
            tree_stack([1, 2])
        except ImportError as error:
            print(error)
    """
    assert run_script(script) == "[['a', 'b']]\nmaking arrays of numbers needs NumPy: pip install 'freetree[numpy]'"


@pytest.mark.parametrize(
    "call",
    ["tree_stack([1.0, 2.0])", "tree_stack([1.0, 2.0], axis=-1)", "tree_stack([1, 2.0])", "tree_ravel([1, 2.0])[0]"],
)
def test_numbers_are_joined_while_other_threads_import_numpy_and_torch(call):
    script = f"""
        import sys, threading, types
        from freetree import tree_ravel, tree_stack

        sys.modules["torch"] = types.ModuleType("torch")
        thread = threading.Thread(target=lambda: print({call}))

        class Midway:
            def find_spec(name, *_):
                if name.startswith("numpy.") and thread.ident is None:
                    thread.start()
                    thread.join(0.2)

        sys.meta_path.insert(0, Midway)
        import numpy
        thread.join()
    """
    assert run_script(script) == "[1. 2.]"
