"""What freetree's functions return and take, for the stored pickles. They name this module, so only add to it."""

from collections import ChainMap, OrderedDict, UserDict
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace

import numpy as np

import freetree
import freetree.compat.torch as pytree
from freetree.compat import jax, optree
from freetree.compat.optree.integrations import attrs
from tests.stored import models
from tests.stored.objects import Adam, Dense, Norm, raised

RESOLVING = freetree.Registry(name="stored resolvers", dict_order="insertion", none_is_leaf=True)
for resolver in freetree.resolve_mappings, freetree.resolve_models, freetree.resolve_dataclasses:
    RESOLVING.add_resolver(resolver)

OWN_JAX_REGISTRY = jax.pytree.PyTreeRegistry(enable_none=False)
OWN_JAX_REGISTRY.__module__, OWN_JAX_REGISTRY.__name__ = __name__, "OWN_JAX_REGISTRY"


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Batch(UserDict):
    pass


@dataclass
class Base:
    item: object


class Derived(Base):
    pass


@attrs.define(namespace="stored")
class Scale:
    factor: object


RESOLVING.register(Base, lambda base: ([base.item], None), lambda _, items: Base(*items), subclasses=True)
for named in Derived, Dense, SimpleNamespace, models.Adam, models.Span:
    RESOLVING.register_name(named, named.__name__)

# Its leaves, in order, are 0, 1, 2, ...
RESOLVED = [
    Derived(0),
    Dense(1, 2),
    SimpleNamespace(z=3, a=4),
    models.Adam.model_construct(rate=5, warmup=6),
    models.Span(7, 8),
]


def mappings():
    batch, state = Batch(ids=5), OrderedDict(w=6)
    batch.source, state._metadata = "train", {"version": 1}
    return [
        ChainMap({"a": 0}, {"a": "hidden"}),
        Attributes(z=1, a=2),
        MappingProxyType(OrderedDict(z=3, a=4)),
        batch,
        state,
    ]


def treedefs():
    with optree.dict_insertion_ordered(True, namespace="stored"):
        in_order = optree.registry_for("stored")
    return {
        "resolved": freetree.tree_structure(RESOLVED, registry=RESOLVING),
        "mappings": freetree.tree_structure(mappings(), registry=RESOLVING),
        "own JAX registry": OWN_JAX_REGISTRY.flatten({"w": None})[1],
        "ordered namespace": freetree.tree_structure({"z": Scale(0), "a": Norm(1)}, registry=in_order),
    }


def functions():
    return {
        "unravel": freetree.tree_ravel({"w": np.ones((2, 1), "<f4"), "b": np.ones(1, "<f4")})[1],
        "unravel of several dtypes": freetree.tree_ravel([np.ones(2, "<f4"), np.int8(1), 0.5])[1],
        "unravel of nothing": freetree.tree_ravel({"w": None})[1],
        "used unravel": used(freetree.tree_ravel([np.ones(2)])[1]),
        "pattern": freetree.PathPattern("*/w", "head", separator="/", required=False),
        "map": partial(freetree.tree_map, abs, registry=freetree.default_registry),
        "parallel map": partial(freetree.parallel_tree_map, abs, where=int),
        "load": partial(freetree.tree_load, strict=False),
        "unflatten": freetree.tree_structure({"w": 0}).unflatten,
        "from_json": Adam.from_json,
        "to_json": Adam.to_json,
        "dialects' maps": [partial(module.tree_map, abs) for module in (jax.tree_util, pytree, optree)],
    }


def used(unravel):
    unravel(np.zeros(2))  # whatever it works out on its first call is pickled too
    return unravel


def reports():
    return {
        "differences": freetree.tree_diff({"w": np.array([1.0, 2.0])}, {"w": np.array([1.01, 3.0])}, atol=0.1),
        "summary": freetree.tree_summary({"layers": [np.ones((2, 3), "<f4")], "step": 7}),
        "JAX error": raised(jax.tree_util.PyTreeDef.deserialize_using_proto, jax.registry, b"\xff"),
        "JAX keys": jax.tree_util.tree_flatten_with_path([Dense(0)])[0],
        "torch flatten": pytree.SUPPORTED_NODES[dict].flatten_fn,
        "optree level": optree.tree_flatten_one_level(optree.functools.partial(max, 1)),
        "optree metadata": optree.tree_flatten_one_level({"z": 0, "a": 1}).metadata,
        "optree registration": optree.register_pytree_node.get(optree.functools.partial),
        "optree accessors": optree.tree_accessors(Scale(0), namespace="stored"),
    }
