import asyncio
import contextvars
import gc
import sys
import weakref

import pytest

from freetree import LeafErrors, StructureError, async_tree_map, keystr
from tests.parallel.support import Box, Gauge

pytestmark = pytest.mark.native


def run(*args, **options):
    return asyncio.run(async_tree_map(*args, **options))


async def echo(leaf, *more):
    await asyncio.sleep(0)
    return (leaf, *more) if more else leaf


async def invert(leaf):
    return 1 / await echo(leaf)


class Sleepers:
    """Leaves that wait until they are cancelled, and then take a few steps to clean up."""

    def __init__(self):
        self.started, self.cleaned = [], []

    async def __call__(self, leaf):
        self.started.append(leaf)
        if leaf == "quick":
            return leaf
        if leaf == "bad":
            raise KeyError(await echo(leaf))
        try:
            await asyncio.Event().wait()
        finally:
            self.cleaned.append(await echo(await echo(leaf)))


def test_the_result_is_the_tree_of_awaited_values():
    assert run(echo, {"a": [1, None], "b": 2}, {"a": [3, None], "b": [4]}) == {"a": [(1, 3), None], "b": (2, [4])}
    assert run(echo, {"a": ()}) == {"a": ()}


def test_a_result_that_cannot_be_awaited_is_taken_as_it_is():
    assert run(lambda leaf: echo(leaf) if leaf else "cached", [0, 1]) == ["cached", 1]


def test_the_maps_options_apply():
    assert run(lambda path, leaf: echo(keystr(path)), {"a": [0]}, with_path=True) == {"a": ["['a'][0]"]}
    assert run(lambda leaf: echo(len(leaf)), {"a": [0, 0]}, is_leaf=lambda x: type(x) is list) == {"a": 2}
    assert run(invert, [2, "kept"], where=int) == [0.5, "kept"]
    first, second = run(lambda leaf: echo(Box()), [Box()] * 2, dedupe=True)
    assert first is second
    with pytest.raises(StructureError):
        run(echo, [0], [[0]], strict=True)


@pytest.mark.parametrize("limit", [1, 3])
def test_a_leaf_has_no_task_before_its_turn(limit):
    async def count_tasks(leaf):
        await asyncio.sleep(0)
        return len(asyncio.all_tasks()) - 1

    assert max(run(count_tasks, [0] * 50, limit=limit)) == limit


def test_the_heaviest_start_first_within_the_budget():
    gauge, order = Gauge(), []

    async def hold(size):
        order.append(size)
        gauge.add(min(size, 10))
        await asyncio.sleep(0)
        gauge.add(-min(size, 10))

    run(hold, [2, 7, 50, 6, 1], weight=float, max_bytes=10)
    assert (order, gauge.peak) == ([50, 7, 1, 2, 6], 10)


def test_each_leaf_has_its_own_copy_of_the_callers_context():
    name = contextvars.ContextVar("name")

    async def swap(leaf):
        return name.set(leaf).old_value

    async def main():
        name.set("caller")
        return await async_tree_map(swap, ["a", "b", "c"], limit=1), name.get()

    assert asyncio.run(main()) == (["caller"] * 3, "caller")


