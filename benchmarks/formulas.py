"""The formulas and the checkpoints of the benchmarks of fusion. Each formula takes its array library first.

They compute in float32 and give back the weights' own dtype, as one does with a 16-bit checkpoint. Only Adam in place
has nowhere to keep a wider value, and so computes in the weights' dtype.
"""

from __future__ import annotations

import gc
import operator
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.timing import take_turns
from freetree import tree_load, tree_map, tree_to_flat
from freetree._native import drop_spare_memory

WORKERS = 2
FIRST_CALL = "first call"  # a contestant that has none of the pages that freetree keeps from freed results
MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "ResNet-50": "microsoft/resnet-50",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M",
}


def wide(x: Any) -> Any:
    return x if x.dtype == np.float32 else x.astype(np.float32)


def like(x: Any, model: Any) -> Any:
    return x if x.dtype == model.dtype else x.astype(model.dtype)


def interpolate(xp: Any, a: Any, b: Any) -> Any:
    x = wide(a)
    return like(x + 0.1 * (wide(b) - x), a)


def adam(xp: Any, p: Any, g: Any, m: Any, v: Any) -> Any:
    g = wide(g)
    m = 0.9 * wide(m) + 0.1 * g
    v = 0.999 * wide(v) + 0.001 * g * g
    return like(wide(p) - 0.003 * m / (xp.sqrt(v) + 1e-8), p), like(m, p), like(v, p)


def adam_in_place(xp: Any, p: Any, g: Any, m: Any, v: Any) -> Any:
    m *= 0.9
    m += 0.1 * g
    v *= 0.999
    v += 0.001 * g * g
    p -= 0.003 * m / (xp.sqrt(v) + 1e-8)
    return p, m, v


def gelu(xp: Any, w: Any) -> Any:
    x = wide(w)
    return like(0.5 * x * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x))), w)


def sum_of_squares(xp: Any, x: Any) -> Any:
    return xp.square(wide(x)).sum()


def quantise(xp: Any, w: Any) -> Any:
    x = wide(w)
    scale = xp.maximum(abs(x).max(-1, keepdims=True), 1e-12) / 127
    return (x / scale).round().astype(np.int8), scale


def weights(model: str) -> dict[str, Any]:
    """Its floating-point tensors."""
    tensors = tree_to_flat(tree_load(hf_hub_download(MODELS[model], "model.safetensors")))
    return {name: array.copy() for name, array in tensors.items() if array.dtype.kind not in "biu"}


def with_companions(tree: Any) -> list[Any]:
    """The tree, and three made from it to serve as a second model or a gradient, and as Adam's two moments.

    They keep clear of subnormal numbers, which are slow in NumPy and which JAX rounds to zero.
    """
    changes = lambda x: abs(x) / 2 + 1e-2, lambda x: 1e-3 - x, lambda x: abs(x) + 1e-3
    return [tree, *(tree_map(lambda x, change=change: like(change(x), x), tree) for change in changes)]


def race(runs: dict[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    """Time each on the second of two calls in a row, as in a loop, and free its results outside the timing.

    A virtual machine may hand pages that stay free back to its host, and whoever came upon those would seem several
    times slower.
    """

    def seconds(name: str) -> float:
        runs[name]()
        for _ in range(3):  # What another thread made waits for it, or for a collection, and so does what that held.
            gc.collect()
        if name == FIRST_CALL:
            drop_spare_memory()
        began = time.perf_counter()
        result = runs[name]()
        took = time.perf_counter() - began
        del result
        return took

    gc.freeze()  # or each collection would go through all of JAX or torch
    try:
        return take_turns(list(runs), seconds, rounds)
    finally:
        gc.unfreeze()


def speed(timings: dict[str, list[float]], name: str, over: str) -> float:
    return statistics.median(map(operator.truediv, timings[over], timings[name]))
