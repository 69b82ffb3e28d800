"""Flat names and the results of patterns, which all threads remember in one place."""

from random import Random
from typing import Any

import freetree as ft
from freetree._core import flat_names
from stress.trees import Leaf
from stress.trial import Trial

_EQUAL_KEYS = 1, True, 1.0  # their dicts are equal in structure, and differ in names


def names(trial: Trial) -> None:
    """A tree gets its own names and matches, while other threads remember and forget those of similar trees."""
    parts = [f"part{n}" for n in range(2 * flat_names.MAX_CHOICES)]
    registry = trial.mortal(ft.Registry())
    alive = trial.mortal(Leaf())  # nothing that is remembered may hold a leaf

    def step(random: Random) -> None:
        # A few structures come up all the time, and the others push them out.
        stem = f"stem{random.randrange(random.choice([2, 4 * flat_names.MAX_STRUCTURES]))}"
        key, separator, part = random.choice(_EQUAL_KEYS), random.choice("./"), random.choice(parts)
        tree: Any = {name: {stem: {key: [Leaf(n), alive]}} for n, name in enumerate(parts)}
        pairs = ft.tree_leaves_with_path(tree, registry=registry)
        named = [(ft.keystr(path, simple=True, separator=separator), leaf) for path, leaf in pairs]
        assert list(ft.tree_to_flat(tree, separator=separator, registry=registry).items()) == named

        where = ft.PathPattern(separator.join([part, "**", str(key), "0"]), separator=separator)
        assert ft.tree_leaves(tree, where=where, registry=registry) == [tree[part][stem][key][0]]
        emptied = ft.tree_map(lambda _: None, tree, where=where, registry=registry)
        (changed,) = ft.tree_diff(tree, emptied, registry=registry)
        assert ft.keystr(changed.path) == f"[{part!r}][{stem!r}][{key}][0]"

        known = flat_names._known.copy().values()
        assert len(known) <= flat_names.MAX_STRUCTURES + trial.threads
        assert all(len(each.choices) <= flat_names.MAX_CHOICES + trial.threads for each in known)

    trial.race(step)
    flat_names._known.clear()  # Its bound is checked above, and how full it happens to be would pass for growth.
