import pytest
import torch

from freetree.testing import check_parallel


def weights():
    return {"w": torch.nn.Parameter(torch.arange(30.0).reshape(6, 5)), "b": torch.ones(4, dtype=torch.bfloat16)}


@torch.no_grad()
def test_a_kept_promise_passes_under_the_callers_settings_and_leaves_the_tensors_alone():
    def step(w):
        assert not torch.is_grad_enabled()
        w *= 2

    tree = weights()
    check_parallel(step, tree, split="elements", repeats=4)
    assert all(torch.equal(tree[name], weights()[name]) for name in tree)


@torch.no_grad()
@pytest.mark.parametrize(("f", "split"), [(lambda w: w - w.mean(), "elements"), (lambda w: w.cumsum(0), "rows")])
def test_a_broken_promise_is_caught_in_small_tensors(f, split):
    with pytest.raises(AssertionError, match=r"(?s)promised: blocks give other results.*\['w'\]"):
        check_parallel(f, weights(), split=split)


def test_a_tensor_that_records_gradients_goes_whole():
    with pytest.raises(ValueError, match="cuts none of these leaves"):
        check_parallel(lambda w: w - w.mean(), weights()["w"], split="elements")
