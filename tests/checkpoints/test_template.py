"""What `like` supplies, and what it must agree with."""

from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import save_file

import freetree
from freetree import PyTree, field, tree_load, tree_save
from tests.checkpoints.files import refusal

W = np.arange(4.0)


class State(PyTree):
    w: np.ndarray
    step: int = field(pytree_node=False)
    extra: object = field(pytree_node=False, default=None)


class Settings(PyTree):
    seed: int = field(pytree_node=False)


@freetree.register_pytree_node_class
class Bag:
    def __init__(self, note, **items):
        self.note, self.items = note, items

    def tree_flatten_with_keys(self):
        return [(freetree.DictKey(key), item) for key, item in self.items.items()], (self.note, tuple(self.items))

    def tree_flatten(self):
        return list(self.items.values()), (self.note, tuple(self.items))

    @classmethod
    def tree_unflatten(cls, aux, children):
        return cls(aux[0], **dict(zip(aux[1], children, strict=True)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tree.safetensors"


def test_a_tie_in_the_template_fills_the_name_that_the_file_lacks(path):
    save_file({"wte": W}, path)
    tied = np.zeros(4)
    loaded = tree_load(path, like={"wte": tied, "lm_head": tied[:]})
    assert loaded["lm_head"] is loaded["wte"] and loaded["wte"].tolist() == W.tolist()
    assert "missing: 'lm_head'" in refusal(path, like={"wte": tied, "lm_head": tied.copy()})


def test_one_placeholder_for_several_tensors_is_no_tie(path):
    save_file({"a": W, "b": W + 1}, path)
    assert "missing: 'c'" in refusal(path, like=dict.fromkeys("abc", np.zeros(4)))


@pytest.mark.parametrize("save", [save_file, lambda tree, path, metadata: tree_save(path, tree, metadata=metadata)])
def test_metadata_that_names_a_tensor_is_no_leaf(path, save):
    save({"ema": W}, path, {"best": "ema"})
    assert tree_load(path, like={"ema": W, "best": "none"}, strict=False)["best"] == "none"


@pytest.mark.parametrize(
    ("saved", "like", "cause"),
    [
        (State(W, 5000), State(W, 0), "at .step, like has the static data 0, but the file has 5000"),
        ([State(W, 1, (len, 2))], [State(W, 1, (len, 3))], "at [0].extra, like has the static data"),
        ({"w": W, "run": Settings(7)}, {"w": W, "run": Settings(0)}, "at ['run'].seed, like has the static data 0"),
        (
            {"bag": Bag("new", w=W)},
            {"bag": Bag("old", w=W)},
            'at [\'bag\'], like has the static data "old", but the file has "new"',
        ),
    ],
)
def test_static_data_that_differs_is_refused_unless_strict_is_off(path, saved, like, cause):
    tree_save(path, saved)
    assert refusal(path, like=like).startswith(cause)
    assert freetree.tree_structure(tree_load(path, like=like, strict=False)) == freetree.tree_structure(like)
    assert freetree.tree_structure(tree_load(path, like=saved)) == freetree.tree_structure(saved)


def test_static_data_is_checked_through_a_renaming(path):
    tree_save(path, {"ema": State(W, 1), "model": State(W + 1, 2)})
    rename = {"model.**": "**", "**": None}
    assert tree_load(path, like=State(W, 2), rename=rename).w[0] == 1
    assert "like has the static data 1, but the file has 2" in refusal(path, like=State(W, 1), rename=rename)


def test_the_order_of_a_nodes_keys_is_no_static_data(path):
    tree_save(path, Bag("note", a=W, b=W + 1))
    assert tree_load(path, like=Bag("note", b=0, a=0)).items["b"][0] == 1


def test_loading_no_tensor_is_refused_with_the_renaming_that_would(path):
    tree_save(path, {"module": {"w": W}, "step": 3})
    for w in W, ...:
        assert refusal(path, like={"w": w, "step": 0}, strict=False).endswith("pass rename={'module.**': '**'}")
    assert tree_load(path, like={"step": 0, "epoch": 0}, strict=False) == {"step": 3, "epoch": 0}


@pytest.mark.parametrize("function", [lambda x: x, np.tanh, partial(round, ndigits=2), "".join])
def test_a_function_comes_from_the_template(path, function):
    tree_save(path, {"act": function, "w": W})
    loaded = tree_load(path, like={"act": function, "w": 0})
    assert loaded["act"] is function and loaded["w"].tolist() == W.tolist()
    assert refusal(path).startswith("the leaf 'act' cannot be rebuilt: ")
    assert refusal(path).endswith("has to come from a template; pass like=")
    assert list(tree_load(path, rename={"act": None})) == ["w"]


@pytest.mark.parametrize("make", [namedtuple("Nowhere", "w"), lambda w: State(w, 1, object), lambda w: Bag(..., w=w)])
def test_a_structure_with_no_stored_form_comes_from_the_template(path, make):
    tree_save(path, [make(W), State(W, 0, lambda: 0)])
    assert "pass like=" in refusal(path)
    assert freetree.tree_leaves(tree_load(path, like=[make(0), State(0, 0)]))[0].tolist() == W.tolist()
