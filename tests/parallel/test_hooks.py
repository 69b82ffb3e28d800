"""Context variables, the context hook and progress."""

import asyncio
import contextlib
import contextvars
import decimal
import sys
import threading
import weakref

import numpy as np
import pytest

from freetree import async_tree_map, parallel_tree_map
from tests.parallel.support import Box, Gauge, meeting, wait_until
from tests.support import same

pytestmark = pytest.mark.native

setting = contextvars.ContextVar("setting", default="unset")


def test_every_leaf_sees_numpys_error_state_and_none_does_afterwards(executor):
    meet = meeting(2)

    def look():
        return executor.map(lambda _: meet(np.geterr()["divide"]), [0] * 10)

    assert look() == ["warn"] * 10
    with np.errstate(divide="raise"):
        assert look() == ["raise"] * 10
    assert look() == ["warn"] * 10


def test_submit_carries_the_decimal_context_of_its_caller(executor):
    with decimal.localcontext(prec=3):
        future = executor.submit(lambda x: str(decimal.Decimal(1) / x), [3, 7])
    assert future.result() == ["0.333", "0.143"]


def test_leaves_that_change_the_decimal_context_do_not_get_each_others_digits(executor):
    meet = meeting(2)

    def third(digits):
        decimal.getcontext().prec = digits
        return str(decimal.Decimal(1) / meet(3))

    async def slowly(digits):
        decimal.getcontext().prec = digits
        await asyncio.sleep(0)
        return str(decimal.Decimal(1) / 3)

    for run in lambda: executor.map(third, [2, 4]), lambda: asyncio.run(async_tree_map(slowly, [2, 4])):
        with decimal.localcontext(decimal.Context(prec=9, flags=[])) as context:
            assert run() == ["0.33", "0.3333"]
            assert (context.prec, context.flags[decimal.Inexact], context.flags[decimal.Overflow]) == (9, True, False)


def test_each_thread_has_its_own_copy_of_the_context_for_each_call(executor):
    meet = meeting(2)

    def work(leaf):
        before = setting.get()
        setting.set(leaf)
        meet(None)
        return before, setting.get()

    for _ in range(2):
        assert executor.map(work, ["a", "b"]) == [("unset", "a"), ("unset", "b")]
    assert setting.get() == "unset"


def test_a_worker_keeps_nothing_from_the_call_that_started_it(executor, no_collector):
    meet = meeting(2)

    def threads():
        return set(executor.map(lambda _: meet(threading.current_thread()), [0, 0]))

    token = setting.set(Box())
    value, before = weakref.ref(setting.get()), threads()
    setting.reset(token)
    wait_until(lambda: value() is None)
    assert threads() == before


def test_the_context_hook_surrounds_each_threads_leaves():
    local, log, meet = threading.local(), [], meeting(3)

    @contextlib.contextmanager
    def mode():
        local.on = True
        yield
        local.on = False
        log.append(threading.get_ident())

    assert parallel_tree_map(lambda _: meet(local.on), [0] * 30, workers=3, context=mode) == [True] * 30
    assert len(log) == len(set(log)) == 3


def test_the_context_hook_cannot_swallow_a_failure():
    with pytest.raises(ValueError):
        parallel_tree_map(int, ["x"], context=lambda: contextlib.suppress(ValueError))


@pytest.mark.parametrize("when", ["enter", "exit"])
def test_a_failure_of_the_context_hook_is_raised_and_not_collected(when):
    @contextlib.contextmanager
    def broken():
        if when == "exit":
            yield
        raise OSError(when)

    with pytest.raises(OSError, match=when):
        parallel_tree_map(same, [0] * 9, context=broken, errors="collect")


def test_progress_gets_each_count_in_order_and_never_twice_at_once():
    reports, inside = [], Gauge()

    def report(done, total):
        inside.add(1)
        reports.append((done, total))
        inside.add(-1)

    parallel_tree_map(meeting(4), [0] * 1000, workers=4, progress=report)
    assert reports == [(done, 1000) for done in range(1, 1001)]
    assert inside.peak == 1


def test_progress_counts_collected_failures():
    reports = []
    with pytest.raises(ExceptionGroup):
        parallel_tree_map(int, ["1", "x"], errors="collect", progress=lambda *counts: reports.append(counts))
    assert reports == [(1, 2), (2, 2)]


def test_a_progress_function_may_be_false():
    class Log(list):
        def __call__(self, *counts):
            self.append(counts)

    parallel_tree_map(same, [0], progress=(log := Log()))
    assert log == [(1, 1)]


def test_a_failure_of_progress_stops_the_job():
    calls = []
    with pytest.raises(ZeroDivisionError):
        parallel_tree_map(calls.append, [0] * 9, workers=1, progress=lambda done, _: 1 / (done - 2))
    assert len(calls) == 2


def test_progress_true_draws_a_bar(capsys):
    parallel_tree_map(same, [0] * 7, progress=True)
    assert "7/7" in capsys.readouterr().err


def test_a_bar_without_tqdm_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.delitem(sys.modules, "freetree.parallel._progress", raising=False)
    monkeypatch.delattr("freetree.parallel._progress", raising=False)
    with pytest.raises(ImportError, match=r"pip install 'freetree\[tqdm\]'"):
        parallel_tree_map(pytest.fail, ["ran"], progress=True)
