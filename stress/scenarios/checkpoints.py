"""Checkpoints that many threads write and read at once."""

import os
import tempfile
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

import freetree
from stress.trial import Trial


def _tree(number: int, size: int = 200) -> Any:
    return [number, [np.full(size, number) for _ in range(1 + number % 3)]]


def _check(path: str, random: Random) -> None:
    number, arrays = freetree.tree_load(path, lazy=random.random() < 0.5)
    assert len(arrays) == 1 + number % 3
    assert all((array == number).all() for array in arrays)


def checkpoints(trial: Trial) -> None:
    """Writers and readers of one path see only whole files, and a lazy tree outlives the file that it came from."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/run.safetensors"

        def step(random: Random) -> None:
            freetree.tree_save(path, _tree(random.randrange(1000)))
            _check(path, random)

        trial.race(step)


def shards(trial: Trial) -> None:
    """The same of a folder, which goes between one, two and three shards and ends with none that is stale."""
    with tempfile.TemporaryDirectory() as folder:
        freetree.tree_save(folder, _tree(0))

        def step(random: Random) -> None:
            if random.random() < 0.4:
                freetree.tree_save(folder, _tree(random.randrange(1000)), max_shard_size=1600)
            _check(folder, random)

        trial.race(step)
        assert len(os.listdir(folder)) == (1, 3, 4)[freetree.tree_load(folder)[0] % 3]


def _advance(leaf: Any) -> Any:
    return leaf + 3


def saving_maps(trial: Trial) -> None:
    """Maps that replace their own input, fused, in blocks or whole, put every block in its place or else nothing."""
    with tempfile.TemporaryDirectory() as folder:
        freetree.tree_save(folder, _tree(trial.random.randrange(3), 300_000))

        def step(random: Random) -> None:
            def fragile(leaf: Any) -> Any:
                if random.random() < 0.05:
                    raise LookupError
                return leaf + 3

            tree = freetree.tree_load(folder, lazy=True)
            options = {"split": random.choice([None, "elements"]), "max_shard_size": random.choice([1, 10**9])}
            with suppress(LookupError):
                freetree.tree_save_map(folder, random.choice([_advance, fragile]), tree, workers=3, **options)
            _check(folder, random)

        trial.race(step)
        assert all(name.startswith("model") for name in os.listdir(folder))
