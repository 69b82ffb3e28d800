"""Each way in which a stream can end early, and the race that it must survive."""

import gc
import itertools
import threading
import weakref
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

import pytest

from freetree import LeafErrors, TreeExecutor
from tests.parallel.support import Box, Straggler, run_script, wait_for, wait_until
from tests.support import race, same

pytestmark = pytest.mark.native


class Planned(Exception):
    pass


def failing_after(items):
    yield from items
    raise Planned


def drain(stream, kind):
    """Return the results before the exception, and the exception. Nothing may follow it."""
    results = []
    with pytest.raises(kind) as caught:
        results.extend(stream)
    assert list(stream) == []
    return results, caught.value


@pytest.mark.parametrize("ordered", [True, False])
def test_the_source_raises_while_earlier_items_are_still_running(executor, ordered):
    failed = threading.Event()

    def source():
        yield from range(5)
        failed.set()
        raise Planned

    results, error = drain(executor.imap(lambda x: wait_for(failed) or x, source(), ordered=ordered), Planned)
    assert (results if ordered else sorted(results)) == list(range(5))
    assert error.__notes__ == ["while taking the item at index 5 from the source"]


def test_the_sources_failure_is_not_collected_and_loses_no_failure_that_was(executor):
    results, error = drain(executor.imap(int, failing_after("1x3"), errors="collect"), Planned)
    assert results == [1, 3]
    assert list(error.__context__.failures) == [1]
    assert "1 of 3 items failed" in error.__notes__[1]


def test_f_raises_early_while_later_items_have_finished(executor):
    finished = []

    def work(x):
        if x == 2:
            wait_until(lambda: 7 in finished)
            raise Planned
        finished.append(x)
        return x

    results, error = drain(executor.imap(work, itertools.count(), ahead=8), Planned)
    assert results == [0, 1]
    assert error.__notes__ == ["while mapping the item at index 2"]
    assert max(finished) < 10


@pytest.mark.parametrize("ordered", [True, False])
def test_f_raises_while_an_earlier_item_is_still_running(executor, ordered):
    failed = threading.Event()

    def work(x):
        if x == 1:
            failed.set()
            raise Planned
        wait_for(failed)
        return x

    results, _ = drain(executor.imap(work, itertools.count(), ordered=ordered), Planned)
    assert results == [0] if ordered else 0 in results


def test_an_items_failure_comes_before_the_sources_later_one(executor):
    assert drain(executor.imap(int, failing_after("1x3")), ValueError)[0] == [1]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("ordered", [True, False])
def test_collect_yields_the_successes_and_then_raises_the_group(workers, ordered):
    with TreeExecutor(workers) as executor:
        results, group = drain(executor.imap(int, "1x2y" * 50, errors="collect", ordered=ordered), LeafErrors)
    assert sorted(results) == [1] * 50 + [2] * 50
    assert group.message == "100 of 200 items failed"
    assert list(group.failures) == list(range(1, 200, 2))
    assert group.exceptions[1].__notes__ == ["while mapping the item at index 3"]


def test_one_exception_raised_by_many_items_is_in_the_group_once_with_one_note(executor):
    def fail(_):
        raise shared

    shared = Planned()
    _, group = drain(executor.imap(fail, range(50), errors="collect"), LeafErrors)
    assert (group.exceptions, len(shared.__notes__), len(group.failures)) == ((shared,), 1, 50)


def test_an_exit_is_never_collected(executor):
    def work(x):
        if x == 3:
            raise SystemExit
        return x

    assert drain(executor.imap(work, itertools.count(), errors="collect"), SystemExit)[0] == [0, 1, 2]


def test_stop_iteration_does_not_pass_for_the_end(executor):
    results, error = drain(executor.imap(next, [iter("a"), iter("")]), RuntimeError)
    assert (results, type(error.__cause__)) == (["a"], StopIteration)


@pytest.mark.parametrize("errors", ["raise", "collect"])
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("where", ["context", "progress", "weight"])
def test_a_failure_around_the_items_ends_the_stream(where, workers, errors):
    def fail(*_):
        raise Planned

    settings = {"context": {"context": fail}, "weight": {"weight": fail, "max_bytes": 1}}.get(where, {})
    with TreeExecutor(workers, **settings) as executor:
        drain(executor.imap(same, itertools.count(), progress=where == "progress" and fail, errors=errors), Planned)


def test_a_context_that_fails_on_leaving_is_reported_after_the_last_result():
    @contextmanager
    def mode():
        yield
        raise Planned

    with TreeExecutor(2, context=mode) as executor:
        drain(executor.imap(same, [1]), Planned)


