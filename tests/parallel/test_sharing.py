"""Calls whose arguments share writable memory run in leaf order, and all others beside them."""

import asyncio
import operator
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from freetree import (
    LeafErrors,
    Registry,
    TreeExecutor,
    async_tree_map,
    default_registry,
    explain_map,
    parallel_tree_map,
    tree_map,
)
from freetree.parallel import _sharing
from freetree.parallel._sharing import find_order
from tests.parallel.support import Gauge, meeting, wait_for, wait_until_stopped

pytestmark = pytest.mark.native


def awaited(*columns, written=None, registry=None):
    order = find_order(list(map(list, columns)), registry, written)
    return None if order is None else order.awaited.tolist()


def read_only(array):
    view = array[...]
    view.flags.writeable = False
    return view


def update(view, number):
    """Two of these give another result in the other order, and lose an update if they run together."""
    tripled = view * 3
    time.sleep(0.002)
    view[...] = tripled + number


def tangle():
    square = np.ones((6, 6))
    return [square[:4], np.ones(9), square[2:], square, square.T, square[:, 1], square[:, 2], square[::-1, ::2]]


def on_a_thread_backend(f, *trees):
    with ThreadPoolExecutor(3) as pool, TreeExecutor(3, backend=pool) as executor:
        executor.map(f, *trees)


def as_coroutines(f, *trees, **options):
    asyncio.run(async_tree_map(partial(asyncio.to_thread, f), *trees, **options))


