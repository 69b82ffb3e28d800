import copy
import operator
import pickle
import signal
import tracemalloc
from collections import OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import HOLE, CycleError, DictKey, Difference, keystr, tree_diff
from tests.support import run_script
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
    assert "differs in 1 of 2 elements" in str(tree_diff(a, b))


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
        "['v']: float64[2000] differs in 1,999 of 2,000 elements; largest absolute error 2e+03 at [1999], "
        "relative 1 at [1]",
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


def test_equal_structures_give_what_the_general_walk_gives():
    a = [Keyed([("k", 1)]), Layer(np.zeros(2)), {"x": (1.0, np.zeros(2), "s")}]
    b = [Keyed([("k", 2)]), Layer(np.zeros(3, "f4")), {"x": (1, np.ones(2), "s")}]
    lines = str(tree_diff(a, b, registry=REGISTRY)).splitlines()
    assert len(lines) == 5
    assert lines == str(tree_diff([*a, 0], b, registry=REGISTRY)).splitlines()[:-1]


def test_arrays_with_the_same_bytes_may_differ_and_others_be_equal():
    assert kinds(np.zeros((2, 3)), np.zeros((3, 2))) == ["shape"]
    assert kinds(np.zeros(2, "i8"), np.zeros(2, "f8")) == ["dtype"]
    square = np.arange(4).reshape(2, 2)
    assert kinds(square, square.T) == ["value"]
    assert kinds(np.array([0.0, NAN]), np.array([-0.0, -NAN])) == kinds(square, np.asfortranarray(square)) == []


@given(st.floats(), st.floats(), st.floats(0, 2), st.floats(0, 2))
def test_with_a_tolerance_numbers_compare_as_isclose_does(a, b, rtol, atol):
    with np.errstate(all="ignore"):
        close = np.isclose(a, b, rtol, atol, equal_nan=True)
    for wrap in [float, np.float64, lambda x: np.array([x, 1]), lambda x: np.array([x, None])]:
        assert (tree_diff(wrap(a), wrap(b), rtol=rtol, atol=atol) == []) == close


