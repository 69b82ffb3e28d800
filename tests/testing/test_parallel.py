import contextlib
import contextvars
import itertools
import operator
import sys
import threading

import numpy as np
import pytest

from freetree import Registry, parallel_tree_map
from freetree.testing import check_parallel

TREE = {"a": list(range(8)), "b": (8, 9)}


def test_a_pure_function_passes_and_runs_on_every_worker():
    threads = set()

    def scale(x, y):
        threads.add(threading.get_ident())
        return np.arange(3) * x + y

    check_parallel(scale, TREE, TREE, workers=3)
    assert len(threads) >= 3


def test_a_shared_buffer_is_caught_and_a_lock_mends_it():
    buffer, lock = np.zeros(2), threading.Lock()

    def through_buffer(x):
        buffer[:] = x
        return buffer.copy()

    def locked(x):
        with lock:
            return through_buffer(x)

    with pytest.raises(AssertionError, match=r"not thread-safe: parallel run \d+ differs .*:\n  \['[ab]'\]\[\d\]"):
        check_parallel(through_buffer, TREE, repeats=200)
    check_parallel(locked, TREE)


def test_an_exception_that_only_threads_cause_is_caught():
    cache = {}

    def take(x):
        cache["key"] = None
        del cache["key"]
        return x

    with pytest.raises(AssertionError, match="raised KeyError, and the serial runs did not") as caught:
        check_parallel(take, TREE, repeats=200)
    assert isinstance(caught.value.__cause__, KeyError)


def test_thread_local_state_is_caught():
    local = threading.local()
    local.scale = 2
    with pytest.raises(AssertionError, match="thread-local state that needs context="):
        check_parallel(lambda x: (x + 1) * getattr(local, "scale", 1), TREE)


def test_a_function_that_varies_by_itself_is_not_blamed_on_threads():
    counter = itertools.count()
    with pytest.raises(AssertionError, match="two serial runs of f differ"):
        check_parallel(lambda _: next(counter), TREE)


def test_a_serial_failure_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        check_parallel(lambda x: 1 / x, TREE)


def test_is_leaf_and_registry_are_used():
    check_parallel(len, [(1, 2), (3,)], is_leaf=lambda x: type(x) is tuple, repeats=2)
    check_parallel(repr, [None, None], registry=Registry(none_is_leaf=True), repeats=2)


def test_a_long_function_runs_on_past_the_pauses():
    check_parallel(lambda x: sum(x + i for i in range(50_000)), [1, 2], repeats=1)


def test_a_debuggers_trace_function_is_put_back():
    def trace(*_):
        return None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        check_parallel(abs, TREE, repeats=1)
        assert sys.gettrace() is trace
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize(("tree", "options"), [([1], {}), (TREE, {"workers": 1}), (TREE, {"repeats": 0})])
def test_a_check_that_could_not_fail_is_refused(tree, options):
    with pytest.raises(ValueError, match="at least 2 workers, 2 leaves and 1 repeat"):
        check_parallel(abs, tree, **options)


BUFFER = np.empty(2)


@pytest.mark.parametrize(
    "f",
    [lambda x: np.add(x, 1, out=x), lambda x: np.add(x, 1, out=BUFFER), lambda x: {"y": np.add(x, 1, out=BUFFER)}],
    ids=["argument", "buffer", "nested buffer"],
)
def test_a_result_that_later_calls_overwrite_does_not_pass(f):
    with pytest.raises(AssertionError, match="f overwrote an array that an earlier call had returned"):
        check_parallel(f, [np.zeros(2), np.ones(2)])


def test_swapped_arguments_are_explained():
    with pytest.raises(TypeError, match="the function comes first, then the tree, but got list"):
        check_parallel([1, 2], abs)


@pytest.mark.parametrize("tolerance", [{"rtol": 1e-6}, {"atol": 1e-6}])
def test_a_tolerance_excuses_rounding(tolerance):
    calls = itertools.count()

    def noisy(x):
        return 1 + x + next(calls) * 1e-12

    check_parallel(noisy, TREE, repeats=2, **tolerance)
    with pytest.raises(AssertionError, match="two serial runs of f differ"):
        check_parallel(noisy, TREE, repeats=2)


def weights(rows=6):
    return {"w": np.random.default_rng(0).normal(size=(rows, 5)), "b": np.ones(1)}


def centre_in_place(x):
    x -= x.mean()


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (np.negative, {"split": "elements"}),
        (lambda x: operator.imul(x, 2), {"split": "elements"}),
        (lambda x: (x - x.max(-1, keepdims=True), x > 0), {"split": "rows"}),
        (np.max, {"split": "rows", "combine": max}),
        (lambda x: np.square(x).sum(), {"split": "elements", "combine": operator.add, "rtol": 1e-12}),
    ],
)
def test_what_split_promised_passes_and_the_arguments_are_not_changed(f, options):
    tree = weights()
    check_parallel(f, tree, repeats=2, **options)
    np.testing.assert_equal(tree, weights())