def test_progress_counts_every_leaf_in_order(capsys):
    reports = []
    run(echo, [0] * 3, progress=lambda *report: reports.append(report))
    assert reports == [(1, 3), (2, 3), (3, 3)]
    run(echo, [0] * 3, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_a_failure_cancels_the_running_leaves_waits_for_them_and_starts_no_more():
    leaves = Sleepers()
    with pytest.raises(KeyError) as caught:
        run(leaves, ["slow", "bad", "late"], limit=2)
    assert caught.value.__notes__ == ["while mapping the leaf at [1]"]
    assert (leaves.started, leaves.cleaned) == (["slow", "bad"], ["slow"])


@pytest.mark.parametrize(("second", "progress"), [("bad", False), ("quick", lambda done, total: {}[done])])
def test_a_leaf_that_turns_its_cancellation_into_an_error_does_not_hide_the_cause(second, progress):
    async def download(leaf):
        try:
            return await Sleepers()(leaf)
        except asyncio.CancelledError:
            raise ConnectionAbortedError from None

    with pytest.raises(KeyError):
        run(download, ["slow", second], progress=progress)


def test_a_failure_of_progress_stops_the_map():
    leaves = Sleepers()
    with pytest.raises(ZeroDivisionError):
        run(leaves, ["slow", "quick", "late"], limit=2, progress=lambda done, total: 1 / 0)
    assert (leaves.started, leaves.cleaned) == (["slow", "quick"], ["slow"])


def test_collecting_keeps_the_other_results():
    with pytest.raises(LeafErrors) as caught:
        run(invert, {"a": [0, 2], "b": 4}, errors="collect", limit=1)
    assert (caught.value.partial["a"][1], caught.value.partial["b"]) == (0.5, 0.25)
    assert list(map(keystr, caught.value.failures)) == ["['a'][0]"]


def test_a_timeout_cancels_the_running_leaves():
    leaves = Sleepers()
    with pytest.raises(TimeoutError):
        run(leaves, ["quick", "slow"], timeout=0.01, errors="collect")
    assert leaves.cleaned == ["slow"]


def test_a_timeout_keeps_what_was_collected():
    with pytest.raises(TimeoutError) as caught:
        run(Sleepers(), ["quick", "bad", "slow", "not started"], timeout=0.3, errors="collect", limit=1)
    assert list(map(type, caught.value.partial)) == [str, KeyError, TimeoutError, TimeoutError]
    assert list(map(keystr, caught.value.failures)) == ["[1]"]


def test_cancelling_the_map_cancels_its_leaves_and_waits_for_them():
    async def main():
        leaves = Sleepers()
        task = asyncio.create_task(async_tree_map(leaves, ["a", "b", "late"], limit=2))
        while len(leaves.started) < 2:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return leaves.started, sorted(leaves.cleaned), len(asyncio.all_tasks())

    assert asyncio.run(main()) == (["a", "b"], ["a", "b"], 1)


def test_a_second_cancellation_abandons_a_leaf_that_will_not_end():
    async def main():
        reached, release = asyncio.Queue(), asyncio.Event()

        async def stubborn(leaf):
            try:
                reached.put_nowait("body")
                await release.wait()
            finally:
                reached.put_nowait("clean-up")
                await release.wait()

        task = asyncio.create_task(async_tree_map(stubborn, [0]))
        for _ in range(2):
            await reached.get()
            task.cancel()
        await asyncio.wait([task])
        release.set()
        return task.cancelled()

    assert asyncio.run(main())


def test_a_leaf_that_another_task_cancels_before_it_starts_is_not_left_out_silently():
    async def cancel_the_others(leaf):
        for task in asyncio.all_tasks():
            if task.get_coro().__name__ == "_run_row" and task is not asyncio.current_task():
                task.cancel()

    with pytest.raises(asyncio.CancelledError):
        run(cancel_the_others, [0, 1])


@pytest.mark.parametrize(
    ("raised", "seen"), [(SystemExit, SystemExit), (GeneratorExit, GeneratorExit), (StopIteration, RuntimeError)]
)
def test_exceptions_that_asyncio_treats_specially_come_out(raised, seen):
    def fail(leaf):
        raise raised

    with pytest.raises(seen):
        run(fail, [0])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with 3.12")
def test_eager_tasks_do_not_nest():
    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        return await async_tree_map(abs, [-1] * 5000)

    assert asyncio.run(main()) == [1] * 5000


def test_a_finished_map_holds_no_leaf():
    leaf = Box()
    reference = weakref.ref(leaf)
    gc.disable()
    try:
        run(lambda leaf: echo(0), [leaf], timeout=1000)
        del leaf
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"limit": 0}, ValueError, "at least 1"),
        ({"limit": 1.5}, TypeError, "an integer"),
        ({"split": "rows"}, TypeError, "use TreeExecutor.map_async"),
        ({"workers": 2}, TypeError, "workers"),
        ({"max_bytes": -1}, ValueError, "zero or more"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        run(echo, [0], **options)