@pytest.mark.parametrize("dtype", ["f2", "u1", "c8", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_a_difference_prints_what_exceeds_the_tolerance(dtype):
    a, b = np.array([[1, 2], [40, 4]], dtype), np.array([[2, 6], [48, 4]], dtype)
    (found,) = tree_diff({"w": a}, {"w": b, "more": None}, atol=1)[:1]
    assert str(found) == str(pickle.loads(pickle.dumps(found)))
    assert str(found) == (
        f"['w']: {a.dtype}[2, 2] differs beyond the tolerance in 2 of 4 elements; largest absolute error 8 at [1, 0], "
        "relative 0.667 at [0, 1]"
    )
    assert isinstance(found, Difference)
    assert len(found) == 4
    assert tree_diff(a, b, atol=8) == []


@pytest.mark.parametrize(
    ("a", "b", "ending"),
    [
        ([2**62, -(2**63)], [2**62 + 1, -(2**63)], "absolute error 1 at [0], relative 2.17e-19 at [0]"),
        ([NAN, 1.0, 5.0], [1.0, 0.0, 1.0], "absolute error 4 at [2], relative inf at [1]"),
        ([1.0], [np.inf], "absolute error inf at [0], relative inf at [0]"),
        ([NAN, 1.0], [1.0, 1.0], "differs in 1 of 2 elements"),
    ],
)
def test_errors_are_sized_without_overflow_and_without_nan(a, b, ending):
    assert str(tree_diff(np.array(a), np.array(b))).endswith(ending)


def test_the_largest_errors_are_found_anywhere_in_a_large_array():
    a, b = np.ones((400, 400), order="F"), np.ones((400, 400))
    b[0, 1], b[200, 3], b[399, 5] = 2, 0.5, 9
    assert str(tree_diff(a, b)).endswith("largest absolute error 8 at [399, 5], relative 1 at [200, 3]")


def test_half_precision_does_not_overflow_into_closeness():
    assert len(tree_diff(np.array([60000], "f2"), np.array([-60000], "f2"), rtol=1.5)) == 1


def test_a_tolerance_excuses_only_numbers():
    assert [
        found.kind for found in tree_diff([1, "a", np.ones(1), 10**400], [1.0, "b", np.ones(1, "f4"), 1], atol=9)
    ] == [
        "type",
        "value",
        "dtype",
        "value",
    ]
    with pytest.raises(ValueError, match="rtol must be 0 or more"):
        tree_diff(1, 1, rtol=NAN)
    with pytest.raises(TypeError, match="atol must be a number"):
        tree_diff(1, 1, atol="1e-3")


def test_whatever_offers_the_array_protocol_compares_by_content():
    class Wrapped:
        def __init__(self, *values):
            self.values = values

        def __array__(self, dtype=None, copy=None):
            return np.array(self.values)

    pairs = [Wrapped(1, 2), Wrapped(1, 3), Wrapped(1), Wrapped(1.0, 2.0)]
    assert [kinds(Wrapped(1, 2), other) for other in pairs] == [[], ["value"], ["shape"], ["dtype"]]


def test_without_numpy_what_offers_the_protocol_is_asked_itself():
    script = """
        import sys
        sys.modules["numpy"] = None
        from freetree import tree_diff

        class Image(str):
            __array_interface__ = {}

        print(len(tree_diff(Image("a"), Image("a"))), len(tree_diff(Image("a"), Image("b"))))
    """
    assert run_script(script) == "0 1"


def test_arrays_that_refuse_each_other_differ_whatever_their_numbers():
    class Measured(np.ndarray):
        def __eq__(self, other):
            return self.unit == other.unit and np.asarray(self) == np.asarray(other)

    def measured(unit):
        array = np.ones(2).view(Measured)
        array.unit = unit
        return array

    assert (kinds(measured("m"), measured("m")), kinds(measured("m"), measured("s"))) == ([], ["value"])


def test_what_has_a_shape_but_no_way_to_its_elements_is_asked_itself():
    class Space:
        shape, dtype = (2,), "int64"

        def __init__(self, size):
            self.size = size

        def __getitem__(self, index):
            return Space(self.size)

        def __eq__(self, other):
            return self.size == other.size

    assert (kinds(Space(1), Space(1)), kinds(Space(1), Space(2))) == ([], ["value"])


@pytest.mark.parametrize("dtype", ["f4", "c16", "U3", "O", ml_dtypes.bfloat16])
def test_large_arrays_differ_in_their_last_element_in_any_layout(dtype):
    a = np.zeros((200, 200)).astype(dtype)[::-1, ::2]
    b = a.copy("F")
    assert kinds(a, b) == []
    b[-1, -1] = 1
    assert kinds(a, b) == ["value"]


def test_an_equality_that_gives_no_answer_is_never_taken_for_yes():
    class Symbol:
        def __eq__(self, other):
            return [self, other]

    class Holder:
        def __init__(self, *values):
            self.values = values

        def __eq__(self, other):
            return all(map(operator.eq, self.values, other.values))

    with pytest.raises(ValueError, match="neither true nor false"):
        tree_diff(Symbol(), Symbol())
    assert kinds(Holder(NAN, 1), Holder(NAN, 2)) == ["value"]


@pytest.mark.parametrize("hook", ["shape", "__eq__"])
def test_a_signal_handlers_exception_passes_through(hook):
    def interrupt(*_):
        signal.raise_signal(signal.SIGUSR1)

    def handler(number, frame):
        raise RuntimeError("alarm")

    cls = type("Slow", (), {hook: property(interrupt) if hook == "shape" else interrupt})
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(RuntimeError, match=r"^alarm$"):
            tree_diff(cls(), cls())
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16, "complex64"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_largest_errors_in_a_large_array_are_among_the_elements_that_differ(dtype, order):
    a = np.zeros((300, 400), dtype, order)
    b = a.copy(order)
    a[0, :3], b[0, :3] = [NAN, np.inf, 1024], [NAN, np.inf, 1032]  # equal, equal, and within the tolerance
    a[0, 9], b[0, 9] = 6, 4
    a[299, 398:], b[299, 398:] = [NAN, 1], [1, 0.25]
    assert str(tree_diff(a, b, rtol=0.01)).endswith(
        "in 3 of 120,000 elements; largest absolute error 2 at [0, 9], relative 3 at [299, 399]"
    )
