"""Greenlets that switch in the middle of their maps. A switch takes the C stack away, but the thread stays."""

from collections.abc import Callable
from random import Random
from typing import Any

from greenlet import getcurrent, greenlet

from freetree import TreeExecutor, parallel_tree_map
from stress.trial import Trial

NUMBERS = [1, 2, 3]


def _at_depth(depth: int, call: Callable[[], Any]) -> Any:
    """Each level passes through C, so that the greenlets' frames lie at different addresses."""
    return next(map(_at_depth, [depth - 1], [call])) if depth else call()


def _take_turns(executor: TreeExecutor, random: Random) -> None:
    hub, results = getcurrent(), []

    def same(x: Any, *_: Any) -> Any:
        if getcurrent().parent is hub:  # not on a worker
            hub.switch()
        return x

    calls = [
        lambda: parallel_tree_map(same, NUMBERS, workers=1),
        lambda: parallel_tree_map(lambda x: executor.map(same, x), NUMBERS, workers=2),
        lambda: executor.map(same, NUMBERS, progress=same),
        lambda: sorted(x for _, x in executor.as_completed(same, NUMBERS)),
    ]
    if hasattr(executor, "imap"):  # so that this scenario can be run on the first release too
        calls.append(lambda: list(executor.imap(same, map(same, NUMBERS))))

    def run() -> None:
        results.append(_at_depth(random.randrange(30), random.choice(calls)))

    waiting, dropped = [greenlet(run) for _ in range(3)], 0
    while waiting := [each for each in waiting if not each.dead]:
        chosen = random.choice(waiting)
        if chosen and random.random() < 0.03:
            chosen.throw()
            dropped += 1
        else:
            chosen.switch()
        assert executor.submit(abs, [-4]).result() == [4]
    assert results == [NUMBERS] * (3 - dropped)


def greenlets(trial: Trial) -> None:
    """Each map gives its own result, in whatever order the greenlets go on or are killed."""
    with TreeExecutor(trial.random.choice([1, 2, 3])) as executor:
        trial.race(lambda random: _take_turns(executor, random))
