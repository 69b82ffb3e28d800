import gc
import threading

import pytest

from freetree.testing import hammer


def test_calls_overlap_on_as_many_threads_as_asked():
    meeting = threading.Barrier(5)
    seen = set()

    def meet():
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            meeting.wait(60)

    hammer(meet, threads=5, seconds=0)
    assert len(seen) == 5


def test_returns_the_number_of_calls_and_leaves_no_thread():
    calls = []
    assert hammer(lambda: calls.append(None), threads=3, seconds=0.02) == len(calls) >= 3
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("hammer")]


def test_gathers_every_threads_failure_and_stops():
    with pytest.raises(ExceptionGroup, match="3 of 3 threads failed, within 3 calls") as caught:
        hammer(lambda: 1 / 0, threads=3, seconds=3600)
    assert [type(error) for error in caught.value.exceptions] == [ZeroDivisionError] * 3


def test_catches_a_check_then_act_race():
    cache = {}

    def take():
        cache["key"] = 1
        threading.Event().wait(0.001)
        del cache["key"]
        threading.Event().wait(0.001)

    with pytest.raises(ExceptionGroup) as caught:
        hammer(take, threads=4, seconds=120)
    assert caught.group_contains(KeyError)


def test_collects_while_the_threads_run():
    collected = threading.Event()

    def callback(phase, info):
        collected.set()

    def fail_after_a_collection():
        collected.clear()
        if collected.wait(0.1):
            raise LookupError

    gc.disable()
    gc.callbacks.append(callback)
    try:
        with pytest.raises(ExceptionGroup) as caught:
            hammer(fail_after_a_collection, threads=1, seconds=120)
    finally:
        gc.callbacks.remove(callback)
        gc.enable()
    assert caught.group_contains(LookupError)


def test_an_exit_in_a_thread_is_not_lost():
    with pytest.raises(BaseExceptionGroup) as caught:
        hammer(lambda: pytest.fail("no"), threads=1)
    assert caught.group_contains(pytest.fail.Exception)


def test_a_thread_that_cannot_start_releases_the_others(monkeypatch):
    start = threading.Thread.start

    def start_two(thread):
        if thread.name == "hammer-2":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_two)
    with pytest.raises(RuntimeError, match="can't start"):
        hammer(int, threads=4)


@pytest.mark.parametrize("options", [{"threads": 0}, {"seconds": -1}, {"seconds": float("nan")}])
def test_a_run_that_would_test_nothing_is_refused(options):
    with pytest.raises(ValueError, match="at least"):
        hammer(int, **options)


def test_a_result_in_place_of_the_function_is_refused():
    with pytest.raises(TypeError, match="takes a function"):
        hammer(None)


async def coroutine(): ...


def generator():
    yield


async def async_generator():
    yield


@pytest.mark.parametrize("fn", [coroutine, generator, async_generator])
def test_a_function_whose_body_would_never_run_is_refused(fn):
    with pytest.raises(TypeError, match="does not run its body"):
        hammer(fn, seconds=0)


def test_with_setup_each_thread_calls_once_in_each_round_and_then_check_runs():
    rounds = []

    def fn(state):
        state.append(threading.current_thread().name)

    calls = hammer(fn, threads=3, seconds=0.05, setup=list, check=lambda state: rounds.append(sorted(state)))
    assert rounds == [["hammer-0", "hammer-1", "hammer-2"]] * (calls // 3) != []


def test_a_failed_check_is_reported_with_its_seed():
    with pytest.raises(BaseExceptionGroup, match="check failed, within 2 calls, with seed=7") as caught:
        hammer(len, threads=2, setup=list, check=lambda _: pytest.fail("no"), seed=7)
    assert caught.group_contains(pytest.fail.Exception)


def test_a_failure_of_setup_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        hammer(len, setup=lambda: 1 / 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": len}, "needs setup="),
        ({"setup": []}, "setup must be a function"),
        ({"setup": list, "check": True}, "takes a function of the state as check"),
        ({"setup": list, "check": coroutine}, "does not run its body"),
    ],
)
def test_a_setup_or_check_that_cannot_run_is_refused(options, message):
    with pytest.raises(TypeError, match=message):
        hammer(len, **options)
