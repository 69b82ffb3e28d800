import concurrent.futures
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from freetree import Registry, StructureError, TreeExecutor
from tests.parallel.support import PATIENCE, Box, Straggler, meeting, wait_for, wait_until
from tests.support import same

pytestmark = pytest.mark.native


def test_submit_flattens_before_it_returns(executor):
    release, tree = threading.Event(), [1, 2, 3]
    future = executor.submit(lambda x: wait_for(release) or x, tree)
    tree.clear()
    release.set()
    assert isinstance(future, concurrent.futures.Future)
    assert future.result() == [1, 2, 3]
    with pytest.raises(StructureError):
        executor.submit(max, [1], [1, 2])


@pytest.mark.parametrize("workers", [1, 3])
def test_submit_runs_on_as_many_pool_threads_as_workers(workers):
    meet = meeting(workers)
    with TreeExecutor(workers) as executor:
        threads = set(executor.submit(lambda _: meet(threading.get_ident()), [0] * 6).result())
    assert len(threads) == workers
    assert threading.get_ident() not in threads


def test_an_empty_tree_is_done_at_once(executor):
    assert executor.submit(same, {"a": None}).result(0) == {"a": None}


def test_the_future_holds_the_failure_with_its_note(executor):
    error = executor.submit(int, {"a": "x"}).exception()
    assert isinstance(error, ValueError)
    assert "['a']" in error.__notes__[0]


def test_a_failure_to_rebuild_the_tree_reaches_the_future(executor):
    registry = Registry()
    registry.register(Box, lambda box: ([1], None), lambda *_: 1 / 0)
    assert isinstance(executor.submit(same, Box(), registry=registry).exception(), ZeroDivisionError)


@pytest.mark.parametrize("workers", [1, 2])
def test_result_on_a_pool_thread_cannot_deadlock(workers):
    def descend(depth):
        return sum(executor.submit(descend, [depth - 1] * 3).result()) if depth else 1

    with TreeExecutor(workers) as executor:
        assert descend(4) == 3**4


def test_two_executors_may_wait_for_each_other():
    with TreeExecutor(1) as a, TreeExecutor(1) as b:

        def bounce(depth):
            return (a, b)[depth % 2].submit(bounce, depth - 1).result() if depth else "bottom"

        assert bounce(6) == "bottom"


def test_a_leaf_that_waits_for_its_own_job_gets_an_error(executor):
    own = concurrent.futures.Future()
    own.set_result(executor.submit(lambda _: own.result().result(), [0]))
    with pytest.raises(RuntimeError, match="from one of its own leaves"):
        own.result().result()


def test_result_can_time_out_and_leave_the_job_going(executor):
    release = threading.Event()
    future = executor.submit(lambda x: wait_for(release) or x, [1])
    with pytest.raises(TimeoutError):
        future.result(0.01)
    assert future.running()
    release.set()
    assert future.result() == [1]


@pytest.mark.parametrize("how", ["result", "wait"])
def test_cancelling_stops_new_leaves_and_waiting_outlasts_the_running_ones(executor, how):
    slow = Straggler()
    future = executor.submit(slow, list(range(40)))
    wait_for(slow.started)
    assert future.cancel()
    if how == "wait":
        assert concurrent.futures.wait([future], PATIENCE).done == {future}
    else:
        with pytest.raises(CancelledError):
            future.result()
    assert future.cancelled()
    assert len(slow.begun) == len(slow.ended) <= 2


def test_a_job_in_the_queue_can_be_cancelled_or_time_out_while_the_pool_is_busy():
    busy = Straggler()
    with TreeExecutor(1) as executor:
        blocker = executor.submit(busy, [0])
        wait_for(busy.started)
        cancelled = executor.submit(pytest.fail, ["ran"])
        assert cancelled.cancel()
        assert concurrent.futures.wait([cancelled], PATIENCE).done
        assert isinstance(executor.submit(pytest.fail, ["ran"], timeout=0.01).exception(), TimeoutError)
        blocker.cancel()


def test_cancelling_races_with_finishing_to_one_outcome(executor):
    for _ in range(2000):
        future = executor.submit(same, [1, 2])
        if future.cancel():
            with pytest.raises(CancelledError):
                future.result()
        else:
            assert future.result() == [1, 2]


def test_leaving_with_waits_for_the_jobs_and_ends_the_threads():
    def work(leaf):
        wait_for(leaving)
        return threading.current_thread()

    leaving = threading.Event()
    with TreeExecutor(3) as executor:
        futures = [executor.submit(work, [0] * 5) for _ in range(20)]
        leaving.set()
    assert all(future.done() for future in futures)
    assert not any(thread.is_alive() for future in futures for thread in future.result())


def test_jobs_may_still_nest_while_their_executor_closes():
    def is_closed():
        try:
            executor.map(same, [])
        except RuntimeError:
            return True

    def work(leaf):
        with ThreadPoolExecutor(1) as outsider:
            wait_until(lambda: outsider.submit(is_closed).result())
        return executor.submit(same, [leaf]).result()

    with TreeExecutor(2) as executor:
        future = executor.submit(work, [1])
    assert future.result(0) == [[1]]


def test_a_leaf_may_close_its_own_executor(executor):
    assert executor.submit(lambda _: executor.close(), [0]).result() == [None]


def test_leaving_with_by_an_interrupt_cancels_the_jobs():
    slow = Straggler()
    with pytest.raises(KeyboardInterrupt), TreeExecutor(2) as executor:
        futures = [executor.submit(slow, [0] * 9) for _ in range(3)]
        wait_for(slow.started)
        raise KeyboardInterrupt
    assert all(future.cancelled() for future in futures)
    assert len(slow.begun) == len(slow.ended) <= 2


def test_a_worker_freed_by_a_cancelling_close_starts_no_other_job():
    slow, ended = Straggler(), threading.Event()
    executor = TreeExecutor(1)
    executor.submit(slow, [0])
    wait_for(slow.started)
    # The callback holds up the closing thread between two jobs.
    executor.submit(slow, [1]).add_done_callback(lambda _: wait_until(lambda: ended.is_set() or slow.begun[1:]))
    executor.submit(slow, [2]).add_done_callback(lambda _: ended.set())
    executor.close(cancel=True)
    assert slow.begun == [0]


def test_result_takes_any_timeout_while_the_tree_is_being_rebuilt(executor):
    rebuilding, asked, registry = threading.Event(), threading.Event(), Registry()
    registry.register(Box, lambda box: ([1], None), lambda *_: rebuilding.set() or wait_for(asked) or "rebuilt")
    future = executor.submit(same, Box(), registry=registry)
    wait_for(rebuilding)
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(future.result, float("inf"))
        wait_until(lambda: future._condition._waiters or answer.done())
        asked.set()
    assert answer.result() == "rebuilt"


def test_a_timeout_of_nan_does_not_wait(executor):
    with pytest.raises(TimeoutError, match="still going"):
        executor.submit(Straggler(), [0]).result(float("nan"))
