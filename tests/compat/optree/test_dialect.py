"""What the optree dialect does that optree does not, and its main rules. tests/peers/optree compares the rest."""

import builtins
import dataclasses
import gc
import inspect
import os
import pickle
import weakref
from collections import OrderedDict, deque, namedtuple
from itertools import count

import pytest

import freetree
from freetree.compat import optree
from freetree.compat.optree import _namespaces, tree_leaves, tree_map, tree_structure
from freetree.testing import check_node

pytestmark = pytest.mark.native

GLOBAL = vars(optree.registry)["__GLOBAL_NAMESPACE"]
names = map("tests {}".format, count())

Span = namedtuple("Span", ["start", "stop"])


class Box:
    def __init__(self, *items, label=None):
        self.items, self.label = items, label


@dataclasses.dataclass
class Layer:
    weight: object
    name: str = optree.dataclasses.field(default="dense", pytree_node=False)


optree.dataclasses.register_node(Layer, namespace="layers")


def register_box(namespace):
    optree.register_pytree_node(
        Box, lambda box: (box.items, box.label), lambda label, items: Box(*items, label=label), namespace=namespace
    )


@pytest.fixture
def namespace():
    register_box(name := next(names))
    return name


def test_a_class_is_a_node_only_in_its_namespace_and_none_only_by_default(namespace):
    tree = {"b": (box := Box(1, None)), "a": deque([2])}
    assert tree_leaves(tree) == tree_leaves(tree, namespace="another") == [2, box]
    assert tree_leaves(tree, namespace=namespace) == [2, 1]
    assert repr(tree_structure(tree, namespace=namespace, none_is_leaf=True)) == (
        f"PyTreeSpec({{'a': deque([*]), 'b': CustomTreeNode(Box[None], [*, *])}}, NoneIsLeaf, namespace={namespace!r})"
    )


def test_its_types_work_in_a_parallel_map_even_if_registered_later():
    registry = optree.registry_for(namespace := next(names))
    register_box(namespace)
    assert freetree.parallel_tree_map(abs, [Box(-1, None)], registry=registry)[0].items == (1, None)
    assert freetree.parallel_tree_map(abs, Layer(-1), registry=optree.registry_for("layers")) == Layer(1)


def test_check_node_accepts_a_sound_class_and_names_the_leaf_that_another_keeps():
    check_node(Layer(1), registry=optree.registry_for("layers"))
    kept = []
    optree.register_pytree_node(
        Box, lambda box: (box.items, None), lambda _, items: kept.append(items) or Box(*items), namespace="keeps"
    )
    with pytest.raises(AssertionError, match=r"leaf at \[<flat index 0>\] outlived"):
        check_node(Box(1), registry=optree.registry_for("keeps"))


def test_a_node_s_own_entries_name_its_children_for_freetree_s_functions():
    class Table(dict):
        pass

    options = {"registry": optree.registry_for(namespace := next(names))}
    optree.register_pytree_node(
        Table,
        lambda t: (t.values(), [*t], iter(t)),
        lambda ks, xs: Table(zip(ks, xs, strict=True)),
        namespace=namespace,
    )
    assert freetree.parallel_tree_map(abs, Table(w=-1, b=-2), where="b", **options) == {"w": -1, "b": 2}
    flat = freetree.tree_to_flat(Table(w=1, b=2), **options)
    assert flat == {"w": 1, "b": 2} == freetree.tree_from_flat(flat, like=Table(b=0, w=0), **options)
    with pytest.raises(TypeError) as caught:
        tree_map(abs, Table(w=optree.functools.partial(print, sep="")), namespace=namespace)
    assert "['w'].keywords['sep']" in caught.value.__notes__[0]


@pytest.mark.parametrize("walk", [freetree.tree_leaves, freetree.tree_leaves_with_path])
@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda items: items, r"must return \(children, aux"),
        (lambda items: ([1], None, items), "got at least 2 for 1 children"),
        (lambda items: ([1, 2], None, iter("a")), "got 1 for 2 children"),
        (lambda items: ([1], None, ["a", "b", "c"]), "got 3 for 1 children"),
    ],
    ids=["endless result", "endless entries", "few entries", "many entries"],
)
def test_a_result_that_does_not_fit_is_refused_without_reading_on(walk, result, message):
    items, namespace = iter(range(1000)), next(names)
    optree.register_pytree_node(Box, lambda _: result(items), lambda _, children: Box(*children), namespace=namespace)
    with pytest.raises(RuntimeError, match=message):
        walk(Box(), registry=optree.registry_for(namespace))
    assert next(items) <= 4


@pytest.mark.parametrize(
    ("entries", "keys"),
    [
        (None, ["[<flat index 0>]", "[<flat index 1>]"]),
        ([0, 5], ["[<flat index 0>]", "[5]"]),
        ("ab", ["['a']", "['b']"]),
    ],
)
def test_a_child_without_an_entry_of_its_own_has_a_flat_index(entries, keys):
    optree.register_pytree_node(Box, lambda box: (box.items, None, entries), max, namespace=(namespace := next(names)))
    pairs, treespec = freetree.tree_flatten_with_path(Box(1, 2), registry=optree.registry_for(namespace))
    assert [freetree.keystr(path) for path, _ in pairs] == keys
    assert treespec.paths() == tree_structure(Box(1, 2), namespace=namespace).paths()


