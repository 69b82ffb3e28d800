"""Classes that are defined, and stored forms that are loaded, on many threads at once."""

import itertools
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import freetree
from freetree import TreeDef, keystr, parse_keystr, tree_leaves, tree_map, tree_structure
from freetree.compat import jax
from stress.trees import Box, Leaf, Pair, flatten_box, new_registry, random_tree, unflatten_box
from stress.trial import Trial


def damage(data: bytes, random: Random) -> bytes:
    start, source = random.randrange(len(data)), random.randrange(len(data))
    return data[:start] + data[source : source + random.randrange(4)] + data[start + random.randrange(4) :]


def check_loader(load: Callable[[bytes], Any], data: bytes, treedef: Any, random: Random) -> None:
    assert load(data) == treedef
    try:
        other = load(damage(data, random))
    except ValueError:
        return
    leaves = list(range(other.num_leaves))
    assert other.flatten_up_to(other.unflatten(leaves)) == leaves


def loaders(trial: Trial) -> None:
    """Each stored form comes back equal while its classes' registrations are being replaced, and damage is refused."""
    registry = trial.mortal(new_registry(name=f"loaders {trial.rounds}"))
    registry.register_name(Pair, "Pair")

    def step(random: Random) -> None:
        registry.register(Box, partial(flatten_box), unflatten_box, replace=True, serialized_name="Box")
        registry.register_name(Pair, "Pair")
        leaves: list[Leaf] = []
        tree = Box([random_tree(random, leaves, 2)])
        treedef = tree_structure(tree, registry=registry)
        assert pickle.loads(pickle.dumps(treedef)).unflatten(leaves) == tree
        check_loader(partial(TreeDef.from_json, registry=registry), treedef.to_json().encode(), treedef, random)
        assert all(keystr(parse_keystr(text)) == text for text in map(keystr, treedef.paths()))
        plain = jax.tree.structure([{f"key {n}": (0, None) for n in range(random.randrange(4))}, [0] * len(leaves)])
        load = partial(type(plain).deserialize_using_proto, jax.registry)
        check_loader(load, plain.serialize_using_proto(), plain, random)

    trial.race(step)


class Inner(freetree.FrozenPyTree):
    weight: float
    shape: tuple[int, ...] = ()


def define(random: Random) -> Any:
    """A new class under the same name each time, as from a notebook cell that is run again."""
    slots = random.random() < 0.5

    class Derived(freetree.PyTree, slots=slots):
        inner: Inner
        name: str = "layer"

    @freetree.auto_pytree(slots=slots)
    class Decorated:
        inner: "Inner"
        name: "str" = "layer"

    kept, dropped = random.sample([Derived, Decorated], 2)
    freetree.unregister_pytree_node(dropped)
    return kept


def classes(trial: Trial) -> None:
    """A class is a complete node as soon as it is defined, for every thread, and can die once it is unregistered."""
    defined, numbers = [], itertools.count()

    def step(random: Random) -> None:
        if not defined or random.random() < 0.1:
            defined.append(trial.mortal(define(random)))
        cls, number = defined[-1], next(numbers)
        node = cls(Inner(number + 0.5, (number,)), name=str(number))
        assert tree_leaves(node) == [number + 0.5, number]
        assert tree_map(lambda x: -x, node) == cls(Inner(-number - 0.5, (-number,)), str(number))
        assert cls.from_json(node.to_json()) == node
        with suppress(ValueError):
            assert type(cls.from_json(damage(node.to_json().encode(), random))) is cls

    trial.race(step)
    for cls in defined:
        freetree.unregister_pytree_node(cls)
