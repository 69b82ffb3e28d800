"""The default map on real `state_dict`s, beside what a torch user writes: `python -m benchmarks.torch_fusion`.

torch keeps its own threads at their default. Each formula computes in the checkpoint's dtype, as all its peers do.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from benchmarks.formulas import MODELS, WORKERS, race, speed
from benchmarks.timing import duration, print_table, verdict
from freetree import explain_map, parallel_tree_map, tree_map

DECAY = 0.99


def interpolate(a: Any, b: Any) -> Any:
    return a + 0.1 * (b - a)


def average(e: Any, p: Any) -> Any:
    return e.mul_(DECAY).add_(p * (1 - DECAY))


def adam(p: Any, g: Any, m: Any, v: Any) -> Any:
    m.mul_(0.9).add_(0.1 * g)
    v.mul_(0.999).add_(0.001 * g * g)
    return p.sub_(0.003 * m / (v.sqrt() + 1e-8))


def cast(x: Any) -> Any:
    return x.to(torch.bfloat16 if x.dtype == torch.float32 else torch.float32)


def unprovable(x: Any) -> Any:
    return x / x.norm()


def fused_adam(p: list[Any], g: list[Any], m: list[Any], v: list[Any]) -> None:
    steps = [torch.tensor(1000.0)] * len(p)
    options = {"lr": 0.003, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-8}
    torch._fused_adam_(p, g, m, v, [], steps, **options, amsgrad=False, maximize=False)


# The function, its trees, and torch's own operation on lists.
WORKS: dict[str, tuple[Callable[..., Any], int, Callable[..., Any] | None]] = {
    "Interpolation": (interpolate, 2, lambda a, b: torch._foreach_lerp(a, b, 0.1)),
    "Moving average in place": (average, 2, lambda e, p: torch._foreach_lerp_(e, p, 1 - DECAY)),
    "Adam in place": (adam, 4, fused_adam),
    "Cast to bfloat16, or from it": (cast, 1, None),
    "Unprovable": (unprovable, 1, None),
}


def loop(f: Callable[..., Any], *trees: Any) -> Any:
    return {name: f(*[tree[name] for tree in trees]) for name in trees[0]}


def state_dicts(model: str) -> list[Any]:
    tensors = load_file(hf_hub_download(MODELS[model], "model.safetensors"))
    tree = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    changes = torch.clone, lambda x: x.abs() / 2 + 1e-2, lambda x: 1e-3 - x, lambda x: x.abs() + 1e-3
    return [tree_map(change, tree) for change in changes]


def rows(model: str, found: dict[tuple[str, str], list[float]]) -> Iterator[list[str]]:
    given = state_dicts(model)
    for work, (f, count, on_lists) in WORKS.items():
        trees, copies = (tree_map(torch.clone, given[:count]) for _ in range(2))
        runs = {"default": partial(parallel_tree_map, f, *trees, workers=WORKERS), "loop": partial(loop, f, *trees)}
        tolerance = {} if f is adam else {"rtol": 0, "atol": 0}
        torch.testing.assert_close(runs["default"](), loop(f, *copies), **tolerance)
        del copies
        if on_lists:
            runs["lists"] = partial(on_lists, *([*tree.values()] for tree in trees))
        timings = race(runs, 9)
        speeds = {peer: speed(timings, "default", peer) for peer in list(runs)[1:]}
        for peer, value in speeds.items():
            found.setdefault((work, peer), []).append(value)
        way = max(explain_map(f, *trees), key=lambda record: given[0][record.path[0].key].numel()).way
        cells = (f"{speeds[peer]:.2f}" if peer in speeds else "" for peer in ("loop", "lists"))
        yield [work, way, duration(statistics.median(timings["default"])), *cells]


TARGETS = [
    ("Interpolation", "loop", statistics.geometric_mean, 3),
    ("Interpolation", "lists", min, 1),
    ("Moving average in place", "lists", min, 0.9),
    ("Adam in place", "loop", statistics.geometric_mean, 2),
    ("Cast to bfloat16, or from it", "loop", min, 1),
    ("Unprovable", "loop", min, 1),
]


def main(models: list[str] | None = None) -> None:
    print(
        f"\nThe default map with {WORKERS} workers; torch {torch.__version__}, with {torch.get_num_threads()} threads."
    )
    found: dict[tuple[str, str], list[float]] = {}
    header = ["Work", "Way", "Time", "Speed over a loop", "Over _foreach_lerp or fused Adam"]
    for model in models or MODELS:
        print_table(model, header, rows(model, found))
    values = [(work, peer, how, how(found[work, peer]), target) for work, peer, how, target in TARGETS]
    print_table(
        "Targets",
        ["Work", "Over", "Of the models", "Measured", "Target", ""],
        (
            [work, peer, how.__name__, f"{value:.2f}", goal, verdict(value >= goal)]
            for work, peer, how, value, goal in values
        ),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
