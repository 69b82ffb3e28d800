"""Maps that write in place to leaves that share memory."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import numpy as np

from freetree import LeafErrors, TreeExecutor
from stress.scenarios.executor import Planned
from stress.trial import Trial

SMALL, LARGE = 24, 600  # `split` cuts a square of the second size


def _some_view(random: Random, square: Any) -> Any:
    side = len(square)
    start = random.randrange(side)
    band = slice(start, start + random.randint(1, side // 2))
    return random.choice(
        [square, square[:], square.T, square[band], square[:, band], square[start::-3], square.T[band, ::2]]
    )


def _tree(seed: float, side: int) -> tuple[list[Any], list[Any]]:
    """Return two buffers, and ties, transposes and slices of them among arrays that share nothing."""
    random, squares = Random(seed), [np.ones((side, side), np.uint32) for _ in range(2)]
    leaves = [_some_view(random, random.choice(squares)) for _ in range(random.randint(2, 12 if side == SMALL else 4))]
    leaves += [np.ones(3, np.uint32) for _ in range(3)]
    random.shuffle(leaves)
    return squares, leaves


def _update(failing: int, view: Any, number: int) -> None:
    """Two of these give another result in the other order, and lose an update if they run together."""
    tripled = view * 3
    if number % 3 == 0:
        time.sleep(1e-4)  # long enough for a worker to come and steal
    if number == failing:
        raise Planned
    view[...] = tripled + number


WAYS: list[Callable[..., object]] = [
    TreeExecutor.map,
    lambda executor, *job, **options: executor.submit(*job, **options).result(),
    lambda executor, *job, **options: list(executor.as_completed(*job, **options)),
    lambda executor, *job, **options: asyncio.run(executor.map_async(*job, **options)),
]


def shared_memory(trial: Trial) -> None:
    """A map in place leaves the memory as a serial loop does, also where it is cut, weighed or has a failure."""

    def step(random: Random) -> None:
        seed, side = random.random(), LARGE if random.random() < 0.1 else SMALL
        (squares, leaves), (expected, copies) = _tree(seed, side), _tree(seed, side)
        numbers = list(range(len(leaves)))
        update = partial(_update, random.randrange(3 * len(leaves)))
        for copy, number in zip(copies, numbers, strict=True):
            with suppress(Planned):
                update(copy, number)
        with suppress(LeafErrors):
            split = random.choice([None, "elements"])
            random.choice(WAYS)(
                executor, update, list(map(trial.mortal, leaves)), numbers, errors="collect", split=split
            )
        assert all(map(np.array_equal, squares + leaves, expected + copies)), "an update was lost, or out of order"

    budget = trial.random.choice([None, None, 4 * SMALL * SMALL])
    with TreeExecutor(trial.random.choice([2, 3, trial.threads]), max_bytes=budget) as executor:
        trial.race(step)
