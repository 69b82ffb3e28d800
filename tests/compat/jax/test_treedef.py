import builtins
import copy
import pickle
import sys
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from hypothesis import given

import freetree
from freetree.compat.jax import registry, tree, tree_util
from freetree.compat.jax.pytree import PyTreeDef, PyTreeRegistry
from tests.compat.jax.corpus import Bag, Layer, Pair, Point, trees
from tests.support import run_script

pytestmark = pytest.mark.native


@pytest.mark.parametrize(
    ("x", "text"),
    [
        ([0, None, (0,), {"a": ()}], "[*, None, (*,), {'a': ()}]"),
        (OrderedDict(a=0), "CustomNode(OrderedDict[('a',)], [*])"),
        (defaultdict(list, a=0), "CustomNode(defaultdict[(<class 'list'>, ('a',))], [*])"),
        (Point(0, 0), "CustomNode(namedtuple[Point], [*, *])"),
        (Bag([0], "z"), "CustomNode(Bag[z], [*])"),
        (Layer(0, "z"), "CustomNode(Layer[('z',)], [*, None])"),
    ],
)
def test_repr(x, text):
    assert repr(tree.structure(x)) == str(tree.structure(x)) == f"PyTreeDef({text})"


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([0], (1,), "Expected list, got (1,)."),
        ((0,), Point(1, 2), "Expected tuple, got Point(x=1, y=2)."),
        ({}, 1, "Expected dict, got 1."),
        (None, 1, "Expected None, got 1."),
        (Point(0, 0), (1, 2), "Expected named tuple, got (1, 2)."),
        (Point(0, 0), Pair(1, 2), f"Named tuple type mismatch: expected type: {Point}, tuple: Pair(x=1, y=2)."),
        ((0,), (), "Tuple arity mismatch: 0 != 1; tuple: ()."),
        ({"a": 0}, {"c": 1, "b": 1}, "Dict key mismatch; expected keys: ['a']; present keys: ['b', 'c']."),
        (Bag([]), 1, f"Custom node type mismatch: expected type: {Bag}, value: 1."),
        (Bag([], 1), Bag([], 2), "Mismatch custom node data: 1 != 2; value: Bag(items=[], label=2)."),
        (Bag([]), Bag([1]), "Custom type arity mismatch: 1 != 0; value: Bag(items=[1], label=None)."),
        ([[], ()], [1, 2], "Expected tuple, got 2."),
    ],
)
def test_flatten_up_to_says_what_differs(a, b, message):
    with pytest.raises(ValueError) as caught:
        tree.structure(a).flatten_up_to(b)
    assert (caught.type, str(caught.value).splitlines()[0]) == (ValueError, message)


def test_a_message_is_bounded_and_survives_a_broken_repr():
    class Broken:
        __repr__ = None

    for value in Broken(), "x" * 10**6:
        with pytest.raises(ValueError, match=r"^Expected list, got .{1,2001}$"):
            tree.structure([]).flatten_up_to(value)


def test_an_ordered_dict_is_matched_in_its_own_order_after_a_move():
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    assert tree.structure(OrderedDict(b=0, a=0)).flatten_up_to(moved) == [2, 1]
    with pytest.raises(ValueError, match=r"Mismatch custom node data: \('a', 'b'\) != \('b', 'a'\)"):
        tree.structure(OrderedDict(a=0, b=0)).flatten_up_to(moved)


def test_a_key_that_empties_an_ordered_dict_while_it_is_matched_does_no_harm():
    assert run_script("""
        from collections import OrderedDict
        from freetree.compat.jax import tree
        victim = None
        class Key(int):
            __hash__ = int.__hash__
            def __eq__(self, other):
                if victim:
                    victim.clear()
                return int(self) == int(other)
        treedef = tree.structure(OrderedDict((Key(i), 0) for i in range(40)))
        victim = OrderedDict((Key(i), [i]) for i in range(40))
        print(treedef.flatten_up_to(victim) == [[i] for i in range(40)], len(victim))
    """) == "True 0"  # fmt: skip


def test_aux_data_that_cannot_be_compared_is_a_value_error_naming_the_class():
    class Touchy:
        def __eq__(self, other):
            raise KeyError

    a, b = Bag([], Touchy()), Bag([], Touchy())
    for action in lambda: tree.structure(a) == tree.structure(b), lambda: tree.map(max, a, b):
        with pytest.raises(ValueError, match="aux data of Bag"):
            action()


def test_a_wrong_arity_is_reported_when_the_aux_data_is_one_array():
    aux = np.arange(3)
    with pytest.raises(ValueError, match="Custom type arity mismatch: 1 != 0"):
        tree.structure(Bag([], aux)).flatten_up_to(Bag([1], aux))


def test_a_structure_error_inside_a_flatten_function_is_not_taken_for_a_mismatch():
    class Nested(dict):
        pass

    tree_util.register_pytree_node(Nested, lambda x: (freetree.tree_map(max, {}, dict(x)), None), max)
    for action in tree.structure(Nested()).flatten_up_to, lambda x: tree.map(max, Nested(), x):
        with pytest.raises(freetree.StructureError, match="the second has key 'a'"):
            action(Nested(a=1))


