"""A few shared containers can spell a tree far beyond `max_nodes`. It is refused long before it is walked."""

import itertools
import tracemalloc
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import freetree as ft
from stress.operations import OPERATIONS, sample
from tests.reference import Box, Layer

pytestmark = pytest.mark.native

Two = namedtuple("Two", "left right")
DOUBLINGS = {
    "list": lambda t: [t, t],
    "tuple": lambda t: (t, t),
    "deque": lambda t: deque([t, t]),
    "dict": lambda t: {"a": t, 1: t},
    "OrderedDict": lambda t: OrderedDict(a=t, b=t),
    "defaultdict": lambda t: defaultdict(list, a=t, b=t),
    "namedtuple": lambda t: Two(t, t),
    "dataclass": lambda t: [Layer(t, "a"), Layer(t, "b")],
    "custom": lambda t: Box([Box([t]), Box([t])]),
    "wide": lambda t: [t] * 5000,
}


def doubled(times, double=DOUBLINGS["list"], tree=(0,)):
    for _ in range(times):
        tree = double(tree)
    return tree


def peak_bytes_to_refuse(call):
    """A walk that runs up to the limit takes gigabytes."""
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="max_nodes=100000000"):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("double", DOUBLINGS.values(), ids=DOUBLINGS)
def test_it_is_refused_early_whatever_its_containers(double):
    tree = doubled(60, double)
    assert peak_bytes_to_refuse(lambda: ft.tree_flatten(tree)) < 64 << 20


def test_it_is_refused_early_when_no_container_holds_another_twice():
    level = [[0]] * 50
    for _ in range(60):
        level = [[level[index - 1], level[index]] for index in range(50)]
    assert peak_bytes_to_refuse(lambda: ft.tree_flatten(level)) < 64 << 20


def test_it_is_refused_early_behind_an_ordinary_tree():
    tree = [[[n] for n in range(150_000)], doubled(60)]
    assert peak_bytes_to_refuse(lambda: ft.tree_flatten(tree)) < 64 << 20


def test_an_iterator_starts_on_it_and_is_soon_refused():
    leaves = ft.tree_iter(doubled(60))
    assert next(leaves) == 0
    with pytest.raises(ValueError, match="max_nodes"):
        list(itertools.islice(leaves, 10**6))


def test_it_is_refused_early_with_is_leaf():
    asked = itertools.count()
    with pytest.raises(ValueError, match="max_nodes"):
        ft.tree_leaves(doubled(60), lambda _: next(asked) > 10**6)


def test_what_is_leaf_cuts_off_does_not_count():
    vast = doubled(60)
    assert len(ft.tree_leaves(doubled(18, tree=vast), lambda x: x is vast)) == 2**18
    assert len(ft.tree_leaves_with_path(vast, lambda path, _: len(path) == 17, True)) == 2**17


@pytest.mark.parametrize("kind", ["list", "dataclass", "custom"])
def test_the_limit_is_still_exact(kind):
    tree = doubled(18, DOUBLINGS[kind])
    nodes = ft.tree_structure(tree).num_nodes
    assert len(ft.tree_leaves(tree, registry=ft.Registry(ft.default_registry, max_nodes=nodes))) == 2**18
    with pytest.raises(ValueError, match="max_nodes"):
        ft.tree_leaves(tree, registry=ft.Registry(ft.default_registry, max_nodes=nodes - 1))


def test_is_leaf_is_asked_once_for_each_node_of_a_tree_within_the_limit():
    tree, asked = doubled(18), itertools.count()
    assert ft.tree_structure(tree, lambda _: next(asked) < 0).num_nodes == next(asked)


def test_a_custom_node_is_flattened_once_in_a_tree_that_shares_none():
    registry = ft.Registry()
    registry.register(type(iter([])), lambda used_up: (used_up, None), max)
    assert len(ft.tree_leaves([iter([0] * 10) for _ in range(60_000)], registry=registry)) == 600_000


def test_what_lies_ahead_keeps_its_own_error():
    loop = [doubled(18)]
    loop.append(loop)
    with pytest.raises(ft.CycleError):
        ft.tree_leaves([doubled(18), loop], registry=ft.Registry(max_nodes=10**7))
    with pytest.raises(AttributeError, match="has no value"):
        ft.tree_leaves([Layer(doubled(18), ""), object.__new__(Layer)])


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_every_operation_refuses_it_early(operation):
    operation(sample())  # for its imports
    assert peak_bytes_to_refuse(lambda: operation(doubled(60, tree=[1]))) < 64 << 20
