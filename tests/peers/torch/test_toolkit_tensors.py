import numpy as np
import pytest
import torch

from freetree import tree_diff, tree_summary, tree_unzip

NAN = float("nan")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_tensors_compare_with_numpy_arrays_in_either_order(dtype):
    array = np.array([1, NAN, 2], dtype)
    same, other = torch.nn.Parameter(torch.tensor(array)), torch.tensor(array * np.array([1, 1, 2], dtype))
    assert tree_diff(array, same) == tree_diff(same, array) == []
    for pair in ((array, other), (other, array), (same, other)):
        assert str(tree_diff(*pair)) == f"the root: {dtype}[3] differs in 1 of 3 elements"


def test_tensors_without_data_cannot_be_compared():
    with pytest.raises(ValueError, match=r"cannot compare the Tensor leaves at \[0\]"):
        tree_diff([torch.empty(2, device="meta")], [torch.empty(2, device="meta")])


def test_tensors_are_summarised_and_unzipped():
    tree = [torch.ones(2, 3, dtype=torch.bfloat16)]
    assert str(tree_summary(tree)).split()[-6:] == ["bfloat16", "(2,", "3)", "6", "12", "B"]
    assert tree_diff(tree_unzip(None, tree), ([tree[0][0]], [tree[0][1]])) == []
