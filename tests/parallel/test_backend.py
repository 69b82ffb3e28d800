import asyncio
import concurrent.futures
import contextlib
import multiprocessing
import operator
import os
import threading
import traceback
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from functools import partial
from itertools import count, islice, repeat
from queue import SimpleQueue

import numpy as np
import pytest

from freetree import TreeExecutor, keystr, tree_leaves
from tests.parallel import remote
from tests.parallel.support import PATIENCE, Box, run_script, wait_for
from tests.support import same


def process_pool():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


@contextlib.contextmanager
def dask_cluster():
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Even with no dashboard, the scheduler serves health checks, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        # By default the cluster gives up on a killed worker after 15 seconds, and its tasks then wait for ever.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}),  # workers need not import Dask
        LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster, timeout=PATIENCE) as client,
    ):
        yield client.get_executor()


class Counted(Executor):
    """Notes the most tasks that a backend has had at once."""

    def __init__(self, backend):
        self.backend, self.futures, self.peak, self.lock = backend, [], 0, threading.Lock()

    def submit(self, task):
        with self.lock:
            self.futures = [future for future in self.futures if not future.done()] + [self.backend.submit(task)]
            self.peak = max(self.peak, len(self.futures))
            return self.futures[-1]


@pytest.fixture(scope="module", params=[process_pool, dask_cluster])
def backend(request):
    with request.param() as made:
        yield made


@pytest.fixture
def executor(backend):
    with TreeExecutor(2, backend=backend) as made:
        yield made


def test_every_kind_of_call_works_on_a_backend(executor):
    tree = {"b": list(range(1, 50)), "a": (-1, None)}
    expected = {"b": [1 / x for x in range(1, 50)], "a": (-1, None)}
    assert executor.map(remote.invert, tree) == expected
    assert executor.submit(remote.invert, tree).result() == expected
    assert asyncio.run(executor.map_async(remote.invert, tree)) == expected
    assert {keystr(p): x for p, x in executor.as_completed(remote.invert, tree)}["['b'][3]"] == 1 / 4
    assert executor.reduce("({}{})".format, list("abcde")) == "((ab)(c(de)))"
    assert executor.map("{0[0].idx}{1}".format, ["a", "b"], with_path=True) == ["0a", "1b"]
    assert executor.map(operator.sub, [5, 7], [1, 2]) == [4, 5]
    assert executor.map(remote.invert, []) == []
    assert os.getpid() not in executor.map(remote.process_id, [0] * 9)


def test_what_f_writes_to_an_array_reaches_the_caller(executor):
    tied, square, masked = np.ones(3), np.ones((2, 2)), np.ma.array([1, 1], mask=[0, 1])
    tree = [tied, tied, square[:, 0], square.T, masked, *(np.ones(1) for _ in range(30))]
    assert executor.map(remote.double, tree) == [None] * 35
    assert (tied.tolist(), square.tolist(), masked.tolist()) == ([4] * 3, [[4, 2], [4, 2]], [2, None])
    assert np.array_equal(tree[5:], [[2]] * 30)
    assert all(map(operator.is_, executor.map(remote.double_and_return, tree), tree))
    assert list(executor.imap(remote.double, [tied])) == [None]
    assert tied.tolist() == [32] * 3


def test_so_does_what_it_writes_in_a_subtree_or_before_it_fails(executor):
    params, states = [np.ones(2), np.zeros(2)], [{"m": np.zeros(2)}, {"m": np.zeros(2)}]
    with pytest.raises(ExceptionGroup) as caught:
        executor.map(remote.step, params, states, errors="collect")
    (p, state), failure = caught.value.partial
    assert (p is params[0], state["m"] is states[0]["m"], type(failure)) == (True, True, ArithmeticError)
    assert np.array_equal([*params, *tree_leaves(states)], [[0, 0], [-1, -1], [1, 1], [1, 1]])


def test_a_write_that_cannot_be_brought_back_is_refused_and_changes_nothing(executor):
    array = np.ones((2, 2))
    for job, reason in [
        ((remote.add_second, {"w": array}, {"w": array.T}), "overlaps another of its arguments"),
        ((remote.grow, {"w": array}), "changed the shape|does not own its data"),
        ((remote.double, {"w": np.broadcast_to(array, (3, 2, 2))}), "read-only"),
    ]:
        with pytest.raises(ValueError, match=reason) as caught:
            executor.map(*job)
        assert caught.value.__notes__ == ["while mapping the leaf at ['w']"]
    assert array.tolist() == [[1, 1], [1, 1]]


def test_a_deep_trees_paths_travel(executor):
    chain = []
    for _ in range(150):
        chain = [0, chain]
    assert tree_leaves(executor.map(remote.depth, chain, with_path=True)) == list(range(1, 151))


