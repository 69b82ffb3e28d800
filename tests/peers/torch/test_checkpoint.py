"""tree_save and tree_load with real tensors."""

import numpy as np
import pytest
import safetensors.torch
import torch

from freetree import tree_load, tree_map, tree_save


def network():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 5))
    model[2].weight = model[0].weight
    return model.bfloat16()


def assert_same(a, b):
    assert (a.dtype, a.shape, a.tolist()) == (b.dtype, b.shape, b.tolist())


def test_a_state_dict_with_tied_weights_goes_into_another_model(tmp_path):
    saved, fresh = network(), network()
    tree_save(tmp_path / "m", saved.state_dict())
    assert "2.weight" not in safetensors.torch.load_file(tmp_path / "m")
    loaded = tree_load(tmp_path / "m", like=fresh.state_dict())
    assert loaded["2.weight"] is loaded["0.weight"]
    fresh.load_state_dict(loaded)
    tree_map(assert_same, fresh.state_dict(), saved.state_dict())
    alone = tree_load(tmp_path / "m")
    assert (alone["0.weight"].dtype.name, alone._metadata) == ("bfloat16", saved.state_dict()._metadata)


def test_what_save_model_wrote_loads_tied(tmp_path):
    safetensors.torch.save_model(saved := network(), tmp_path / "m")
    tree_map(assert_same, tree_load(tmp_path / "m", like=network().state_dict()), saved.state_dict())


def test_an_optimizers_state_comes_back(tmp_path):
    weight = torch.nn.Parameter(torch.ones(2))
    optimizer = torch.optim.Adam([weight])
    weight.sum().backward()
    optimizer.step()
    tree_save(tmp_path / "m", optimizer.state_dict())
    assert repr(tree_load(tmp_path / "m", like=optimizer.state_dict())) == repr(optimizer.state_dict())


def test_every_layout_and_dtype_keeps_its_elements(tmp_path):
    base = torch.arange(6.0).reshape(2, 3)
    tensors = [base.T, base[:, 1], base[0, 1], base[:0], base[:1].expand(4, 3), (base * 1j).conj()]
    tensors += [(base * 1j).conj().imag, base.clone().requires_grad_() * 2]
    tensors += [base.to(dtype) for dtype in (torch.bool, torch.uint16, torch.half, torch.float8_e4m3fn)]
    tree_save(tmp_path / "m", tensors)
    tree_map(assert_same, tree_load(tmp_path / "m", like=tensors), tensors)


def test_each_leaf_of_the_template_decides_its_own_kind(tmp_path):
    tree_save(tmp_path / "m", [np.ones(2) * n for n in range(3)])
    like = [torch.nn.Parameter(torch.zeros(2)), torch.empty(2, device="meta"), np.zeros(2)]
    parameter, tensor, array = tree_load(tmp_path / "m", like=like)
    assert (type(parameter), parameter.requires_grad, parameter.dtype) == (torch.nn.Parameter, True, torch.float64)
    assert (tensor.device.type, tensor.tolist(), type(array)) == ("cpu", [1, 1], np.ndarray)
    assert {type(leaf) for leaf in tree_load(tmp_path / "m", like=like, lazy=True)} == {np.memmap}


@pytest.mark.parametrize("make", [lambda: torch.eye(2).to_sparse(), lambda: torch.empty(2, device="meta")])
def test_a_tensor_without_dense_data_is_refused_by_its_path(tmp_path, make):
    with pytest.raises(TypeError, match=r"at \['w'\], it is not a dense array"):
        tree_save(tmp_path / "m", {"w": make()})
