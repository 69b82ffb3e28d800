import builtins
import copy
import decimal
import enum
import gc
import inspect
import itertools
import os
import pickle
import sys
import time
import types
import weakref
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import freetree as ft
from freetree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from tests.reference import Box
from tests.support import run_script, same

pytestmark = pytest.mark.native

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN BLUE")


class Thing:
    pass


def test_importing_leaves_the_gil_as_it_was_and_loads_no_extras():
    script = """
        import sys
        enabled = getattr(sys, "_is_gil_enabled", lambda: True)
        before = enabled()
        import freetree
        freetree.tree_map(abs, [1])
        print(enabled() == before, [*{"numpy", "asyncio", "dataclasses", "json"} & set(sys.modules)])
    """
    assert run_script(script) == "True []"


def test_a_second_copy_of_the_package_is_refused_and_the_first_still_works():
    script = """
        import sys
        import freetree
        for name in [name for name in sys.modules if name.startswith("freetree")]:
            del sys.modules[name]
        try:
            import freetree
        except ImportError as error:
            print(str(error).partition(";")[0])
        freetree.register_pytree_node(range, lambda r: (r, None), max)
        print(freetree.tree_leaves(range(2)))
    """
    assert run_script(script).splitlines() == ["freetree cannot be loaded twice in one process", "[0, 1]"]


def test_every_exported_name_exists():
    assert all(hasattr(ft, name) and name in dir(ft) for name in ft.__all__)
    assert not hasattr(ft, "tree_nothing")


@pytest.mark.parametrize("function", [ft.tree_flatten, ft.tree_leaves, ft.tree_structure, ft.tree_map])
def test_the_functions_that_go_straight_to_c_act_like_any_other(function):
    assert "registry" in inspect.signature(function).parameters
    assert inspect.getfullargspec(function)[:6] == inspect.getfullargspec(function.__wrapped__)[:6]
    assert ">>>" in inspect.getdoc(function)
    assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is weakref.ref(function)() is function
    assert repr(function).startswith(f"<function {function.__name__} ")
    assert type("Holder", (), {"method": function})().method.__func__ is function
    with pytest.raises(TypeError, match="required positional argument"):
        function()


def test_leaves_are_in_key_order_and_dicts_keep_theirs():
    tree = {"w": 1, "b": 2}
    assert list(ft.tree_map(same, tree)) == ["w", "b"]
    assert ft.tree_flatten(tree) == ([2, 1], ft.tree_structure({"b": 0, "w": 0}))
    assert ft.tree_leaves(tree, registry=ft.Registry(dict_order="insertion")) == [1, 2]


def test_an_ordered_dict_follows_its_own_order():
    tree = OrderedDict(c=3, a=1, b=2)
    tree.move_to_end("a")
    tree.note = "an attribute"
    assert ft.tree_leaves(tree) == [3, 2, 1]
    assert ft.tree_map(same, tree) == tree


@pytest.mark.parametrize(
    "keys",
    [
        [None, "lr", 3],
        [b"b", "a", "b", False, 0.5, decimal.Decimal(2), 3],
        [1, Colour.BLUE, Colour.GREEN, Colour.RED],
        [None, (1, 2), (1, 3)],
    ],
)
def test_mixed_keys_have_one_order_whatever_their_insertion_order(keys):
    trees = [
        {key: keys.index(key) for key in order} for order in itertools.islice(itertools.permutations(keys), 0, None, 5)
    ]
    assert all(ft.tree_leaves(tree) == list(range(len(keys))) for tree in trees)
    assert len(set(map(ft.tree_structure, trees))) == 1


@pytest.mark.parametrize("keys", [[Thing(), Thing()], [frozenset("a"), frozenset("b")], [float("nan"), 1.0], [1j, 2j]])
def test_keys_with_no_strict_order_keep_insertion_order_which_then_counts(keys):
    forward, backward = ({key: keys.index(key) for key in order} for order in (keys, keys[::-1]))
    assert [ft.tree_leaves(forward), ft.tree_leaves(backward)] == [[0, 1], [1, 0]]
    assert ft.tree_structure(forward) != ft.tree_structure(backward)
    assert ft.tree_map(lambda a, b: a - b, forward, backward) == dict.fromkeys(keys, 0)


