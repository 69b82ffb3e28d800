import copy
import dataclasses
import gc
import pickle
import sys
import time
import weakref
from collections import OrderedDict, defaultdict, deque, namedtuple

import numpy as np
import pytest

import freetree as ft
from tests.reference import Box, Layer, Slotted
from tests.support import run_script

pytestmark = pytest.mark.native

Point = namedtuple("Point", "x y")
Other = namedtuple("Other", "x y")


class Thing:
    pass


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (0, "*"),
        ([None, (), (0,), (0, 0), {}], "[None, (), (*,), (*, *), {}]"),
        ({"b": 0, "a": [0]}, "{'a': [*], 'b': *}"),
        (OrderedDict(b=0, a=0), "OrderedDict({'b': *, 'a': *})"),
        (defaultdict(list, a=0), "defaultdict(<class 'list'>, {'a': *})"),
        ([deque([0]), deque([0], 3)], "[deque([*]), deque([*], maxlen=3)]"),
        (Point(0, None), "Point(x=*, y=None)"),
        (Layer(0, "dense", 0), "Layer(weight=*, bias=*, name='dense')"),
        ([Box([0, 0]), Box([], "z")], "[Box(*, *), Box(aux='z')]"),
    ],
)
def test_repr_shows_the_structure(tree, text):
    assert repr(ft.tree_structure(tree)) == f"TreeDef({text})"


def test_treedefs_differ_by_kind_class_keys_and_aux():
    trees = [
        *([0, 0], (0, 0), Point(0, 0), Other(0, 0), Slotted(0, 0), deque([0, 0]), deque([0, 0], 2), [[], 0], [0, []]),
        *({"a": 0, "b": 0}, {"a": 0, "c": 0}, OrderedDict(a=0, b=0), OrderedDict(b=0, a=0), None, 0),
        *(defaultdict(list, a=0), defaultdict(int, a=0), Box([0], 1), Box([0], 2), Layer(0, "a"), Layer(0, "b")),
    ]
    assert len({ft.tree_structure(tree) for tree in trees * 2}) == len(trees)
    assert ft.tree_structure(0) != 0


def test_equality_ignores_the_registry_but_not_the_order_of_leaves():
    unsorted = ft.Registry(dict_order="insertion")
    assert ft.tree_structure({"a": 0, "b": 0}, registry=unsorted) == ft.tree_structure({"b": 0, "a": 0})
    assert ft.tree_structure({"b": 0, "a": 0}, registry=unsorted) != ft.tree_structure({"b": 0, "a": 0})
    ft.register_dataclass(Slotted, ["right", "left"], [], registry=unsorted)
    assert ft.tree_structure(Slotted(0, 0), registry=unsorted) != ft.tree_structure(Slotted(0, 0))


def test_equal_treedefs_hash_alike_and_aux_is_not_hashed():
    assert len({ft.tree_structure(tree) for tree in [{1: 0}, {1.0: 0}, {True: 0}]}) == 1
    assert len({ft.tree_structure(Box([0], ["unhashable"])) for _ in range(2)}) == 1


def test_an_array_as_aux_data_is_explained():
    a, b = ({"enc": [Box([0], np.arange(3))]} for _ in range(2))
    first, second = ft.tree_structure(a), ft.tree_structure(b)
    for compare in lambda: first == second, lambda: ft.tree_map(max, a, b), lambda: first.is_prefix(second):
        with pytest.raises(ValueError, match=r"aux data of Box at \['enc'\]\[0\]: .*make an array a child"):
            compare()
    assert first == ft.tree_structure(a)


def test_node_data_gives_the_class_and_what_else_the_root_holds():
    trees = [
        0,
        None,
        [0],
        Point(0, 0),
        OrderedDict(b=0),
        defaultdict(int, b=0),
        deque(maxlen=3),
        Layer(0, "n"),
        Box([], 7),
    ]
    assert [ft.tree_structure(tree).node_data() for tree in trees] == [
        *(None, (type(None), None), (list, None), (Point, None), (OrderedDict, ("b",)), (defaultdict, (int, ("b",)))),
        *((deque, 3), (Layer, ("n",)), (Box, 7)),
    ]


def test_walk_folds_from_the_leaves_up():
    treedef = ft.tree_structure({"b": Point(0, None), "a": 0})
    result = treedef.walk(lambda children, data: [data, *children], None, iter("xy"))
    assert result == [["a", "b"], "x", [Point, "y", [None]]]
    for leaves, word in ("x", "few"), ("xyz", "many"):
        with pytest.raises(ValueError, match=f"Too {word} leaves"):
            treedef.walk(max, None, leaves)


