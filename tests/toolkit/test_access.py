from collections import OrderedDict, defaultdict, deque
from enum import Enum
from time import gmtime

import pytest

from freetree import (
    DictKey,
    GetAttrKey,
    Registry,
    SequenceKey,
    keystr,
    parse_keystr,
    tree_flatten_with_path,
    tree_get,
    tree_leaves,
    tree_set,
)
from tests.toolkit.nodes import DEPTH, REGISTRY, Box, Keyed, Layer, Point, loop, nested


class Color(Enum):
    RED = 1


class ForeignKey:
    def __str__(self):
        return "['foreign']"


TREE = {
    "a/b": 1,
    "a": {"b": 2, 0: 3, -1: 4, (0, "]"): 5, Color.RED: 6, frozenset([1]): 7},
    "std": [deque([8]), OrderedDict(z=9, y=10), defaultdict(int, {1: 11}), gmtime(0), None],
    "classes": (Point(12, Layer(13)), Box([14, [15]])),
    "own": Keyed([(DictKey(1), 16), (GetAttrKey("x"), 17), ("w", [18]), ("w2", 19), (ForeignKey(), 20), (7, 21)]),
}


def test_every_leaf_is_found_and_replaced_by_each_form_of_its_path():
    pairs, treedef = tree_flatten_with_path(TREE, registry=REGISTRY)
    leaves = [leaf for _, leaf in pairs]
    for index, ((path, leaf), positional) in enumerate(zip(pairs, treedef.paths(), strict=True)):
        expected = treedef.unflatten([*leaves[:index], "new", *leaves[index + 1 :]])
        for form in (path, list(path), keystr(path), positional, keystr(positional)):
            assert tree_get(TREE, form, registry=REGISTRY) == leaf
            assert tree_set(TREE, form, "new", registry=REGISTRY) == expected
    assert tree_leaves(TREE, registry=REGISTRY) == leaves


def test_each_parsed_path_finds_its_own_leaf():
    tree = {"a/b": 1, "a": {"b": 2, 0: 3}}
    pairs, _ = tree_flatten_with_path(tree)
    assert [tree_get(tree, parse_keystr(keystr(path))) for path, _ in pairs] == [leaf for _, leaf in pairs]
    assert tree_get(TREE, parse_keystr("['own']['foreign']"), registry=REGISTRY) == 20


@pytest.mark.parametrize(
    ("path", "leaf"),
    [(("classes", 0, "y", "w"), 13), (("classes", -1, 0), 14), ("['classes'][0][0]", 12), (("a", -1), 4)],
)
def test_bare_keys_and_positions_work(path, leaf):
    assert tree_get(TREE, path, registry=REGISTRY) == leaf
    assert leaf not in tree_leaves(tree_set(TREE, path, None, registry=REGISTRY), registry=REGISTRY)


def test_the_empty_path_is_the_whole_tree():
    assert tree_get(TREE, "") is tree_get(TREE, ()) is TREE
    assert tree_set(TREE, (), 1) == 1


def test_nothing_off_the_path_is_walked_or_copied():
    tree = {"z": loop(), "a": [1, loop()]}
    changed = tree_set(tree, ("a", 0), 2)
    assert (tree_get(tree, ("a", 0)), tree_get(changed, ("a", 0)), list(changed)) == (1, 2, ["z", "a"])
    assert changed["z"] is tree["z"]
    assert changed["a"][1] is tree["a"][1]


@pytest.mark.parametrize(
    ("tree", "path", "message"),
    [
        ({"a": {"b": 1}}, "['a']['c']", "the dict at ['a'] has no child 'c'; it has ['b']"),
        (
            {"a": 1},
            "a",
            "the dict at the root has no child 'a'; it has ['a']; "
            "a str is read as a keystr, so put bare keys in a tuple",
        ),
        ({"a": 1}, ".a", "the dict at the root has no child 'a'; it has ['a']"),
        ({"a": 1}, [0], "the dict at the root has no child 0; it has ['a']"),
        ({"a": 1}, [[]], "the dict at the root has no child []; it has ['a']"),
        (defaultdict(int), ["a"], "the defaultdict at the root has no child 'a'; it has none"),
        ([0] * 9, [9], "the list at the root has no child 9; it has [0], [1], [2], [3], [4], ..."),
        (["text"], [0, 0], "the str at [0] is a leaf, so it has no child 0"),
        (Keyed([(SequenceKey(5), 1)]), "[0]", "the Keyed at the root has no child 0; it has [5]"),
        (Layer(1), ".name", "the Layer at the root has no child 'name'; it has .w"),
        (Layer(1), ".wide", "the Layer at the root has no child 'wide'; it has .w"),
        (
            Keyed([("k", 1), ("k", 2)]),
            "k",
            "the Keyed at the root has 2 children that 'k' can mean; give them distinct keys",
        ),
    ],
)
def test_a_wrong_path_says_where_it_went_wrong(tree, path, message):
    for function, extra in ((tree_get, ()), (tree_set, (0,))):
        with pytest.raises(KeyError) as caught:
            function(tree, path, *extra, registry=REGISTRY)
        assert caught.value.args == (message,)


def test_a_path_does_not_enter_what_is_leaf_accepts():
    with pytest.raises(KeyError, match="is a leaf"):
        tree_get({"a": [1]}, ("a", 0), is_leaf=lambda x: isinstance(x, list))
    with pytest.raises(KeyError, match="is a leaf"):
        tree_set({"a": [1]}, ("a", 0), 2, is_leaf=lambda x: isinstance(x, list))


def test_a_replaced_builtin_follows_its_registration():
    registry = Registry()
    registry.register(list, lambda x: (x[::-1], None), lambda _, items: list(items)[::-1], replace=True)
    assert tree_get([1, 2], [0], registry=registry) == 2


def test_a_single_key_is_not_a_path():
    with pytest.raises(TypeError, match="put a single key in a tuple"):
        tree_get([1], 0)


def test_deep_trees_work():
    assert tree_get(tree_set(nested(1), "[0]" * DEPTH, 2), [0] * DEPTH) == 2


@pytest.mark.parametrize("path", [("a", 0, "x", 1), "['a'][0]['x'][1]"])
def test_create_makes_missing_dict_keys(path):
    tree = {"a": [defaultdict(list, y=0)]}
    result = tree_set(tree, path, 5, create=True)
    assert result == {"a": [{"y": 0, "x": {1: 5}}]}
    assert result["a"][0].default_factory is list
    assert tree == {"a": [{"y": 0}]}
    assert tree_set(result, path, 6, create=True) == tree_set(result, path, 6)


@pytest.mark.parametrize("path", [("list", 1), ("point", "z"), ("leaf", "x"), "['new'].x", "['new']x", "new"])
def test_create_makes_nothing_but_dict_keys(path):
    with pytest.raises(KeyError, match="has no child"):
        tree_set({"list": [0], "point": Point(1, 2), "leaf": 0}, path, 5, create=True)
