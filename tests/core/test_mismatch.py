import pickle
import re
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import freetree as ft
from tests.reference import Box, Layer


def error_for(*trees, **options):
    with pytest.raises(ft.StructureError) as caught:
        ft.tree_map(max, *trees, **options)
    return caught.value


@pytest.mark.parametrize(
    ("first", "second", "kind", "expected", "got", "text"),
    [
        ([1], (1,), "type", list, tuple, "the first has list, the second has tuple"),
        (None, 1, "type", type(None), int, "the first has None, the second has int"),
        ([1], [1, 2], "length", 1, 2, "the first has list of length 1, the second of length 2"),
        (Box([1]), Box([]), "length", 1, 0, "the first has Box of length 1, the second of length 0"),
        ({"bias": 1}, {"bais": 1}, "keys", ("bias",), ("bais",), "the first has key 'bias', the second has 'bais'"),
        ({"a": 1, "b": 1}, {}, "keys", ("a", "b"), (), "the first has keys 'a', 'b', which the second lacks"),
        ({}, {"a": 1}, "keys", (), ("a",), "the second has key 'a', which the first lacks"),
        (Box([], 1), Box([], 2), "aux", 1, 2, "the first has Box with aux data 1, the second has 2"),
        (
            *(Layer(1, "a"), Layer(1, "b"), "aux", ("a",), ("b",)),
            "the first has Layer with static field 'name' set to 'a', the second has 'b'",
        ),
    ],
)
def test_a_mismatch_says_where_and_what(first, second, kind, expected, got, text):
    error = error_for({"enc": [0, first]}, {"enc": [0, second]})
    for found in error, pickle.loads(pickle.dumps(error)):
        assert str(found) == f"the trees differ at ['enc'][1]: {text}"
        assert (found.path, found.tree_index) == ((ft.DictKey("enc"), ft.SequenceKey(1)), 1)
        assert (found.kind, found.expected, found.got) == (kind, expected, got)


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (1, [1], "the first has a leaf, the second has list"),
        ({"a": 1}, OrderedDict(a=1), "the first has dict, the second has OrderedDict"),
        (
            OrderedDict(a=1, b=1),
            OrderedDict(b=1, a=1),
            "the first and the second have the same keys, but in another order",
        ),
        (deque(maxlen=1), deque(maxlen=2), "the first has deque with maxlen 1, the second has 2"),
        (
            defaultdict(None),
            defaultdict(int),
            "the first has defaultdict with default factory None, the second has <class 'int'>",
        ),
    ],
)
def test_strict_refuses_what_merely_lines_up(first, second, text):
    ft.tree_map(lambda x, _: x, first, second)
    assert str(error_for(first, second, strict=True)) == f"the trees differ at the root: {text}"


def test_a_mismatch_names_the_tree():
    assert "the third has tuple" in str(error_for([], [], ()))
    error = error_for(*[[]] * 7, ())
    assert (error.tree_index, "tree number 8 has tuple" in str(error)) == (7, True)


def test_two_large_dicts_are_told_apart_by_their_two_keys_only():
    shared = {f"key{index}": 0 for index in range(499)}
    error = error_for([{**shared, "ours": 0}], [{"theirs": 0, **shared}])
    assert str(error) == "the trees differ at [0]: the first has key 'ours', the second has 'theirs'"


def test_a_redefined_class_is_recognised():
    old, new = namedtuple("Point", "x"), namedtuple("Point", "x")
    assert "two different classes that share the name Point" in str(error_for(old(1), new(1)))


@pytest.mark.parametrize("text", [lambda _: "x" * 10**6, lambda _: 1 / 0, lambda self: repr(self), lambda _: 3])
def test_a_message_is_short_whatever_repr_does(text):
    cls = type("Key" * 500, (), {"__repr__": text})
    for first, second in [
        ({cls(): 0 for _ in range(50)} for _ in range(2)),
        (Box([], cls()), Box([], cls())),
        ([], cls()),
    ]:
        for _ in range(2000):
            key = cls()
            first, second = {key: first}, {key: second}
        error = error_for(first, second)
        assert len(str(error)) < 1000
        assert len(error.path) == 2000


LONG = "x" * 100


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        ((0,) * 7 + (1,), (0,) * 7 + (2,), ("1 at [7]", "2 at [7]")),
        ([0] * 8, [0] * 9, ("[] at [8:]", "[0] at [8:]")),
        ({"k": [[[[1]]]]}, {"k": [[[[2]]]]}, ("[[[1]]] at ['k'][0]", "[[[2]]] at ['k'][0]")),
        (f"{LONG}q{LONG}", f"{LONG}v{LONG}", ("'qxxx", "'vxxx")),
    ],
    ids=["item", "length", "depth", "text"],
)
def test_shortening_does_not_hide_how_aux_data_differs(first, second, shown):
    trees = Box([], first), Box([], second)
    assert f"aux data {shown[0]}" in str(error_for(*trees))
    assert f"the second has {shown[1]}" in str(error_for(*trees))
    (difference,) = ft.tree_diff(*trees)
    assert f"static data {shown[0]}" in str(difference)
    assert f"!= {shown[1]}" in str(difference)


def test_shortening_does_not_hide_how_two_keys_differ():
    error = error_for({f"{LONG}q{LONG}": 0}, {f"{LONG}v{LONG}": 0})
    assert re.search(r"has key 'qx+\.\.\.x+' at \[100:\], the second has 'vx+\.\.\.x+' at \[100:\]$", str(error))
