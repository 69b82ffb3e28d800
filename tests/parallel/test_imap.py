import contextvars
import itertools
import sqlite3
import threading
import time
import weakref
from contextlib import closing, contextmanager

import numpy as np
import pytest

from freetree import TreeExecutor, parallel_tree_map
from tests.parallel.support import Box, Gauge, meeting, wait_for, wait_until
from tests.support import same

pytestmark = pytest.mark.native


class Source:
    """Counts what has been taken from it, and notes on which threads."""

    def __init__(self, items):
        self.items, self.taken, self.threads = iter(items), 0, set()

    def __iter__(self):
        return self

    def __next__(self):
        self.threads.add(threading.get_ident())
        item = next(self.items)
        self.taken += 1
        return item


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize("ahead", [None, 1, 3])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_it_gives_what_the_built_in_map_gives(workers, ahead, count):
    columns = range(count), itertools.count(1)
    with TreeExecutor(workers) as executor:
        assert list(executor.imap(divmod, *columns, ahead=ahead)) == [divmod(i, i + 1) for i in range(count)]
        assert sorted(executor.imap(same, range(count), ahead=ahead, ordered=False)) == list(range(count))


def test_f_gets_each_item_whole(executor):
    items = [{"a": [1, 2]}, None, ()]
    assert list(map(id, executor.imap(same, items))) == list(map(id, items))


def test_items_run_at_once_on_the_workers():
    with TreeExecutor(3) as executor:
        assert list(executor.imap(meeting(3), range(9))) == list(range(9))


def test_one_worker_is_the_consumer_and_takes_each_item_when_it_is_asked_for():
    source = Source(itertools.count())
    with TreeExecutor(1) as executor:
        assert next(executor.imap(lambda _: threading.get_ident(), source)) == threading.get_ident()
    assert source.taken == 1


def test_unordered_results_pass_a_slow_item(executor):
    release = threading.Event()
    stream = executor.imap(lambda x: (x == 0 and wait_for(release)) or x, range(100), ordered=False, ahead=4)
    assert list(itertools.islice(stream, 99)) == list(range(1, 100))
    release.set()
    assert list(stream) == [0]


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(("ahead", "most"), [(1, 1), (7, 7), (None, 1024)])
def test_at_most_ahead_items_are_taken_and_not_yet_yielded(executor, ordered, ahead, most):
    source = Source(range(5000 if ahead is None else 200))
    stream = executor.imap(same, source, ahead=ahead, ordered=ordered)
    assert source.taken == 0
    for before, _ in enumerate(stream):
        assert source.taken - before <= most


def test_the_default_window_stays_small_for_slow_items(executor):
    source = Source(range(40))
    for before, _ in enumerate(executor.imap(lambda _: time.sleep(0.005), source)):
        assert source.taken - before <= 8


def after_a_run_of_quick_ones(make, side):
    """Return how many heavy items or results were alive at once, once the window had grown, with a slow consumer."""
    alive = Gauge()

    def value(number):
        if number < 20_000:
            return None
        heavy = make()
        alive.add(1)
        weakref.finalize(heavy, alive.add, -1)
        return {"data": heavy}

    numbers = range(21_200)
    with TreeExecutor(2) as executor:
        stream = executor.imap(value, numbers) if side == "results" else executor.imap(bool, map(value, numbers))
        for number, _ in enumerate(stream):
            if number == 20_000:
                time.sleep(0.3)
    return alive.peak


@pytest.mark.parametrize("side", ["results", "items"])
def test_the_default_window_holds_few_megabytes_even_if_it_has_grown_for_quick_items(side):
    assert after_a_run_of_quick_ones(lambda: np.broadcast_to(0.0, 2**17), side) < 300


def test_nor_does_it_hold_many_results_that_hide_their_size_but_take_time_to_make():
    assert after_a_run_of_quick_ones(lambda: time.sleep(2e-4) or Box(), "results") < 300


def test_only_the_consumer_advances_the_source(executor):
    with closing(sqlite3.connect(":memory:")) as database:  # whose cursors refuse other threads
        rows = database.execute("with recursive n(x) as (select 1 union select x + 1 from n limit 500) select x from n")
        source = Source(rows)
        assert sum(executor.imap(sum, source)) == 500 * 501 // 2
    assert source.threads == {threading.get_ident()}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_slow_source_holds_back_a_ready_result_for_one_call_at_most(workers):
    finished, events = [], []

    def source():
        for number in range(10):
            wait_until(lambda number=number: len(finished) == number)
            time.sleep(0.02)
            events.append(number)
            yield number

    with TreeExecutor(workers) as executor:
        for result in executor.imap(lambda x: finished.append(x) or x, source()):
            assert events[-1] <= result + 1


@pytest.mark.parametrize("max_bytes", [None, 100])
def test_nothing_is_kept_once_it_is_yielded(no_collector, max_bytes):
    def work(item):
        return weakref.ref(item), Box()

    with TreeExecutor(2, max_bytes=max_bytes) as executor:
        stream = executor.imap(work, iter(Box, None))
        for _ in range(3):
            item, result = next(stream)
            result = weakref.ref(result)
            wait_until(lambda item=item, result=result: item() is None and result() is None)


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize(
    ("item", "result"),
    [
        pytest.param(lambda: {"x": [Box(5), Box(5)]}, lambda: Box(10), id="trees"),
        pytest.param(lambda: Box(10), lambda: Box(10), id="leaves"),
        pytest.param(lambda: Box(0), lambda: [Box(10)], id="heavy results"),
    ],
)
def test_items_in_flight_and_results_that_wait_count_against_the_budget(ordered, item, result):
    source, most = Source(item() for _ in range(60)), 0
    with TreeExecutor(2, max_bytes=45) as executor:
        for before, _ in enumerate(executor.imap(lambda _: result(), source, ordered=ordered, ahead=50)):
            most = max(most, source.taken - before)
            time.sleep(0.001)
    assert 2 <= most <= 4


