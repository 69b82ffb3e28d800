import numpy as np
import pytest
import torch
from torch.utils import _pytree

from freetree import (
    keystr,
    parallel_tree_map,
    tree_diff,
    tree_partition,
    tree_prune,
    tree_summary,
    tree_unzip,
    tree_update,
)

NAN = float("nan")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_tensors_compare_with_numpy_arrays_in_either_order(dtype):
    array = np.array([1, NAN, 2], dtype)
    same, other = torch.nn.Parameter(torch.tensor(array)), torch.tensor(array * np.array([1, 1, 2], dtype))
    assert tree_diff(array, same) == tree_diff(same, array) == []
    for pair in ((array, other), (other, array), (same, other)):
        assert str(tree_diff(*pair)) == (
            f"the root: {dtype}[3] differs in 1 of 3 elements; largest absolute error 2 at [2], "
            f"relative {1 if pair[0] is other else 0.5} at [2]"
        )


def test_tensors_without_data_cannot_be_compared():
    with pytest.raises(ValueError, match=r"cannot compare the Tensor leaves at \[0\]"):
        tree_diff([torch.empty(2, device="meta")], [torch.empty(2, device="meta")])


def test_tensors_are_summarised_and_unzipped():
    tree = [torch.ones(2, 3, dtype=torch.bfloat16)]
    assert str(tree_summary(tree)).split()[-6:] == ["bfloat16", "(2,", "3)", "6", "12", "B"]
    assert tree_diff(tree_unzip(None, tree), ([tree[0][0]], [tree[0][1]])) == []


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.complex64, torch.int64])
def test_every_dtype_takes_a_tolerance(dtype):
    a, b = torch.tensor([1, 8]).to(dtype), torch.tensor([2, 12]).to(dtype)
    assert "beyond the tolerance in 1 of 2 elements; largest absolute error 4 at [1]" in str(tree_diff(a, b, atol=1))
    assert tree_diff(a, b, rtol=0.5) == []


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("store", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, lambda x: x.to_sparse(1)])
def test_sparse_tensors_compare_by_their_elements(store):
    a, b = torch.tensor([[NAN, 0], [0, 1]]), torch.tensor([[NAN, 0], [3, 1]])
    assert tree_diff(store(a), store(a)) == tree_diff(store(a), a) == tree_diff(a.to_sparse(), store(a)) == []
    for pair in [(store(a), store(b)), (a, store(b)), (store(a), b.to_sparse())]:
        assert "differs in 1 of 4 elements; largest absolute error 3 at [1, 0]" in str(tree_diff(*pair))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors_are_not_made_dense():
    def huge(*values):
        return torch.sparse_coo_tensor([[5] * len(values)] * 2, values, (10**8, 10**8))

    assert tree_diff(huge(1.0, 2.0), huge(3.0)) == []
    assert "at [5, 5]" in str(tree_diff(huge(1.0), huge(3.0)))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("layout", "size"), [(torch.sparse_coo, 200), (torch.sparse_csr, 208), (torch.sparse_csc, 208)]
)
def test_a_summary_counts_what_a_sparse_tensor_stores(layout, size):
    assert str(tree_summary(torch.eye(10).to_sparse(layout=layout))).split()[-4:] == ["sparse", "10", str(size), "B"]


@pytest.mark.filterwarnings("ignore")
def test_quantized_tensors_and_subclasses_compare():
    class Marked(torch.Tensor):
        pass

    for make in [lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8), lambda x: x.as_subclass(Marked)]:
        a, b, c = (make(torch.tensor([1.0, last])) for last in (2, 2, 3))
        assert tree_diff(a, b) == tree_diff(a, c, atol=1) == []
        assert "differs in 1 of 2" in str(tree_diff(a, c))


def tied_state():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    return model.state_dict()


def test_tied_weights_are_mapped_once_and_stay_tied():
    state, calls = tied_state(), []
    assert state["0.weight"] is not state["1.weight"]
    state |= {"transposed": state["0.weight"].T, "part": state["0.weight"][:2], "copy": state["0.weight"].clone()}
    result = parallel_tree_map(lambda x: calls.append(x) or x.half(), state, dedupe=True)
    assert result["0.weight"] is result["1.weight"]
    assert len(calls) == 4
    assert tree_diff(dict(result), {name: x.half() for name, x in state.items()}) == []


def test_tensors_that_record_gradients_are_not_tied_by_their_memory():
    weight = torch.nn.Parameter(torch.ones(2))
    result = parallel_tree_map(torch.neg, [weight.detach(), weight], dedupe=True)
    assert [x.requires_grad for x in result] == [False, True]


def test_tied_weights_count_once_in_a_summary():
    lines = str(tree_summary(tied_state())).splitlines()
    assert lines[1].split()[-3:] == ["20", "80", "B"]
    assert lines[3].endswith("tied to ['0.weight']")


def test_a_state_dict_keeps_its_metadata_through_surgery():
    state = torch.nn.Linear(2, 2).state_dict()
    result = tree_update(tree_prune(tree_partition("bias", state)[0]), {"scale": 1})
    assert (list(result), result._metadata) == (["bias", "scale"], state._metadata)


def test_torch_keys_give_bare_names():
    path = _pytree.MappingKey("a"), _pytree.SequenceKey(0), _pytree.GetAttrKey("w")
    assert keystr(path, simple=True, separator=".") == "a.0.w"