@pytest.mark.parametrize("rows", [6, 30_000])
@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: x - x.mean(), {"split": "elements"}, "blocks give other results"),
        (lambda x: x.cumsum(axis=0), {"split": "rows"}, "blocks give other results"),
        (centre_in_place, {"split": "elements"}, "blocks give other results"),
        (np.mean, {"split": "elements", "combine": operator.add}, "blocks give other results"),
        (np.sum, {"split": "elements"}, "at ['w'] it returned an object of type float64"),
    ],
)
def test_a_broken_promise_is_caught_in_arrays_of_any_size(f, options, message, rows):
    with pytest.raises(AssertionError) as caught:
        check_parallel(f, weights(rows), **options)
    assert str(caught.value).startswith(f"f is not what split={options['split']!r} promised: {message}")
    assert "['w']" in str(caught.value)


def test_a_function_that_needs_the_whole_array_is_caught():
    with pytest.raises(AssertionError, match="promised: blocks raised ValueError"):
        check_parallel(lambda x: x + np.ones(12), np.arange(12), split="elements")


def test_a_race_between_the_blocks_of_one_leaf_is_caught():
    shared = [None]

    def double(x):
        shared[0] = x
        return shared[0] * 2

    with pytest.raises(AssertionError, match="not thread-safe"):
        check_parallel(double, np.arange(12), split="elements")


@pytest.mark.parametrize(
    ("tree", "options", "message"),
    [
        ([1, 2], {"split": "elements"}, "cuts none of these leaves"),
        ([np.arange(9)], {"split": "rows"}, "cuts none of these leaves"),
        ([np.arange(9)], {"split": "columns"}, "split must be"),
        ([np.arange(9)], {"combine": max}, "needs split="),
    ],
)
def test_a_check_of_split_that_could_not_fail_is_refused(tree, options, message):
    with pytest.raises(ValueError, match=message):
        check_parallel(abs, tree, **options)


def test_small_arrays_go_whole_again_after_a_check():
    check_parallel(abs, np.arange(9), split="elements", repeats=1)
    assert parallel_tree_map(len, np.arange(9), split="elements") == 9


LAYOUTS = {
    "one array": lambda n: [np.ones((n, 6))],
    "one axis": lambda n: [np.ones(6 * n)],
    "one row": lambda n: [np.ones((1, 6 * n))],
    "transposed": lambda n: [np.ones((6, n)).T],
    "masked": lambda n: [np.ma.ones((n, 6))],
    "beside a number": lambda n: [np.ones((n, 6)), np.float32(2)],
    "beside a row": lambda n: [np.ones((n, 6)), np.ones(6)],
    "beside a column": lambda n: [np.ones((n, 6)), np.ones((n, 1))],
    "beside a subtree with an array": lambda n: [np.ones((n, 6)), {"a": np.ones(2)}],
    "beside a pair": lambda n: [np.ones((n, 6)), (0, 1)],
    "beside a list as long": lambda n: [np.ones((n, 6)), [0] * n],
}


@pytest.mark.parametrize("split", ["elements", "rows"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_cuts_small_arrays_where_the_executor_cuts_large_ones(layout, split):
    def count(*_):
        calls.append(None)

    calls = []
    parallel_tree_map(count, *LAYOUTS[layout](50_000), split=split)
    with contextlib.nullcontext() if len(calls) > 1 else pytest.raises(ValueError, match="cuts none"):
        check_parallel(count, *LAYOUTS[layout](5), split=split, repeats=1)


def test_the_first_calls_are_on_other_threads():
    names = []
    check_parallel(lambda _: names.append(threading.current_thread().name), list(range(4)), repeats=1)
    assert sorted(names[:4]) == [f"worker-{n}" for n in range(4)]


@pytest.mark.parametrize("fuse", [True, False])
def test_f_itself_is_called_whatever_fuse_is(fuse):
    arguments = []
    check_parallel(lambda x: arguments.append(x) or x * 2, [np.ones(3), np.zeros(3)], repeats=3, fuse=fuse)
    assert list(map(type, arguments)) == [np.ndarray] * 10
    with pytest.raises(TypeError, match="fuse must be True or False"):
        check_parallel(abs, TREE, fuse="no")


def test_calls_that_the_executor_runs_in_order_are_no_race():
    def through_scratch(x, scratch):
        scratch[:] = x
        return scratch.sum()

    def through_globals(x, _):
        return through_scratch(x, first)

    first, second = np.zeros(4), np.zeros(4)
    trees = list(range(8)), [first, first[:2], second, second[::-1]] * 2
    check_parallel(through_scratch, *trees)
    with pytest.raises(AssertionError, match="not thread-safe"):
        check_parallel(through_globals, *trees, seed=1)


def test_the_callers_context_variables_and_errstate_reach_f():
    scale = contextvars.ContextVar("scale")
    scale.set(2)
    with np.errstate(divide="ignore"):
        check_parallel(lambda x: scale.get() / np.float64(x), TREE, repeats=2)


def test_a_combine_that_works_in_place_passes_and_one_with_a_race_does_not():
    def add(a, b):
        shared[0] = a
        return shared[0] + b

    shared, tree = [None], [np.arange(9) * n for n in range(1, 5)]
    check_parallel(np.ndarray.tolist, tree, split="elements", combine=operator.iadd, repeats=3)
    with pytest.raises(AssertionError, match="not thread-safe"):
        check_parallel(lambda x: x.sum(), tree, split="elements", combine=add, seed=1)