def test_treedef_methods_say_what_they_take():
    treedef = ft.tree_structure([0])
    assert treedef.flatten_up_to(tree=[(1,)]) == [(1,)]
    assert treedef.compose(inner=treedef).unflatten(leaves=[1]) == [[1]]
    for call in treedef.flatten_up_to, treedef.unflatten, lambda: treedef.compose([0]), lambda: treedef.is_prefix([0]):
        with pytest.raises(TypeError, match="takes"):
            call()
    with pytest.raises(ValueError, match="different registries"):
        treedef.compose(ft.tree_structure(0, registry=ft.Registry()))


def test_compose_respects_max_nodes():
    wide = ft.tree_structure([0] * 100_000)
    with pytest.raises(ValueError, match="max_nodes=100000000"):
        wide.compose(wide)


def test_a_treedef_cannot_be_made_or_changed_by_hand():
    for make in ft.TreeDef, lambda: ft.TreeDef.__new__(ft.TreeDef), lambda: object.__new__(ft.TreeDef):
        with pytest.raises(TypeError):
            make()
    for name in "num_leaves", "other":
        with pytest.raises(AttributeError):
            setattr(ft.tree_structure([0]), name, 2)


def test_traverse_visits_keys_aux_classes_and_the_registry_but_no_leaf():
    key, aux, leaf = Thing(), Thing(), Thing()
    direct = gc.get_referents(ft.tree_structure({key: Box([leaf], aux)}))
    reached = set(map(id, direct + gc.get_referents(*direct)))
    assert {id(key), id(aux), id(Box), id(ft.default_registry)} <= reached
    assert id(leaf) not in reached


@pytest.mark.parametrize(
    "make",
    [lambda t: {t: 0}, lambda t: Box([], t), lambda t: Layer(0, t), lambda t: defaultdict(t.__repr__)],
    ids=["key", "aux", "static field", "factory"],
)
def test_a_cycle_through_a_treedef_is_collected(make):
    thing = Thing()
    thing.treedef = ft.tree_structure(make(thing))
    thing.paths = thing.treedef.paths()
    dead = weakref.ref(thing)
    del thing
    gc.collect()
    assert dead() is None


def test_a_treedef_takes_at_most_24_bytes_a_node():
    for tree in [None] * 1000, [Box([], Thing()) for _ in range(1000)] + [0] * 10, [{i: 0} for i in range(1000)]:
        treedef = ft.tree_structure(tree)
        assert sys.getsizeof(treedef) <= 24 * treedef.num_nodes


