"""Other libraries' objects through the bridge, and ours through `jax.jit`."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import freetree
from benchmarks.timing import Cell, duration, print_table, race, race_all, repeated, speedup, verdict

COUNT = 200


def layers(cls: type) -> list[Any]:
    return [cls(jnp.ones((2, 2)), jnp.ones(2), f"layer{index}") for index in range(COUNT)]


def new_layer(**namespace: Any) -> type:
    name = dataclasses.field(metadata={"static": True})
    return dataclasses.make_dataclass(
        "Layer", ["weight", "bias", ("name", str, name)], frozen=True, namespace=namespace
    )


def maps(registry: freetree.Registry) -> dict[str, Cell]:
    key = jax.random.key(0)
    model = [eqx.nn.MLP(2, 2, 2, 3, key=key) for _ in range(COUNT // 5)]
    weights = {f"layer{index}": {"weight": jnp.ones((2, 2)), "bias": jnp.ones(2)} for index in range(COUNT)}
    attention = [[eqx.nn.MultiheadAttention(1, 2, key=key), eqx.nn.LayerNorm(2), model[0]] for _ in range(COUNT // 12)]
    chain = optax.chain(optax.clip_by_global_norm(1.0), optax.inject_hyperparams(optax.adamw)(0.1), optax.ema(0.9))
    checked = new_layer(__post_init__=lambda self: None)
    trees = {
        "JAX dataclasses": layers(jax.tree_util.register_dataclass(new_layer())),
        "JAX dataclasses with `__post_init__`": layers(jax.tree_util.register_dataclass(checked)),
        "Equinox MLPs": model,
        "One small Equinox MLP": model[0],
        "Equinox transformer blocks": attention,
        "An Optax AdamW state of the MLPs": optax.adamw(0.1).init(eqx.filter(model, eqx.is_array)),
        "An Optax chain's state of dicts": chain.init(weights),
    }
    names = {"freetree": freetree, "jax": jax, "same": lambda x: x, "registry": registry}
    contenders = {
        "freetree": ("freetree.tree_map(same, tree, registry=registry)", names),
        "jax": ("jax.tree.map(same, tree)", names),
    }
    return {f"Map: {name}": (contenders, repeated(tree)) for name, tree in trees.items()}


def jit_calls(registry: freetree.Registry) -> dict[str, Cell]:
    ours = freetree.register_dataclass(new_layer(), registry=registry)
    theirs = layers(jax.tree_util.register_dataclass(new_layer()))
    # Both hold the same arrays: most of a call is spent reading those, so where they lie in memory would decide.
    trees = {"freetree": [ours(layer.weight, layer.bias, layer.name) for layer in theirs], "jax": theirs}
    functions = {"takes": lambda tree: tree[0].bias, "takes and returns": lambda tree: tree}
    return {
        f"A `jax.jit` call that {verb} our dataclasses": (
            {name: ("call(own)", {"call": jax.jit(function), "own": tree}) for name, tree in trees.items()},
            repeated(None),
        )
        for verb, function in functions.items()
    }


def main() -> None:
    registry = freetree.Registry()
    freetree.bridge("jax", registry=registry)
    # Each jit call races alone. After another case, whoever went first would warm the processor's caches for both.
    results = race_all(maps(registry)) | {case: race(*cell, 100) for case, cell in jit_calls(registry).items()}
    rows = []
    for case, times in results.items():
        ratio, target = speedup(times), 3 if case.startswith("Map") else 0.9
        times_shown = duration(times["freetree"]), duration(times["jax"])
        rows.append([case, *times_shown, f"**{ratio:.2f}**", f"{target}, {verdict(ratio >= target)}"])
    header = ["Case", "freetree", "JAX, on its own classes", "Ratio", "Target"]
    print_table(f"The bridge, on about {COUNT} objects", header, rows)
