import asyncio
import threading

import pytest

from freetree import TreeExecutor
from tests.parallel.support import Straggler, wait_for, wait_until
from tests.support import same

pytestmark = pytest.mark.native


def test_the_event_loop_keeps_running_during_map_async(executor):
    release = threading.Event()

    async def main():
        asyncio.get_running_loop().call_soon(release.set)
        return await executor.map_async(lambda x: wait_for(release) or x, {"a": 1, "b": 2})

    assert asyncio.run(main()) == {"a": 1, "b": 2}


def test_map_async_flattens_and_starts_before_it_is_awaited(executor):
    started, tree = threading.Event(), [1]
    pending = executor.map_async(lambda x: started.set() or x, tree)
    tree.clear()
    wait_for(started)
    assert asyncio.run(pending) == [1]


def test_many_can_be_gathered(executor):
    async def main():
        return await asyncio.gather(*(executor.map_async(same, [i] * i) for i in range(30)))

    assert asyncio.run(main()) == [[i] * i for i in range(30)]


def test_a_failure_reaches_the_awaiter_with_its_note(executor):
    with pytest.raises(ValueError) as caught:
        asyncio.run(executor.map_async(int, {"a": "x"}))
    assert "['a']" in caught.value.__notes__[0]


def test_stop_iteration_does_not_pass_for_a_result(executor):
    with pytest.raises(RuntimeError, match="a leaf raised StopIteration") as caught:
        asyncio.run(executor.map_async(next, [iter(())]))
    assert "[0]" in caught.value.__cause__.__notes__[0]


@pytest.mark.parametrize("steps", [0, 3])
def test_cancelling_the_task_stops_new_leaves_and_waits_for_running_ones(executor, steps):
    slow = Straggler()

    async def main():
        task = asyncio.create_task(executor.map_async(slow, list(range(40))))
        wait_for(slow.started)
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert len(slow.begun) == len(slow.ended) <= 2

    asyncio.run(main())


def test_dropping_the_coroutine_cancels_its_job(executor, no_collector):
    slow = Straggler()
    pending = executor.map_async(slow, list(range(40)))
    wait_for(slow.started)
    del pending
    wait_until(lambda: slow.ended)
    executor.close()
    assert len(slow.begun) <= 2


def test_a_timeout_is_noticed_while_the_pool_is_busy():
    busy = Straggler()
    with TreeExecutor(1) as executor:
        blocker = executor.submit(busy, [0])
        wait_for(busy.started)
        with pytest.raises(TimeoutError):
            asyncio.run(executor.map_async(pytest.fail, ["ran"], timeout=0.01))
        assert not busy.ended
        blocker.cancel()


@pytest.mark.parametrize("again", [same, asyncio.create_task])
def test_awaiting_twice_is_an_error(executor, again):
    async def main():
        pending = executor.map_async(abs, [-1])
        assert await pending == [1]
        await again(pending)

    with pytest.raises(RuntimeError, match="cannot be awaited twice"):
        asyncio.run(main())