def test_nothing_recurses_in_c():
    script = """
        import copy, pickle, sys, threading
        import freetree as ft
        def work():
            for wrap in (lambda x: [x]), (lambda x: {"k": x}), (lambda x: (0, x)):
                tree = 1
                for _ in range(5000):
                    tree = wrap(tree)
                leaves, treedef = ft.tree_flatten(tree)
                other = pickle.loads(pickle.dumps(copy.deepcopy(treedef)))
                assert other == treedef and hash(other) == hash(treedef) and len(repr(other)) > 10_000
                assert ft.tree_leaves(ft.tree_map(max, tree, other.unflatten(leaves))) == leaves
                assert list(ft.tree_iter(tree)) == leaves
                assert len(treedef.paths()[-1]) == 5000 and treedef.is_prefix(treedef.compose(ft.tree_structure([0])))
                assert treedef.walk(lambda children, _: sum(children), None, leaves) == 1
            ft.register_pytree_node(slice, lambda s: ((), s.stop), max)
            for _ in range(100_000):  # each treedef is the aux data of the next
                treedef = ft.tree_structure(slice(treedef))
            del treedef
            print("ok")
        # 3.13 itself recurses thousands of levels to free a nested list.
        threading.stack_size(1024 * (2048 if sys.version_info[:2] == (3, 13) else 256))
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    assert run_script(script) == "ok"


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_opens_in_another_process(protocol):
    tree = {"b": [deque([1], 2), None], "a": time.gmtime(0), 3: OrderedDict(z=2)}
    leaves, treedef = ft.tree_flatten(tree)
    script = f"import pickle; print(pickle.loads({pickle.dumps(treedef, protocol)!r}).unflatten({leaves}))"
    assert run_script(script) == repr(tree)


def test_loading_binds_to_the_current_registration():
    registry = ft.Registry(name="rebinding")
    registry.register(Thing, lambda _: ([0], None), lambda *_: "old")
    data = pickle.dumps(ft.tree_structure(Thing(), registry=registry))
    registry.register(Thing, max, lambda *_: "new", replace=True)
    assert pickle.loads(data).unflatten([0]) == "new"
    assert pickle.loads(pickle.dumps(registry)) is registry
    registry.unregister(Thing)
    with pytest.raises(ValueError, match="Thing is not a node in <Registry 'rebinding'>; register it"):
        pickle.loads(data)
    del registry
    gc.collect()
    with pytest.raises(ValueError, match="no registry named 'rebinding'"):
        pickle.loads(data)


def test_loading_refuses_a_class_whose_fields_changed():
    registry = ft.Registry(name="refielding")
    ft.register_dataclass(Slotted, registry=registry)
    data = pickle.dumps(ft.tree_structure(Slotted(0, 0), registry=registry))
    ft.register_dataclass(Slotted, ["right", "left"], [], registry=registry, replace=True)
    with pytest.raises(ValueError, match="Slotted was saved with data and static fields"):
        pickle.loads(data)


def test_an_unnamed_registry_is_its_own_copy():
    registry = ft.Registry()
    assert copy.copy(registry) is copy.deepcopy(registry) is registry


def test_an_ordered_dicts_attributes_are_pickled_or_refused():
    state = OrderedDict(w=0)
    state._metadata = {"version": 1}
    assert vars(pickle.loads(pickle.dumps(ft.tree_structure(state))).unflatten([0])) == {"_metadata": {"version": 1}}
    state.rows = iter(row for row in ())
    with pytest.raises(TypeError, match="cannot pickle 'generator'"):
        pickle.dumps(ft.tree_structure(state))


def test_a_treedef_of_an_unnamed_registry_copies_but_does_not_pickle():
    treedef = ft.tree_structure([0], registry=ft.Registry())
    assert copy.copy(treedef) == copy.deepcopy(treedef) == treedef
    with pytest.raises(TypeError, match=r"unnamed registry.*Registry\(name=\.\.\.\)"):
        pickle.dumps(treedef)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ((), "too few"),
        ((None, None), "too many"),
        ((("list", 2, None, None), None), "too few"),
        ((("list", -1, None, None),), "a number of children"),
        ((("list", 2**70, None, None),), "a number of children"),
        ((("set", 0, None, None),), "node 0 is damaged"),
        ((("None", 1, None, None), None), "children that its kind cannot have"),
        ((("deque", 1, None, 0), None), "maxlen"),
        ((("dict", 2, (("a",), (0,)), None), None, None), "one key for each child"),
        ((("dict", 2, (("a", "a"), (0, 1)), None), None, None), "two keys of one dict are equal"),
        ((("dict", 2, (("a", "b"), (1, 0)), None), None, None), "do not have the order"),
        ((("dict", 1, (([],), (0,)), None), None), "unhashable"),
        ((("dataclass", 2, (Layer, ("weight", "bias"), ("name",)), ()), None, None), "do not fit the class's fields"),
        ((("namedtuple", 0, (Box, (), ()), None),), "another kind of node"),
    ],
)
def test_a_damaged_pickle_raises_value_error(nodes, message):
    load, (version, name, _) = ft.tree_structure(0).__reduce__()
    with pytest.raises(ValueError, match=f"cannot load the treedef: .*{message}"):
        load(version, name, nodes)


def test_a_newer_pickle_says_to_upgrade():
    load, (version, *rest) = ft.tree_structure(0).__reduce__()
    with pytest.raises(ValueError, match="upgrade freetree"):
        load(version + 1, *rest)


def test_one_child_is_cut_out_as_children_would():
    treedef = ft.tree_structure([0, 0, {"a": (0, []), "b": None}, (), 0, [[0], 0]])
    assert [treedef._child(index) for index in range(-6, 6)] == treedef.children() * 2
    for owner, index in [(treedef, 6), (treedef, -7), (treedef, 2**70), (treedef, -(2**70)), (treedef._child(0), 0)]:
        with pytest.raises(IndexError, match="out of range"):
            owner._child(index)


@pytest.mark.parametrize("static", [[], ["a"], ["a", "b"]])
@pytest.mark.parametrize("rebuild", ["fields", "init"])
def test_any_number_of_static_fields_holds_any_value(static, rebuild):
    registry, cls = ft.Registry(), dataclasses.make_dataclass("Record", ["x", *static])
    ft.register_dataclass(cls, ["x"], static, rebuild=rebuild, registry=registry)
    values = [None, None, (), (1,), (1,), "n", None]
    tree, twin = ([cls(0, *[copy.deepcopy(value)] * len(static)) for value in values] for _ in range(2))
    treedef = ft.tree_structure(tree, registry=registry)
    assert [child.node_data() for child in treedef.children()] == [(cls, (value,) * len(static)) for value in values]
    assert treedef == treedef.compose(ft.tree_structure(0, registry=registry))
    assert ft.tree_map(max, tree, twin, registry=registry) == tree
