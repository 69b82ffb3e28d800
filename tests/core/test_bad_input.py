"""Cycles, limits, containers that change, and functions that return rubbish."""

import itertools
import os
import sys
import threading
import time
from collections import OrderedDict, defaultdict, deque

import pytest

import freetree as ft
from tests.reference import Box, Layer
from tests.support import race, run_script, same

pytestmark = pytest.mark.native

WALKS = [
    ft.tree_flatten,
    ft.tree_flatten_with_path,
    lambda t, **o: list(ft.tree_iter(t, **o)),
    lambda t, **o: ft.tree_map(same, t, **o),
]


def nested(depth, tree=0):
    for _ in range(depth):
        tree = [tree]
    return tree


@pytest.mark.parametrize("walk", WALKS)
def test_a_list_that_holds_itself_twice_raises_with_the_path(walk):
    loop = [0]
    loop += [loop, loop]
    with pytest.raises(ft.CycleError) as caught:
        walk({"a": loop})
    assert isinstance(caught.value, RecursionError)
    assert caught.value.path == (ft.DictKey("a"), ft.SequenceKey(1))
    assert str(caught.value) == (
        "the tree contains itself: the list at ['a'] comes up again at ['a'][1]; break the cycle, or stop there "
        "with is_leaf"
    )


@pytest.mark.parametrize("length", [1, 7, 3000])
def test_a_cycle_is_found_through_any_kind_of_node(length):
    tree = end = []
    for wrap in itertools.islice(
        itertools.cycle([lambda x: Box([x]), lambda x: Layer(x, ""), lambda x: {1: x}]), length
    ):
        tree = wrap(tree)
    end.append(tree)
    with pytest.raises(ft.CycleError) as caught:
        ft.tree_leaves(tree)
    assert len(caught.value.path) == length + 1


@pytest.mark.parametrize("depth", [0, 2100])
def test_a_wide_cycle_is_not_walked_many_times(depth):
    loop, asked = [0] * 100_000, itertools.count()
    loop.append(loop)
    with pytest.raises(ft.CycleError):
        ft.tree_leaves(nested(depth, loop), lambda _: next(asked) < 0)
    assert next(asked) < 2 * len(loop)


def test_a_shared_subtree_is_no_cycle():
    shared = nested(100)
    assert ft.tree_leaves([shared, [shared]] * 400) == [0] * 800


@pytest.mark.parametrize("walk", WALKS)
def test_the_limits_are_exact_and_named(walk):
    walk(nested(40), registry=ft.Registry(max_depth=40, max_nodes=41))
    with pytest.raises(RecursionError, match="max_depth=40"):
        walk(nested(41), registry=ft.Registry(max_depth=40))
    for tree in nested(41), [0] * 41:
        with pytest.raises(ValueError, match="max_nodes=41"):
            walk(tree, registry=ft.Registry(max_nodes=41))


def test_the_default_depth_limit_is_100_000():
    assert ft.tree_structure(ft.tree_map(same, nested(100_000))).num_nodes == 100_001
    with pytest.raises(RecursionError, match="max_depth=100000"):
        ft.tree_leaves(nested(100_001))


def test_endless_trees_meet_a_limit():
    registry = ft.Registry(max_nodes=10**6)
    registry.register(range, lambda _: (itertools.repeat(0), None), max)
    registry.register(slice, lambda s: ([slice(s.stop + 1)], None), max)
    doubled = 0
    for _ in range(100):
        doubled = [doubled, doubled]
    for tree, error in (range(0), ValueError), (doubled, ValueError), (slice(0), RecursionError):
        with pytest.raises(error, match=r"max_(nodes|depth)="):
            ft.tree_leaves(tree, registry=registry)


@pytest.mark.parametrize("flatten", ["ft.tree_flatten", "lambda x: (ft.tree_iter([x]), None)"], ids=["eager", "lazy"])
def test_a_flatten_function_that_walks_its_own_argument_raises_recursion_error(flatten):
    assert run_script(f"""
        import freetree as ft
        ft.register_pytree_node(range, {flatten}, max)
        try:
            ft.tree_leaves(range(0))
        except RecursionError:
            print("refused")
    """) == "refused"  # fmt: skip


