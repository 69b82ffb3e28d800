"""What the engine offers only to dialects: path entries, bare paths, and direct calls with another registry."""

from collections import OrderedDict, namedtuple

import pytest

import freetree as ft
from freetree import _native
from tests.support import same

pytestmark = pytest.mark.native


class Node:
    def __init__(self, result):
        self.result = result


@pytest.fixture
def registry():
    registry = ft.Registry()
    functions = (lambda node: node.result), (lambda aux, children: (aux, children))
    registry._add(_native.Registration(Node, _native.CUSTOM, *functions, entries=True, bad_result=RuntimeError))
    return registry


def test_entries_are_kept_but_are_no_part_of_the_structure(registry):
    named, unnamed = Node([[1, 2], "aux", iter("xy")]), Node(([3, 4], "aux"))
    treedef = ft.tree_structure(named, registry=registry)
    assert treedef._records()[0].aux == ("aux", ("x", "y"))
    assert treedef == ft.tree_structure(unnamed, registry=registry)
    assert treedef != ft.tree_structure(Node(([3, 4], "other")), registry=registry)
    assert treedef.unflatten(treedef.flatten_up_to(unnamed)) == ("aux", (3, 4))
    assert _native.assemble(registry, treedef._records())._paths(bare=True) == (("x",), ("y",))


@pytest.mark.parametrize("result", [([1],), ([1], None, None, None), ([1], None, "xy")])
def test_a_result_that_does_not_fit_is_refused(registry, result):
    with pytest.raises(RuntimeError, match="the flatten function of Node must return"):
        ft.tree_leaves(Node(result), registry=registry)


@pytest.mark.parametrize(
    ("result", "message"),
    [(same, r"must return \(children, aux"), (lambda items: ([1], None, items), "got at least 2 for 1 children")],
    ids=["result", "entries"],
)
def test_an_endless_result_is_refused_without_reading_on(registry, result, message):
    items = iter(range(1000))
    with pytest.raises(RuntimeError, match=message):
        ft.tree_leaves(Node(result(items)), registry=registry)
    assert next(items) <= 4


@pytest.mark.parametrize("aux", [None, (1,), (1, ()), (1, [0])])
def test_a_record_without_its_entries_is_refused(registry, aux):
    root, leaf = ft.tree_structure(Node(([1], None)), registry=registry)._records()
    with pytest.raises(ValueError, match="an entry for each child"):
        _native.assemble(registry, [root._replace(aux=aux), leaf])


def test_bare_paths_hold_keys_entries_and_indices(registry):
    tree = {"b": [0, namedtuple("Point", "x")(0)], "a": Node(([0], None))}
    assert ft.tree_structure(tree, registry=registry)._paths(bare=True) == (("a", 0), ("b", 0), ("b", 1, 0))


def test_a_direct_call_uses_its_registry_unless_it_is_diverted():
    diversions = []
    leaves = _native.Direct(same, _native.leaves, False, ft.Registry(none_is_leaf=True), diversions)
    assert leaves((None,)) == [None]
    diversions.append(1)
    assert leaves((None,)) == (None,)


@pytest.mark.parametrize("items", [{}, {"w": 1}])
def test_an_ordered_dicts_attributes_travel_with_it_but_do_not_count(items):
    plain, marked = OrderedDict(items), OrderedDict(items)
    marked._metadata = [1]
    assert ft.tree_map(max, marked, plain, strict=True)._metadata is marked._metadata
    assert vars(ft.tree_map(max, plain, marked)) == {}
