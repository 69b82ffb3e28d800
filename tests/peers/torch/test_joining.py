import numpy as np
import pytest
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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("other", [0.5, 3, np.float32(2), np.ones((), "f4")])
def test_numbers_join_tensors_on_their_device(other, dtype):
    tensor = torch.ones((), dtype=dtype, device="meta")
    for leaves in [tensor, other], [other, tensor]:
        for joined in tree_stack(leaves), tree_ravel(leaves)[0]:
            assert (joined.device, joined.dtype, joined.shape) == (tensor.device, dtype, (2,))


def test_a_python_float_keeps_its_digits_beside_float64():
    when, other = 1767225600.123, torch.tensor(1.0, dtype=torch.float64)
    assert tree_stack([when, other]).tolist() == [when, 1.0]
    vector, unravel = tree_ravel([when, other])
    assert unravel(vector)[0].item() == when


@pytest.mark.parametrize(
    ("leaf", "dtype", "change"),
    [
        (torch.tensor(1001), torch.bfloat16, "1001 would become 1000.0"),
        (torch.tensor(70000), torch.float16, "70000 would become inf"),
        (1767225600.123, torch.float32, "1767225600.123 would become 1767225600.0"),
        (np.ma.array(1.0, mask=True), torch.float64, "its mask would be lost"),
    ],
)
def test_a_value_that_torch_would_change_is_refused(leaf, dtype, change):
    with pytest.raises(ValueError, match=rf"cannot ravel the leaf at \['step'\]: {change}"):
        tree_ravel({"step": leaf, "w": torch.ones(2, dtype=dtype)})
    with pytest.raises(ValueError, match=f"in sample 1, {change}"):
        tree_stack([torch.ones((), dtype=dtype), leaf])


def test_values_are_checked_inside_transforms_and_not_on_meta():
    ravel = torch.func.vmap(lambda step: tree_ravel([step, torch.ones(1).bfloat16()])[0], in_dims=1)
    assert ravel(torch.tensor([[1, 2], [3, 4]])).tolist() == [[1, 3, 1], [2, 4, 1]]
    with pytest.raises(ValueError, match="1001 would become"):
        ravel(torch.tensor([[1, 1001]]))
    unbatched = torch.func.vmap(lambda w: tree_ravel([torch.tensor([5, 6]), w])[0])
    assert unbatched(torch.ones(3, 1)).tolist() == [[5, 6, 1]] * 3
    assert torch.func.grad(lambda w: tree_ravel([torch.tensor(5), w])[0].prod())(torch.ones(1)).tolist() == [5]
    assert tree_ravel([torch.ones(2, dtype=dtype, device="meta") for dtype in (torch.int64, torch.half)])[0].is_meta


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_quantised_tensors_are_not_given_the_scale_of_the_first():
    fine, coarse = (torch.quantize_per_tensor(torch.tensor([0.3]), scale, 0, torch.qint8) for scale in (0.1, 1.0))
    with pytest.raises(ValueError, match=r"in sample 1, 0\.3"):
        tree_stack([coarse, fine])
