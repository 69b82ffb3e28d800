"""Steering neither hangs nor breaks code that is sound, whatever it waits for."""

import gc
import queue
import sys
import threading
import time
import weakref

import pytest

from freetree import parallel_tree_map
from freetree.testing import check_parallel, hammer
from freetree.testing._steering import crew, members
from tests.support import ROOT, race, run_script
from tests.testing.catalogue import LockedUpdate, LostUpdate, SeekThenRead, by_check_parallel, by_hammer


def report_of(test, *arguments, **options):
    with pytest.raises(ExceptionGroup) as caught:
        test(*arguments, seconds=120, **options)
    return caught.value.__notes__[0]


def test_a_seed_plays_the_same_hand_overs_again_and_in_another_process():
    script = """
        from freetree.testing import hammer

        def count(total):
            total[0] += 1

        def check(total):
            assert total == [3]

        try:
            hammer(count, threads=3, setup=lambda: [0], check=check, seed=SEED, seconds=120)
        except ExceptionGroup as group:
            print(group.__notes__[0])
    """
    first = run_script(script.replace("SEED", "5"))
    assert "paused at <string>:5, in count" in first
    assert run_script(script.replace("SEED", first.rpartition("seed=")[2].rstrip("."))) == first


def test_seeds_differ_unless_one_is_given():
    assert len({report_of(hammer, lambda: 1 / 0, threads=2).rpartition("seed=")[2] for _ in range(3)}) > 1


@pytest.mark.parametrize("seed", ["7", 1.5, True])
def test_a_seed_that_is_no_integer_is_refused(seed):
    with pytest.raises(TypeError, match="seed must be the integer that a failure printed"):
        hammer(int, seed=seed)


def spin(arrived):
    arrived.append(None)
    while len(arrived) < 3:
        pass


def poll(arrived):
    arrived.append(None)
    while len(arrived) < 3:
        time.sleep(0.001)


def pass_on(items):
    items.put(None)
    items.get()


@pytest.mark.parametrize(
    ("fn", "setup"),
    [
        (spin, list),
        (poll, list),
        (lambda barrier: barrier.wait(), lambda: threading.Barrier(3)),
        (pass_on, queue.Queue),
        (pass_on, queue.SimpleQueue),
        (lambda _: parallel_tree_map(abs, [-1, -2, -3]), list),
    ],
    ids=["spinning", "polling", "a barrier", "a queue", "a queue in C", "a parallel map"],
)
def test_threads_that_need_each_other_all_finish(fn, setup):
    assert hammer(fn, threads=3, seconds=0.05, setup=setup, seed=1) >= 3


def test_a_call_may_wait_for_the_later_calls_of_other_threads():
    tickets, enough = list(range(50, -1, -1)), threading.Event()

    def fn():
        if (ticket := tickets.pop() if tickets else None) == 0:
            enough.wait()
        elif ticket == 40:
            enough.set()
            raise StopIteration

    with pytest.raises(ExceptionGroup, match="1 of 2 threads failed"):
        hammer(fn, threads=2, seconds=120, seed=1)


def test_a_finalizer_may_want_the_lock_of_a_paused_thread():
    lock, finalized = threading.RLock(), []

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            with lock:
                finalized.append(None)

    def fn():
        with lock:
            Garbage()

    calls = hammer(fn, threads=2, seconds=0.2, seed=1)
    gc.collect()
    assert len(finalized) == calls


def test_a_function_that_is_all_c_runs_at_full_speed():
    assert "running at full speed" in report_of(hammer, [None].pop, threads=2)


def test_it_may_be_called_from_several_threads_at_once():
    reports = race(2, lambda _: report_of(by_hammer, LostUpdate, seed=1))
    assert all("in square: self.count += 1" in report for report in reports)


def test_the_steering_outlasts_a_collection_that_stops_every_thread():
    script = """
        import gc, os, subprocess, time
        from freetree.testing import hammer

        def collect():
            subprocess.run(f"kill -STOP {os.getpid()}; sleep 1.2; kill -CONT {os.getpid()}", shell=True)
            time.sleep(0.05)
            collected.append(True)

        def fn(state):
            while not collected:
                time.sleep(0.05)
            raise ValueError

        gc.collect, collected = collect, []
        try:
            hammer(fn, threads=2, setup=list, seconds=120, seed=1)
        except ExceptionGroup as error:
            print(*error.__notes__)
    """
    assert run_script(script).startswith("The last hand-overs")


def test_nothing_of_a_run_is_kept_even_with_the_collector_off():
    class State:
        pass

    def setup():
        states.append(weakref.ref(state := State()))
        return state

    states = []
    gc.disable()
    try:
        hammer(lambda state: state.__class__, threads=2, seconds=0, setup=setup)
        check_parallel(lambda state: 1, [setup(), setup()], repeats=2)
        assert [state() for state in states] == [None] * 3
    finally:
        gc.enable()


def test_it_works_where_the_system_does_not_say_which_threads_sleep(monkeypatch):
    monkeypatch.setattr(members, "CAN_ASK", False)
    monkeypatch.setattr(crew, "_GLANCE_SECONDS", 0.002)
    assert "paused at" in report_of(by_hammer, LostUpdate, seed=1)
    with pytest.raises(AssertionError, match="not thread-safe"):
        by_check_parallel(SeekThenRead, seed=1)
    by_hammer(LockedUpdate, seconds=0.1, seed=1)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the tests install gevent on Python 3.11")
def test_the_threads_are_real_after_gevent_has_patched_everything():
    script = f"""
        from gevent import monkey
        monkey.patch_all()
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.testing.catalogue import KeyAndValueTogether, SeekThenRead, by_check_parallel

        by_check_parallel(KeyAndValueTogether, repeats=4, seed=1)
        try:
            by_check_parallel(SeekThenRead, seed=1)
        except AssertionError as error:
            print(error)
    """
    assert "in square: return self.file.read(1)[0]" in run_script(script)
