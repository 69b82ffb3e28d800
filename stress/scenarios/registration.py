"""Registration storms."""

import itertools
from collections import defaultdict
from functools import partial
from random import Random
from typing import Any

from freetree import Registry, _native, register_dataclass, tree_leaves, tree_map, tree_structure
from freetree._bridge._export import Statics
from freetree._core.foreign.libraries import leaf_until
from stress.linearizability import Call, first_violation
from stress.trees import Box, new_registry
from stress.trial import Step, Trial


def new_class() -> type:
    return type("Node", (), {})


def _flatten(version: int, node: object) -> tuple[list[int], None]:
    return [version], None


def _unflatten(aux: None, children: tuple[Any, ...]) -> Any:
    return children[0]


def register(registry: Registry, cls: type, version: int, replace: bool = False) -> bool:
    """Offer a registration whose one leaf is `version`, and return whether it was taken."""
    try:
        registry.register(cls, partial(_flatten, version), _unflatten, replace=replace)
    except ValueError:
        return False
    return True


def version_of(registry: Registry, cls: type) -> int | None:
    """Which registration the walker uses."""
    (leaf,) = tree_leaves(cls(), registry=registry)
    return None if type(leaf) is cls else leaf


def storm(parent: Registry, child: Registry, own: list[type] | None = None) -> Step:
    """A step that takes classes, new ones unless it has its `own`, through their whole life. The table grows."""

    def step(random: Random) -> None:
        classes = own or [new_class() for _ in range(random.choice([1, 4, 40]))]
        for version, cls in enumerate(classes):
            assert version_of(child, cls) is None
            assert register(parent, cls, version)
            assert version_of(child, cls) == version
        assert tree_map(abs, Box([-1]), registry=child) == Box([1])
        assert child.snapshot().keys() >= {Box, *classes}
        treedef = tree_structure([cls() for cls in classes], registry=child)
        for cls in classes:
            assert register(parent, cls, -1, replace=True)
            assert version_of(child, cls) == -1
            parent.unregister(cls)
            assert version_of(child, cls) is None and not child.is_node(cls)
        assert treedef.flatten_up_to([cls() for cls in classes]) == list(range(len(classes)))

    return step


def distinct_types(trial: Trial) -> None:
    """No thread's registration is lost or disturbed by another's."""
    parent = trial.mortal(new_registry())
    before = parent.snapshot()
    trial.race(storm(parent, trial.mortal(Registry(parent))))
    assert parent.snapshot() == before
    assert len(parent._registrations) == len(before)


_FOREIGN: dict[type, int] = {}  # one for all rounds, since a followed dict is never freed


def foreign_types(trial: Trial) -> None:
    """A change to another library's dict of types is seen by the next call, while other threads fill the caches."""
    registry = Registry()

    def resolve(cls: type) -> Any:
        registry._follow(_FOREIGN)
        return None if (version := _FOREIGN.get(cls)) is None else (partial(_flatten, version), _unflatten)

    registry.add_resolver(resolve)
    child, classes = trial.mortal(Registry(registry)), [new_class()]

    def step(random: Random) -> None:
        classes[0] = cls = new_class()
        for version in None, 1, 2:
            if version is not None:
                _FOREIGN[cls] = version
            assert version_of(child, cls) == version
            version_of(child, classes[0])  # usually another thread's
        del _FOREIGN[cls]
        assert version_of(child, cls) is None

    trial.race(step)


def late_types(trial: Trial) -> None:
    """A class that a library takes up without a word is a node in the next call, whichever cache had it as a leaf."""
    registry, theirs = Registry(), set[type]()
    registry.add_resolver(
        lambda cls: (partial(_flatten, 1), _unflatten) if cls in theirs else leaf_until(cls, theirs.__contains__)
    )
    child, latest = trial.mortal(Registry(registry)), [new_class()]

    def step(random: Random) -> None:
        other, latest[0] = latest[0], (cls := new_class())  # usually another thread's
        tree = [0, cls(), [cls(), other()]]
        for _ in range(random.choice([1, 3])):
            assert tree_leaves(tree, registry=child)[:3] == [0, tree[1], tree[2][0]]
        theirs.add(cls)
        assert tree_leaves(tree, registry=child)[:3] == [0, 1, 1]
        theirs.discard(cls)

    trial.race(step)


