"""Maps in blocks from many threads at once, which fail or are stopped in the middle of a leaf."""

import operator
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

from freetree import LeafErrors, SequenceKey, TreeExecutor
from freetree._native import drop_spare_memory
from freetree.parallel._split.blocks import BLOCK_BYTES
from stress.scenarios.executor import Planned, fail
from stress.trial import ROUND_SECONDS, Trial

# With the width of a block in each row, every block is one row, and its first element says which.
WIDTH, LEAVES, MOST_BLOCKS = BLOCK_BYTES // 8, 3, 9
GRID = np.broadcast_to(np.arange(LEAVES * MOST_BLOCKS).reshape(LEAVES, -1, 1), (LEAVES, MOST_BLOCKS, WIDTH))


class Blocks:
    """The function of one map, which records how it was called."""

    def __init__(self, random: Random, watch: Callable[[Any], Any]) -> None:
        self.tree = [watch(rows[: random.randint(1, MOST_BLOCKS)]) for rows in GRID]
        self.numbers = [int(number) for leaf in self.tree for number in leaf[:, 0]]
        self.slow, self.chosen = random.choice(self.numbers), set(random.choices(self.numbers, k=3))
        self.twist: Callable[[], object] = lambda: None  # called by the chosen blocks
        self.options: dict[str, Any] = {"split": "rows", "combine": random.choice([None, None, stack])}
        self.watch, self.over = watch, False
        self.ran: list[int] = []

    def __call__(self, block: Any) -> Any:
        self.ran.append(number := int(block[0, 0]))
        if number == self.slow:
            time.sleep(1e-4)  # long enough for a worker to come and steal
        if number in self.chosen:
            self.twist()
        if self.over:
            threading.Thread(target=fail, args=["a block was running after its call had ended"]).start()
        return self.watch(-block[:, :300])

    def check_leaf(self, leaf: int, result: Any) -> None:
        assert np.array_equal(self.watch(result), -self.tree[leaf][:, :300]), f"leaf {leaf} is not whole"

    def stopped(self) -> None:
        self.over = True
        assert len(set(self.ran)) == len(self.ran), f"a block ran twice: {self.ran}"

    def finished(self, results: list[Any]) -> None:
        self.stopped()
        assert (sorted(self.ran), len(results)) == (self.numbers, LEAVES)
        for leaf, result in enumerate(results):
            self.check_leaf(leaf, result)


def stack(a: Any, b: Any) -> Any:
    return np.concatenate([a, b])


def _raise_planned() -> None:
    raise Planned


def _plain(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    counts: list[int] = []
    blocks.finished(executor.map(blocks, blocks.tree, progress=lambda done, _: counts.append(done), **blocks.options))
    assert counts == list(range(1, LEAVES + 1))


def _failing(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    blocks.twist = _raise_planned
    try:
        executor.map(blocks, blocks.tree, errors=random.choice(["raise", "collect"]), **blocks.options)
    except Planned as error:
        assert error.__notes__[0].endswith(f"[{min(blocks.chosen & set(blocks.ran)) // MOST_BLOCKS}]")
    except LeafErrors as group:
        failed = {number // MOST_BLOCKS for number in blocks.chosen}
        assert group.failures.keys() == {(SequenceKey(leaf),) for leaf in failed}
        assert len(group.exceptions) == len(failed), "a leaf failed twice"
        for leaf in set(range(LEAVES)) - failed:
            blocks.check_leaf(leaf, group.partial[leaf])
    else:
        fail("a failure was lost")
    blocks.stopped()


def _timed_out(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    try:
        timeout = random.random() * 1e-3
        blocks.finished(executor.map(blocks, blocks.tree, timeout=timeout, errors="collect", **blocks.options))
    except TimeoutError as error:
        blocks.stopped()
        for leaf, result in enumerate(error.partial):  # type: ignore[attr-defined]
            if not isinstance(result, TimeoutError):
                blocks.check_leaf(leaf, result)


def _cancelled(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    reached = threading.Event()
    blocks.twist = reached.set
    future = executor.submit(blocks, blocks.tree, **blocks.options)
    reached.wait()
    future.cancel()
    with suppress(CancelledError):
        blocks.finished(future.result())
    blocks.stopped()


def _streamed(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    stream, wanted = executor.as_completed(blocks, blocks.tree, **blocks.options), random.randint(1, LEAVES + 1)
    seen = []
    for _, ((key,), result) in zip(range(wanted), stream, strict=False):
        blocks.check_leaf(key.idx, result)
        seen.append(key.idx)
    stream.close()
    blocks.stopped()
    assert len(set(seen)) == len(seen) == min(wanted, LEAVES)


def _in_place(executor: TreeExecutor, blocks: Blocks, random: Random) -> None:
    array = np.zeros(3 * WIDTH + 1)
    assert executor.map(operator.iadd, array, 1, split="elements", fuse=False) is array
    assert array.min() == array.max() == 1


WAYS = [_plain, _failing, _timed_out, _cancelled, _streamed, _in_place]


def blocks(trial: Trial) -> None:
    """A leaf comes back whole or not at all, no block runs twice or late, and no array is kept."""
    budget = trial.random.choice([None, 3 * BLOCK_BYTES])
    with TreeExecutor(trial.random.choice([1, 2, 3, trial.threads]), max_bytes=budget) as executor:
        trial.race(lambda random: random.choice(WAYS)(executor, Blocks(random, trial.mortal), random))


def block_interrupts(trial: Trial) -> None:
    """The same holds wherever Ctrl-C lands, and the caller is left with NumPy's own allocator."""
    armed, main = False, threading.get_ident()

    def interrupt(*_: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raise KeyboardInterrupt

    def step(random: Random) -> None:
        _plain(executor, Blocks(random, np.asarray), random)
        signal.pthread_kill(main, signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    with TreeExecutor(3) as executor:
        # Python's import locks do not survive every Ctrl-C, so make all the imports first. Only a map that has no
        # `combine` imports fusion.
        first = Blocks(trial.random, np.asarray)
        first.options["combine"] = None
        _failing(executor, first, trial.random)
        with trial.load(step):
            end = time.monotonic() + ROUND_SECONDS
            while time.monotonic() < end:
                mine = Blocks(trial.random, trial.mortal)
                try:
                    armed = True
                    results = executor.map(mine, mine.tree, **mine.options)
                    armed = False
                except KeyboardInterrupt:
                    mine.stopped()
                else:
                    mine.finished(results)
                assert np._core.multiarray.get_handler_name() == "default_allocator"


def results(trial: Trial) -> None:
    """No two living results share a page, whichever threads make, resize and free them."""
    held: dict[int, tuple[int, Any]] = {}

    def step(random: Random) -> None:
        mark, length = random.getrandbits(60), random.choice([WIDTH + 1, 2 * WIDTH + 1])
        # As an argument of its own, each mark would get a verdict, and that cache's ebb and flow would pass for growth.
        result = executor.map(operator.add, np.broadcast_to(mark, length), 0, split="elements")
        if random.random() < 0.1:
            result.resize(length - 1, refcheck=False)
        elif random.random() < 0.1:
            drop_spare_memory()
        mark, result = held.pop(slot := random.randrange(3), None) or held.setdefault(slot, (mark, result))
        assert result.min() == result.max() == mark

    with TreeExecutor(trial.random.choice([1, 2, trial.threads])) as executor:
        trial.race(step)