def test_equal_leaves_each_get_their_own_call(executor, tmp_path):
    executor.map(remote.log_call, [str(tmp_path)] * 16)
    assert len(list(tmp_path.iterdir())) == 16


def test_a_remote_failure_names_its_leaf_and_shows_its_traceback(executor):
    with pytest.raises(ZeroDivisionError) as caught:
        executor.map(remote.invert, {"enc": [1] * 37 + [0] + [1] * 20})
    [note] = caught.value.__notes__
    assert "['enc'][37]" in note
    assert "in invert" in "".join(traceback.format_exception(caught.value))


def test_remote_failures_are_collected(executor):
    seen = []
    with pytest.raises(ExceptionGroup) as caught:
        seen.extend(x for _, x in executor.as_completed(remote.invert, [0, 2] * 20, errors="collect"))
    assert seen == caught.value.partial[1::2] == [0.5] * 20
    assert list(map(keystr, caught.value.failures)) == [f"[{i}]" for i in range(0, 40, 2)]


def test_an_exception_that_cannot_travel_is_described_and_breaks_nothing(executor):
    with pytest.raises(RuntimeError, match=r"cannot be pickled: .*Awkward: 404 gone") as caught:
        executor.map(remote.raise_awkward, {"a": 0})
    assert "['a']" in caught.value.__notes__[0]
    assert executor.map(remote.invert, [2]) == [0.5]


def test_an_exception_that_only_cloudpickle_can_send_costs_no_other_leaf_its_result(executor):
    with pytest.raises(ExceptionGroup) as caught:
        executor.map(remote.raise_with_a_lambda, list(range(40)), errors="collect")
    [error] = caught.value.exceptions
    assert "ValueError" in repr(error)
    assert caught.value.partial == [0, 1, 2, error, *range(4, 40)]


def test_one_exception_raised_by_many_leaves_travels_once_a_batch_with_one_traceback(executor):
    with pytest.raises(ExceptionGroup) as caught:
        executor.map(remote.raise_shared, [0] * 400, errors="collect")
    assert len(caught.value.failures) == 400
    assert [str(error.__cause__).count("in raise_shared") for error in caught.value.exceptions] == [1] * 8


def test_a_leaf_that_cannot_travel_is_named(executor):
    with pytest.raises(RuntimeError, match="the backend could not run this leaf") as caught:
        executor.map(bool, {"a": 1, "b": threading.Lock()})
    assert "['b']" in caught.value.__notes__[0]


def test_the_context_hook_and_progress_work_on_a_backend(backend):
    reports = []
    with TreeExecutor(2, backend=backend, context=remote.mode) as executor:
        assert executor.map(remote.in_mode, [0] * 50, progress=lambda *c: reports.append(c)) == [True] * 50
    assert reports == sorted(set(reports))
    assert reports[-1] == (50, 50)


@pytest.mark.parametrize("errors", ["raise", "collect"])
@pytest.mark.parametrize("context", [remote.refuse_to_enter, remote.refuse_to_leave])
@pytest.mark.parametrize("way", ["map", "imap"])
def test_a_context_that_fails_on_a_backend_raises_its_own_error(backend, way, context, errors):
    with TreeExecutor(2, backend=backend, context=context) as executor, pytest.raises(PermissionError) as caught:
        list(getattr(executor, way)(remote.invert, [1] * 20, errors=errors))
    assert context.__name__ in str(caught.value.__cause__)


def test_a_stream_runs_on_a_backend_with_a_bounded_number_of_tasks_in_flight(backend):
    counted = Counted(backend)
    with TreeExecutor(3, backend=counted, context=remote.mode) as executor:
        assert list(islice(executor.imap(operator.sub, count(), repeat(1)), 25)) == list(range(-1, 24))
        assert list(executor.imap(remote.in_mode, [0, 0], ordered=False)) == [True, True]
        assert os.getpid() not in executor.imap(remote.process_id, [0, 0])
    assert 2 <= counted.peak <= 3


def test_a_streams_remote_failures_come_at_their_place(executor):
    results = []
    with pytest.raises(ZeroDivisionError) as caught:
        results.extend(executor.imap(remote.invert, [1, 2, 0, 4]))
    assert (results, caught.value.__notes__) == ([1, 0.5], ["while mapping the item at index 2"])
    assert "in invert" in str(caught.value.__cause__)
    with pytest.raises(ExceptionGroup) as caught:
        results.extend(executor.imap(remote.invert, [0, threading.Lock(), 4], errors="collect"))
    assert results[2:] == [0.25]
    assert [type(error) for error in caught.value.exceptions] == [ZeroDivisionError, RuntimeError]