def under_way(executor):
    """Return a stream whose first result has been taken, and whose other items run until it is stopped."""
    slow = Straggler()
    stream = executor.imap(lambda x: x and slow(x), itertools.count(), ahead=8)
    assert next(stream) == 0
    wait_for(slow.started)
    return stream, slow


def test_the_consumer_closes_with_work_in_flight(executor):
    stream, slow = under_way(executor)
    stream.close()
    assert len(slow.begun) == len(slow.ended) <= 2
    assert list(stream) == []


def test_the_consumer_leaves_with_work_in_flight(executor, no_collector):
    stream, slow = under_way(executor)
    del stream
    executor.close()
    assert len(slow.begun) == len(slow.ended) <= 2


def test_a_stream_in_a_cycle_is_collected_with_work_in_flight(executor):
    stream, slow = under_way(executor)
    cycle = [stream]
    cycle.append(cycle)
    del stream, cycle
    gc.collect()
    executor.close()
    assert len(slow.begun) == len(slow.ended) <= 2


def test_a_stream_that_its_own_function_holds_is_collected_once_it_is_idle(executor):
    box = Box()
    box.stream = executor.imap(lambda x, box=box: x, itertools.count())
    next(box.stream)
    reference = weakref.ref(box)
    del box
    wait_until(lambda: gc.collect() >= 0 and reference() is None)


@pytest.mark.parametrize("ending", ["close", "drop", "raise"])
def test_reference_counting_alone_frees_the_source_the_items_and_the_results(executor, no_collector, ending):
    alive, closed = weakref.WeakSet(), []

    def tracked(*_):
        alive.add(box := Box())
        return box

    def source():
        try:
            yield from (tracked() for _ in range(20))
            yield from [None] * (ending == "raise")
            yield from iter(tracked, None)
        finally:
            closed.append(True)

    stream = executor.imap(lambda box: tracked(box.nbytes), source())
    with suppress(AttributeError):
        list(itertools.islice(stream, 30))
    if ending == "close":
        stream.close()
    elif ending == "drop":
        del stream
    assert closed
    wait_until(lambda: not alive)


def test_an_item_may_close_its_own_stream(executor):
    stream = executor.imap(lambda x: stream.close() if x == 5 else x, itertools.count())
    results = list(stream)
    assert results == list(range(len(results)))
    assert len(results) <= 5


def test_another_thread_closes_while_the_consumer_waits(executor):
    stream, slow = under_way(executor)
    assert race(2, lambda index: stream.close() if index else list(stream)) == [[], None]
    assert len(slow.begun) == len(slow.ended)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_executor_closes_under_an_open_stream(workers):
    taken = []
    with TreeExecutor(workers) as executor:
        stream = executor.imap(same, (taken.append(x) or x for x in itertools.count()))
        assert next(stream) == 0
    results, error = drain(stream, RuntimeError)
    assert [0, *results] == taken
    assert "closed before this stream's source had ended" in str(error)
    with pytest.raises(RuntimeError, match="is closed"):
        executor.imap(same, [])


def test_the_executor_cancels_an_open_stream(executor):
    stream, slow = under_way(executor)
    executor.close(cancel=True)
    assert len(slow.begun) == len(slow.ended) <= 2
    assert drain(stream, CancelledError)[0] == []


def test_the_executor_cancels_a_stream_that_is_idle(executor):
    stream = executor.imap(same, itertools.count(), ahead=1)
    next(stream)
    executor.close()
    executor.close(cancel=True)
    drain(stream, (CancelledError, RuntimeError))


def test_a_stream_outlives_an_executor_that_is_dropped():
    assert sum(TreeExecutor(2).imap(same, range(1000))) == 499_500


def test_a_second_thread_calls_next_while_the_first_waits(executor):
    entered, release = threading.Event(), threading.Event()
    stream = executor.imap(lambda x: entered.set() or wait_for(release) or x, range(3))

    def consume(index):
        if index:
            wait_for(entered)
            with pytest.raises(RuntimeError, match="one consumer at a time"):
                next(stream)
            release.set()
        return index or list(stream)

    assert race(2, consume) == [[0, 1, 2], 1]


def test_threads_that_race_for_a_stream_lose_no_item_and_get_none_twice(executor):
    stream = executor.imap(same, range(5000))

    def consume(_):
        taken = []
        while True:
            with suppress(RuntimeError):
                for x in stream:
                    taken.append(x)
                return taken

    assert sorted(itertools.chain(*race(3, consume))) == list(range(5000))


