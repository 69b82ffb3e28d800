"""The six trees. Their leaves are distinct floats, so every reference to one is counted."""

import itertools
from collections import namedtuple
from dataclasses import dataclass, field
from typing import Any

import freetree

Point = namedtuple("Point", ["x", "y"])
leaf = itertools.count(0.5).__next__


@dataclass
class Layer:
    weight: float
    bias: float
    scale: float
    name: str = field(metadata={"pytree_node": False})  # which `optree.dataclasses` reads


LAYER_FIELDS = ["weight", "bias", "scale"], ["name"]
freetree.register_dataclass(Layer, *LAYER_FIELDS)


def _linear() -> dict[str, float]:
    return {"kernel": leaf(), "bias": leaf()}


def block() -> dict[str, Any]:
    return {
        "attention": {name: _linear() for name in ["query", "key", "value", "out"]},
        "mlp": {"up": _linear(), "down": _linear()},
        "norm1": {"scale": leaf(), "bias": leaf()},
        "norm2": {"scale": leaf(), "bias": leaf()},
    }


def records(count: int) -> list[dict[str, Any]]:
    return [{"id": leaf(), "span": (leaf(), leaf()), "at": Point(leaf(), leaf())} for _ in range(count)]


def six_trees() -> dict[str, Any]:
    parts = [f"{part}.{kind}" for part in ["self_attn.qkv", "self_attn.out", "mlp.up", "mlp.gate", "mlp.down"]
             for kind in ["weight", "bias", "scale"]]  # fmt: skip
    return {
        "args": ((leaf(), leaf()), {"axis": leaf(), "keep": leaf()}),
        "transformer": {"embedding": leaf(), "layers": [block() for _ in range(48)]},
        "state_dict": {f"model.layers.{index}.{part}": leaf() for index in range(48) for part in parts},
        "wide": [leaf() for _ in range(10_000)],
        "records": records(500),
        "dataclasses": [Layer(leaf(), leaf(), leaf(), f"layer{index}") for index in range(500)],
    }