@pytest.mark.parametrize("errors", ["raise", "collect"])
def test_a_process_pool_loses_a_worker_under_an_endless_stream(tmp_path, errors):
    results = []
    with (
        process_pool() as pool,
        TreeExecutor(2, backend=pool) as executor,
        pytest.raises(RuntimeError, match="the backend could not run an item: BrokenProcessPool") as caught,
    ):
        results.extend(executor.imap(partial(remote.die_once, tmp_path / "died"), count(), errors=errors))
    assert results == list(range(len(results)))
    assert caught.value.__notes__ == [f"while mapping the item at index {len(results)}"]


def test_a_killed_process_breaks_a_process_pool_with_a_clear_error(tmp_path):
    with (
        process_pool() as pool,
        TreeExecutor(2, backend=pool) as executor,
        pytest.raises(RuntimeError, match="the backend could not run the batch of 5 leaves") as caught,
    ):
        executor.map(partial(remote.die_once, tmp_path / "died"), list(range(40)))
    assert isinstance(caught.value.__cause__, BrokenExecutor)
    assert len(caught.value.__notes__) == 1


def test_dask_completes_the_result_after_a_process_is_killed(tmp_path):
    with dask_cluster() as cluster, TreeExecutor(2, backend=cluster) as executor:
        assert executor.map(partial(remote.die_once, tmp_path / "died"), list(range(40))) == list(range(40))
        assert list(executor.imap(partial(remote.die_once, tmp_path / "again"), range(25))) == list(range(25))
    assert (tmp_path / "died").exists()
    assert (tmp_path / "again").exists()


def test_a_forking_process_pool_forks_from_the_callers_thread_before_any_worker_starts():
    script = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        os.register_at_fork(before=lambda: seen.add((on_main(), threading.active_count())))
        for way in "map", "imap", "reduce":
            seen = set()
            with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
                with TreeExecutor(backend=pool) as executor:
                    list(getattr(executor, way)(max, ["ab", "cd"]))
            print(seen)
    """
    assert run_script(script).splitlines() == ["{(True, 1)}"] * 3


def test_dask_returns_an_exception_whose_class_it_sent_by_value():
    class Local(Exception):
        pass

    def fail(_):
        raise Local

    with dask_cluster() as cluster, TreeExecutor(2, backend=cluster) as executor, pytest.raises(Local):
        executor.map(fail, [0])


class Manual(Executor):
    """A backend whose tasks the test runs."""

    def __init__(self):
        self.tasks = SimpleQueue()

    def submit(self, task):
        future = Future()
        self.tasks.put((future, task))
        return future

    def take(self):
        return self.tasks.get(timeout=PATIENCE)


@pytest.mark.parametrize(("max_bytes", "batches"), [(None, 12), (300, 60)])
def test_leaves_go_in_batches_with_a_bounded_number_and_weight_in_flight(max_bytes, batches):
    backend = Manual()
    with TreeExecutor(3, backend=backend, max_bytes=max_bytes) as executor:
        job = executor.submit(bool, [Box(10)] * 600)
        for _ in range(batches // 3):
            in_flight = [backend.take() for _ in range(3)]
            assert backend.tasks.empty()
            for future, task in in_flight:
                results = task()
                assert len(results) == 600 // batches
                future.set_result(results)
    assert job.result() == [True] * 600


def test_stopping_cancels_queued_batches_and_waits_for_running_ones():
    backend, cancelled = Manual(), threading.Event()
    with TreeExecutor(2, backend=backend) as executor:
        job = executor.submit(same, list(range(80)))
        (running, task), (queued, _) = backend.take(), backend.take()
        running.set_running_or_notify_cancel()
        queued.add_done_callback(lambda _: cancelled.set())
        job.cancel()
        wait_for(cancelled)
        with pytest.raises(TimeoutError):
            job.result(0.05)
        running.set_result(task())
        with pytest.raises(CancelledError):
            job.result()
    assert backend.tasks.empty()


def test_a_timeout_ends_a_job_whose_backend_never_answers():
    with TreeExecutor(2, backend=Manual()) as executor, pytest.raises(TimeoutError):
        executor.map(same, [1, 2, 3], timeout=0.01)


def test_a_batch_that_the_backend_cancels_is_a_failure():
    backend = Manual()
    with TreeExecutor(1, backend=backend) as executor:
        job = executor.submit(same, [1])
        backend.take()[0].cancel()
        assert "could not run this leaf: CancelledError" in str(job.exception())


@pytest.mark.parametrize("backend", ["dask", ProcessPoolExecutor])
def test_a_backend_must_be_an_executor(backend):
    with pytest.raises(TypeError, match=r"backend must be an instance of concurrent\.futures\.Executor"):
        TreeExecutor(backend=backend)


@pytest.mark.skipif(not hasattr(concurrent.futures, "InterpreterPoolExecutor"), reason="new in Python 3.14")
def test_subinterpreters_are_refused_as_a_backend():
    with concurrent.futures.InterpreterPoolExecutor() as pool, pytest.raises(TypeError, match="support subinterp"):
        TreeExecutor(backend=pool)
