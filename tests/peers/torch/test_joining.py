import numpy as np
import torch

from freetree import tree_ravel, tree_stack
from freetree.testing import assert_trees_equal


def test_torch_stacks_its_own_tensors_and_keeps_their_gradients():
    weight = torch.nn.Parameter(torch.ones(2))
    batch = tree_stack([{"x": np.zeros(2, "f4")}, {"x": weight}], axis=1)
    assert batch["x"].tolist() == [[0, 1], [0, 1]]
    batch["x"].sum().backward()
    assert weight.grad.tolist() == [1, 1]


def test_a_state_dict_ravels_and_comes_back_from_numpy():
    state = dict(torch.nn.BatchNorm1d(3).state_dict())
    vector, unravel = tree_ravel(state)
    assert (vector.dtype, vector.shape) == (torch.float32, (13,))
    assert unravel(vector)["bias"].data_ptr() == vector.data_ptr()
    assert_trees_equal(unravel(vector.double().numpy()), state)