def test_none_is_a_node_unless_the_registry_says_otherwise():
    assert ft.tree_leaves([4, None]) == [4]
    assert ft.tree_leaves([4, None], registry=ft.Registry(none_is_leaf=True)) == [4, None]


def test_lookup_is_by_exact_type():
    leaves = [type("Sub", (cls,), {})() for cls in (list, tuple, dict, deque)]
    leaves += [{1}, "ab", range(2), types.MappingProxyType({"a": 1}), sys.version_info]
    assert ft.tree_structure(leaves) == ft.tree_structure([0] * len(leaves))


def test_frozendict_is_a_sorted_node_where_python_has_it():
    assert hasattr(builtins, "frozendict") == (sys.version_info >= (3, 15))
    cls = getattr(builtins, "frozendict", dict)
    result = ft.tree_map(max, cls(b=1, a=5), {"a": 2, "b": 3})
    assert (type(result), list(result.items()), ft.tree_leaves(result)) == (cls, [("b", 3), ("a", 5)], [5, 3])


def test_a_structseq_keeps_its_hidden_fields():
    for value in time.gmtime(0), os.stat("."):
        result = ft.tree_map(same, value)
        assert ft.tree_leaves(value) == list(value)
        assert (type(result), result.__reduce__()) == (type(value), value.__reduce__())
    assert ft.tree_structure(os.stat(".")) == ft.tree_structure(os.stat(os.__file__))
    assert ft.keystr(ft.tree_structure(time.gmtime(0)).paths()[0]) == ".tm_year"


def test_a_namedtuple_is_rebuilt_without_its_own_new():
    class Doubled(Point):
        def __new__(cls, x):
            return super().__new__(cls, 2 * x, 0)

    result = ft.tree_map(same, Doubled(1))
    assert (type(result), result, hash(result)) == (Doubled, (2, 0), hash((2, 0)))
    result.extra = 1
    with pytest.raises(ValueError, match="attribute 'extra' is not a field"):
        ft.tree_leaves(result)


def test_the_first_tree_is_a_prefix_and_gives_the_result_its_types():
    result = ft.tree_map(lambda *xs: xs, {"a": 1, "b": 2}, OrderedDict(b=[3], a=None), defaultdict(int, a=4, b=5))
    assert (type(result), result) == (dict, {"a": (1, None, 4), "b": (2, [3], 5)})
    assert ft.tree_map(max, deque([1], 2), deque([3], 5)).maxlen == 2
    assert ft.tree_map(max, *[[index] for index in range(20)]) == [19]


def test_all_trees_are_checked_before_f_first_runs():
    calls = []
    with pytest.raises(ft.StructureError):
        ft.tree_map(lambda *xs: calls.append(xs), [1, [2]], [1, [2]], [1, [2, 3]])
    assert calls == []


def test_custom_nodes_give_their_own_keys():
    registry = ft.Registry(ft.default_registry)
    registry.register(
        slice,
        lambda s: (iter([s.start, s.stop]), None),
        lambda _, ends: slice(*ends),
        flatten_with_keys=lambda s: ([(GetAttrKey("start"), s.start), ("/stop", s.stop)], None),
    )
    tree = [slice(Box([1]), slice(2, 0))]
    result = ft.tree_map_with_path(lambda path, _: ft.keystr(path), tree, registry=registry)
    assert ft.tree_leaves(result, registry=registry) == ["[0].start[<flat index 0>]", "[0]/stop.start", "[0]/stop/stop"]
    with pytest.raises(ZeroDivisionError, match=r"\[0\]/stop/stop"):
        ft.tree_map(lambda x: 1 / x, tree, registry=registry)
    with pytest.raises(ft.StructureError, match=r"at \[0\]/stop:"):
        ft.tree_map(max, tree, [slice(Box([1]), 5)], registry=registry)
    tree[0].start.items.append(tree)
    with pytest.raises(ft.CycleError, match=r"again at \[0\]\.start\[<flat index 1>\];"):
        ft.tree_leaves(tree, registry=registry)


