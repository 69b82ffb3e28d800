"""Waits that a thread can be on both sides of, waits that must end on time, and threads that must not stay."""

import gc
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from freetree import TreeExecutor
from tests.parallel.support import PATIENCE, meeting, run_script, wait_for, wait_until
from tests.support import same

pytestmark = pytest.mark.native

# Each runs `act` on a thread other than the leaf's, and waits for it.
NESTED = """
from concurrent.futures import ThreadPoolExecutor

def on_a_worker(run, act):
    leaf, both = threading.get_ident(), threading.Barrier(2)
    run(lambda _: (both.wait(), threading.get_ident() != leaf and act()), [0, 0])

def default_map(act):
    on_a_worker(lambda *given: parallel_tree_map(*given, workers=2), act)

def future(act):
    on_a_worker(lambda *given: TreeExecutor(2).submit(*given).result(), act)

def stream(act):
    on_a_worker(lambda *given: list(TreeExecutor(2).imap(*given)), act)

def backend(act):
    TreeExecutor(1, backend=ThreadPoolExecutor(1)).map(lambda _: act(), 0)

def closing(act):
    with TreeExecutor(1) as other:
        other.submit(lambda _: act(), 0)

def twice_removed(act):
    default_map(lambda: future(act))
"""
WAYS = ["default_map", "future", "stream", "backend", "closing", "twice_removed"]


def run_nested(script):
    return run_script(NESTED + textwrap.dedent(script))


@pytest.mark.parametrize("outer", ["executor.map(leaf, 0)", "executor.submit(leaf, 0).result()"])
def test_a_worker_that_a_leaf_waits_for_may_close_that_leafs_executor(outer):
    script = f"""
        for way in {", ".join(WAYS)}:
            executor, closed = TreeExecutor(2), []
            leaf = lambda _: way(lambda: closed.append(executor.close()))
            {outer}
            wait_until(lambda: closed)
            print(closed)
    """
    assert run_nested(script).split() == ["[None]"] * len(WAYS)


@pytest.mark.parametrize(
    ("start", "wait"),
    [("submit", "job.result()"), ("submit", "job.exception()"), ("as_completed", "job.close()")],
)
def test_a_worker_that_a_leaf_waits_for_cannot_wait_for_that_leafs_job(start, wait):
    script = f"""
        def act():
            try:
                {wait}
            except RuntimeError as error:
                outcomes.append("cannot be waited for" in str(error))
            else:
                outcomes.append(True)

        for way in default_map, backend:
            outcomes, started = [], threading.Event()
            job = TreeExecutor(2).{start}(lambda _: started.wait() and way(act), 0)
            started.set()
            wait_until(lambda: outcomes)
            print(outcomes)
    """
    assert run_nested(script).split() == ["[True]"] * 2


def test_of_two_jobs_that_wait_for_each_other_one_is_refused():
    both, jobs = meeting(3), []
    with TreeExecutor(2) as executor:
        jobs += [executor.submit(lambda other: jobs[both(other)].result(), 1 - index) for index in (0, 1)]
        both(None)
        assert all("cannot be waited for" in str(job.exception()) for job in jobs)


def test_leaves_of_two_executors_may_close_each_others():
    executors, both = [TreeExecutor(1), TreeExecutor(1)], meeting(2)
    jobs = [executors[index].submit(lambda other: executors[both(other)].close(), 1 - index) for index in (0, 1)]
    assert not wait(jobs, PATIENCE).not_done


def test_a_leaf_on_a_thread_backend_may_close_its_executor():
    with ThreadPoolExecutor(1) as backend:
        executor = TreeExecutor(backend=backend)
        assert executor.submit(lambda _: executor.close(), [0]).result(PATIENCE) == [None]


