import contextlib
import operator
import random
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from freetree import TreeExecutor
from tests.parallel.support import Straggler, meeting, wait_for, wait_until, wait_until_stopped

pytestmark = pytest.mark.native


def by_halves(op, items):
    half = len(items) // 2
    return op(by_halves(op, items[:half]), by_halves(op, items[half:])) if half else items[0]


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_operands_are_grouped_by_halves_for_any_number_of_workers(workers):
    with TreeExecutor(workers) as executor:
        for count in [*range(1, 140), 1023, 1025]:
            leaves = list(range(count))
            assert executor.reduce(lambda *pair: pair, leaves) == by_halves(lambda *pair: pair, leaves)


def test_floating_point_sums_repeat_exactly():
    generator = random.Random(0)
    numbers = [generator.uniform(-1, 1) * 10 ** generator.randrange(12) for _ in range(5001)]
    for workers in (1, 2, 5):
        with TreeExecutor(workers) as executor:
            assert executor.reduce(operator.add, numbers) == by_halves(operator.add, numbers)


def test_independent_operations_run_at_once(executor):
    meet = meeting(2)
    assert executor.reduce(lambda a, b: meet(a + b) if a == 1 else a + b, [1, 1, 1, 1]) == 4


def test_identity_is_used_only_for_a_tree_with_no_leaves(executor):
    assert executor.reduce(operator.add, [1, 2], identity=100) == 3
    assert executor.reduce(operator.add, {"a": None}, identity=None) is None
    with pytest.raises(TypeError, match="pass identity="):
        executor.reduce(operator.add, [])


def test_a_failure_names_the_leaves_involved(executor):
    with pytest.raises(TypeError) as caught:
        executor.reduce(operator.add, {"a": 1, "b": 2, "c": 3, "d": "x"})
    assert caught.value.__notes__ == ["while combining leaves among those from ['c'] to ['d']"]


def test_no_operation_starts_after_a_failure(executor):
    meet, calls = meeting(2), []

    def op(a, b):
        calls.append(meet(a))
        return wait_until_stopped() if a else 1 / a

    with pytest.raises(ZeroDivisionError):
        executor.reduce(op, list(range(4096)))
    assert len(calls) == 2


def test_a_timeout_stops_the_reduction(executor):
    slow = Straggler()
    with pytest.raises(TimeoutError):
        executor.reduce(lambda a, _: slow(a), [0] * 4096, timeout=0.05)
    assert len(slow.begun) <= 2


def test_every_operation_runs_inside_the_context_hook():
    local = threading.local()

    @contextlib.contextmanager
    def mode():
        local.step = 1
        yield
        del local.step

    with TreeExecutor(3, context=mode) as executor:
        assert executor.reduce(lambda a, b: a + b + local.step, [0] * 100) == 99


@pytest.mark.parametrize("batched", [False, True])
def test_closing_the_executor_waits_for_every_level(batched):
    started, calls = threading.Event(), []

    def is_closed():
        try:
            executor.map(abs, [])
        except RuntimeError:
            return True

    def op(a, b):
        started.set()
        wait_until(lambda: threads.submit(is_closed).result())
        calls.append(a)
        return a + b

    with ThreadPoolExecutor(5) as threads:
        with TreeExecutor(2, backend=threads if batched else None) as executor:
            total = threads.submit(executor.reduce, op, [1] * 16)
            wait_for(started)
        assert len(calls) == 15
    assert total.result() == 16


def test_a_cancelling_close_stops_the_reduction(executor):
    slow = Straggler()
    with ThreadPoolExecutor(1) as threads:
        total = threads.submit(executor.reduce, lambda a, _: slow(a), [0] * 64)
        wait_for(slow.started)
        executor.close(cancel=True)
    assert isinstance(total.exception(), CancelledError)
    assert len(slow.begun) == len(slow.ended) <= 2
