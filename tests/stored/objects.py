"""What the stored pickles and texts hold, besides the tree in `sample`. They name this module, so only add to it."""

import functools
import os
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

import freetree
import freetree.compat.torch as pytree
from freetree.compat import jax, optree
from freetree.compat.optree.integrations.numpy import tree_ravel
from tests.stored.sample import REGISTRY, Access, Box, Color, Layer, Point

MAPPINGS = freetree.Registry(name="stored mappings")
MAPPINGS.add_resolver(freetree.resolve_mappings)


@dataclass
class Dense:
    weight: object
    bias: object = None


class Stack(list):
    pass


class Mode(str):
    pass


jax.tree_util.register_dataclass(Dense, ["weight"], ["bias"])
jax.tree_util.register_pytree_node(Stack, lambda stack: (stack, "top"), lambda _, items: Stack(items))
jax.tree_util.register_static(Mode)
pytree.register_dataclass(Dense, serialized_type_name="stored.Dense")
pytree.register_pytree_node(
    Stack, lambda stack: (list(stack), ["top"]), lambda items, _: Stack(items), serialized_type_name="stored.Stack"
)
pytree.register_constant(Mode)
pytree._register_namedtuple(Point, serialized_type_name="stored.Point")

PLAIN_TREE = [(0, None), {"w": 2, "é": [3], "b": 1}, {}]
DIALECT_TREE = [
    PLAIN_TREE,
    OrderedDict(z=4, a=5),
    defaultdict(list, {Color.RED: 6}),
    {Color.RED: 7},
    {(0, 1): 8},
    deque([9], maxlen=4),
    Point(10, 11),
    Dense(12),
    Stack([13]),
]


class Optimizer(freetree.FrozenPyTree):
    rate: float
    name: str = "sgd"


class Adam(Optimizer):
    betas: tuple[float, float] = (0.9, 0.999)


@freetree.auto_pytree
class Run:
    optimizer: Optimizer
    color: Color
    point: Point
    steps: dict[int, list[float]]
    arrays: list[np.ndarray]
    anything: Any
    mistyped: int


RUN = Run(
    Adam(0.5),
    Color.RED,
    Point(1, "é"),
    {3: [1.5, float("inf")]},
    [np.arange(6, dtype="<f4").reshape(2, 3), np.array([(1, "a")], dtype=[("n", ">i2"), ("s", "<U1")])],
    [
        *((1, [2]), {3}, frozenset({4}), {(5,): 6, "$": 7}, OrderedDict(z=8), b"\0\xff", 1j, ..., None, 2**70),
        *(np.float16(2), Access.READ | Access.WRITE, Point(1, 2), Optimizer(0.1)),
    ],
    "text",
)


def raised(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


def core():
    loop = []
    loop.append(loop)
    return {
        "hole": [freetree.HOLE, type(freetree.HOLE)],
        "registries": [freetree.default_registry, REGISTRY],
        "keys": [freetree.DictKey("a"), freetree.SequenceKey(1), freetree.GetAttrKey("b")],
        "flat key": freetree.FlattenedIndexKey(2),
        "default treedef": freetree.tree_structure([RUN.optimizer, {"w": 0}]),
        "mappings": freetree.tree_structure([Counter("ba"), MappingProxyType({"k": 0})], registry=MAPPINGS),
        "classes": [Adam(0.5), Box((1,), Layer(2, "dense"))],
        "differences": freetree.tree_diff({"a": 1, "b": 2}, {"a": 3}),
        "mismatch": raised(freetree.tree_map, max, {"w": [1, 2]}, {"w": [1]}),
        "cycle": raised(freetree.tree_leaves, loop),
        "failures": raised(freetree.parallel_tree_map, int, {"bad": "x", "good": "1"}, errors="collect"),
    }


def jax_dialect():
    partial = jax.tree_util.Partial(functools.partial(max, 1), 2, key=abs)
    return {
        "registry": jax.registry,
        "treedef": jax.tree.structure([DIALECT_TREE, Mode("train"), freetree.HOLE, jax.tree_util.Partial(max, 1)]),
        "partial": partial,
    }


def torch_dialect():
    return {
        "registry": pytree.registry,
        "spec": pytree.tree_structure([DIALECT_TREE, Mode("train"), freetree.HOLE]),
        "leaf": pytree.treespec_leaf(),
        "keys": [pytree.SequenceKey(0), pytree.MappingKey("a"), pytree.GetAttrKey("b")],
        "constant": pytree.ConstantNode(3),
        "node": pytree.NodeDef(Stack, list, tuple, None),
        "serialized node": pytree.SUPPORTED_SERIALIZED_TYPES[Stack],
    }


@optree.dataclasses.dataclass(namespace="stored")
class Norm:
    scale: object
    name: str = optree.dataclasses.field(default="norm", pytree_node=False)


optree.register_pytree_node(
    Stack, lambda stack: (stack, "top", "xyz"[: len(stack)]), lambda _, items: Stack(items), namespace="stored"
)


def optree_dialect():
    tree = [DIALECT_TREE, Norm(14), os.terminal_size([15, 16]), optree.functools.partial(max, 17)]
    treespec = optree.tree_structure(tree, namespace="stored")
    with optree.dict_insertion_ordered(True, namespace="stored"):
        in_order = optree.tree_structure(PLAIN_TREE, namespace="stored", none_is_leaf=True)
    return {
        "registry": optree.registry_for("stored", none_is_leaf=True),
        "treespec": treespec,
        "part": treespec.child(0).child(0),
        "in order": in_order,
        "global": optree.tree_structure(PLAIN_TREE),
        "accessors": treespec.accessors(),
        "kind": treespec.kind,
        "partial": optree.functools.partial(functools.partial(max, 1), 2, key=abs),
        "unravel": tree_ravel({"w": np.ones((2, 1), "<f4"), "b": np.int8(1)})[1],
    }


PICKLES = {"core": core, "jax": jax_dialect, "optree": optree_dialect, "torch": torch_dialect}
