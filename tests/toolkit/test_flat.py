from collections import defaultdict

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from freetree import DictKey, tree_diff, tree_from_flat, tree_leaves, tree_structure, tree_to_flat
from tests.toolkit.nodes import DEPTH, REGISTRY, Box, Keyed, Layer, Point, nested

pytestmark = pytest.mark.native


def test_every_kind_of_key_gives_a_name_and_comes_back():
    tree = {"p": Point(1, [2]), "l": Layer(3), "b": Box([4]), "k": Keyed([("own", 5), (DictKey("d"), 6)]), "n": None}
    flat = tree_to_flat(tree, separator="/", registry=REGISTRY)
    assert list(flat.items()) == [("b/0", 4), ("k/own", 5), ("k/d", 6), ("l/w", 3), ("p/x", 1), ("p/y/0", 2)]
    assert tree_from_flat(flat, like=tree, separator="/", registry=REGISTRY) == tree


def test_a_bare_leaf_has_the_empty_name():
    assert tree_to_flat(5) == {"": 5}
    assert tree_from_flat({"": 5}, like=0) == 5


def test_is_leaf_stops_both_directions():
    options = {"is_leaf": lambda x: isinstance(x, list)}
    assert tree_to_flat({"a": [1, 2]}, **options) == {"a": [1, 2]}
    assert tree_from_flat({"a": 3}, like={"a": [1, 2]}, **options) == {"a": 3}


@pytest.mark.parametrize(
    ("tree", "paths"),
    [({"a.b": 1, "a": {"b": 2}}, "['a']['b'] and ['a.b']"), ({1: 1, "1": 2}, "['1'] and [1]")],
)
def test_two_paths_with_one_name_are_refused(tree, paths):
    for call in (lambda: tree_to_flat(tree), lambda: tree_from_flat({}, like=tree, strict=False)):
        with pytest.raises(ValueError, match="would both be named") as caught:
            call()
        assert paths in str(caught.value)


def test_without_a_template_names_become_nested_dicts():
    assert tree_from_flat({"a.b": 1, "a.0": 2, "c": {"d": 3}}) == {"a": {"b": 1, "0": 2}, "c": {"d": 3}}
    assert tree_from_flat({}) == {}


@pytest.mark.parametrize("flat", [{"a": {}, "a.b.c": 2}, {"a.b.c": 2, "a": {}}])
def test_a_name_that_continues_a_leafs_stays_one_key(flat):
    assert tree_from_flat(flat) == {"a": {}, "a.b.c": 2}
    assert tree_from_flat({f"x.{name}": leaf for name, leaf in flat.items()}) == {"x": {"a": {}, "a.b.c": 2}}
    assert flat["a"] == {}


def test_only_complete_runs_of_numbers_become_lists():
    flat = {"a.1.0": 1, "a.0": {"0": 2}, "gap.0": 3, "gap.2": 4, "padded.0": 5, "padded.01": 6}
    expected = {"a": [{"0": 2}, [1]], "gap": {"0": 3, "2": 4}, "padded": {"0": 5, "01": 6}}
    assert tree_from_flat(flat, lists=True) == expected
    assert tree_from_flat(tree_to_flat([*range(12)]), lists=True) == [*range(12)]
    assert tree_from_flat({}, lists=True) == {}


def test_one_error_lists_the_missing_and_extra_names():
    with pytest.raises(ValueError, match="strict=False") as caught:
        tree_from_flat({"0": 0, "x": 1, "y": 2}, like=[0] * 300)
    missing = ", ".join(f"'{index}'" for index in range(1, 70))
    assert str(caught.value).splitlines()[1:] == [f"  missing: {missing} and 230 more", "  extra: 'x', 'y'"]


@pytest.mark.parametrize(
    ("given", "wanted", "size", "advice"),
    [
        ("model.", "", 50_000, "50,000 of the given names start with 'model.'"),
        ("", "module.net.", 9, "9 of the given names lack the prefix 'module.net.'"),
        ("bert.", "encoder.", 9, "9 of the given names start with 'bert.' where the template has 'encoder.'"),
    ],
)
def test_a_wrong_prefix_is_pointed_out_in_a_short_message(given, wanted, size, advice):
    flat, like = ({f"{prefix}h.{index}.w": index for index in range(size)} for prefix in (given, wanted))
    rename = {f"{given}**": f"{wanted}**"}
    with pytest.raises(ValueError, match="do not match") as caught:
        tree_from_flat(flat, like=like)
    assert len(str(caught.value)) < 1500
    assert str(caught.value).splitlines()[-1] == f"  {advice}: pass rename={rename}"
    assert tree_from_flat(flat, like=like, rename=rename) == like


def test_loading_nothing_at_all_is_refused():
    with pytest.raises(ValueError, match=r"(?s)no name matches.*start with 'model\.'"):
        tree_from_flat({"model.w": 1}, like={"w": 0}, strict=False)


def test_without_strict_the_template_fills_the_gaps():
    flat = defaultdict(int, a=1, extra=2)
    assert tree_from_flat(flat, like={"a": 0, "b": 9}, strict=False) == {"a": 1, "b": 9}


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="separator must not be empty"):
        tree_to_flat({}, separator="")
    with pytest.raises(TypeError, match="separator must be a str"):
        tree_from_flat({}, separator=None)
    with pytest.raises(TypeError, match="takes a mapping"):
        tree_from_flat([("a", 1)])
    with pytest.raises(TypeError, match="must be str, got 3"):
        tree_from_flat({3: 1})


def test_a_tree_survives_checkpoint_files(tmp_path):
    tree = {"layers": [Point(np.arange(3.0), np.ones((2, 2), "int8"))], "skip": None}
    save_file(tree_to_flat(tree), tmp_path / "w.safetensors")
    assert tree_diff(tree, tree_from_flat(load_file(tmp_path / "w.safetensors"), like=tree)) == []
    np.savez(tmp_path / "w.npz", **tree_to_flat(tree))
    with np.load(tmp_path / "w.npz") as archive:
        assert tree_diff(tree, tree_from_flat(archive, like=tree)) == []


def test_deep_trees_work():
    flat = tree_to_flat(nested(7))
    assert flat == {".".join("0" * DEPTH): 7}
    assert tree_leaves(tree_from_flat(flat)) == tree_leaves(tree_from_flat(flat, like=nested(0))) == [7]


@pytest.mark.parametrize("strict", [True, False])
def test_a_treedef_is_not_taken_for_a_template_of_one_leaf(strict):
    with pytest.raises(TypeError, match="like must be a tree, not a TreeDef"):
        tree_from_flat({"a": 1}, like=tree_structure({"a": 0}), strict=strict)
