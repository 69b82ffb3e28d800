"""Containers that change while they are read.

Each container holds a window of consecutive numbers, which grows at one end and shrinks at the other. So a read
that is not one snapshot shows a gap, a repeat, or a key beside another key's value.
"""

import gc
import threading
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from random import Random
from typing import Any

import freetree
from freetree import Registry, StructureError
from stress.scenarios.registration import new_class, register
from stress.trees import Box, Leaf, MixedRecord, Record, SlottedRecord, new_registry, same
from stress.trial import Trial


class Window:
    def __init__(self, tree: Any, leaf: Callable[[int], Leaf], key: Callable[[int], Any] = int) -> None:
        self.tree, self.leaf, self.key = tree, leaf, key
        self.low = self.high = 0
        self.writer = threading.Lock()

    def slide(self, random: Random) -> None:
        if self.writer.acquire(blocking=False):
            try:
                self.change(random)
            finally:
                self.writer.release()

    def change(self, random: Random) -> None:
        items = self.tree.items if isinstance(self.tree, Box) else self.tree
        keyed, size = isinstance(items, dict), random.choice([0, 3, 3, 3, 20, 150])
        if size == 0:
            items.clear()
            self.low = self.high
        for _ in range(max(size - len(items), 2)):
            if keyed:
                items[self.key(self.high)] = self.leaf(self.high)
            else:
                items.append(self.leaf(self.high))
            self.high += 1
        while len(items) > size:
            del items[self.key(self.low) if keyed else 0]
            self.low += 1

    def check_leaves(self, leaves: list[Leaf]) -> None:
        numbers = [leaf.number for leaf in leaves]
        assert not numbers or numbers == list(range(numbers[0], numbers[0] + len(numbers))), numbers

    def check(self, copy: Any) -> None:
        assert type(copy) is type(self.tree)
        if isinstance(copy, dict):
            assert [int(key) for key in copy] == [leaf.number for leaf in copy.values()]
            copy = copy.values()
        self.check_leaves(list(copy.items if isinstance(copy, Box) else copy))


class Fields(Window):
    """A dataclass whose fields are set to the next number from first to last."""

    def change(self, random: Random) -> None:
        for _ in range(10):
            self.high += 1
            self.tree.a = self.leaf(self.high)
            self.tree.b = self.leaf(self.high)
            self.tree.c = self.leaf(self.high)

    def check_leaves(self, leaves: list[Leaf]) -> None:
        a, b, c = (leaf.number for leaf in leaves)
        assert c + 1 >= a >= b >= c, (a, b, c)

    def check(self, copy: Any) -> None:
        self.check_leaves([copy.a, copy.b, copy.c])


def _with_dict(record: Any) -> Any:
    """Asking for an instance's `__dict__` changes where its attributes are kept, and which lock guards them."""
    vars(record)
    return record


def make_windows(leaf: Callable[[int], Leaf], *keys: Callable[[int], Any]) -> list[Window]:
    return [
        *(Window(tree, leaf) for tree in ([], deque(), Box([]))),
        *(Window(tree, leaf, key) for key in keys for tree in ({}, defaultdict(list), OrderedDict())),
        *(Fields(cls(leaf(0), leaf(0), leaf(0)), leaf) for cls in (Record, SlottedRecord, MixedRecord)),
        *(Fields(_with_dict(cls(leaf(0), leaf(0), leaf(0))), leaf) for cls in (Record, MixedRecord)),
    ]


def _read(window: Window, registry: Registry, random: Random, f: Callable[[Any], Any], is_leaf: Any) -> None:
    tree, options = window.tree, {"registry": registry, "is_leaf": is_leaf}
    match random.randrange(6):
        case 0:
            leaves, treedef = freetree.tree_flatten(tree, **options)
            window.check(treedef.unflatten(map(f, leaves)))
        case 1:
            window.check(freetree.tree_map(f, [tree], **options)[0])
        case 2:
            window.check_leaves([f(leaf) for leaf in freetree.tree_iter(tree, **options)])
        case 3:
            pairs = freetree.tree_leaves_with_path(tree, **options)
            window.check_leaves([leaf for _, leaf in pairs])
            assert not isinstance(tree, dict) or all(int(key.key) == leaf.number for (key,), leaf in pairs)
        case 4:
            with suppress(StructureError):
                window.check(freetree.tree_map(lambda _, y: f(y), tree, tree, strict=random.random() < 0.3, **options))
        case 5 if type(tree) is list:
            treedef = freetree.tree_structure([Box([0])] * len(tree), registry=registry)
            try:
                boxes = treedef.unflatten(tree)
            except ValueError as error:
                assert "leaves for the treedef" in str(error)
            else:
                window.check_leaves([box.items[0] for box in boxes])


def _excuse(window: Window, error: RuntimeError) -> None:
    """Only an OrderedDict has a moment at which it disagrees with itself."""
    if type(window.tree) is not OrderedDict or "changed while it was being read" not in str(error):
        raise error


def read(window: Window, registry: Registry, random: Random, f: Any = same, is_leaf: Any = None) -> None:
    try:
        _read(window, registry, random, f, is_leaf)
    except RuntimeError as error:
        _excuse(window, error)


def reread(window: Window, registry: Registry, random: Random) -> None:
    """Spend most of the time inside the walker, so that even one core often switches threads there."""
    try:
        copies = [freetree.tree_leaves(window.tree, registry=registry) for _ in range(50)]
    except RuntimeError as error:
        return _excuse(window, error)
    for leaves, _ in groupby(copies):
        window.check_leaves(leaves)


def mutation(trial: Trial) -> None:
    """A container that other threads change is read as one snapshot."""
    registry = new_registry()
    windows = make_windows(lambda number: trial.mortal(Leaf(number)), int, "{:09}".format, float)
    window = windows[0]

    def step(random: Random) -> None:
        if (choice := random.random()) < 0.3:
            window.slide(random)
        else:
            (read if choice < 0.6 else reread)(window, registry, random)

    with trial.load(step, collect=trial.random.random() < 0.3):
        for window in windows:  # noqa: B007 (all threads crowd on one container at a time)
            time.sleep(0.03)


def callbacks(trial: Trial) -> None:
    """So is one that is changed from inside the call, by code that also registers, collects and calls back in."""
    registry, local = new_registry(), threading.local()

    def meddle(result: Any = None) -> Any:
        random = vars(local).pop("random", None)  # its absence keeps this function from nesting
        if random is None:
            return result
        choice = random.random()
        if choice < 0.03:
            local.window.slide(random)
        elif choice < 0.04:
            read(local.window, registry, random)
        elif choice < 0.05:
            register(registry, cls := new_class(), 0)
            registry.unregister(cls)
        elif choice < 0.0501:
            gc.collect()
        local.random = random
        return result

    class Dying(Leaf):
        def __del__(self) -> None:
            meddle()

    class Key(int):
        def __hash__(self) -> int:
            return meddle(int(self))

        def __eq__(self, other: Any) -> bool:
            return meddle(int(self) == int(other))

        def __lt__(self, other: Any) -> bool:
            return meddle(int(self) < int(other))

    def unflatten(aux: Any, children: Any) -> Box:
        return meddle(Box(list(children), aux))

    registry.register(Box, lambda box: meddle((box.items, Key(0))), unflatten, replace=True)
    windows = make_windows(lambda number: trial.mortal(Dying(number)), int, Key)

    def step(random: Random) -> None:
        local.window = window = random.choice(windows)
        window.slide(random)
        local.random = random
        read(window, registry, random, meddle, random.choice([None, lambda _: meddle(False)]))
        del local.random

    trial.race(step)