@pytest.mark.parametrize("behind", [1, 30])
def test_a_queued_job_times_out_while_every_worker_is_busy(behind):
    release = threading.Event()
    with TreeExecutor(1) as executor:
        busy = executor.submit(lambda _: wait_for(release), 0)
        patient = executor.submit(same, [1], timeout=10 * PATIENCE)
        queued = [executor.submit(same, [1], timeout=0.05 / (1 + index)) for index in range(behind)]
        late = wait(queued, PATIENCE / 2).not_done
        done_early = busy.done() or patient.done()
        release.set()
    assert not late and not done_early
    assert {type(job.exception()) for job in queued} == {TimeoutError}
    assert patient.result() == [1]


@pytest.mark.parametrize("stop", ["executor.close(cancel=True)", "[future.cancel() for future in futures]"])
def test_ctrl_c_while_cancelling_is_never_swallowed_and_leaves_no_future_pending(stop):
    script = f"""
        import queue, random

        def interrupt(*_):
            fired.append(True)
            raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        caught = swallowed = pending = 0
        kept = []  # Python would drop a Ctrl-C that landed in the weak reference callback of a dying thread.
        for turn in range(60):
            # Not an Event, whose lock stays held if Ctrl-C lands in `set`.
            executor, release, fired = TreeExecutor(1), queue.SimpleQueue(), []
            kept.append(executor)
            executor.submit(lambda _: release.get(), 0)
            futures = [executor.submit(abs, [1]) for _ in range(60)]
            futures.pop().cancel()  # Python's imports do not survive every Ctrl-C.
            futures[-1].add_done_callback(lambda _: release.put(0))
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
                {stop}
                wait_until(lambda: fired)  # On 3.13, Ctrl-C in a loop written here would escape the `try`.
                swallowed += 1
            except KeyboardInterrupt:
                caught += 1
            release.put(0)
            executor.close(cancel=True)
            pending += sum(not future.done() for future in futures)
        print(caught, swallowed, pending)
    """
    assert run_script(script) == "60 0 0"


def test_default_maps_of_many_sizes_share_their_idle_threads():
    script = """
        for workers in range(2, 48):
            everyone = threading.Barrier(workers)
            parallel_tree_map(lambda _: everyone.wait(), [0] * workers, workers=workers)
            time.sleep(0.005)
        print(threading.active_count())
    """
    assert 47 <= int(run_script(script)) < 100  # A thread that is slow to fall asleep cannot be borrowed.


@pytest.mark.parametrize("in_a_cycle", [False, True])
def test_the_threads_of_a_dropped_executor_end_without_waiting_to_retire(in_a_cycle):
    executor, meet = TreeExecutor(3), meeting(3)
    threads = executor.submit(lambda _: meet(threading.current_thread()), [0] * 3).result()
    idle_since, executor.cycle = time.monotonic(), executor if in_a_cycle else None
    del executor
    gc.collect()
    wait_until(lambda: not any(thread.is_alive() for thread in threads))
    assert time.monotonic() - idle_since < 4.5  # They would retire after 5 seconds.


def test_a_dropped_executor_still_finishes_its_jobs():
    release = threading.Event()
    future = TreeExecutor(2).submit(lambda x: wait_for(release) or x, list(range(9)))
    release.set()
    assert future.result() == list(range(9))


def test_what_a_signal_handler_raises_is_not_lost_to_a_leaf_that_fails_meanwhile():
    script = """
        import signal, threading, time
        from freetree import TreeExecutor
        main, started, handled = threading.get_ident(), threading.Event(), threading.Event()
        def handler(*_):
            handled.set()
            raise TimeoutError
        def f(_):
            if threading.get_ident() == main:
                return started.wait(60)
            if not started.is_set():
                started.set()
                time.sleep(0.2)  # until the caller is waiting
                signal.pthread_kill(main, signal.SIGALRM)
                handled.wait(60)
                raise LookupError
        signal.signal(signal.SIGALRM, handler)
        with TreeExecutor(2) as executor:
            try:
                executor.map(f, [0, 1])
            except Exception as error:
                print(type(error).__name__)
    """
    assert run_script(script).strip() == "TimeoutError"
