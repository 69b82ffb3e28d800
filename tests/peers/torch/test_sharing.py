"""Tensors that share memory, and tensors that `f` makes of a NumPy array's blocks."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from freetree import TreeExecutor, parallel_tree_map, tree_map
from freetree._arrays.torch_tensors import TorchAdapter
from freetree.parallel._sharing import find_order

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(params=["dlpack", "adapter"])
def either_way(request, monkeypatch):
    if request.param == "adapter":
        monkeypatch.setattr(TorchAdapter, "dlpack_exchange", lambda *_: None)


def awaited(*leaves):
    order = find_order([list(leaves)], None)
    return None if order is None else order.awaited.tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_a_tied_models_weights_get_every_update(either_way, device):
    def update(p):
        halved = p * 0.5
        time.sleep(0.005)
        p.copy_(halved + 1)

    model = torch.nn.Sequential(torch.nn.Embedding(8, 4), torch.nn.Linear(4, 8, bias=False)).to(device)
    model[1].weight = torch.nn.init.ones_(model[0].weight)
    parallel_tree_map(update, model.state_dict(), workers=2)
    assert model[0].weight.unique().tolist() == [1.75]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex128])
def test_only_views_that_overlap_wait(either_way, device, dtype):
    square = torch.ones(4, 4, dtype=dtype, device=device)
    assert awaited(*square.T, square.clone()) is awaited(*square.chunk(2)) is None
    assert awaited(square[:, 0], square[:, 1], square[1, 1].expand(3), square.view(torch.uint8)) == [-1, -1, 1, 2]


def test_a_tensor_and_a_numpy_array_can_share(either_way):
    array = np.ones(4)
    assert awaited(array[:2], torch.nn.Parameter(torch.from_numpy(array[2:])), torch.from_numpy(array)[1]) == [
        -1,
        -1,
        0,
    ]


class Tagged(torch.Tensor):
    pass


def fake():
    with FakeTensorMode():
        return torch.ones(2)


ODD = {
    "subclass": lambda: torch.ones(2).as_subclass(Tagged),
    "sparse": lambda: torch.eye(2).to_sparse(),
    "csr": lambda: torch.eye(2).to_sparse_csr(),
    "meta": lambda: torch.ones(2, device="meta"),
    "quantised": lambda: torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8),
    "nested": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(1)]),
    "jagged": lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(1)], layout=torch.jagged),
    "uninitialised": torch.nn.UninitializedParameter,
    "fake": fake,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", ODD.values(), ids=ODD)
def test_a_tensor_of_any_kind_waits_for_itself_and_for_no_stranger(make):
    odd, plain = make(), torch.ones(2)
    assert awaited(odd, make(), plain, odd, plain[1:]) == [-1, -1, -1, 0, 2]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["sparse", "csr", "jagged"])
def test_a_tensor_shares_with_the_tensors_that_hold_its_data(kind):
    odd = ODD[kind]()
    assert awaited(odd, odd.values()) == [-1, 0]


class Pickling(ThreadPoolExecutor):
    """Copies tasks and results, as a cluster does."""

    def submit(self, task):
        sent = pickle.dumps(task)
        return super().submit(lambda: pickle.loads(pickle.dumps(pickle.loads(sent)())))


def negate(tensor):
    tensor.detach().neg_()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_f_writes_to_a_tensor_comes_back_from_a_backend():
    tree = [torch.nn.Parameter(torch.ones(2, 3).bfloat16()), torch.eye(2).T[0], torch.tensor(1j), ODD["sparse"]()]
    expected = [-tensor.detach().to_dense() for tensor in tree]
    with Pickling(2) as backend, TreeExecutor(2, backend=backend) as executor:
        executor.map(torch.numel, [*tree, torch.ones(0), ODD["meta"]()])
        assert [tensor._version for tensor in tree] == [0] * 4
        executor.map(negate, tree)
    assert all(map(torch.equal, [tensor.to_dense() for tensor in tree], expected))


MAKERS = {
    "tensor": torch.tensor,
    "view": torch.from_numpy,
    "Parameter": lambda x: torch.nn.Parameter(torch.tensor(x)),
    "frozen": lambda x: torch.nn.Parameter(torch.tensor(x).bfloat16(), requires_grad=False),
    "leaf": lambda x: torch.tensor(x, requires_grad=True),
    "subclass": lambda x: torch.tensor(x).as_subclass(Tagged),
    "contiguous": lambda x: torch.from_numpy(x).contiguous(),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("f", MAKERS.values(), ids=MAKERS)
def test_a_tensor_that_is_joined_from_blocks_is_what_tree_map_gives(f, order):
    def describe(tensor):
        return type(tensor), tensor.dtype, tensor.stride(), tensor.requires_grad, tensor.is_leaf, vars(tensor)

    array = np.arange(600_000, dtype="f4").reshape(2, -1).T.copy(order)
    result, expected = parallel_tree_map(f, array, split="elements", workers=3), tree_map(f, array)
    assert describe(result) == describe(expected)
    assert torch.equal(result, expected)


def test_gradients_flow_through_every_block():
    scale = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    parallel_tree_map(lambda x: torch.tensor(x) * scale, np.ones(1 << 21), split="elements", workers=4).sum().backward()
    assert scale.grad.item() == 1 << 21
