import asyncio
import contextlib
import functools
import os
import sys
import threading
import types
from collections import OrderedDict, namedtuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import (
    Registry,
    StructureError,
    TreeExecutor,
    keystr,
    parallel_tree_map,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
)
from freetree.parallel._cpus import cgroup_quota
from tests.parallel.support import PATIENCE, Box, meeting, run_script, wait_for
from tests.support import same

pytestmark = pytest.mark.native

Point = namedtuple("Point", "x y")

trees = st.recursive(
    st.integers() | st.none(),
    lambda children: (
        st.lists(children)
        | st.dictionaries(st.text(max_size=2), children)
        | st.dictionaries(st.integers(), children).map(OrderedDict)
        | st.builds(Point, children, children)
    ),
)


@given(trees, st.integers(1, 5), st.booleans(), st.sampled_from([None, abs]))
def test_the_result_equals_tree_maps(tree, workers, dedupe, weight):
    weigh = weight and (lambda leaf: weight(leaf) % 7)
    result = parallel_tree_map(complex, tree, tree, workers=workers, dedupe=dedupe, weight=weigh)
    assert repr(result) == repr(tree_map(complex, tree, tree))


@pytest.mark.parametrize("workers", [1, 2, 3, 16])
@pytest.mark.parametrize("count", [0, 1, 2, 17, 20_000])
def test_f_runs_exactly_once_per_leaf(workers, count):
    calls = []
    parallel_tree_map(calls.append, list(range(count)), workers=workers)
    assert sorted(calls) == list(range(count))


@pytest.mark.parametrize("workers", [2, 3, 32])
def test_as_many_leaves_as_workers_run_at_once(workers):
    with TreeExecutor(workers) as executor:
        for _ in range(20):
            assert executor.map(meeting(workers), list(range(workers))) == list(range(workers))


def test_workers_counts_the_caller():
    meet = meeting(3)
    threads = parallel_tree_map(lambda _: meet(threading.get_ident()), [0] * 30, workers=3)
    assert len(set(threads)) == 3
    assert threading.get_ident() in threads