@pytest.mark.parametrize("unflatten", ["ft.tree_unflatten", "ft.TreeDef.unflatten"])
def test_treedefs_that_build_one_another_too_deeply_raise_recursion_error(unflatten):
    assert run_script(f"""
        import freetree as ft
        ft.register_pytree_node(slice, lambda s: ([0], s.stop), {unflatten})
        treedef = ft.tree_structure([0])
        for depth in range(200_000):
            treedef = ft.tree_structure(slice(treedef))
            if depth == 100:
                print(ft.tree_unflatten(treedef, [1]), end=" ")
        try:
            ft.tree_unflatten(treedef, [1])
        except RecursionError:
            print("refused")
    """) == "[1] refused"  # fmt: skip


def test_a_field_that_matches_its_own_object_raises_recursion_error():
    assert run_script("""
        import dataclasses
        import freetree as ft
        Loop = dataclasses.make_dataclass("Loop", ["field"])
        ft.register_dataclass(Loop)
        loop = Loop(0)
        Loop.field = property(ft.tree_structure(loop).flatten_up_to)
        try:
            loop.field
        except RecursionError:
            print("refused")
    """) == "refused"  # fmt: skip


@pytest.mark.skipif(sys.version_info < (3, 12), reason="only the recursion limit guards the C stack")
@pytest.mark.parametrize(
    "call",
    [
        "ft.tree_map(again, x)",
        "ft.tree_leaves_with_path(x, again)",
        "ft.tree_map(max, 0, x, is_leaf=again, strict=True)",
    ],
)
def test_endless_nested_calls_raise_recursion_error_whatever_the_recursion_limit(call):
    assert run_script(f"""
        import sys
        import freetree as ft
        sys.setrecursionlimit(10**6)
        def again(x):
            return x and {call}
        try:
            again(1)
        except RecursionError:
            print(ft.tree_map(abs, [-1]))
    """) == "[1]"  # fmt: skip


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    "call", ["ft.tree_leaves(endless, registry=registry)", "ft.tree_map(sum, [range(10**5)] * 10**6)"]
)
def test_a_long_call_answers_ctrl_c_and_lets_the_collector_run(call):
    assert run_script(f"""
        import gc, os, signal, threading
        import freetree as ft
        signal.signal(signal.SIGINT, signal.default_int_handler)
        registry, endless = ft.Registry(max_nodes=2**31 - 1), 0
        for _ in range(29):
            endless = (endless, endless)
        threading.Timer(0.05, lambda: (gc.collect(), os.kill(os.getpid(), signal.SIGINT))).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """, timeout=60) == "interrupted"  # fmt: skip


CONTAINERS = [
    list,
    deque,
    lambda xs: dict(enumerate(xs)),
    lambda xs: OrderedDict(enumerate(xs)),
    lambda xs: defaultdict(int, enumerate(xs)),
]


@pytest.mark.parametrize("make", CONTAINERS)
def test_a_container_cleared_by_a_callback_was_already_read(make):
    def fresh():
        return make([[index] for index in range(100)])

    tree = fresh()
    assert ft.tree_leaves(tree, lambda x: x is not tree and tree.clear()) == list(range(100))
    tree = fresh()
    assert ft.tree_map(lambda x: tree.clear() or x, tree) == fresh()


def test_leaves_cleared_by_an_unflatten_function_were_already_read():
    registry, leaves = ft.Registry(), [[index] for index in range(50)]
    registry.register(slice, lambda s: ([s.stop], None), lambda _, children: leaves.clear() or children[0])
    assert ft.tree_structure([slice(0)] * 50, registry=registry).unflatten(leaves) == [[index] for index in range(50)]


@pytest.mark.parametrize("make", [*CONTAINERS, lambda xs: Layer(xs[0], "", xs[1])])
def test_a_container_changed_by_another_thread_is_read_as_one_snapshot(make):
    tree, done = make([0] * 50), threading.Event()
    treedef = ft.tree_structure(tree)

    def work(thread):
        for value in itertools.count(1) if thread == 0 else ():
            if done.is_set():
                return
            if isinstance(tree, Layer):
                tree.weight = tree.bias = value
            else:
                for index in range(50):
                    tree[index] = value
        try:
            for _ in range(5000):
                for leaves in ft.tree_leaves(tree), treedef.flatten_up_to(tree):
                    # The writer goes left to right, so at any instant no item is ahead of an earlier one.
                    assert leaves == sorted(leaves, reverse=True)
                    assert leaves[0] - leaves[-1] <= 1
        finally:
            done.set()

    race(2, work)


