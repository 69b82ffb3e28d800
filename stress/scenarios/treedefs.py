"""Treedefs that are made, shared, evicted and collected."""

import pickle
from collections import defaultdict, namedtuple
from random import Random
from typing import Any

import freetree
from freetree import DictKey, Registry, _native, tree_flatten, tree_structure
from stress.scenarios.registration import new_class
from stress.trees import Box, Leaf, Record, new_registry, random_tree, same
from stress.trial import Step, Trial

Point = namedtuple("Point", "x")


def cycles(trial: Trial) -> None:
    """A cycle through anything that a treedef, a registry or an iterator holds is collected, and not too soon."""
    shared, held = trial.mortal(new_registry()), [None] * 16

    def tie(knot: Any, random: Random) -> tuple[Any, Registry]:
        """A tree and a registry, one of which refers to `knot`."""
        match random.randrange(8):
            case 0:
                return Box([1], aux=knot), shared
            case 1:
                return Record(1, None, None, label=knot), shared
            case 2:
                return {knot: 1, "other": None}, shared
            case 3:
                return defaultdict(lambda: knot, a=1), shared
            case 4:
                cls = type("Derived", (Point,), {"knot": knot, "__slots__": ()})
                return cls(1), shared
            case 5:
                registry = Registry(shared)
                registry.register(cls := new_class(), lambda _: ([1], None), lambda *_: knot.tree)
                return cls(), Registry(registry)
            case 6:
                registry = Registry(shared)
                registry.add_resolver(lambda cls: (lambda _: ([1], None), lambda *_: knot.tree) if cls is set else None)
                return set(), registry
            case _:
                registry = Registry()
                registry.knot = knot
                return {"remembered": [1]}, registry

    def step(random: Random) -> None:
        knot = trial.mortal(Leaf())
        knot.tree, registry = tie(knot, random)
        knot.pairs, knot.treedef = freetree.tree_flatten_with_path(knot.tree, registry=registry)
        knot.iterator = freetree.tree_iter([[knot, knot], knot.tree, knot], lambda x: x is knot, registry=registry)
        assert next(knot.iterator) is knot
        slot = random.randrange(len(held))
        older, held[slot] = held[slot] or knot, knot
        assert older.treedef.unflatten([1]) == older.tree
        # Keys in another order make a dict's key order hold them a second time.
        turned = dict(reversed(older.tree.items())) if type(older.tree) is dict else older.tree
        assert older.treedef.flatten_up_to(turned) == [1]

    trial.race(step)


def eviction(trial: Trial) -> None:
    """The store stays within its bound, and what it forgets mid-call changes no result."""
    registry = trial.mortal(Registry())
    padding = "x" * (_native.CACHE_BYTES // 200)

    def step(random: Random) -> None:
        # Some key sets come up again, some only in another order, and the long ones soon fill a cache.
        stem = random.choice(["", "", padding])
        names = [[f"{n:02}{stem}" for n in random.sample(range(30), random.choice([2, 7]))] for _ in range(8)]
        tree = [{name: Leaf(int(name[:2])) for name in keys} for keys in names]
        pairs, treedef = freetree.tree_flatten_with_path(tree, registry=registry)
        assert [(path[1], leaf) for path, leaf in pairs] == [(DictKey(k), d[k]) for d in tree for k in sorted(d)]
        copy = treedef.unflatten(leaf for _, leaf in pairs)
        assert copy == tree and list(map(list, copy)) == names
        assert treedef == tree_structure(copy, registry=registry)
        assert registry._store.nbytes <= trial.threads * _native.CACHE_BYTES

    trial.race(step)


def large_trees(trial: Trial) -> None:
    """Key orders that the store holds only weakly are shared, collected and replaced at any moment. A look ahead
    measures containers that are changing."""
    registry, padding = trial.mortal(Registry(max_nodes=10**7)), "x" * (_native.CACHE_BYTES // 60)
    names = [f"{n:02}{padding}" for n in range(80)]
    dicts = [{name: int(name[:2]) for name in trial.random.sample(names, 70)} for _ in range(10)]
    held, changing = [None], [{"a": [0]}]
    doubled = [changing]
    for _ in range(40):
        doubled = [doubled, {"a": doubled}]

    def step(random: Random) -> None:
        tree = random.choice(dicts[: random.choice([2, 10])])
        leaves, treedef = freetree.tree_flatten(tree, registry=registry)
        assert leaves == sorted(tree.values())
        assert list(treedef.unflatten(leaves).items()) == list(tree.items())
        held[0] = random.choice([treedef, None])
        changing[:] = [{"a": [trial.mortal(Leaf())]}] * random.randrange(1, 30)
        if random.random() < 0.02:
            try:
                freetree.tree_leaves(doubled, registry=registry)
            except ValueError as error:
                assert "max_nodes" in str(error)
            else:
                raise AssertionError("a tree of 2**40 nodes was accepted")

    trial.race(step)


def sharing(registry: Registry) -> Step:
    """A step that uses treedefs which other threads made, are using, and are about to drop."""
    board: dict[int, Any] = {}

    def step(random: Random) -> None:
        slot = random.randrange(4)
        if slot not in board or random.random() < 0.2:
            leaves: list[Leaf] = []
            tree = random_tree(random, leaves)
            found, treedef = tree_flatten(tree, registry=registry)
            assert found == leaves
            board[slot] = tree, leaves, treedef
        tree, leaves, treedef = board[slot]
        match random.randrange(6):
            case 0:
                assert treedef.unflatten(leaves) == tree == freetree.tree_map(same, tree, registry=registry)
            case 1:
                assert treedef.flatten_up_to(tree) == leaves
            case 2:
                fresh = tree_structure(tree, registry=registry)
                assert (fresh, hash(fresh), repr(fresh)) == (treedef, hash(treedef), repr(treedef))
            case 3:
                assert len(set(treedef.paths())) == len(leaves)
            case 4:
                assert sum(child.num_nodes for child in treedef.children()) == treedef.num_nodes - 1
                assert treedef.is_prefix(treedef.compose(tree_structure([0, 0], registry=registry)))
            case 5 if registry.name:
                assert pickle.loads(pickle.dumps(treedef)).unflatten(leaves) == tree

    return step


def shared_treedefs(trial: Trial) -> None:
    """A treedef gives every thread the same answers, and an iterator gives each leaf to one thread."""
    registry = trial.mortal(new_registry(name=f"stress {trial.rounds}"))
    use_treedef, taken = sharing(registry), []
    iterator = freetree.tree_iter([[{"n": n}, [n + 1]] for n in range(0, 2000, 2)], registry=registry)

    def step(random: Random) -> None:
        use_treedef(random)
        try:
            taken.append(next(iterator))
        except StopIteration:
            pass
        except RuntimeError as error:
            assert "already running" in str(error)

    trial.race(step)
    assert sorted([*taken, *iterator]) == list(range(2000))