def test_a_registry_of_another_dialect_is_refused():
    with pytest.raises(TypeError, match="expected a PyTreeRegistry"):
        PyTreeDef.from_node_data_and_children(freetree.default_registry, (list, None), [])


def test_a_treedef_differs_from_what_is_not_one():
    assert tree.structure(0) != 3


@given(trees)
def test_a_treedef_is_put_together_from_its_parts(x):
    leaves, treedef = tree.flatten(x)
    rebuilt = PyTreeDef.from_node_data_and_children(registry, treedef.node_data(), iter(treedef.children()))
    assert (rebuilt, hash(rebuilt), rebuilt.unflatten(leaves)) == (treedef, hash(treedef), x)
    assert treedef.from_iterable_tree(treedef.walk(lambda children, _: children, None, leaves)) == x


@pytest.mark.parametrize(
    ("data", "count", "error"),
    [
        ((int, None), 0, RuntimeError),
        (None, 1, ValueError),
        ((type(None), None), 1, ValueError),
        ((dict, ["a"]), 2, ValueError),
        ((dict, ["a", "a"]), 2, ValueError),
        ((Layer, ("name",)), 1, ValueError),
    ],
)
def test_parts_that_do_not_fit_are_refused(data, count, error):
    with pytest.raises(error):
        PyTreeDef.from_node_data_and_children(registry, data, [tree.structure(0)] * count)


def test_only_treedefs_of_one_registry_are_combined():
    foreign = PyTreeRegistry().flatten(0)[1]
    assert foreign == tree.structure(0)
    with pytest.raises(ValueError, match="registries"):
        tree.structure([0]).compose(foreign)
    with pytest.raises(ValueError, match="registries"):
        tree_util.treedef_tuple([foreign])
    with pytest.raises(TypeError, match="expected a PyTreeDef"):
        tree_util.treedef_tuple([0])


@given(trees)
def test_pickling_round_trips(x):
    leaves, treedef = tree.flatten(x)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        loaded = pickle.loads(pickle.dumps(treedef, protocol))
        assert (type(loaded), loaded, loaded.unflatten(leaves)) == (PyTreeDef, treedef, x)
    assert copy.deepcopy(treedef) == treedef


def test_a_pickle_loads_in_a_process_that_has_imported_nothing():
    data = pickle.dumps(tree.structure({"a": tree_util.Partial(len, 0)}))
    printed = run_script(f"import pickle; print(pickle.loads({data!r}))")
    assert printed == "PyTreeDef({'a': CustomNode(Partial[<built-in function len>], [(*,), {}])})"


LEAF = (0, 0, None, None, 1, 1)


def test_the_state_lists_children_first():
    assert tree.structure([{"a": 0}, Bag([], "z")]).__getstate__() == (
        registry,
        [LEAF, (5, 1, ["a"], None, 1, 2), (6, 0, "z", Bag, 0, 1), (4, 2, None, None, 1, 4)],
    )


@pytest.mark.parametrize(
    "state",
    [
        (),
        (2, registry, [LEAF]),
        (1, None, [LEAF]),
        *(
            (1, registry, nodes)
            for nodes in (
                [],
                [LEAF, LEAF],
                [LEAF[1:]],
                [None],
                [(9, 0, None, None, 0, 1)],
                [(4, 1, None, None, 1, 2)],
                [(4, -1, None, None, 0, 1)],
                [LEAF, (4, 1, None, None, 7, 2)],
                [LEAF, (5, 1, [[]], None, 1, 2)],
                [(6, 0, None, int, 0, 1)],
                [(7, 0, (), Bag, 0, 1)],
                [(3, 0, list, None, 0, 1)],
            )
        ),
    ],
)
def test_a_damaged_pickle_is_a_value_error(state):
    load, _ = tree.structure(0).__reduce__()
    with pytest.raises(ValueError, match="cannot load the treedef"):
        load(*state)


if sys.version_info >= (3, 15):

    def test_a_frozendict_is_a_node_with_sorted_keys():
        x = builtins.frozendict(b=1, a=2)
        leaves, treedef = tree.flatten(x)
        assert (leaves, repr(treedef)) == ([2, 1], "PyTreeDef(frozendict({'a': *, 'b': *}))")
        assert repr(pickle.loads(pickle.dumps(treedef)).unflatten(leaves)) == "frozendict({'a': 2, 'b': 1})"
        assert tree_util.flatten_one_level(x) == ((2, 1), ("a", "b"))
        assert PyTreeDef.from_node_data_and_children(registry, treedef.node_data(), treedef.children()) == treedef
        assert PyTreeRegistry(enable_dict=False).flatten(x)[0] == [x]
        with pytest.raises(ValueError, match="Expected frozendict"):
            treedef.flatten_up_to(dict(x))
