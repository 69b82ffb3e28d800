"""The first part: plain NumPy formulas on a model's weights, serially and with the default parallel map."""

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


def _interpolate(a: Any, b: Any) -> Any:
    return (0.9 * a.astype(np.float32) + 0.1 * b.astype(np.float32)).astype(a.dtype)


def _quantize(weights: Any) -> tuple[Any, Any]:
    weights = np.asarray(weights, np.float32)
    scale = np.maximum(abs(weights).max(-1, keepdims=True) / 127, 1e-30)
    return (weights / scale).round().astype(np.int8), scale


def _sum_of_squares(weights: Any) -> Any:
    return np.square(np.asarray(weights, np.float32)).sum()


def _bits(leaf: Any) -> Any:
    """As integers, which tell 0.0 from -0.0."""
    return leaf.dtype.name, leaf.view(f"u{leaf.itemsize}")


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
    other = tree_map(lambda weights: weights[::-1].copy(), tree)
    works: dict[str, list[Any]] = {
        "0.9 * a + 0.1 * b": [_interpolate, tree, other],
        "quantise to int8": [_quantize, tree],
        "sum of squares": [_sum_of_squares, tree],
    }
    print(f"{'':17}{'tree_map':>11}{'parallel_tree_map':>22}")
    for work, arguments in works.items():
        runs = [partial(mapper, *arguments) for mapper in (tree_map, parallel_tree_map)]
        _, (serial, parallel) = race(runs, partial(tree_map, _bits))
        print(f"{work:17}{serial:9.3f} s{parallel:12.3f} s, {serial / parallel:5.1f}x  the same bits")
