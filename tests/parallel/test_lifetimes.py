import asyncio
import contextlib
import gc
import statistics
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from freetree import TreeExecutor, parallel_tree_map
from tests.parallel.support import Box, meeting, run_script, wait_until
from tests.support import same

pytestmark = pytest.mark.native

WAYS = {
    "map": lambda executor, *a, **k: executor.map(*a, **k),
    "submit": lambda executor, *a, **k: executor.submit(*a, **k).result(),
    "map_async": lambda executor, *a, **k: drive(executor.map_async(*a, **k)),
    "as_completed": lambda executor, *a, **k: list(executor.as_completed(*a, **k)),
    "nested submit": lambda executor, *a, **k: executor.map(lambda _: executor.submit(*a, **k).result(), 0),
    "backend": lambda _, *a, **k: on_a_backend(*a, **k),
}


def on_a_backend(*arguments, **options):
    with ThreadPoolExecutor(2) as backend, TreeExecutor(2, backend=backend) as executor:
        executor.map(*arguments, **options)


def drive(coroutine):
    """Keep the exception away from asyncio.run, which would put it in a cycle of its own."""

    async def main():
        with contextlib.suppress(ValueError, ExceptionGroup):
            await coroutine

    asyncio.run(main())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ending", ["return", "raise", "collect"])
def test_reference_counting_alone_frees_leaves_and_results(executor, no_collector, way, ending):
    alive, meet = weakref.WeakSet(), meeting(2)

    def tracked():
        box = Box()
        alive.add(box)
        return box

    def work(leaf):
        result = meet(tracked())
        if ending != "return":
            raise ValueError(leaf, result)
        return result

    with contextlib.suppress(ValueError, ExceptionGroup):
        WAYS[way](executor, work, [tracked(), tracked()], errors="collect" if ending == "collect" else "raise")
    wait_until(lambda: not alive)


def test_reference_counting_alone_frees_the_leaves_of_a_failed_reduction(executor, no_collector):
    leaves = [Box(), Box()]
    alive = weakref.WeakSet(leaves)
    with contextlib.suppress(TypeError):
        executor.reduce(max, leaves)
    del leaves
    wait_until(lambda: not alive)


def test_an_idle_worker_frees_what_it_made_before_it_retires(executor, no_collector):
    meet, worker_was_alive = meeting(2), []
    made = executor.map(lambda _: meet((threading.current_thread(), Box())), [0, 0])
    [(worker, box)] = [pair for pair in made if pair[0] is not threading.current_thread()]
    weakref.finalize(box, lambda: worker_was_alive.append(worker.is_alive()))
    del made, box
    wait_until(lambda: worker_was_alive)
    assert worker_was_alive == [True]
    assert worker in executor.map(lambda _: meet(threading.current_thread()), [0, 0])


def test_a_worker_that_comes_too_late_for_short_jobs_still_frees_what_it_made(executor, no_collector):
    def compute():
        # Counted in this thread's CPU time, so that a loaded machine slows it as much as the worker.
        until = time.thread_time() + 0.01
        while time.thread_time() < until:
            pass

    def jobs_until_freed():
        made = executor.map(lambda _: meet(Box()), [0, 0])
        alive, jobs = weakref.WeakSet(made), 0
        compute()
        del made
        while alive and jobs <= 10:
            executor.map(abs, [1, 2])
            compute()
            jobs += 1
        return jobs

    meet = meeting(2)
    assert statistics.median(jobs_until_freed() for _ in range(21)) <= 10


def test_idle_workers_retire_and_the_pool_starts_new_ones(executor):
    meet = meeting(2)
    [worker] = set(executor.map(lambda _: meet(threading.current_thread()), [0, 0])) - {threading.current_thread()}
    wait_until(lambda: not worker.is_alive())
    assert executor.map(meet, [1, 2]) == [1, 2]


def test_a_cycle_through_a_finished_job_is_collected(executor):
    box = Box()
    box.stream = executor.as_completed(same, [box])
    executor.close()
    reference = weakref.ref(box)
    del box
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("workers", [1, 2])
def test_a_cycle_through_a_stream_that_waits_for_its_consumer_is_collected(workers):
    boxes = [Box(1), Box(1)]
    with TreeExecutor(workers, max_bytes=1) as executor:
        boxes[1].stream = executor.as_completed(same, boxes)
    reference = weakref.ref(boxes[1])
    del boxes
    gc.collect()
    assert reference() is None


def test_reference_counting_alone_frees_a_dropped_stream_that_has_collected_a_failure(no_collector):
    leaves = [Box(0), Box(1), Box(1)]
    alive = weakref.WeakSet(leaves)
    with TreeExecutor(1) as executor:
        next(executor.as_completed(lambda box: 1 / box.nbytes, leaves, errors="collect"))
    del leaves
    assert not alive


def test_the_collector_may_run_during_a_job():
    def work(leaf):
        gc.collect(0)
        return 1 / leaf

    with pytest.raises(ExceptionGroup) as caught:
        parallel_tree_map(work, [0, 1] * 20, workers=4, errors="collect")
    assert caught.value.partial[1::2] == [1] * 20


def test_a_finalizer_may_use_the_executor_on_any_thread():
    script = """
        class Busy:
            def __del__(self):
                done.append((executor.map(abs, [-1, -2]), executor.submit(abs, -3).result()))

        done, executor = [], TreeExecutor(3)
        for _ in range(50):
            executor.map(lambda _: Busy(), [0] * 4)
            executor.submit(lambda _: Busy(), [0] * 4)
        wait_until(lambda: len(done) == 400)
        print(all(result == ([1, 2], 3) for result in done))
    """
    assert run_script(script) == "True"


def test_an_executors_calls_import_nothing_that_a_finalizer_could_find_half_made():
    script = """
        executor, before = TreeExecutor(2), set(sys.modules)
        executor.submit(abs, [1, "fails"]).exception()
        [*executor.as_completed(abs, [1]), *executor.imap(abs, [1]), executor.reduce(max, [1, 2])]
        print(set(sys.modules) - before)
    """
    assert run_script(script) == "set()"


def test_scheduling_takes_at_most_32_bytes_a_leaf():
    # In a process of its own, because starting and stopping tracemalloc races with other threads' allocations.
    script = """
        import tracemalloc
        tree = [0] * 200_000
        with TreeExecutor(2) as executor:
            tracemalloc.start()
            executor.map(lambda leaf: leaf, tree)
        print(tracemalloc.get_traced_memory()[1] / len(tree))
    """
    assert float(run_script(script)) <= 32