def test_an_item_that_began_before_any_result_was_weighed_is_charged_for_its_own():
    began, release = threading.Event(), threading.Event()

    def items():
        yield Box(0)
        wait_for(began)  # so that a worker has it, and not the consumer
        yield from (Box(0) for _ in range(30))

    def heavy(_):
        if not began.is_set():
            began.set()
            wait_for(release)
        return Box(10)

    source, most = Source(items()), 0
    with TreeExecutor(2, max_bytes=45) as executor:
        for before, _ in enumerate(executor.imap(heavy, source, ordered=False, ahead=20)):
            most = max(most, source.taken - before)
            if before == 10:
                release.set()
    assert most == 4


@pytest.mark.parametrize("make", [lambda: bytes(1000), lambda: "x" * 1000, lambda: np.zeros(125)])
def test_text_bytes_and_arrays_are_weighed_without_being_asked(make):
    source = Source(make() for _ in range(40))
    with TreeExecutor(2, max_bytes=3500) as executor:
        for before, _ in enumerate(executor.imap(same, source, ahead=30)):
            assert source.taken - before <= 3


def test_one_item_may_always_start_however_heavy():
    running = Gauge()

    def work(item):
        running.add(1)
        time.sleep(0.001)
        running.add(-1)
        return item

    with TreeExecutor(4, max_bytes=1, weight=lambda leaf: 100) as executor:
        assert list(executor.imap(work, range(20))) == list(range(20))
    assert running.peak == 1


def test_an_item_that_is_no_valid_tree_can_still_be_weighed():
    loop = []
    loop.append(loop)
    with TreeExecutor(2, max_bytes=1000) as executor:
        assert list(executor.imap(len, [loop])) == [1]


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("max_bytes", [None, 1])
def test_three_streams_chain_on_one_executor(workers, max_bytes):
    with TreeExecutor(workers, max_bytes=max_bytes) as executor:
        stream = itertools.count()
        for _ in range(3):
            stream = executor.imap(lambda x: x + 1, stream)
        assert list(itertools.islice(stream, 300)) == list(range(3, 303))


@pytest.mark.parametrize("workers", [1, 2])
def test_items_may_run_streams_and_maps_of_their_own(workers):
    def descend(depth):
        if not depth:
            return sum(executor.submit(same, [1]).result())
        return sum(executor.imap(descend, [depth - 1] * 3))

    with TreeExecutor(workers) as executor:
        assert descend(4) == 3**4


def test_an_endless_stream_leaves_room_for_other_jobs(executor):
    stream = executor.imap(time.sleep, itertools.repeat(0.001), ahead=50)
    next(stream)
    future = executor.submit(abs, [-1])
    while not future.done():
        next(stream)


@pytest.mark.parametrize("workers", [1, 2])
def test_context_variables_and_the_context_hook_apply(workers):
    variable, local = contextvars.ContextVar("variable"), threading.local()

    @contextmanager
    def mode():
        local.on = True
        yield
        local.on = False

    variable.set("caller's")
    with TreeExecutor(workers, context=mode) as executor:
        assert set(executor.imap(lambda _: (variable.get(), local.on), range(50))) == {("caller's", True)}


@pytest.mark.parametrize(("items", "total"), [(lambda: ["1", "x", "3"], 3), (lambda: iter("1x3"), None)])
def test_progress_counts_every_item_on_the_consumers_thread(executor, items, total):
    reports = []

    def report(*counts):
        reports.append((*counts, threading.get_ident()))

    with pytest.raises(ExceptionGroup):
        list(executor.imap(int, items(), progress=report, errors="collect"))
    assert reports == [(done, total, threading.get_ident()) for done in (1, 2, 3)]


def test_the_bar_is_closed_when_the_stream_ends(executor, capsys, no_collector):
    stream = executor.imap(same, range(7), progress=True)
    assert list(stream) == list(range(7))
    drawn = capsys.readouterr().err
    assert "7/7" in drawn
    assert drawn.endswith("\n")


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        ((3, []), {}, TypeError, "f must be callable"),
        ((same, 3), {}, TypeError, "not iterable"),
        ((same, []), {"ahead": 0}, ValueError, "ahead must be from 1 to 1048576, not 0"),
        ((same, []), {"ahead": 10**30}, ValueError, "ahead must be from 1"),
        ((same, []), {"ahead": 2.0}, TypeError, "ahead must be an integer or None, not float"),
        ((same, []), {"errors": "skip"}, ValueError, "errors must be 'raise' or 'collect'"),
        ((same, []), {"progress": "yes"}, TypeError, "progress must be callable"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(executor, arguments, options, kind, message):
    with pytest.raises(kind, match=message):
        executor.imap(*arguments, **options)


def test_an_async_function_is_pointed_to_async_tree_map(executor):
    async def fetch(_):
        pass

    with pytest.raises(TypeError, match="await async_tree_map"):
        executor.imap(fetch, [])


@pytest.mark.parametrize("way", ["map", "submit", "as_completed", "reduce", "shared"])
def test_a_map_over_an_iterator_warns_and_points_to_imap(executor, way):
    call = parallel_tree_map if way == "shared" else getattr(executor, way)
    with pytest.warns(UserWarning, match=r"an iterator \(generator\).*one leaf.*TreeExecutor\.imap") as caught:
        call(same, (x for x in "ab"))
    assert [warning.filename for warning in caught] == [__file__]
    call(same, [iter("ab")])