@pytest.mark.parametrize("errors", ["raise", "collect"])
@pytest.mark.parametrize("where", ["waiting", "source"])
def test_ctrl_c_comes_with_work_in_flight(where, errors):
    script = f"""
        begun, ended = [], []

        def source():
            yield from range(4)
            if {where!r} == "source":
                wait_until(lambda: len(begun) == 2)
                ctrl_c()
                time.sleep(60)

        def work(x):
            begun.append(x)
            if x and {where!r} == "waiting":
                wait_until(lambda: len(begun) == 2 and items.gi_frame is None)
                ctrl_c()
            wait_until(job_stopped)
            ended.append(x)

        stream = TreeExecutor(2).imap(work, items := source(), errors={errors!r})
        try:
            list(stream)
        except KeyboardInterrupt:
            print(len(begun), len(ended), list(stream))
    """
    assert run_script(script) == "2 2 []"


def test_ctrl_c_in_an_item_that_a_nested_consumer_runs_outranks_an_earlier_items_failure():
    script = """
        on_worker, interrupted = [], threading.Event()

        def work(x):
            if not on_main():
                on_worker.append(x)
                interrupted.wait()
                raise ValueError
            wait_until(lambda: on_worker)
            if x > min(on_worker):
                interrupted.set()
                signal.raise_signal(signal.SIGINT)

        executor = TreeExecutor(2)
        try:
            parallel_tree_map(lambda _: list(executor.imap(work, range(99))), [0], workers=2)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(script) == "interrupted"


def test_a_signal_handler_that_raises_in_the_source_is_not_hidden_by_an_items_failure():
    script = """
        rung = threading.Event()

        def alarm(number, frame):
            rung.set()
            raise TimeoutError

        def source():
            yield 0
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, alarm)
        try:
            list(TreeExecutor(2).imap(lambda x: rung.wait() / x, source()))
        except TimeoutError as error:
            print(getattr(error, "__notes__", None))
    """
    assert run_script(script) == "None"


def test_a_weight_that_suits_only_the_items_is_named_as_the_cause():
    with TreeExecutor(2, max_bytes=10, weight=len) as executor:
        _, error = drain(executor.imap(len, ["a"]), TypeError)
    assert error.__notes__[0] == "while weighing a leaf of type int; imap weighs both items and results"


def test_a_second_ctrl_c_abandons_the_running_items():
    script = """
        def work(_):
            wait_until(lambda: items.gi_frame is None)
            ctrl_c_twice()
            threading.Event().wait()

        try:
            with TreeExecutor(2) as executor:
                list(executor.imap(work, items := (x for x in [0])))
        except KeyboardInterrupt:
            print("left")
    """
    assert run_script(script) == "left"


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_reaches_a_loop_that_runs_no_bytecode(workers):
    script = f"""
        import collections, itertools
        threading.Timer(0.05, ctrl_c).start()
        try:
            collections.deque(TreeExecutor({workers}).imap(abs, itertools.count()), maxlen=0)
        except KeyboardInterrupt:
            print("left")
    """
    assert run_script(script) == "left"


def test_the_process_forks_under_an_open_stream():
    script = """
        executor = TreeExecutor(2)
        stream = executor.imap(abs, range(100))
        next(stream)
        if os.fork() == 0:
            try:
                next(stream)
            except RuntimeError as error:
                print("before a fork" in str(error))
            stream.close()
            print(sum(executor.imap(abs, range(100))), flush=True)
            executor.close()
            sys.exit()
        print(os.wait()[1], sum(stream))
    """
    assert run_script(script).splitlines() == ["True", "4950", "0 4950"]


def test_the_source_forks():
    script = """
        def source():
            yield 1
            yield os.fork() and 2

        try:
            results = list(TreeExecutor(2).imap(abs, source()))
        except RuntimeError as error:
            print("child", "before a fork" in str(error))
        else:
            print("parent", os.wait()[1], results)
    """
    assert run_script(script).splitlines() == ["child True", "parent 0 [1, 2]"]


def test_an_open_stream_never_delays_the_exit():
    script = """
        stream = TreeExecutor(2).imap(lambda x: x and threading.Event().wait(), range(9))
        print(next(stream))
    """
    assert run_script(script) == "0"


def test_a_chain_of_streams_too_long_for_the_stack_raises():
    script = """
        def chain():
            executor, stream = TreeExecutor(1), [1]
            for _ in range(30_000):
                stream = executor.imap(abs, stream)
            try:
                next(stream)
            except RecursionError:
                print("refused")

        threading.stack_size(1 << 21)
        threading.Thread(target=chain).start()
    """
    assert run_script(script) == "refused"
