from functools import partial

import pytest
import torch
from tensordict import TensorDict, tensorclass

import freetree as ft
from freetree import tree_summary

NAN = float("nan")


def test_tensordicts_that_are_nodes_differ_by_path():
    x, y = torch.zeros(2), torch.ones(2)
    batch = TensorDict({"x": x, "y": y}, [2])
    assert [ft.keystr(one.path) for one in ft.tree_diff(batch, TensorDict({"x": y, "y": y}, [2]))] == ["['x']"]
    assert [one.kind for one in ft.tree_diff(batch, TensorDict({"x": x, "y": y}, []))] == ["aux"]


def test_tensordicts_that_are_leaves_compare_by_their_entries():
    tree_diff = partial(ft.tree_diff, registry=ft.Registry())

    def batch(last=2.0, key="x", size=(2,), dtype=torch.float32, note="a"):
        entries = {key: torch.tensor([NAN, last]), "inner": {"y": torch.ones(2, dtype=dtype)}}
        return TensorDict(entries | ({"note": note} if note else {}), size)

    for options in [{}, {"note": None}, {"dtype": torch.int8}]:
        assert tree_diff(batch(**options), batch(**options)) == []
    assert tree_diff(batch(), batch(2.5), atol=1) == []
    for other in [batch(3.0), batch(key="z"), batch(size=()), batch(dtype=torch.int8), batch(note="b"), torch.ones(2)]:
        assert len(str(tree_diff(batch(), other)).splitlines()) == len(tree_diff(other, batch())) == 1
    assert str(tree_diff(batch(), batch(3.0))) == "the root: TensorDict differs at 'x'"

    @tensorclass
    class Sample:
        x: torch.Tensor

    a, b, c = (Sample(torch.tensor([NAN, last]), batch_size=[2]) for last in (1, 1, 2))
    assert (len(tree_diff(a, b)), len(str(tree_diff(a, c)).split("differs"))) == (0, 2)


def test_a_tensordict_counts_its_entries_in_a_summary():
    batch = TensorDict({"x": torch.ones(2, 3), "inner": {"y": torch.ones(2)}}, [2])
    assert str(tree_summary([batch], registry=ft.Registry())).splitlines()[1].split()[-3:] == ["8", "32", "B"]
    assert str(tree_summary([batch])).splitlines()[1].split()[-3:] == ["8", "32", "B"]


@tensorclass
class Step:
    x: torch.Tensor
    note: str


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("make", [lambda **entries: TensorDict(entries, [2]), partial(Step, batch_size=[2])])
def test_tensordicts_are_stacked_as_torch_stacks_them(make, axis):
    samples = [make(x=torch.full((2, 3), n), note=f"step {n}") for n in range(4)]
    expected = torch.stack(samples, axis)
    for options in {}, {"registry": ft.Registry()}:  # as nodes, and as leaves
        batch = ft.tree_stack([{"state": sample, "reward": 1.0} for sample in samples], axis=axis, **options)["state"]
        assert (type(batch), batch.batch_size) == (type(expected), expected.batch_size)
        assert torch.equal(batch.get("x"), expected.get("x"))
        assert batch.get("note").tolist() == expected.get("note").tolist()
    assert [part.batch_size for (part,) in ft.tree_unzip(None, [batch])] == [part.batch_size for part in expected]
    with pytest.raises(ValueError, match="in sample 1, 1001 would become 1000"):
        ft.tree_stack([make(x=x, note="") for x in (torch.ones(2).bfloat16(), torch.tensor([1, 1001]))], axis=axis)
