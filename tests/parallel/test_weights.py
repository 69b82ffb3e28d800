import random
import time
from types import SimpleNamespace

import numpy as np
import pytest

from freetree import TreeExecutor, keystr, parallel_tree_map
from tests.parallel.support import Box, Gauge, meeting
from tests.support import same

pytestmark = pytest.mark.native


def order_of(*trees, **options):
    started = []
    parallel_tree_map(lambda path, *_: started.append(path[0].idx), *trees, workers=1, with_path=True, **options)
    return started


def test_leaves_are_not_weighed_unless_that_is_asked_for():
    class Lazy:
        nbytes = property(lambda _: pytest.fail("weighed"))

    assert parallel_tree_map(bool, [Lazy()]) == [True]


def test_each_leaf_is_weighed_once_before_any_runs():
    log = []
    parallel_tree_map(lambda _: log.append("run"), [1, 2, 3], weight=lambda x: log.append(x) or x)
    assert log == [1, 2, 3, "run", "run", "run"]


def test_heavy_leaves_start_first_and_equal_ones_in_order():
    assert order_of([1, 5, 2.5, 5, 0], weight=lambda _, x: x) == [1, 3, 2, 0, 4]


def test_weights_are_summed_over_the_trees():
    assert order_of([Box(4), Box(3), Box(1)], [Box(0), Box(3), Box(4)], max_bytes=99) == [1, 2, 0]


def test_the_default_weight_is_nbytes_or_else_shape_and_dtype():
    leaves = [
        "unweighed",
        np.zeros(3, np.float32),
        SimpleNamespace(shape=(2, 2), dtype=np.dtype("float64")),
        SimpleNamespace(shape=[7], dtype="float16"),
        SimpleNamespace(shape=(), dtype=np.int64),
    ]
    assert order_of(leaves, max_bytes=99) == [2, 3, 1, 4, 0]


def test_a_subtree_that_f_gets_whole_weighs_what_its_leaves_do():
    assert order_of([Box(3), Box(1)], [Box(1), {"m": Box(2), "v": [Box(2), "text"]}], max_bytes=99) == [1, 0]
    loop = {}
    loop["self"] = loop
    tree = [loop, Box(3), {"q": Box(2), "scale": Box(2)}]
    assert order_of(tree, max_bytes=99, is_leaf=lambda x: isinstance(x, dict)) == [2, 1, 0]


def test_a_scalar_class_weighs_nothing():
    assert order_of([np.float32, Box(1)], max_bytes=99) == [1, 0]


def test_weight_gets_the_path_under_with_path():
    seen = []
    order_of([7], weight=lambda path, leaf: seen.append((keystr(path), leaf)) or 1)
    assert seen == [("[0]", 7)]


def test_a_budget_over_leaves_that_cannot_be_weighed_is_an_error():
    with pytest.raises(ValueError, match=r"no leaf has nbytes.*of type str.*pass weight="):
        parallel_tree_map(pytest.fail, ["a.npy"], max_bytes=10)
    assert parallel_tree_map(pytest.fail, [], max_bytes=10) == []


@pytest.mark.parametrize("bad", [-1, float("nan"), float("inf"), "3", [None]])
def test_a_bad_weight_names_its_leaf(bad):
    with pytest.raises((TypeError, ValueError), match="a leaf's weight must be") as caught:
        parallel_tree_map(pytest.fail, {"a": 1, "b": 2}, weight={1: 1, 2: bad}.get)
    assert "['b']" in caught.value.__notes__[0]


@pytest.mark.parametrize("method", ["map", "submit"])
def test_running_leaves_stay_within_the_budget(method):
    load, sizes = Gauge(), random.Random(0).choices(range(1, 60), k=1000)

    def work(box):
        load.add(box.nbytes)
        time.sleep(0)
        load.add(-box.nbytes)
        return box.nbytes

    with TreeExecutor(8, max_bytes=100) as executor:
        result = getattr(executor, method)(work, list(map(Box, sizes)))
    assert (result if method == "map" else result.result()) == sizes
    assert load.peak <= 100


def test_the_whole_budget_is_used():
    assert parallel_tree_map(meeting(3), [10] * 30, workers=8, weight=same, max_bytes=30) == [10] * 30


def test_a_light_leaf_runs_while_a_heavy_one_waits_for_room():
    meet = meeting(2)
    tree = [60, 59, 10]
    assert parallel_tree_map(lambda x: x if x == 59 else meet(x), tree, workers=2, weight=same, max_bytes=70) == tree


@pytest.mark.parametrize("max_bytes", [0, 10])
def test_a_leaf_over_the_budget_runs_alone(max_bytes):
    running = Gauge()

    def work(_):
        running.add(1)
        time.sleep(0)
        running.add(-1)

    parallel_tree_map(work, [Box(50)] * 200, workers=4, max_bytes=max_bytes)
    assert running.peak == 1


def test_threads_come_back_once_a_huge_leaf_has_finished():
    meet, tree = meeting(4), [100, 1, 1, 1, 1]
    assert parallel_tree_map(lambda x: meet(x) if x == 1 else x, tree, workers=4, weight=same, max_bytes=4) == tree


def test_the_budget_is_per_call_so_nested_calls_cannot_starve():
    with TreeExecutor(2, max_bytes=10, weight=lambda _: 10) as executor:
        assert executor.map(lambda x: executor.map(same, [x, x]), [1, 2]) == [[1, 1], [2, 2]]
