import copy
import pickle
import typing
from fnmatch import fnmatchcase

import numpy as np
import numpy.typing as npt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import (
    DictKey,
    PathPattern,
    StructureError,
    keystr,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
    tree_map_with_path,
    tree_to_flat,
)
from freetree._core.globs import Glob
from tests.support import run_script
from tests.toolkit.nodes import REGISTRY, Keyed, Layer

pytestmark = pytest.mark.native

MODEL = {"h": [{"ln_1": {"weight": 1, "bias": 2}, "mlp": {"weight": 3, "bias": 4}}], "weight": 5}


@pytest.mark.parametrize(
    ("where", "leaves"),
    [
        ("weight", [5]),
        ("**.weight", [1, 3, 5]),
        ("h.*.mlp.*", [4, 3]),
        ("h.{n}.ln_{k}.bias", [2]),
        ("h.**.**.b*s", [2, 4]),
        ("weight.**", [5]),
        (["**.weight", "!**.ln_*.*"], [3, 5]),
        (("**", "!h.**", "**.mlp.bias"), [4, 5]),
        (PathPattern("h/0/mlp/*", separator="/"), [4, 3]),
        (PathPattern("scale", "weight", required=False), [5]),
        ([], []),
    ],
)
def test_patterns_choose_alike_in_a_tree_and_in_its_flat_dict(where, leaves):
    flat = tree_to_flat(MODEL, separator="/" if "/" in repr(where) else ".")
    for _ in range(2):  # the second time from memory
        assert tree_leaves(MODEL, where=where) == tree_leaves(flat, where=where) == leaves


@pytest.mark.parametrize(
    ("where", "leaves"),
    [
        (float, [2.0]),
        (bool, [False]),
        ((str, float), [2.0, "x"]),
        (str | float, [2.0, "x"]),
        (typing.Union[str, float], [2.0, "x"]),  # noqa: UP007
        (lambda leaf: leaf == 1, [1]),
    ],
)
def test_types_and_functions_choose_by_the_leaf(where, leaves):
    assert tree_leaves([1, 2.0, "x", False], where=where) == leaves


def test_other_leaves_pass_through_a_map():
    array = np.ones(2)
    assert tree_map(str, [array, 1], where=int)[0] is array
    assert tree_map(lambda a, b: (a, b), [1, "x"], [[2], 3], where=int) == [(1, [2]), "x"]
    assert tree_map(lambda *xs: sum(xs), [1, 2], [10, 20], [100, 200], where="1") == [1, 222]
    with pytest.raises(StructureError):
        tree_map(max, [1, 2], [1, [2]], where="0", strict=True)


def test_calls_that_pass_paths_pass_them_to_the_function_too():
    tree = {"a": 1, "b": 2}
    for where in ["b", lambda path, leaf: path == (DictKey("b"),) and leaf == 2]:
        assert tree_leaves_with_path(tree, where=where) == [((DictKey("b"),), 2)]
        assert tree_map_with_path(lambda path, _: keystr(path), tree, where=where) == {"a": 1, "b": "['b']"}
    assert tree_map_with_path(lambda _, a, b: a + b, tree, tree, where=int) == {"a": 2, "b": 4}
    assert tree_leaves_with_path([[1]], lambda path, _: len(path) == 1, True, where="0")[0][1] == [1]


def test_patterns_see_fields_and_custom_nodes_own_keys():
    tree = Keyed([("first", Layer(1)), ("second", Layer(2))])
    assert tree_leaves(tree, where="second.w", registry=REGISTRY) == [2]
    assert tree_map(str, tree, where="first.*", registry=REGISTRY) == Keyed([("first", Layer("1")), tree.items[1]])


@pytest.mark.parametrize("options", [{"f": lambda x: 1 / x, "where": "*"}, {"f": abs, "where": lambda x: 1 / x}])
def test_a_failure_names_its_leaf(options):
    with pytest.raises(ZeroDivisionError) as caught:
        tree_map(tree={"a": 1, "b": 0}, **options)
    assert caught.value.__notes__ == ["while mapping the leaf at ['b']"]


def test_a_pattern_that_matches_nothing_is_refused_with_the_nearest_names():
    with pytest.raises(ValueError, match="matches no leaf") as caught:
        tree_leaves(MODEL, where=["**", "!**.mlp.wieght"])
    assert str(caught.value) == (
        "the pattern '!**.mlp.wieght' matches no leaf; the nearest names are 'h.0.mlp.weight', 'weight', "
        "'h.0.mlp.bias'. If it may match none, use PathPattern(..., required=False)"
    )
    with pytest.raises(ValueError, match=r"must match a whole name, as '\*\*\.bias' would"):
        tree_map(abs, MODEL, where="bias")
    with pytest.raises(ValueError, match="the tree has no leaves"):
        tree_leaves({}, where="**")


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        (3, TypeError, "where takes a type"),
        ([int, "a"], TypeError, "where takes a type"),
        (list[int], TypeError, "a class without parameters"),
        (npt.NDArray[np.float32], TypeError, "cannot be tested against"),
        ("**weight", ValueError, "must stand alone"),
        ("!weight", ValueError, r"write \['\*\*', '!weight'\]"),
        ("{n}.{n}", ValueError, "twice"),
    ],
)
def test_a_bad_selector_is_explained(where, error, message):
    with pytest.raises(error, match=message):
        tree_leaves(MODEL, where=where)


def test_a_compiled_pattern_is_a_value():
    pattern = PathPattern("a/*", "!a/b", separator="/", required=False)
    assert repr(pattern) == "PathPattern('a/*', '!a/b', separator='/', required=False)"
    assert {pickle.loads(pickle.dumps(pattern, 0)), copy.deepcopy(pattern)} == {pattern}
    assert pattern != PathPattern("a/*", "!a/b", separator="/")
    with pytest.raises(TypeError, match="a str of its own"):
        PathPattern(["a"])


def matches(pattern, name):
    if not pattern:
        return not name
    if pattern[0] == "**":
        return any(matches(pattern[1:], name[skip:]) for skip in range(len(name) + 1))
    return bool(name) and fnmatchcase(name[0], pattern[0]) and matches(pattern[1:], name[1:])


@given(
    st.lists(st.sampled_from(["**", "*", "a", "_", "a*", "*a", "*a*_*", "a*a", "\n", ""]), min_size=1, max_size=4),
    st.sampled_from([".", "__", "^"]),
    st.data(),
)
def test_matching_agrees_with_trying_every_split(parts, separator, data):
    pattern = separator.join(parts)
    glob = Glob(pattern, separator)
    for name in data.draw(st.lists(st.text("aa_\n" + separator, max_size=7), min_size=10, max_size=10)):
        assert bool(glob.match(name)) == matches(pattern.split(separator), name.split(separator))


@pytest.mark.parametrize(("step", "wildcard"), [("a.", "**.a."), ("a", "*a")])
def test_many_wildcards_do_not_backtrack(step, wildcard):
    # Backtracking would try more than 10**100 splits.
    assert tree_leaves({step * 50_000: 0}, where=PathPattern(wildcard * 40 + "b", required=False)) == []


def test_selectors_load_on_first_use():
    assert run_script("import sys, freetree; print('freetree._core.where' in sys.modules)") == "False"