@pytest.mark.parametrize("result", [([1],), ([1], None, "ab"), ([1, 2], None, "a"), ([1], None, "")])
def test_a_bad_result_is_refused_when_keys_are_asked_for_too(result):
    optree.register_pytree_node(Box, lambda _: result, max, namespace=(namespace := next(names)))
    with pytest.raises(RuntimeError, match="function of Box must return"):
        freetree.tree_flatten_with_path(Box(), registry=optree.registry_for(namespace))


def test_a_class_that_freetree_s_functions_registered_has_an_entry_and_pickles():
    registry = optree.registry_for(namespace := next(names))
    freetree.register_dataclass(Layer, ["weight"], ["name"], registry=registry)
    children, metadata, entries, unflatten = optree.tree_flatten_one_level(Layer(1, "x"), namespace=namespace)
    assert (children, metadata, entries, unflatten(metadata, [2])) == (
        [1],
        (("name", "x"),),
        ("weight",),
        Layer(2, "x"),
    )
    assert optree.tree_accessors(Layer(1), namespace=namespace)[0].codify() == "*.weight"
    treespec = tree_structure(Layer(1, "x"), namespace=namespace)
    assert pickle.loads(pickle.dumps(treespec)) == treespec


def test_a_pickle_is_refused_if_its_class_has_gone_or_has_other_fields():
    registry = optree.registry_for(namespace := next(names))
    freetree.register_dataclass(Layer, ["weight"], ["name"], registry=registry)
    stored = pickle.dumps(tree_structure(Layer(1), namespace=namespace))
    freetree.register_dataclass(Layer, ["name"], ["weight"], registry=registry, replace=True)
    with pytest.raises(ValueError, match=r"Layer had the children \('weight',\), and now has \('name',\)"):
        pickle.loads(stored)
    freetree.unregister_pytree_node(Layer, registry=registry)
    with pytest.raises(RuntimeError, match="Layer is not registered in"):
        pickle.loads(stored)


@pytest.mark.filterwarnings("ignore:.* is a node already")
@pytest.mark.parametrize("pair", [Span(1, 2), os.terminal_size([1, 2])])
def test_a_pickle_keeps_a_tuple_with_fields_apart_from_one_that_was_registered(pair):
    cls, by_fields = type(pair), pickle.dumps(tree_structure(pair))
    optree.register_pytree_node(cls, lambda items: (items[::-1], None), lambda _, items: items[::-1], namespace=GLOBAL)
    try:
        registered = pickle.dumps(tree_structure(pair))
        assert repr(pickle.loads(by_fields).unflatten([1, 2])) == repr(pair)
        assert repr(pickle.loads(registered).unflatten([2, 1])) == "(1, 2)"
    finally:
        optree.unregister_pytree_node(cls, namespace=GLOBAL)
    assert pickle.loads(by_fields) == tree_structure(pair)
    with pytest.raises(RuntimeError, match=f"{cls.__name__} is not registered in the global namespace"):
        pickle.loads(registered)


def test_a_struct_sequence_that_freetree_s_functions_registered_is_a_custom_node():
    registry = optree.registry_for(namespace := next(names))
    freetree.register_pytree_node(os.terminal_size, lambda size: (size[:1], size[1]), max, registry=registry)
    treespec = pickle.loads(pickle.dumps(tree_structure(os.terminal_size([1, 2]), namespace=namespace)))
    assert repr(treespec) == f"PyTreeSpec(CustomTreeNode(terminal_size[2], [*]), namespace={namespace!r})"


def test_a_dataclass_s_hooks_run_when_it_is_rebuilt_and_other_attributes_are_dropped():
    @optree.dataclasses.dataclass(namespace=(namespace := next(names)))
    class Scaled:
        weight: float

        def __post_init__(self):
            self.double = 2 * self.weight

    assert vars(tree_map(abs, Scaled(-1), namespace=namespace)) == {"weight": 1, "double": 2}
    (layer := Layer(-1)).note = "kept nowhere"
    assert vars(tree_map(abs, layer, namespace="layers")) == {"weight": 1, "name": "dense"}


def test_a_treespec_outlives_its_registration(namespace):
    treespec = tree_structure(Box(1), namespace=namespace)
    optree.unregister_pytree_node(Box, namespace=namespace)
    assert treespec.unflatten([2]).items == (2,) and treespec.flatten_up_to(Box(3)) == [3]


def test_blocks_of_insertion_order_may_close_in_any_order():
    first, second = (optree.dict_insertion_ordered(True, namespace=GLOBAL) for _ in range(2))
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    inside = tree_leaves({2: 2, 1: 1})
    second.__exit__(None, None, None)
    assert (inside, tree_leaves({2: 2, 1: 1})) == ([2, 1], [1, 2])


