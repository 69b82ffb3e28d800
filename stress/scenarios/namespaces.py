"""The optree dialect's namespaces, and its blocks of insertion order."""

import itertools
from contextlib import suppress
from random import Random
from typing import Any

from freetree.compat import optree
from freetree.compat.optree._namespaces import GLOBAL
from stress.scenarios.registration import new_class
from stress.trial import Trial

_GLOBAL = vars(optree.registry)["__GLOBAL_NAMESPACE"]
_DICT = {"b": 2, "a": 1}
_INSERTED, _SORTED = [2, 1], [1, 2]


def _register(cls: type, version: int, namespace: str) -> None:
    optree.register_pytree_node(cls, lambda _: ([version], None), lambda _, items: items[0], namespace=namespace)


def namespaces(trial: Trial) -> None:
    """Threads that race to make a namespace share it, and under every option one registration of a class wins."""
    name, versions = "new", itertools.count()
    contested, winners = [trial.mortal(new_class()) for _ in range(20)], []

    def step(random: Random) -> None:
        options: dict[str, Any] = {"namespace": name, "none_is_leaf": random.random() < 0.5}
        cls, version = random.choice(contested), next(versions)
        unused = f"only named {version % 200}"
        assert optree.tree_leaves([version], namespace=random.choice([name, unused])) == [version]
        with suppress(ValueError):
            _register(cls, version, name)
            winners.append((cls, version))
        assert type(optree.tree_leaves(cls(), **options)[0]) is int

        own = trial.mortal(new_class())
        _register(own, -1, _GLOBAL)
        assert optree.tree_leaves(own(), **options) == [-1]
        _register(own, version, name)
        with optree.dict_insertion_ordered(True, namespace=name):
            leaves, treespec = optree.tree_flatten([own(), _DICT], **options)
        assert (leaves, optree.tree_leaves(own())) == ([version, *_INSERTED], [-1])
        for home in name, _GLOBAL:
            optree.unregister_pytree_node(own, namespace=home)
        assert optree.tree_is_leaf(own(), **options)
        assert treespec.unflatten(leaves) == [version, _DICT]
        assert optree.tree_structure(cls(), **options).child(0).namespace == name

    trial.race(step)
    for cls, version in winners:
        assert optree.tree_leaves(cls(), namespace=name) == [version]
        optree.unregister_pytree_node(cls, namespace=name)  # which raises if the class had two winners
    trial.mortal(GLOBAL.inner.pop(name))  # so that the next round makes it anew
    GLOBAL.unused.clear()


def dict_order(trial: Trial) -> None:
    """Blocks that overlap each hold until they close, a call sees one order throughout, and none is left behind."""

    def step(random: Random) -> None:
        shared = random.choice(["shared", _GLOBAL])
        with optree.dict_insertion_ordered(True, namespace=shared):
            assert optree.tree_leaves(_DICT, namespace="shared") == _INSERTED
            assert shared is not _GLOBAL or optree.tree_leaves(_DICT) == _INSERTED
        for options in {}, {"namespace": "shared"}, {"namespace": "other"}:
            leaves, treespec = optree.tree_flatten([_DICT] * 20, **options)
            assert leaves in (_INSERTED * 20, _SORTED * 20)
            assert treespec.unflatten(leaves) == [_DICT] * 20
            assert optree.tree_map(int.__sub__, _DICT, {"a": 1, "b": 2}, **options) == {"b": 0, "a": 0}

    trial.race(step)
    assert optree.tree_leaves(_DICT) == optree.tree_leaves(_DICT, namespace="shared") == _SORTED
