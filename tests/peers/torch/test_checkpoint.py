"""tree_save and tree_load with real tensors."""

import numpy as np
import pytest
import safetensors.torch
import torch

from freetree import explain_map, tree_diff, tree_load, tree_map, tree_save, tree_save_map
from tests.support import ROOT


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


def test_saved_restores_what_each_tensor_was(tmp_path):
    weight = torch.nn.Parameter(torch.ones(2))
    tree = [
        weight,
        weight.data,
        torch.nn.Parameter(torch.ones(1), False),
        torch.ones(1, requires_grad=True),
        np.ones(1),
    ]
    tree_save(tmp_path / "m", tree)
    assert repr(tree_load(tmp_path / "m", library="saved")) == repr(tree)
    assert {type(leaf) for leaf in tree_load(tmp_path / "m", library="torch")} == {torch.Tensor}
    assert {type(leaf) for leaf in tree_load(tmp_path / "m")} == {np.ndarray}


def test_the_stored_sample_of_tensors_opens_whole():
    loaded = tree_load(ROOT / "tests/stored/checkpoint-torch.v2.safetensors", library="saved")
    assert repr(loaded) == repr({"w": torch.nn.Parameter(torch.ones(2).bfloat16()), "step": torch.tensor(3)})


def test_lazy_tensors_map_the_file_and_never_write_to_it(tmp_path):
    tree_save(tmp_path / "m", [torch.ones(2).bfloat16(), np.ones(2)])
    tensor, array = tree_load(tmp_path / "m", lazy=True, library="saved")
    tensor += 1
    assert (tensor.tolist(), array.flags.writeable) == ([2, 2], False)
    assert tree_load(tmp_path / "m")[0].tolist() == [1, 1]


@pytest.mark.parametrize("options", [{"library": "saved"}, {"library": "torch", "lazy": True}, {"like": True}])
def test_pairs_of_4_bit_floats_come_back(tmp_path, options):
    packed = torch.tensor([[0x71, 0x0A, 3]], dtype=torch.uint8)
    tree = {"w": packed.view(torch.float4_e2m1fn_x2)}
    tree_save(tmp_path / "m", tree)
    ours = tree_load(tmp_path / "m", **({"like": tree} if "like" in options else options))
    for loaded in ours, safetensors.torch.load_file(tmp_path / "m"):
        assert (loaded["w"].dtype, loaded["w"].view(torch.uint8).tolist()) == (tree["w"].dtype, packed.tolist())
    assert tree_load(tmp_path / "m")["w"].tolist() == [[0.5, 6, -1, 0, 1.5, 0]]


def start_training(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1)
    )
    optimizer = torch.optim.AdamW(model.parameters(), 0.1)
    return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])


def train(model, optimizer, scheduler):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(16, 4)).square().mean().backward()
        optimizer.step()
        scheduler.step()
    return model.state_dict()


@pytest.mark.parametrize("shard_size", [None, 200])
def test_training_resumes_bit_for_bit(tmp_path, shard_size):
    train(*(run := start_training(0)))
    tree_save(tmp_path / "m", ([part.state_dict() for part in run], torch.get_rng_state()), max_shard_size=shard_size)
    expected = train(*run)

    resumed = start_training(1)
    states, random_state = tree_load(tmp_path / "m", library="saved")
    for part, state in zip(resumed, states, strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(random_state)
    assert tree_diff(train(*resumed), expected) == []


@pytest.mark.parametrize("strict", [True, False])
def test_a_fresh_optimisers_state_is_no_template(tmp_path, strict):
    train(*(run := start_training(0)))
    tree_save(tmp_path / "m", run[1].state_dict())
    with pytest.raises(ValueError, match=r"like is empty at \['state'\].*library=.saved.") as caught:
        tree_load(tmp_path / "m", like=start_training(0)[1].state_dict(), strict=strict)
    assert "strict=False" not in str(caught.value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("f", "options", "way"),
    [
        (lambda a, b: (a + 0.1 * (b - a), a.half()), {}, "fused"),
        (lambda a, b: a.mul_(0.5).add_(b), {}, "fused"),
        (lambda a, b: a - b.amax(-1, keepdim=True), {}, "blocks"),
        (lambda a, b: torch.stack([a, b]).amax(0), {"split": "elements"}, "blocks"),
        (lambda a, b: a.T @ b, {}, "whole"),
    ],
)
def test_a_saved_map_of_lazy_tensors_is_the_saved_result(tmp_path, dtype, f, options, way):
    for name in "ab":
        tied = torch.randn(2000, 300).to(dtype)
        tree_save(tmp_path / name, {"embed": tied, "small": torch.randn(3, 5).to(dtype), "head": tied})

    def inputs():
        return [tree_load(tmp_path / name, lazy=True, library="torch") for name in "ab"]

    assert explain_map(f, *inputs(), **options)[0].way == way
    tree_save_map(tmp_path / "streamed", f, *inputs(), **options)
    a, b = inputs()
    results = {name: f(a[name], b[name]) for name in ("embed", "small")}
    tree_save(tmp_path / "held", results | {"head": results["embed"]})
    assert (tmp_path / "streamed").read_bytes() == (tmp_path / "held").read_bytes()