@pytest.mark.parametrize(
    ("key", "text", "spelled"),
    [
        (SequenceKey(idx=0), "[0]", "SequenceKey(idx=0)"),
        (DictKey(key="a"), "['a']", "DictKey(key='a')"),
        (GetAttrKey(name="x"), ".x", "GetAttrKey(name='x')"),
        (FlattenedIndexKey(key=0), "[<flat index 0>]", "FlattenedIndexKey(key=0)"),
    ],
)
def test_keys_are_immutable_values(key, text, spelled):
    assert (str(key), repr(key)) == (text, spelled)
    assert len({key, pickle.loads(pickle.dumps(key)), DictKey(0), DictKey("x")}) == 3
    with pytest.raises(AttributeError):
        setattr(key, key.__match_args__[0], 1)


def test_keys_check_their_values():
    for cls, value in (SequenceKey, "0"), (GetAttrKey, 0), (FlattenedIndexKey, None):
        with pytest.raises(TypeError):
            cls(value)


@pytest.mark.parametrize("error", [ZeroDivisionError("x"), StopIteration(), KeyboardInterrupt()])
def test_an_exception_from_f_is_the_same_one_with_one_note(error):
    def fail_on_zero(x):
        if not x:
            raise error

    for _ in range(2):
        with pytest.raises(type(error)) as caught:
            ft.tree_map(fail_on_zero, {"enc": [1, 0]})
        assert caught.value is error
        assert error.__notes__ == ["while mapping the leaf at ['enc'][1]"]


def test_an_exception_that_takes_no_note_is_raised_without_one():
    error = ValueError()
    error.__notes__ = ()

    def fail(_):
        raise error

    with pytest.raises(ValueError) as caught:
        ft.tree_map(fail, [1])
    assert caught.value is error
    assert error.__notes__ == ()


def test_tree_iter_is_lazy():
    later = []
    leaves = ft.tree_iter([[1], later])
    assert next(leaves) == 1
    later.append(2)
    assert list(leaves) == [2]
    assert list(leaves) == []


def test_tree_iter_neither_reenters_nor_swallows_stop_iteration():
    leaves = ft.tree_iter([1], lambda _: next(leaves))
    with pytest.raises(RuntimeError, match="already running"):
        next(leaves)
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(ft.tree_iter([1], lambda _: next(iter(()))))


def test_a_cycle_through_an_iterator_is_collected():
    thing = Thing()
    thing.leaves = ft.tree_iter([1, thing, [thing], {thing: 1}], lambda _, thing=thing: False)
    next(thing.leaves)
    dead = weakref.ref(thing)
    del thing
    gc.collect()
    assert dead() is None


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: ft.tree_flatten_with_path(tree),
        lambda tree: next(ft.tree_iter(tree)),
        lambda tree: ft.tree_map(lambda x, _: x, tree, tree),
        lambda tree: ft.tree_map(lambda x: x.missing, tree),
        lambda tree: ft.tree_map(max, tree, {"a": tree}),
        lambda tree: ft.tree_map(max, [0], [tree], strict=True),
        lambda tree: ft.tree_structure(0).unflatten([tree, tree]),
    ],
)
def test_reference_counting_alone_frees_the_leaves(call):
    leaf = Thing()
    dead = weakref.ref(leaf)
    gc.disable()
    try:
        try:  # noqa: SIM105
            call({"a": [leaf, Box([leaf])], "b": Point(leaf, OrderedDict(k=deque([leaf])))})
        except (AttributeError, ValueError):
            pass
        del leaf
        assert dead() is None
    finally:
        gc.enable()
