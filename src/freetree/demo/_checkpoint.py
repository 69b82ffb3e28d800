"""The second part: NumPy on a model's weights, serially, by leaves and by blocks."""

import operator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from freetree import parallel_tree_map, tree_leaves, tree_load, tree_map
from freetree.demo._shared import Unusable, printable, race


def distilgpt2_shapes(width: int = 768, words: int = 50_257) -> dict[str, Any]:
    def layer(*shape: int) -> dict[str, tuple[int, ...]]:
        return {"weight": shape, "bias": shape[-1:]}

    block = {
        "ln_1": layer(width),
        "attn": {"c_attn": layer(width, 3 * width), "c_proj": layer(width, width)},
        "ln_2": layer(width),
        "mlp": {"c_fc": layer(width, 4 * width), "c_proj": layer(4 * width, width)},
    }
    return {"wte": (words, width), "wpe": (1024, width), "h": [block] * 6, "ln_f": layer(width)}


def _generate() -> Any:
    def draw(shape: tuple[int, ...]) -> Any:
        weights = random.random(shape, np.float32)
        weights -= 0.5
        return weights

    random = np.random.default_rng(0)
    return tree_map(draw, distilgpt2_shapes(), is_leaf=lambda node: type(node) is tuple)


def _is_weight(leaf: Any) -> bool:
    """Not counters, indices or masks of infinities, which cannot be quantised."""
    if not (isinstance(leaf, np.ndarray) and leaf.ndim and leaf.size and "float" in leaf.dtype.name):
        return False
    return bool(np.isfinite(np.asarray(leaf, np.float32)).all())


def _quantize(weights: Any) -> tuple[Any, Any]:
    weights = np.asarray(weights, np.float32)
    scale = np.maximum(abs(weights).max(-1, keepdims=True) / 127, 1e-30)
    return (weights / scale).round().astype(np.int8), scale


def _sum_of_squares(weights: Any) -> Any:
    return np.square(np.asarray(weights, np.float32)).sum()


# A function, the options that cut its arrays, and how far rounding may then move its results.
_WORKS: dict[str, tuple[Any, dict[str, Any], float]] = {
    "quantise to int8": (_quantize, {"split": "rows"}, 0),
    "sum of squares": (_sum_of_squares, {"split": "elements", "combine": operator.add}, 1e-4),
}


@np.errstate(over="ignore")
def run(path: Path | None) -> None:
    name = "Generated weights of distilgpt2's shapes" if path is None else printable(str(path))
    try:
        tree = _generate() if path is None else tree_load(path, lazy=True)
    except (ImportError, OSError, ValueError) as error:
        raise Unusable(printable(str(error))) from None
    tree = tree_map(lambda leaf: leaf if _is_weight(leaf) else None, tree)
    sizes = [array.nbytes for array in tree_leaves(tree)]
    if not sizes:
        raise Unusable(f"{name} has no array of finite floating-point numbers")
    print(f"{name}: {len(sizes)} arrays, {sum(sizes) / 1e6:,.0f} MB, {max(sizes) / sum(sizes):.0%} in the largest\n")
    print(f"{'':16}{'serial':>10}{'by leaves':>19}{'by blocks':>19}")
    for work, (f, options, rtol) in _WORKS.items():
        mappers: list[Any] = [tree_map, parallel_tree_map, partial(parallel_tree_map, **options)]
        _, (serial, *parallel) = race([partial(mapper, f, tree) for mapper in mappers], rtol)
        print(f"{work:16}{serial:8.3f} s", *(f"{took:9.3f} s, {serial / took:4.2f}x" for took in parallel))