def test_a_deque_whose_limit_another_thread_changes_loses_no_leaf():
    tree, done, deadline = deque(), threading.Event(), time.monotonic() + 1

    def work(thread):
        while thread == 0 and not done.is_set():
            tree.__init__((0, 1), 2)
            tree.__init__((0, 1, 2, 3, 4))
        try:
            while thread == 1 and time.monotonic() < deadline:
                try:
                    leaves, treedef = ft.tree_flatten(tree)
                except RuntimeError:  # without the fast path
                    continue
                assert list(treedef.unflatten(leaves)) == leaves
        finally:
            done.set()

    race(2, work)


def test_keys_that_clear_their_dict_cannot_crash_a_walk():
    script = """
        from collections import OrderedDict
        import freetree as ft
        class Key:
            victims = []
            def strike(self, *_):
                while self.victims:
                    self.victims.pop().clear()
                return False
            __eq__ = __lt__ = strike
            def __hash__(self):
                return 0
        for cls in dict, OrderedDict:
            tree = cls((Key(), [index]) for index in range(40))
            other = cls(reversed(tree.items()))
            Key.victims += tree, other
            try:
                assert list(ft.tree_map(min, tree, other).values()) == [[index] for index in range(40)]
            except ft.StructureError as error:
                assert error.got == ()
        print("ok")
    """
    assert run_script(script) == "ok"


def test_an_ordered_dict_changed_behind_its_back_is_refused():
    tree = OrderedDict(a=1, b=2)
    dict.__setitem__(tree, "c", 3)
    with pytest.raises(RuntimeError, match="changed while it was being read"):
        ft.tree_leaves(tree)


@pytest.mark.parametrize("attributes", [dict, OrderedDict, defaultdict])
def test_an_ordered_dicts_attributes_are_not_taken_for_a_key(attributes):
    key = type("HashableDict", (dict,), {"__hash__": lambda _: 0})()
    tree = OrderedDict([(key, 1), ("a", 2)])
    tree.__dict__ = attributes(note=3)
    assert ft.tree_leaves(tree) == [1, 2]


def test_keys_that_become_equal_lose_no_value_silently():
    class Key:
        equal = False

        def __hash__(self):
            return 0

        def __eq__(self, other):
            return Key.equal

    treedef = ft.tree_structure({Key(): 1, Key(): 2})
    Key.equal = True
    with pytest.raises(ValueError, match="two keys of one dict are equal"):
        treedef.unflatten([1, 2])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "a tuple (children, aux), got NoneType"),
        ([[1], None], "a tuple (children, aux), got list"),
        (([1], None, None), "a tuple (children, aux), got tuple of length 3"),
        ((1, None), "(children, aux) with iterable children, got int"),
    ],
)
def test_a_flatten_function_that_returns_rubbish_is_named(result, message):
    registry = ft.Registry()
    registry.register(range, lambda _: result, max, flatten_with_keys=lambda _: ([1], None))
    with pytest.raises(TypeError) as caught:
        ft.tree_leaves([range(1)], registry=registry)
    assert str(caught.value) == f"the flatten function of range must return {message}"
    with pytest.raises(TypeError, match=r"flatten_with_keys function of range must return each child as a tuple"):
        ft.tree_leaves_with_path(range(1), registry=registry)


@pytest.mark.parametrize(
    ("leaves", "message"),
    [
        ([1], "Too few leaves for the treedef: expected 2, got 1"),
        ((1, 2, 3, 4), "Too many leaves for the treedef: expected 2, got 4"),
        (itertools.count(), "Too many leaves for the treedef: expected 2, got at least 3"),
    ],
    ids=["few", "many", "endless"],
)
def test_a_wrong_leaf_count_is_refused(leaves, message):
    with pytest.raises(ValueError, match=f"^{message}$"):
        ft.tree_unflatten(ft.tree_structure([0, 0]), leaves)


def test_swapped_arguments_are_explained():
    with pytest.raises(TypeError, match="takes a TreeDef and then the leaves, but got list first"):
        ft.tree_unflatten([1], ft.tree_structure([0]))
    with pytest.raises(TypeError, match="the function comes first"):
        ft.tree_map([1], abs)
    with pytest.raises(TypeError, match="is_leaf must be a function"):
        ft.tree_leaves([1], [2])
