import copy
import pickle
import tracemalloc
from collections import OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

from freetree import HOLE, CycleError, DictKey, Difference, keystr, tree_diff
from tests.toolkit.nodes import DEPTH, REGISTRY, Box, Keyed, Layer, Point, comb, loop

NAN = float("nan")


def diff(a, b, **options):
    return [(keystr(path), *rest) for path, *rest in tree_diff(a, b, registry=REGISTRY, **options)]


def kinds(a, b):
    return [found.kind for found in tree_diff(a, b)]


def test_a_tree_does_not_differ_from_its_copy():
    tree = {"a": [1, None, HOLE, NAN], "p": Point(np.array([NAN, 1]), "s"), "l": Layer(Box([Keyed([("k", 1)])]))}
    assert diff(tree, pickle.loads(pickle.dumps(tree))) == []
    assert diff({"a": 1, "b": 2}, {"b": 2, "a": 1}) == []


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (1, 2, [("", "value", 1, 2)]),
        ([1], [1.0], [("[0]", "type", 1, 1.0)]),
        ([NAN], [1.0], [("[0]", "value", NAN, 1.0)]),
        ([None], [[1]], [("[0]", "type", None, [1])]),
        ([1], [[1]], [("[0]", "type", 1, [1])]),
        ([1, 2], [1], [("[1]", "removed", 2, HOLE)]),
        ({"a": 1}, {"b": [1]}, [("['a']", "removed", 1, HOLE), ("['b']", "added", HOLE, [1])]),
        ({}, {"a": None}, [("['a']", "added", HOLE, None)]),
        ([1], (2,), [("", "type", [1], (2,)), ("[0]", "value", 1, 2)]),
        ({"a": 1}, OrderedDict(a=2), [("", "type", {"a": 1}, {"a": 2}), ("['a']", "value", 1, 2)]),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), [("", "order", ("a", "b"), ("b", "a"))]),
        (deque([1], 2), deque([1]), [("", "aux", 2, None)]),
        (defaultdict(int), defaultdict(list), [("", "aux", int, list)]),
        (Point(1, 2), Point(1, 3), [(".y", "value", 2, 3)]),
        (Layer(1, "x"), Layer(2, "y"), [("", "aux", {"name": "x"}, {"name": "y"}), (".w", "value", 1, 2)]),
        (Box([1], "x"), Box([2], "y"), [("", "aux", "x", "y"), ("[<flat index 0>]", "value", 1, 2)]),
    ],
)
def test_each_difference_is_listed_by_path(a, b, expected):
    assert diff(a, b) == expected


@pytest.mark.parametrize("key", [DictKey("k"), "k", ["unhashable"]])
def test_custom_nodes_pair_by_their_own_keys(key):
    found = tree_diff(Keyed([("gone", 0), (key, 1), (key, 2)]), Keyed([(key, 1), (key, 3)]), registry=REGISTRY)
    assert found[1:] == [(("gone",), "removed", 0, HOLE), ((key,), "value", 2, 3)]


def test_is_leaf_compares_subtrees_whole():
    assert diff({"a": [1]}, {"a": [2]}, is_leaf=lambda x: isinstance(x, list)) == [("['a']", "value", [1], [2])]


def test_arrays_are_compared_by_shape_dtype_and_elements():
    assert kinds(np.zeros(2), np.zeros(2)) == kinds(np.zeros(0), np.zeros(0)) == []
    assert kinds(np.zeros(2), np.zeros(1)) == ["shape"]
    assert kinds(np.zeros(2), np.zeros(2, "f4")) == ["dtype"]
    assert kinds(np.zeros(2), np.zeros(3, "f4")) == ["shape", "dtype"]
    assert kinds(np.array([0, NAN]), np.zeros(2)) == kinds(np.float32(1), np.float32(2)) == ["value"]
    assert kinds(np.zeros(1), 0.0) == ["type"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.array(["a", "b"]), np.array(["a", "c"])),
        (np.array([None, 1]), np.array([None, 2])),
        (np.array(["NaT", "2020"], "M8[Y]"), np.array(["NaT", "2021"], "M8[Y]")),
        (np.array([(NAN, 1), (NAN, 1)], "f8,i4"), np.array([(NAN, 1), (NAN, 2)], "f8,i4")),
        (np.ma.array([1, 2], mask=[1, 0]), np.ma.array([5, 2], mask=[1, 1])),
        (np.ma.array([1, 2], mask=[1, 0]), np.array([1, 2])),
    ],
)
def test_unusual_arrays_are_compared_exactly(a, b):
    assert kinds(a, copy.deepcopy(a)) == []
    assert str(tree_diff(a, b)).endswith("differs in 1 of 2 elements")


def test_descriptions_of_arrays_are_compared_without_elements():
    a, b = (SimpleNamespace(shape=(2,), dtype="f4", device=device) for device in "xy")
    assert kinds(a, copy.copy(a)) == []
    assert kinds(a, b) == ["value"]
    assert kinds(SimpleNamespace(shape=(2,), dtype="float64"), np.zeros(2)) == ["type"]
    assert "!=" in str(tree_diff(a, b))


def test_what_cannot_be_compared_is_an_error_with_its_path():
    with pytest.raises(ValueError, match=r"cannot compare the SimpleNamespace leaves at \['k'\].*register"):
        diff({"k": SimpleNamespace(w=np.zeros(2))}, {"k": SimpleNamespace(w=np.zeros(2))})
    with pytest.raises(ValueError, match=r"cannot compare the aux data of Box at \[0\]"):
        diff([Box([], np.arange(3))], [Box([], np.arange(3))])


def test_differences_print_one_short_line_each():
    a = {"d": np.zeros(2), "gone": np.zeros((2, 3)), "s": np.zeros(2), "t": [], "v": np.zeros(2000), "x": "a"}
    b = {"d": np.zeros(2, "i1"), "s": np.zeros(3), "t": (), "v": np.arange(2000.0), "x": "b"}
    assert str(tree_diff(a, b)).splitlines() == [
        "['d']: dtype float64 != int8",
        "['gone']: only in the first: float64[2, 3]",
        "['s']: shape (2,) != (3,)",
        "['t']: type list != tuple",
        "['v']: float64[2000] differs in 1,999 of 2,000 elements",
        "['x']: 'a' != 'b'",
    ]


def test_printing_says_when_two_classes_share_a_name():
    old, new = namedtuple("P", "x"), namedtuple("P", "x")
    assert str(tree_diff(old(1), new(1))) == "the root: type P != P (two classes share this name)"


def test_printing_keeps_control_characters_inert():
    found = tree_diff(Keyed([("\x1b[2J\n", 1)]), Keyed([("\x1b[2J\n", 2)]), registry=REGISTRY)
    assert str(found) == r"\x1b[2J\n: 1 != 2"


def test_differences_pickle():
    assert pickle.loads(pickle.dumps(tree_diff({"a": 1}, {}))) == [Difference((DictKey("a"),), "removed", 1, HOLE)]


def test_deep_trees_take_linear_memory():
    a, b = comb(1), comb(2)
    tracemalloc.start()
    try:
        (found,) = tree_diff(a, b)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(found.path) == DEPTH
    assert peak < 3000 * DEPTH  # every leaf's path would take 24,000 bytes a level


def test_a_cycle_is_an_error():
    with pytest.raises(CycleError):
        tree_diff([], loop())
