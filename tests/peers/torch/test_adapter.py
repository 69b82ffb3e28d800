import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from freetree._arrays.adapter import Memory
from freetree._arrays.torch_tensors import TORCH
from tests.arrays.laws import DTYPES, check_round_trip


@pytest.mark.parametrize("name", DTYPES)
def test_a_tensor_is_made_from_its_bits(name):
    check_round_trip("torch", name)


def test_memory_is_in_bytes():
    base = torch.nn.Parameter(torch.zeros(4, 6, dtype=torch.bfloat16))
    assert TORCH.memory(base) == Memory("cpu", base.data_ptr(), (4, 6), (12, 2), 2, True)
    assert TORCH.memory(base[1:, 2:4].T) == Memory("cpu", base.data_ptr() + 16, (2, 3), (2, 12), 2, True)


def test_what_has_no_memory_to_show_says_so():
    with FakeTensorMode():
        fake = torch.ones(3)
    others = [torch.ones(0), torch.ones(4, device="meta")[1:], torch.eye(2).to_sparse(), fake]
    found = [TORCH.memory(tensor) for tensor in others]
    torch.func.vmap(lambda x: found.append(TORCH.memory(x)) or x)(torch.eye(2))
    assert found == [None] * 5


def test_a_lazy_conjugate_is_not_plain_and_its_bits_are_its_values():
    lazy = torch.tensor([1 + 2j]).conj()
    assert not TORCH.is_plain(lazy)
    assert TORCH.bits(lazy).view("complex64").tolist() == [1 - 2j]