WAYS = {
    "map": lambda executor, *job: executor.map(*job),
    "progress": lambda executor, *job: executor.map(*job, progress=max),
    "submit": lambda executor, *job: executor.submit(*job).result(),
    "map_async": lambda executor, *job: asyncio.run(executor.map_async(*job)),
    "as_completed": lambda executor, *job: list(executor.as_completed(*job)),
    "with_path": lambda executor, f, *trees: executor.map(lambda _, *row: f(*row), *trees, with_path=True),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
@pytest.mark.parametrize(("workers", "max_bytes"), [(3, None), (3, 300), (1, 10_000)])
def test_every_map_leaves_shared_memory_as_tree_map_does(way, workers, max_bytes):
    leaves, expected, numbers = tangle(), tangle(), list(range(8))
    tree_map(update, expected, numbers)
    with TreeExecutor(workers, max_bytes=max_bytes) as executor:
        way(executor, update, leaves, numbers)
    assert all(map(np.array_equal, leaves, expected))


@pytest.mark.parametrize("way", [on_a_thread_backend, as_coroutines, partial(as_coroutines, max_bytes=300)])
def test_so_do_backends_and_coroutines(way):
    leaves, expected, numbers = tangle() * 3, tangle() * 3, list(range(24))
    tree_map(update, expected, numbers)
    way(update, leaves, numbers)
    assert all(map(np.array_equal, leaves, expected))


@pytest.mark.parametrize("split", [None, "elements", "rows"])
def test_tied_weights_get_both_updates(split):
    def step(p):
        p *= 0.5
        p += 1

    w = np.ones((1000, 1000), "f4")
    parallel_tree_map(step, {"embed": w, "head": w}, split=split, workers=4)
    assert w.min() == w.max() == 1.75


def test_each_of_two_tied_leaves_is_still_shared_between_threads():
    w, meet = np.zeros(1 << 18), meeting(2)
    parallel_tree_map(lambda x, n: meet(update(x, n)), [w, w], [1, 2], split="elements", workers=2)
    assert w.min() == w.max() == 5


def test_calls_that_wait_hold_no_thread_and_hold_up_no_other_chain():
    a, b, others_done = np.ones(1), np.ones(1), threading.Event()
    steps = [partial(wait_for, others_done), int, int, int, int, int, others_done.set]
    parallel_tree_map(lambda _, step: step(), [a, a, a, np.ones(1), b, b, b], steps, workers=2)


def test_disjoint_parts_of_an_earlier_leaf_run_beside_each_other():
    square, meet = np.ones((4, 4)), meeting(2)
    parallel_tree_map(lambda x: x is square or meet(x), [square, square[:, :2], square[:, 2:], square], workers=2)


def test_calls_that_have_waited_keep_to_the_budget():
    square, gauge = np.ones((12, 12)), Gauge()

    def work(view):
        gauge.add(view.nbytes)
        time.sleep(0.002)
        gauge.add(-view.nbytes)

    parallel_tree_map(work, [square[0], *square.T], workers=6, max_bytes=200)
    assert gauge.peak <= 200


def test_after_a_failure_the_calls_that_wait_for_it_never_start_unless_errors_are_collected():
    w, ran = np.ones(1), []

    def f(_, n):
        ran.append(n)
        return 1 / n

    with pytest.raises(ZeroDivisionError):
        parallel_tree_map(f, [w] * 4, [1, 0, 2, 4], workers=3)
    assert ran == [1, 0]
    with pytest.raises(LeafErrors) as caught:
        parallel_tree_map(f, [w] * 4, [1, 0, 2, 4], workers=3, errors="collect")
    assert caught.value.partial[2:] == [0.5, 0.25]


def test_a_timeout_ends_a_map_whose_calls_wait():
    with pytest.raises(TimeoutError) as caught:
        parallel_tree_map(lambda _: wait_until_stopped(), [np.ones(1)] * 3, timeout=0.2, errors="collect", workers=3)
    assert [type(result) for result in caught.value.partial[1:]] == [TimeoutError] * 2


def test_a_reduction_in_place_over_ties_does_not_depend_on_the_workers():
    def total(workers):
        with TreeExecutor(workers) as executor:
            return executor.reduce(operator.iadd, list(np.arange(5.0)[:, None]) * 30).item()

    def halves(leaves):
        middle = len(leaves) // 2
        return operator.iadd(halves(leaves[:middle]), halves(leaves[middle:])) if middle else leaves[0]

    assert total(1) == total(4) == halves(list(np.arange(5.0)[:, None]) * 30).item()


BUFFER = np.zeros((5, 6, 7), "i2")
slices = st.builds(
    slice, st.none() | st.integers(0, 6), st.none() | st.integers(0, 7), st.sampled_from([1, 1, 2, 3, -1, -2])
)


@st.composite
def views(draw):
    shaped = BUFFER.reshape(draw(st.sampled_from([(5, 6, 7), (5, 6, 7), (30, 7), (14, 15), (210,)])))
    shaped = shaped.view(draw(st.sampled_from(["i2", "u1"])))
    view = shaped[(*(draw(slices | st.integers(0, 4)) for _ in shaped.shape), ...)]
    view = view.transpose(draw(st.permutations(range(view.ndim))))
    return draw(st.sampled_from([view, view, read_only(view), np.broadcast_to(view, (2, *view.shape))]))


@given(st.lists(st.tuples(views(), views()), max_size=9), st.tuples(st.booleans(), st.booleans()))
def test_exactly_the_calls_that_may_write_to_a_common_byte_are_ordered(calls, written):
    def conflict(first, second):
        return any(
            np.shares_memory(a, b) and ((a.flags.writeable and in_a) or (b.flags.writeable and in_b))
            for a, in_a in zip(calls[first], written, strict=True)
            for b, in_b in zip(calls[second], written, strict=True)
        )

    pairs = [pair for pair in combinations(range(len(calls)), 2) if conflict(*pair)]
    order = find_order([[call[column] for call in calls] for column in range(2)], None, written)
    assert (order is None) == (not pairs)
    for first, second in pairs:
        assert set(range(order.stages[first], order.stages[second] + 1)) <= set(order.stages)
        assert 0 < order.stages[first] < order.stages[second]
    for call, (stage, earlier) in enumerate(zip(*order or (), strict=True)):
        assert (stage != 0) == any(call in pair for pair in pairs)
        assert (earlier, call) in pairs if earlier >= 0 else stage - 1 not in order.stages


N = 3000
SQUARE = np.empty((N, N), "u1")
CUBE = SQUARE.reshape(1000, 90, 100)


@pytest.mark.parametrize(
    ("make", "stages"),
    [
        (lambda: list(SQUARE.T), 0),
        (lambda: list(SQUARE[::-1]), 0),
        (lambda: [SQUARE.ravel()[i::N] for i in range(N)], 0),
        (lambda: [SQUARE[i : i + 30, j : j + 30] for i in range(0, N, 30) for j in range(0, N, 30)], 0),
        (lambda: [CUBE[::2, i, j] for i in range(90) for j in range(100)], 0),
        (lambda: [CUBE[:, i, :50] for i in range(90)] + [CUBE[:, :, j] for j in range(50, 100)], 0),
        (lambda: [SQUARE, *SQUARE.T, SQUARE.T], 3),
        (lambda: [*SQUARE, *SQUARE.T] * 5, 10),
        (lambda: [SQUARE] * 100_000, 100_000),
        (lambda: [SQUARE.ravel()[: i + 1] for i in range(50_000)], 50_000),
        (lambda: list(sliding_window_view(SQUARE.ravel()[:60_000], 10_001, writeable=True)), 50_000),
    ],
)
def test_thousands_of_views_of_one_buffer_get_the_fewest_stages(make, stages):
    order = find_order([make()], None)
    assert len(set(order.stages if order else ())) == stages


def test_a_layout_that_no_memory_could_hold_is_taken_to_overlap_everything():
    assert awaited([np.ones(1), as_strided(np.ones(1), (3, 3), (2**62, -(2**62)))]) == [-1, 0]


def test_arrays_that_are_only_read_wait_for_writers_alone():
    w = np.ones(4)
    assert awaited([read_only(w)] * 3) is awaited([1, 2], [w, w], written=(True, False)) is None
    assert awaited([w, read_only(w), read_only(w)]) == [-1, 0, 0]
    assert awaited([1, w], [w, 1], written=(True, False)) == [-1, 0]


def test_memory_is_found_whoever_owns_it(tmp_path):
    raw, mapped = bytearray(8), np.memmap(tmp_path / "file", "u1", "w+", shape=8)
    records, masked = np.zeros(3, "f4,f4"), np.ma.ones(3)
    for first, second, apart in [
        (np.frombuffer(raw, "u1")[:4], np.frombuffer(raw, "u4")[:1], np.frombuffer(raw, "u4")[1:]),
        (mapped[:4], np.asarray(mapped)[3:4], mapped[4:]),
        (records["f0"], records[:1]["f0"].view(np.recarray), records["f1"]),
        (masked, masked.data, masked[:0]),
    ]:
        assert awaited([first, apart, second]) == [-1, -1, 0]


def test_a_numpy_whose_arrays_cannot_be_read_in_place_is_asked(monkeypatch):
    monkeypatch.setattr(_sharing._native, "learn_ndarray", lambda _: False)
    square = np.ones((3, 3)).view(np.recarray)
    assert awaited([square[:, 0], square[:, 1], square[:0], square[::-1, 0]]) == [-1, -1, -1, 0]


@dataclass
class Moments:
    mean: object


def test_arrays_are_found_in_a_subtree_that_f_gets_whole():
    w, registry, loop = np.ones(2), Registry(default_registry), []
    registry.register(Moments, lambda node: ([node.mean], None), lambda _, children: Moments(*children))
    loop += loop, w
    assert awaited([{"m": w}, (1, 2), (1, w), Moments([w]), loop], registry=registry) == [-1, -1, 0, 2, 3]
    assert awaited([{"m": np.ones(2)}, {"m": np.ones(2)}, *[{"lr": 0.1}] * 2]) is None


def test_a_subtree_is_opened_once_and_may_refuse():
    opened, registry = [], Registry(default_registry)
    registry.register(Moments, lambda node: opened.append(node) or ([np.ones(1) * 1 / node.mean], None), max)
    assert awaited([Moments(n) for n in (1, 2, 3, "text")], registry=registry) is None
    opened.clear()
    assert awaited([Moments(1)] * 3, registry=registry) == [-1, 0, 1]
    assert len(opened) == 1


def test_explain_map_says_which_leaf_another_waits_for():
    w = np.ones(1 << 18)
    tree = ["text", w, w, np.ones(1), w[::2]]
    records = explain_map(print, tree, where=np.ndarray, dedupe=True, split="elements")
    assert [record.reason.partition("; ")[2] for record in records] == [
        *[""] * 4,
        "it waits for [1], which shares its memory",
    ]


def test_looking_for_shared_memory_keeps_no_array(no_collector):
    w = np.ones(2)
    kept = weakref.ref(w)
    parallel_tree_map(lambda *_: 0, [w, w], [{"m": w}, 0], workers=1)
    del w
    assert kept() is None
