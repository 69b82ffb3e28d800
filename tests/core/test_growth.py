"""Ten times the input takes about ten times the memory or the operations. `benchmarks/growth.py` has the times."""

import itertools
import tracemalloc
import weakref

import pytest

import freetree as ft
from freetree import _native
from tests.reference import Box, Layer

pytestmark = pytest.mark.native


def peak_bytes(call, *args):
    tracemalloc.start()
    try:
        call(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def chain(depth):
    tree = []
    for _ in range(depth):
        tree = [0, tree]
    return tree


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: ft.tree_map_with_path(lambda path, x: len(path), tree),
        lambda tree: ft.tree_map_with_path(lambda path, x, y: len(path), tree, tree, where=int),
        lambda tree: ft.tree_leaves_with_path(tree, where=lambda path, x: len(path) < 3),
        lambda tree: ft.tree_leaves_with_path(tree, where=str),
    ],
)
def test_a_deep_trees_paths_are_not_all_kept_at_once(call):
    call(chain(40))
    assert peak_bytes(call, chain(2000)) < 20 * peak_bytes(call, chain(200))


@pytest.mark.parametrize("depth", [0, 1, 50])
def test_paths_made_on_demand_are_the_same_paths(depth):
    tree = 0
    for _ in range(depth):
        tree = [None, {"b": Box([(), 1, tree]), "a": Layer(2, "")}, Box([3]), []]
    pairs, treedef = ft.tree_flatten_with_path(tree)
    aligned = _native.align(None, tree, None, (), _native.WITH_PATH | _native.LAZY_PATHS)[2]
    assert list(treedef._lazy_paths(tree)) == list(aligned) == [path for path, _ in pairs]
    assert ft.tree_leaves_with_path(tree, where=int) == pairs


class Aux:
    pass


def test_an_iterator_lets_go_of_the_aux_data_and_keys_that_it_has_passed():
    alive, registry = weakref.WeakSet(), ft.Registry()

    def new_aux():
        alive.add(aux := Aux())
        return aux

    registry.register(range, lambda node: ([{new_aux(): node.stop}], new_aux()), max)
    leaves = ft.tree_iter([range(n) for n in range(1000)], registry=registry)
    assert [(leaf, len(alive) <= 1) for leaf in leaves] == [(n, True) for n in range(1000)]


def test_an_iterator_takes_no_more_memory_as_it_goes():
    def pass_through(tree):
        assert sum(ft.tree_iter(tree)) == 0

    assert peak_bytes(pass_through, [[[0]] * 100] * 400) < 2 * 40_000  # a record of each list would take 16 bytes


def test_an_iterator_knows_the_path_to_a_cycle_after_it_has_yielded():
    loop = {"a": [[0], {"b": 1}], "z": Layer(Box([{"c": 2}, end := [3]]), "")}
    end.append(loop)
    with pytest.raises(ft.CycleError) as eager:
        ft.tree_leaves([{"d": 4}, loop])
    with pytest.raises(ft.CycleError) as lazy:
        list(ft.tree_iter([{"d": 4}, loop]))
    assert lazy.value.path == eager.value.path


@pytest.mark.parametrize("slots", [False, True])
def test_registering_and_checking_many_fields_compares_each_name_a_few_times(slots):
    comparisons = itertools.count()

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            next(comparisons)
            return str.__eq__(self, other)

    names = [Name(f"field{n}") for n in range(500)]

    class Wide:
        if slots:
            __slots__ = [*map(str, names), "__dict__", "spare"]

        def __init__(self):
            for name in reversed(names):
                vars(self)[name] = 0
                setattr(self, str(name), 0)

    registry = ft.Registry()
    ft.register_dataclass(Wide, names[1:], names[:1], registry=registry)
    assert len(ft.tree_leaves(Wide(), registry=registry)) == 499
    assert next(comparisons) < 20 * len(names)