def test_workers_defaults_to_the_usable_cpus():
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cpus = min(cpus, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup") or cpus)
    meet = meeting(cpus)
    assert len(set(parallel_tree_map(lambda _: meet(threading.get_ident()), [0] * 4 * cpus))) == cpus


def test_one_worker_runs_in_order_on_the_calling_thread():
    calls = []
    parallel_tree_map(lambda x: calls.append((x, threading.get_ident())), list(range(50)), workers=1)
    assert calls == [(x, threading.get_ident()) for x in range(50)]


@pytest.mark.parametrize("slow", [0, 500, 999])
def test_a_slow_leaf_holds_up_no_other(slow):
    done, others_done = [], threading.Event()

    def work(leaf):
        if leaf == slow:
            return wait_for(others_done)
        done.append(leaf)
        if len(done) == 999:
            others_done.set()

    parallel_tree_map(work, list(range(1000)), workers=2)
    assert len(done) == 999


def test_the_pool_keeps_its_threads_between_calls(executor):
    meet = meeting(2)
    first, second = (set(executor.map(lambda _: meet(threading.current_thread()), [0, 0])) for _ in range(2))
    assert first == second


def test_nested_maps_neither_deadlock_nor_multiply_threads():
    threads = set()

    def descend(depth):
        threads.add(threading.get_ident())
        return sum(executor.map(descend, [depth - 1] * 4)) if depth else 1

    with TreeExecutor(3) as executor:
        assert descend(6) == 4**6
    assert len(threads) <= 3


def test_a_waiting_caller_runs_no_other_job(executor):
    release, meet, strangers = threading.Event(), meeting(2), []
    caller = threading.get_ident()

    def work(_):
        meet(None)
        if threading.get_ident() != caller:
            other = executor.submit(lambda _: strangers.append(threading.get_ident()), [0] * 100)
            other.add_done_callback(lambda _: release.set())
            wait_for(release)

    executor.map(work, [0, 0])
    assert len(strangers) == 100
    assert caller not in strangers


def test_many_threads_share_one_executor(executor):
    start, wrong, finished = threading.Barrier(8), [], []

    def use(me):
        start.wait(PATIENCE)
        for size in range(60):
            tree = {"a": [me] * size, "b": size}
            streamed = sorted(value for _, value in executor.as_completed(same, tree))
            results = executor.map(same, tree), executor.submit(same, tree).result(), streamed
            if results != (tree, tree, sorted([me] * size + [size])):
                wrong.append(results)
        finished.append(me)

    threads = [threading.Thread(target=use, args=(me,)) for me in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert (wrong, len(finished)) == ([], 8)


def test_a_blocking_map_works_inside_a_running_event_loop():
    async def main():
        return parallel_tree_map(meeting(2), {"a": 1, "b": 2}, workers=2)

    assert asyncio.run(main()) == {"a": 1, "b": 2}


def test_with_path_passes_the_path_first():
    result = parallel_tree_map(lambda p, x, y: (keystr(p), x + y), {"a": [1]}, {"a": [2]}, with_path=True)
    assert result == {"a": [("['a'][0]", 3)]}


def test_is_leaf_registry_and_strict_reach_the_walker():
    assert parallel_tree_map(len, {"a": [1, 2]}, is_leaf=lambda x: isinstance(x, list)) == {"a": 2}
    assert parallel_tree_map(repr, [None], registry=Registry(none_is_leaf=True)) == ["None"]
    assert parallel_tree_map(lambda x, y: y, [1], [[2]]) == [[2]]
    with pytest.raises(StructureError):
        parallel_tree_map(pytest.fail, [1], [[2]], strict=True)


def test_tied_weights_share_one_call_and_one_result():
    tied, other, calls = Box(), Box(), []
    tree = {"embed": tied, "head": tied, "norm": other}
    result = parallel_tree_map(lambda x: calls.append(x) or Box(), tree, dedupe=True)
    assert len(calls) == 2
    assert result["embed"] is result["head"] is not result["norm"]


def test_dedupe_needs_the_same_object_in_every_tree():
    tied, calls = Box(), []
    parallel_tree_map(lambda x, y: calls.append(y), [tied] * 3, [1, 1.0, 1], dedupe=True, workers=1)
    assert repr(calls) == "[1, 1.0]"


def test_a_job_with_a_jax_tracer_stays_on_the_calling_thread(monkeypatch, executor):
    class Tracer:
        pass

    class JitTracer(Tracer):
        pass

    def this_thread(*_):
        return threading.get_ident()

    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(core=types.SimpleNamespace(Tracer=Tracer)))
    plain, traced = [0] * 2000, [0] * 1999 + [JitTracer()]
    here = {threading.get_ident()}
    assert set(executor.map(this_thread, plain, traced)) == here
    assert set(executor.submit(this_thread, traced).result()) == here
    assert set(asyncio.run(executor.map_async(this_thread, traced))) == here
    assert {result for _, result in executor.as_completed(this_thread, traced)} == here
    assert {executor.reduce(this_thread, traced)} == here
    executor.close()
    assert not executor._threads


def test_the_first_map_imports_nothing_heavy():
    script = """
        parallel_tree_map(abs, [1, 2])
        print(*sorted({"asyncio", "concurrent.futures", "tqdm", "numpy", "jax"} & set(sys.modules)))
    """
    assert run_script(script) == ""


async def fetch(leaf):
    pass


class Fetcher:
    async def __call__(self, leaf):
        pass


@pytest.mark.parametrize("f", [fetch, functools.partial(fetch), Fetcher(), Fetcher().__call__])
def test_an_async_leaf_function_is_refused(f):
    with pytest.raises(TypeError, match="f is an async function"):
        parallel_tree_map(f, [1])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"workers": 0}, ValueError, "workers must be from 1 to 32768, not 0"),
        ({"workers": 10**30}, ValueError, "workers must be from 1 to 32768"),
        ({"workers": 2.0}, TypeError, "workers must be an integer or None, not float"),
        ({"workers": True}, TypeError, "workers must be an integer or None, not bool"),
        ({"max_bytes": -1}, ValueError, "max_bytes must be zero or more, not -1"),
        ({"max_bytes": "1GB"}, TypeError, "max_bytes must be a number, not str"),
        ({"timeout": -1}, ValueError, "timeout must be zero or more, not -1"),
        ({"timeout": float("nan")}, ValueError, "timeout must be zero or more, not nan"),
        ({"weight": 3}, TypeError, "weight must be callable, not int"),
        ({"progress": "yes"}, TypeError, "progress must be callable, not str"),
        ({"progress": fetch}, TypeError, "progress is an async function"),
        ({"errors": "ignore"}, ValueError, "errors must be 'raise' or 'collect', not 'ignore'"),
        ({"context": threading.Lock()}, TypeError, "write context=lambda"),
        ({"context": contextlib.contextmanager(lambda: (yield))()}, TypeError, "write context=lambda"),
        ({"context": int}, TypeError, "context must return a context manager, but it returned a int"),
        ({"backend": None}, TypeError, r"write TreeExecutor\(backend=...\)"),
        ({"worker": 2}, TypeError, "unknown option 'worker'"),
    ],
)
def test_a_bad_argument_is_refused_before_any_leaf_runs(arguments, kind, message):
    calls = []
    with pytest.raises(kind, match=message):
        parallel_tree_map(calls.append, [1, 2], **arguments)
    assert calls == []


@pytest.mark.parametrize("method", ["map", "submit", "map_async", "as_completed", "reduce"])
def test_a_closed_executor_is_refused(method):
    with TreeExecutor() as executor:
        pass
    with pytest.raises(RuntimeError, match="this TreeExecutor is closed"):
        getattr(executor, method)(pytest.fail, [1, 2])


@pytest.mark.parametrize("options", [{}, {"where": int}, {"where": "**"}, {"dedupe": True}])
def test_a_deep_trees_paths_reach_f_and_weight_as_tuples(options):
    chain = []
    for depth in range(300):
        chain = [depth, chain]
    weighed = []
    got = parallel_tree_map(
        lambda path, _: Box(path), chain, with_path=True, weight=lambda path, _: weighed.append(path) or 1, **options
    )
    assert [box.nbytes for box in tree_leaves(got)] == weighed == [path for path, _ in tree_leaves_with_path(chain)]
