import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from freetree import TreeExecutor, keystr
from tests.parallel.support import Box, Gauge, Straggler, meeting, run_script, wait_for, wait_until
from tests.support import same

pytestmark = pytest.mark.native


def named(pairs):
    return [(keystr(path), result) for path, result in pairs]


def test_results_arrive_as_they_finish(executor):
    release = threading.Event()
    stream = executor.as_completed(lambda x: (x == "slow" and wait_for(release)) or x, {"a": "slow", "b": "fast"})
    assert named([next(stream)]) == [("['b']", "fast")]
    release.set()
    assert named(stream) == [("['a']", "slow")]
    assert list(stream) == []


def test_one_worker_runs_each_leaf_on_the_consumer_when_it_is_asked_for():
    calls = []
    with TreeExecutor(1) as executor:
        stream = executor.as_completed(lambda _: calls.append(threading.get_ident()), [0] * 5)
        next(stream)
        assert calls == [threading.get_ident()]
        assert len(list(stream)) == 4


def test_tied_leaves_each_get_the_shared_result(executor):
    tied = Box()
    (first, one), (second, other) = named(executor.as_completed(lambda _: Box(), [tied, tied], dedupe=True))
    assert (first, second) == ("[0]", "[1]")
    assert one is other


def test_a_failure_ends_the_stream_and_names_its_leaf(executor):
    with pytest.raises(ValueError) as caught:
        list(executor.as_completed(int, ["1", "x"]))
    assert "[1]" in caught.value.__notes__[0]


def test_stop_iteration_does_not_pass_for_the_end(executor):
    with pytest.raises(RuntimeError, match="a leaf raised StopIteration"):
        list(executor.as_completed(next, [iter(())]))


def test_collect_yields_the_successes_and_then_raises_the_group(executor):
    seen = []
    with pytest.raises(ExceptionGroup) as caught:
        for _, result in executor.as_completed(int, ["x", "1", "2"], errors="collect"):
            seen.append(result)
    assert sorted(seen) == [1, 2]
    assert caught.value.partial == [*caught.value.exceptions, 1, 2]


def test_a_timeout_ends_the_stream(executor):
    with pytest.raises(TimeoutError):
        list(executor.as_completed(Straggler(), [0] * 40, timeout=0.01))


def test_results_not_yet_taken_count_against_the_budget():
    started = Gauge()
    with TreeExecutor(4, max_bytes=30) as executor:
        stream = executor.as_completed(lambda _: started.add(1), [Box(10)] * 50)
        for taken in range(50):
            allowed = min(taken + 3, 50)
            wait_until(lambda allowed=allowed: started.now >= allowed)
            assert started.now == allowed
            next(stream)


def test_a_result_that_has_been_taken_is_not_kept(executor, no_collector):
    stream = executor.as_completed(lambda _: Box(), [0] * 3)
    taken = weakref.ref(next(stream)[1])
    wait_until(lambda: taken() is None)
    assert len(list(stream)) == 2


def test_a_stalled_stream_holds_no_thread():
    with TreeExecutor(2, max_bytes=1, weight=lambda _: 1) as executor:
        results = [executor.submit(same, [x]).result() for _, x in executor.as_completed(same, [1, 2, 3])]
    assert results == [[1], [2], [3]]


def test_a_stalled_stream_neither_blocks_closing_nor_loses_results():
    with TreeExecutor(2, max_bytes=1, weight=lambda _: 1) as executor:
        stream = executor.as_completed(same, [1, 2, 3])
    assert [result for _, result in stream] == [1, 2, 3]


@pytest.mark.parametrize("workers", [1, 2])
def test_cancelling_the_executor_reaches_a_stalled_stream(workers):
    calls = []
    with TreeExecutor(workers, max_bytes=1, weight=lambda _: 1) as executor:
        stream = executor.as_completed(calls.append, [1, 2, 3])
    executor.close(cancel=True)
    with pytest.raises(CancelledError):
        list(stream)
    assert len(calls) <= 1


def test_streams_nest_without_deadlock(executor):
    def descend(depth):
        return sum(n for _, n in executor.as_completed(descend, [depth - 1] * 3)) if depth else 1

    assert descend(4) == 3**4


def test_closing_cancels_the_job_and_waits_for_running_leaves(executor):
    slow = Straggler()
    stream = executor.as_completed(slow, list(range(40)))
    wait_for(slow.started)
    stream.close()
    assert len(slow.begun) == len(slow.ended) <= 2
    assert list(stream) == []


def test_dropping_cancels_the_job(executor, no_collector):
    slow = Straggler()
    stream = executor.as_completed(slow, list(range(40)))
    wait_for(slow.started)
    del stream
    executor.close()
    assert len(slow.begun) == len(slow.ended) <= 2


def test_a_leaf_may_drop_its_own_stream(executor):
    holder, held = [], threading.Event()
    holder.append(executor.as_completed(lambda _: wait_for(held) or holder.clear(), [0] * 40))
    held.set()
    executor.close()
    assert holder == []


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("failing", [False, True])
def test_threads_that_share_a_stream_get_each_result_and_the_failure_once(workers, batched, failing):
    meet, leaves = meeting(4), [1, 2, 4, 5, 8] * 20 + [*range(9, 99)] + [0] * failing

    def consume(stream):
        taken = []
        try:
            for path, result in meet(stream):
                taken.append((path[0].idx, result))
        except ExceptionGroup as group:
            taken.append((len(leaves) - 1, len(group.exceptions)))
        return taken

    with ThreadPoolExecutor(6) as threads, TreeExecutor(workers, backend=threads if batched else None) as executor:
        for _ in range(30):
            stream = executor.as_completed(lambda x: 1 / x, leaves, dedupe=True, errors="collect")
            taken = [pair for share in threads.map(consume, [stream] * 4) for pair in share]
            assert sorted(taken) == [(i, 1 / x if x else 1) for i, x in enumerate(leaves)]


@pytest.mark.parametrize("options", ["", "where=int", "with_path=True", "with_path=True, where=int"])
def test_the_memory_of_a_deep_chain_grows_with_its_depth_and_no_faster(options):
    script = f"""
        import tracemalloc

        def peak(depth):
            chain = []
            for _ in range(depth):
                chain = [0, chain]
            tracemalloc.reset_peak()
            stream = executor.as_completed(lambda *_: 0, chain, {options})
            assert sum(len(path) for path, _ in stream) == sum(range(depth + 1))
            return tracemalloc.get_traced_memory()[1]

        executor = TreeExecutor(1)
        list(executor.as_completed(lambda *_: 0, [0], {options}))
        tracemalloc.start()
        print(peak(2000) / peak(200))
    """
    assert float(run_script(script)) < 15
