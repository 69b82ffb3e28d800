"""Inputs that a cache cannot help with, or helps with less."""

import argparse
import ast
import difflib
import inspect
import itertools
import json
import random
import subprocess
import sys
import typing
from collections.abc import Iterator
from typing import Any

import freetree
from benchmarks.peers import contenders, register_dataclass_with_peers, register_with_peers
from benchmarks.timing import Supply, duration, print_table, race, race_all, repeated, speedup, verdict
from benchmarks.trees import leaf, six_trees

FLATTEN, MAP = "tree_flatten(tree, ...)", "tree_map(same, tree, ...)"


class Pair:
    def __init__(self, left: Any, right: Any) -> None:
        self.left, self.right = left, right


PAIR_FUNCTIONS = (lambda pair: ((pair.left, pair.right), None)), (lambda _, children: Pair(*children))
freetree.register_pytree_node(Pair, *PAIR_FUNCTIONS)
register_with_peers(Pair, *PAIR_FUNCTIONS)


@freetree.auto_pytree
class AutoLayer:
    weight: float
    bias: float
    scale: float
    name: str


register_dataclass_with_peers(AutoLayer)


def from_json(tree: Any) -> Supply:
    text = json.dumps(tree)
    return lambda count: [json.loads(text) for _ in range(count)]


def with_new_keys(dicts: int, keys: int, make_key: Any) -> Supply:
    """Lists of dicts, in which no key ever comes up twice."""
    serial = itertools.count()

    def one_dict() -> dict[Any, float]:
        return {make_key(next(serial) * 2654435761 % 2**40): leaf() for _ in range(keys)}

    return lambda count: [[one_dict() for _ in range(dicts)] for _ in range(count)]


def in_rotation(count: int) -> Supply:
    generator, words = random.Random(0), [f"field{index}" for index in range(200)]

    def grow(depth: int) -> Any:
        if depth == 0 or (depth < 3 and generator.random() < 0.3):
            return leaf()
        children = [grow(depth - 1) for _ in range(generator.randint(2, 4))]
        kind = generator.choice([dict, list, tuple])
        return dict(zip(generator.sample(words, 4), children, strict=False)) if kind is dict else kind(children)

    trees = itertools.cycle([grow(3) for _ in range(count)])
    return lambda size: list(itertools.islice(trees, size))


def syntax_tree(node: Any) -> Any:
    if isinstance(node, ast.AST):
        return {"node": type(node).__name__, **{name: syntax_tree(value) for name, value in ast.iter_fields(node)}}
    return [syntax_tree(item) for item in node] if isinstance(node, list) else node


def against_peers() -> Iterator[tuple[str, str, Supply, float]]:
    trees = six_trees()
    for name in ["transformer", "state_dict"]:
        yield f"Fresh from `json.loads`, {name}: flatten", FLATTEN, from_json(trees[name]), 3
    yield "New keys on every call, 50 dicts of 4: flatten", FLATTEN, with_new_keys(50, 4, "k{:x}".format), 1.5
    yield "New keys on every call, one dict of 500: flatten", FLATTEN, with_new_keys(1, 500, "k{:x}".format), 1.5
    yield "New int keys on every call, 50 dicts of 4: flatten", FLATTEN, with_new_keys(50, 4, int), 1.5
    yield "The same int keys, 50 dicts of 20: flatten", FLATTEN, repeated(with_new_keys(50, 20, int)(1)[0]), 1.5
    yield "5,000 structures in rotation: flatten", FLATTEN, in_rotation(5000), 1.5
    names = [f"item{index}" for index in range(200_000)]
    for order, keys in ("as numbered", names), ("shuffled", random.Random(0).sample(names, len(names))):
        yield f"One dict of 200,000 keys, {order}: flatten", FLATTEN, repeated({key: leaf() for key in keys}), 15
    modules = [syntax_tree(ast.parse(inspect.getsource(module))) for module in (argparse, difflib, typing)]
    for name, tree in [("argparse", modules[0]), ("difflib", modules[1]), ("both and typing", modules)]:
        title = f"Syntax tree of {name}, {freetree.tree_structure(tree).num_nodes:,} nodes"
        yield f"{title}: flatten", FLATTEN, repeated(tree), 4
        yield f"{title}: map", MAP, repeated(tree), 2.5
    pairs = repeated([Pair(leaf(), leaf()) for _ in range(500)])
    yield "500 custom nodes: flatten", FLATTEN, pairs, 1.3
    yield "500 custom nodes: map", "len(tree_map(same, tree, ...))", pairs, 1.3
    predicate = "tree_flatten(tree, is_leaf=is_none, ...)"
    yield "`is_leaf`, transformer: flatten", predicate, repeated(trees["transformer"]), 1.3
    yield "`is_leaf`, wide: flatten", predicate, repeated(trees["wide"]), 1.3
    yield "A bare leaf: flatten", FLATTEN, repeated(leaf()), 1.3
    yield "A bare leaf: map", MAP, repeated(leaf()), 1.3
    layers = repeated([AutoLayer(leaf(), leaf(), leaf(), f"layer{index}") for index in range(500)])
    yield "500 `auto_pytree` objects: flatten and rebuild", "tree_unflatten(*tree_flatten(tree, ...)[::-1])", layers, 3


def rows() -> Iterator[list[str]]:
    cells = {
        (title, target): (contenders(statement, supply(1)[0], is_none=lambda x: x is None), supply)
        for title, statement, supply, target in against_peers()
    }
    for (title, target), times in race_all(cells).items():
        ratio = speedup(times)
        yield [title, duration(times["freetree"]), f"{ratio:.1f}", f"{target}, {verdict(ratio >= target)}"]

    crowded, tree = freetree.Registry(), six_trees()["transformer"]
    for index in range(10_000):
        crowded.register(type(f"Node{index}", (), {}), *PAIR_FUNCTIONS)
    registries = {"freetree": crowded, "empty": freetree.Registry()}
    statement = "flatten(tree, registry=registry)"
    times = race(
        {name: (statement, {"flatten": freetree.tree_flatten, "registry": r}) for name, r in registries.items()},
        repeated(tree),
    )
    ratio = speedup(times)
    title = "10,000 registered types: flatten, over freetree with none"
    yield [title, duration(times["freetree"]), f"{ratio:.2f}", f"0.9, {verdict(ratio >= 0.9)}"]

    timed = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    runs = [
        {
            name: float(subprocess.check_output([sys.executable, "-c", timed.format(name)]))
            for name in ("freetree", "optree")
        }
        for _ in range(7)
    ]
    times = {name: min(run[name] for run in runs) for name in runs[0]}
    ratio = speedup(times)
    yield [
        "`import freetree`, over `import optree`",
        duration(times["freetree"]),
        f"{ratio:.1f}",
        f"1, {verdict(ratio > 1)}",
    ]


def main() -> None:
    print_table("Harder cases", ["Case", "freetree", "Speed over the faster peer", "Target"], rows())