def exported_types(trial: Trial) -> None:
    """Another library takes a dataclass apart by its current rule, while other threads use it and change others."""
    parent = trial.mortal(Registry())
    exported: list[Any] = [None]

    def step(random: Random) -> None:
        cls, child = new_class(), Registry(parent)
        register_dataclass(cls, ["a"], ["b"], registry=parent)
        exporter, node = _native.Exporter(child, cls, Statics, repr, max), cls()
        node.a, node.b = [1], [2]
        others, exported[0] = exported[0], (exporter, node)

        def check(children: Any) -> None:
            for _ in range(3):
                found, aux = exporter.flatten(node)
                assert found == children and vars(exporter.unflatten(aux, found)) == {"a": [1], "b": [2]}
                if others:
                    others[0].flatten(others[1])

        check(([1],))
        register_dataclass(cls, ["b"], ["a"], registry=child)
        check(([2],))
        child.unregister(cls)
        check(([1],))
        parent.unregister(cls)
        assert exporter.flatten(node) == repr(node)

    trial.race(step)


def one_winner(trial: Trial) -> None:
    """Of the threads that race to register a class, exactly one wins, and all then see its registration."""
    registry, versions = trial.mortal(Registry()), itertools.count()
    classes = [trial.mortal(new_class()) for _ in range(1000)]
    winners: list[list[int]] = [[] for _ in classes]
    front = 0

    def step(random: Random) -> None:
        nonlocal front
        index, version = front, next(versions)
        if won := register(registry, classes[index], version):
            winners[index].append(version)
        seen = version_of(registry, classes[index])
        assert seen is not None and (seen == version) == won
        front = min(index + 1, len(classes) - 1)

    trial.race(step)
    for cls, won in zip(classes, winners, strict=True):
        assert won == ([version_of(registry, cls)] if registry.is_node(cls) else [])


def linearizable(trial: Trial) -> None:
    """Registering, replacing, unregistering and each kind of lookup act at one instant."""
    parent = trial.mortal(Registry())
    child = Registry(parent)
    # The checker's work doubles with each write that is open on one class, so more threads get more classes.
    classes = [new_class() for _ in range(1 + trial.threads // 3)]
    clock, history = itertools.count(), []

    def act(action: str, cls: type, version: int, reader: Registry) -> tuple[str, int | None, bool]:
        match action:
            case "register" | "replace":
                return action, version, register(parent, cls, version, action == "replace")
            case "walk":
                return "lookup", version_of(reader, cls), True
            case "snapshot":
                found = reader.snapshot().get(cls)
                return "lookup", found and found.flatten.args[0], True
            case "is_node":
                return action, None, reader.is_node(cls)
        try:
            parent.unregister(cls)
        except ValueError:
            return action, None, False
        return action, None, True

    def step(random: Random) -> None:
        cls, reader = random.choice(classes), random.choice([parent, child])
        action = random.choice(["register", "replace", "unregister", "walk", "walk", "snapshot", "is_node"])
        start = next(clock)
        outcome = act(action, cls, start, reader)
        history.append((cls, Call(start, next(clock), *outcome)))

    trial.race(step)
    by_class = defaultdict(list)
    for cls, call in history:
        by_class[cls].append(call)
    for calls in by_class.values():
        if bad := first_violation(calls):
            nearby = sorted(call for call in calls if call.start <= bad.end)[-20:]
            raise AssertionError("\n".join(map(str, [f"no order explains {bad}, after:", *nearby])))
