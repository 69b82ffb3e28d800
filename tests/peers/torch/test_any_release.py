"""What holds with any torch from 2.2, even one that is too old to bridge."""

import pytest
import torch
import torch.utils._pytree as theirs

import freetree as ft
import freetree.compat.torch as ours
from tests.parallel.support import meeting


def new_node():
    class Pair:
        items = 1, 2

    theirs.register_pytree_node(Pair, lambda pair: (list(pair.items), None), lambda items, _: Pair())
    return Pair()


def test_its_own_nodes_are_taken_apart_or_name_the_release_that_is_needed():
    if torch.__version__ < "2.3":
        with pytest.raises(ImportError, match="Pair is a node in torch, and taking it apart needs torch "):
            ft.tree_leaves([new_node()])
    else:
        assert ft.tree_leaves([new_node()]) == [1, 2]
    assert len(ft.tree_leaves([range(2), object()])) == 2


def test_the_bridge_works_or_names_the_release_that_it_needs():
    registry = ft.Registry()
    if torch.__version__ < "2.3":  # which compares as a version
        with pytest.raises(ImportError, match=r"needs torch 2\.3 or later, but 2\.2"):
            ft.bridge("torch", registry=registry)
    else:
        ft.bridge("torch", registry=registry)
        assert ft.tree_leaves(new_node(), registry=registry) == [1, 2]


def test_the_dialect_takes_its_nodes_apart():
    leaves, spec = ours.tree_flatten({"a": new_node(), "b": torch.ones(2).max(0)})
    assert leaves == [1, 2, 1, 0]
    assert type(ours.tree_unflatten(leaves, spec)["b"]) is torch.return_types.max


def test_its_settings_hold_for_every_leaf():
    meet, weights = meeting(2), [torch.ones(2, 2, requires_grad=True) for _ in range(2)]
    with torch.no_grad():
        assert not any(w.requires_grad for w in ft.parallel_tree_map(lambda w: meet(w) * 2, weights, workers=2))
    with torch.autocast("cpu"):
        assert ft.parallel_tree_map(lambda w: (w @ w).dtype, weights, workers=2) == [torch.bfloat16] * 2


def test_its_tensors_are_stacked_compared_and_saved(tmp_path):
    tree = {"w": torch.arange(3, dtype=torch.bfloat16)}
    assert torch.equal(ft.tree_stack([tree, tree])["w"], torch.stack([tree["w"]] * 2))
    vector, unravel = ft.tree_ravel(tree)
    assert len(ft.tree_diff(tree, unravel(vector + 1))) == 1
    ft.tree_save(tmp_path / "m", tree)
    assert repr(ft.tree_load(tmp_path / "m", like=tree)) == repr(tree)
