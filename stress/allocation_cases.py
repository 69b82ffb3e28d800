"""The calls that `stress.allocations` starves. A case sets up fresh state, and returns a call that can be repeated."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import make_dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import freetree
from freetree import Registry, TreeExecutor, _native
from freetree._bridge._export import Statics
from stress.trees import Box, Leaf, Pair, Record, SlottedRecord, flatten_box, new_registry, same, unflatten_box

Case: TypeAlias = Callable[[], Callable[[], Any]]

LEAF, AUX, KEY = Leaf(), ("aux", 1.5), "".join(["k", "ey"])
WITNESSES = [LEAF, AUX, KEY, Box, Pair, Record, flatten_box, unflatten_box]

MANY = [LEAF] * 20  # more than a vector holds before it allocates
WIDE = {f"{KEY}{n:02}": LEAF for n in reversed(range(20))}
LONG_KEYS = {f"{n}{KEY * 50_000}": LEAF for n in range(65)}  # more than the store may keep
Wide = make_dataclass("Wide", list(WIDE))
CLASSES = [type("Node", (Leaf,), {}) for _ in range(20)]


def nest(depth: int, tree: Any) -> Any:
    for _ in range(depth):
        tree = [LEAF, tree, LEAF]
    return tree


def reordered() -> OrderedDict[str, Any]:
    items = OrderedDict(WIDE)
    items.move_to_end(next(iter(WIDE)))
    return items


# Each is a tree of its own, since the first container to fill a vector hides that allocation from the rest.
TREES = {
    "tuple": (None, *MANY),
    "list": MANY,
    "deque": deque(MANY, 300),
    "dict": [WIDE, WIDE],
    "small dicts": [{n: LEAF} for n in range(300, 318)],
    "odd keys": {1.5: LEAF, KEY: LEAF, None: [LEAF]},
    "OrderedDict": reordered(),
    "defaultdict": defaultdict(list, {KEY: LEAF}),
    "classes": [Pair(LEAF, LEAF), Record(LEAF, LEAF, [], AUX), SlottedRecord(LEAF, LEAF, LEAF, AUX)],
    "wide class": Wide(*MANY),
    "custom": Box(MANY, AUX),
    "deep": nest(34, LEAF),
    "leaf types": [cls() for cls in CLASSES],
}
# Some calls treat all containers alike, or do most of their work in Python.
MIXED = [{KEY: LEAF, "z": (None,)}, deque([LEAF]), Record(LEAF, LEAF, LEAF, AUX), Box([LEAF], AUX)]
NAMED = new_registry(name="allocations")
freetree.register_dataclass(Wide, registry=NAMED, rebuild="init")


def cold(function: Callable[..., Any], *args: Any, **options: Any) -> Case:
    """A call with a registry whose store is empty."""
    return lambda: partial(function, *args, registry=Registry(NAMED), **options)


def on_treedef(tree: Any, method: Callable[[Any], Any]) -> Case:
    return lambda: partial(method, freetree.tree_structure(tree, registry=Registry(NAMED)))


def registering() -> Callable[[], Any]:
    def call() -> Any:
        registry = Registry(NAMED)
        for cls in CLASSES[:10]:  # enough to outgrow the table
            registry.register(cls, flatten_box, unflatten_box)
        registry.register(CLASSES[0], same, same, replace=True)
        registry.unregister(CLASSES[1])
        freetree.register_dataclass(Record, registry=registry)
        return list(registry.snapshot())

    return call


def exporting() -> Any:
    exporter = _native.Exporter(NAMED, Wide, Statics, same, same)
    children, aux = exporter.flatten(TREES["wide class"])
    return exporter.unflatten(aux, children)


def parallel(method: str, **options: Any) -> Case:
    def call(registry: Registry) -> Any:
        with TreeExecutor(1, **options) as executor:
            return list(getattr(executor, method)(same, MIXED, registry=registry, progress=max))

    return cold(call)


def streamed(**options: Any) -> Case:
    def call(registry: Registry) -> Any:
        with TreeExecutor(1, **options) as executor:
            return list(executor.imap(same, range(1000, 1003), progress=max))

    return cold(call)


def repickle(treedef: freetree.TreeDef) -> Any:
    load, state = treedef.__reduce__()
    return load(*state)


def fail(leaf: Any) -> Any:
    raise KeyError(leaf)


LOOP: list[Any] = [LEAF]
LOOP.append(Box([{KEY: LOOP}]))


def fused(f: Callable[..., Any]) -> Case:
    tree = [np.ones((2, 3)), np.ones((2, 3), "float32")] * 25

    def call() -> Any:
        return freetree.tree_map(lambda x: x.tolist(), freetree.parallel_tree_map(f, tree, workers=1))

    return lambda: call() and call  # which has the function traced beforehand


MATRIX = np.zeros((4, 20))
SHARERS = [np.zeros(1), *MATRIX.T, *MATRIX, *MATRIX.T, LEAF, (MATRIX, MATRIX[1:])]

CASES: dict[str, Case] = {
    **{f"map {name}": cold(freetree.tree_map, lambda x, y: y, tree, tree) for name, tree in TREES.items()},
    **{f"paths {name}": cold(freetree.tree_flatten_with_path, TREES[name]) for name in ("dict", "custom", "deep")},
    "many keyed nodes": cold(freetree.tree_flatten_with_path, [Box([LEAF])] * 20),
    "known key orders": lambda: partial(freetree.tree_leaves, TREES["small dicts"], registry=NAMED),
    "many factories": cold(freetree.tree_leaves, [LEAF, deque(maxlen=1), *[defaultdict(list, a=LEAF)] * 20]),
    "fresh object": lambda: partial(freetree.tree_leaves, Record(LEAF, LEAF, LEAF), registry=NAMED),
    "up to": on_treedef(WIDE, lambda treedef: treedef.flatten_up_to(WIDE)),
    "own keys": cold(freetree.tree_map, fail, [Box([LEAF])] * 20),
    "flatten": cold(freetree.tree_flatten, MIXED),
    "iterate": cold(lambda registry: list(freetree.tree_iter(MIXED, registry=registry))),
    "strict": cold(freetree.tree_map, lambda *xs: xs, MANY, *[MANY] * 8, strict=True),
    "other order": cold(freetree.tree_map, lambda x, y: y, WIDE, reordered()),
    "predicate": cold(freetree.tree_leaves_with_path, MIXED, lambda path, x: False, True),
    "align": cold(lambda registry: _native.align(registry, MIXED, None, (MIXED,), _native.WITH_PATH)),
    "lazy paths": on_treedef(MIXED, lambda treedef: list(treedef._lazy_paths(MIXED))),
    "lazy deep paths": cold(freetree.tree_leaves_with_path, TREES["deep"], where=Leaf),
    "iterate deep": cold(lambda registry: list(freetree.tree_iter(nest(1, [TREES["deep"]]), registry=registry))),
    "large keys": cold(lambda registry: [freetree.tree_leaves(LONG_KEYS, registry=registry) for _ in range(3)]),
    "too large": cold(freetree.tree_leaves, [[[LEAF] * 2**15] * 8, *[[{KEY: [Pair(MANY * 99, None)] * 99}] * 99] * 20]),
    "where": cold(freetree.tree_map_with_path, lambda path, x: x, TREES["deep"], where=Leaf),
    "cycle": cold(freetree.tree_leaves, LOOP),
    "mismatch": cold(freetree.tree_map, same, [{KEY: LEAF}], [{"other": LEAF}]),
    "failing leaf": cold(freetree.tree_map, fail, MIXED),
    "unflatten": on_treedef(MANY, lambda treedef: treedef.unflatten(iter(MANY))),
    "children": on_treedef([TREES["small dicts"], *MANY], lambda treedef: treedef.children()),
    "compose": on_treedef(TREES["small dicts"], lambda treedef: treedef.compose(treedef)),
    "assemble": on_treedef(TREES["small dicts"], lambda treedef: _native.assemble(NAMED, treedef._records())),
    "repr": on_treedef(MIXED, repr),
    "pickle": lambda: partial(repickle, freetree.tree_structure([WIDE, *MIXED], registry=NAMED)),
    "keys": lambda: lambda: (freetree.SequenceKey(1000), repr(freetree.DictKey(KEY))),
    "register": registering,
    "export": lambda: exporting,
    "parallel map": parallel("map"),
    "parallel budget": parallel("map", max_bytes=2, weight=lambda leaf: 1),
    "parallel failures": cold(freetree.parallel_tree_map, fail, MIXED, workers=1, errors="collect"),
    "parallel stream": parallel("as_completed"),
    "shared memory": cold(freetree.parallel_tree_map, same, SHARERS, workers=1, is_leaf=lambda x: type(x) is tuple),
    "shared budget": cold(freetree.parallel_tree_map, same, SHARERS[:-1], workers=1, weight=lambda leaf: 1),
    "fused": fused(lambda x: (np.tanh(x - x.mean()), x.sum())),
    "fused rows": fused(lambda x: x.max(-1)),
    "imap": streamed(),
    "imap budget": streamed(max_bytes=2, weight=lambda leaf: 1),
}
