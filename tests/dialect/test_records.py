from collections import OrderedDict, defaultdict

import pytest
from hypothesis import given

from freetree import (
    Registry,
    StructureError,
    TreeDef,
    default_registry,
    tree_flatten_with_path,
    tree_map,
    tree_structure,
)
from freetree._core.mismatch import difference
from freetree._dialect import (
    LEAF,
    DialectRegistry,
    NodeKind,
    TreeDefBase,
    WalkRules,
    assemble,
    bare_aux,
    close_level,
    dict_node,
    entries_of,
    line_up,
    make_node,
    mismatches,
    new_registry,
    node_class,
    node_data,
    open_level,
    registrations,
)
from freetree.testing import pytrees

pytestmark = pytest.mark.native


def by_levels(tree, path, found):
    """Rebuilds `tree` one level at a time, and lists its leaves."""
    _, node, children, keys = open_level(default_registry, tree, keyed=True)
    assert open_level(default_registry, tree).children == children
    if node == LEAF:
        found.append((path, tree))
        return tree
    rebuilt = [by_levels(item, (*path, key), found) for key, item in zip(keys, children, strict=True)]
    return close_level(default_registry, node, rebuilt)


@given(pytrees())
def test_opening_and_closing_every_level_agrees_with_a_walk(tree):
    found = []
    assert repr(by_levels(tree, (), found)) == repr(tree)
    assert found == tree_flatten_with_path(tree)[0]


@given(pytrees())
def test_a_treedef_is_made_again_from_what_its_nodes_tell(tree):
    treedef = tree_structure(tree)
    made = [
        node if node == LEAF else make_node(default_registry, node_class(node), node.arity, node_data(node))
        for node in treedef._records()
    ]
    assert assemble(default_registry, made) == treedef
    children = [treedef._child(index) for index in range(treedef._record_at(0).arity)]
    assert assemble(default_registry, [treedef._record_at(0), *children]) == treedef


def test_a_class_that_is_not_a_node_makes_none():
    assert make_node(default_registry, set, 0, None) is make_node(default_registry, 3, 0, None) is None
    assert make_node(Registry(none_is_leaf=True), type(None), 0, None) is None


def test_a_dict_can_be_built_in_another_order_than_its_leaves():
    node = dict_node(NodeKind.DEFAULT_DICT, 2, "wb", list, order=(1, 0))
    assert repr(close_level(default_registry, node, [1, 2])) == repr(defaultdict(list, w=2, b=1))


def test_every_mismatch_is_located_and_none_beneath_one():
    first = {"a": [0, [0]], "b": OrderedDict(x=(0,)), "c": {"k": 0}}
    second = {"a": ([], 1), "b": {"x": ()}, "c": {"j": 0}}
    treedef = tree_structure(first)
    found = list(mismatches(treedef, second))
    assert [(one.kind, one.got, one.subtree) for one in found] == [
        ("type", tuple, ([], 1)),
        ("length", 0, ()),
        ("keys", ("j",), {"j": 0}),
    ]
    paths = treedef._paths(tuple(one.position for one in found), of_nodes=True)
    assert ["".join(map(str, path)) for path in paths] == ["['a']", "['b']['x']", "['c']"]
    assert list(mismatches(treedef, second, last_first=True)) == found[::-1]


@given(pytrees(max_leaves=4), pytrees(max_leaves=4))
def test_the_first_mismatch_is_the_one_that_a_map_raises(a, b):
    treedef = tree_structure(a)
    found = [(*treedef._paths((one.position,), of_nodes=True), one.kind) for one in mismatches(treedef, b)]
    try:
        tree_map(lambda *_: None, a, b)
    except StructureError as error:
        assert found[0] == (error.path, error.kind)
    else:
        assert found == []


def test_aux_data_that_cannot_be_compared_is_reported_with_its_path():
    class Touchy(list):
        def __eq__(self, other):
            raise TypeError("no")

    registry = Registry()
    registry.register(Touchy, lambda x: ((), x), lambda x, _: x)
    with pytest.raises(ValueError, match=r"cannot compare the aux data of .*Touchy at \['w'\]"):
        list(mismatches(tree_structure({"w": Touchy()}, registry=registry), {"w": Touchy()}))


@pytest.mark.parametrize("strict", [False, True])
def test_a_treedef_class_words_the_mismatch_that_the_core_located(strict):
    class Spec(TreeDefBase):
        __slots__ = ()

        def _word_mismatch(self, found, error):
            return LookupError(found.node.arity, found.got, error.path[0].key, error.tree_index)

    registry = new_registry(DialectRegistry, WalkRules(Spec))
    with pytest.raises(LookupError) as caught:
        tree_map(max, {"w": [0]}, {"w": [0]}, {"w": []}, strict=strict, registry=registry)
    assert caught.value.args == (1, 0, "w", 2)
    assert [one.kind for one in mismatches(tree_structure([0], registry=registry), [])] == ["length"]


def test_a_custom_nodes_own_entries_are_in_its_paths_but_not_in_comparisons():
    class Row(tuple): ...

    registry = new_registry(DialectRegistry, WalkRules(TreeDef))
    flatten = lambda row: ([0], *row)  # noqa: E731
    registrations.add(registry, registrations.by_functions(Row, flatten, lambda aux, _: aux, entries=True))
    named, plain = (tree_structure(Row(row), registry=registry) for row in (["x", ["name"]], ["x"]))
    roots = named._record_at(0), plain._record_at(0)
    assert [(bare_aux(root, root.aux), entries_of(root)) for root in roots] == [("x", ("name",)), ("x", None)]
    assert (named._paths(bare=True), plain._paths(bare=True)) == ((("name",),), ((0,),))
    assert named.is_prefix(plain)
    with pytest.raises(StructureError, match=r"with aux data 'x', the second has 'y'$"):
        named.flatten_up_to(Row(["y", ["name"]]))


def test_an_ordered_dicts_attributes_make_no_difference():
    marked = OrderedDict(w=0)
    marked.version = 2
    a, b = (tree_structure(tree)._record_at(0) for tree in (marked, OrderedDict(w=0)))
    assert difference(a, b) is line_up(a, b, pair_dicts=False)[1] is None