def test_deep_treespecs_need_no_recursion():
    tree = 0
    for _ in range(5000):
        tree = [tree]
    treespec = tree_structure(tree)
    assert treespec.paths() == [treespec.accessors()[0].path] == [(0,) * 5000]
    assert treespec <= treespec.broadcast_to_common_suffix(treespec) == pickle.loads(pickle.dumps(treespec))
    assert treespec.transform(lambda node: node) == treespec and len(repr(treespec)) > 10_000


def test_a_cycle_is_a_recursion_error_and_a_treespec_in_its_own_metadata_prints_and_dies(namespace):
    loop = []
    loop.append(loop)
    with pytest.raises(RecursionError, match="contains itself"):
        tree_leaves(loop)
    treespec = tree_structure(Box(label=(label := [])), namespace=namespace)
    label.append(treespec)
    assert "Box[[...]]" in repr(treespec)
    reference = weakref.ref(treespec)
    del treespec, label
    gc.collect()
    assert reference() is None and not optree.registry_for(namespace)._custom


def test_asking_for_each_child_reads_the_whole_treespec_once(monkeypatch):
    reads, records = [], optree.PyTreeSpec._records

    def read(treespec, *most):
        reads.extend([] if most else [treespec])
        return records(treespec, *most)

    monkeypatch.setattr(optree.PyTreeSpec, "_records", read)
    treespec = tree_structure([[0]] * 50, namespace=next(names))
    assert [treespec.child(index) for index in range(50)] == treespec.children()
    assert len(reads) == 1


@pytest.mark.parametrize("name", ["tree_map", "tree_map_", "tree_map_with_path", "tree_broadcast_map"])
def test_stop_iteration_comes_through_a_map_with_a_note_that_names_the_leaf(name):
    with pytest.raises(StopIteration) as caught:
        getattr(optree, name)(lambda *_: next(iter(())), {"w": [1]})
    assert "['w'][0]" in caught.value.__notes__[0]


def test_a_container_that_changes_during_a_call_is_read_as_one_snapshot():
    items = [0] * 100
    assert len(tree_leaves(items, lambda x: x == 0 and items.clear())) == 100


def test_an_ordered_dict_keeps_its_attributes_but_they_cannot_stop_a_pickle():
    (state := OrderedDict(w=-1)).hook = lambda: None
    assert tree_map(abs, state).hook is state.hook
    assert pickle.loads(pickle.dumps(tree_structure(state))) == tree_structure(state)


def test_an_ordered_dict_is_read_in_its_present_order():
    (state := OrderedDict(w=1, b=2)).move_to_end("w")
    assert (tree_leaves(state), [*tree_map(abs, state)]) == ([2, 1], ["b", "w"])


def test_composing_keeps_each_node_s_own_registration_of_one_class(namespace):
    optree.register_pytree_node(Box, lambda box: (box.items, None), lambda _, items: list(items), namespace=GLOBAL)
    try:
        treespec = tree_structure(Box(0)).compose(tree_structure(Box(0), namespace=namespace))
        (inner,) = pickle.loads(pickle.dumps(treespec)).unflatten([1])
    finally:
        optree.unregister_pytree_node(Box, namespace=GLOBAL)
    assert inner.items == (1,)


def test_a_treespec_cannot_be_made_empty():
    with pytest.raises(TypeError, match="tree_structure"):
        optree.PyTreeSpec.__new__(optree.PyTreeSpec)


def test_the_functions_that_go_straight_to_c_pass_for_functions():
    for function in optree.tree_flatten, optree.tree_unflatten, tree_leaves, tree_map, tree_structure:
        assert inspect.isfunction(function) and pickle.loads(pickle.dumps(function)) is function
        assert inspect.getclosurevars(function) == inspect.getclosurevars(function.__wrapped__)


def test_a_frozendict_is_a_node_wherever_python_has_one():
    if not hasattr(builtins, "frozendict"):
        with pytest.raises(RuntimeError, match=r"needs Python 3\.15"):
            optree.treespec_frozendict()
        return
    treespec = pickle.loads(pickle.dumps(tree_structure(builtins.frozendict(w=1, b=2))))
    assert treespec == optree.treespec_frozendict(w=optree.treespec_leaf(), b=optree.treespec_leaf())
    assert (treespec.kind, treespec.entries()) == (optree.PyTreeKind.FROZENDICT, ["b", "w"])
    assert repr(treespec.unflatten("xy")) == repr(builtins.frozendict(w="y", b="x"))


def test_namespaces_that_are_only_named_are_not_kept():
    name = next(names)
    early, registry = tree_structure([Box(1)], namespace=name), optree.registry_for(next(names))
    reference = weakref.ref(_namespaces.view(next(names), False))
    for _ in range(200):
        tree_leaves([1], namespace=next(names))
    gc.collect()
    assert reference() is None
    for namespace in name, registry.namespace:
        optree.register_pytree_node(Box, lambda box: (box.items, None), lambda _, xs: Box(*xs), namespace=namespace)
    assert tree_leaves(Box(1), namespace=name) == freetree.tree_leaves(Box(1), registry=registry) == [1]
    assert early == tree_structure([0], namespace=name)
