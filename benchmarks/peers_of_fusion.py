"""The formulas of `benchmarks.formulas` in the other ways that a capable user might write them."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numba
import numexpr
import numpy as np

from benchmarks.formulas import adam_in_place
from freetree import tree_leaves, tree_map

F32 = np.float32
CHUNK = 1 << 18
OUTPUTS_BY_HAND = {"interpolate": 1, "adam": 3, "adam_in_place": 0, "sum_of_squares": 0}


def jitted(formula: Callable[..., Any], trees: list[Any]) -> Callable[[], Any]:
    """`jax.jit` of the whole map, on arrays that are JAX's already. In place, it is given its arguments to reuse."""
    state = jax.block_until_ready(tree_map(jax.numpy.array, trees))
    whole_map = partial(jax.tree.map, partial(formula, jax.numpy))
    if formula is not adam_in_place:
        compiled = jax.jit(whole_map)
        return lambda: jax.block_until_ready(compiled(*state))

    @partial(jax.jit, donate_argnums=(0, 2, 3))
    def step(*arguments: Any) -> Any:
        results = whole_map(*arguments)
        return [{name: parts[i] for name, parts in results.items()} for i in range(3)]

    def run() -> None:
        state[0], state[2], state[3] = jax.block_until_ready(step(*state))

    return run


@cache
def _library(is_bfloat16: bool) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = "-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC", "-pthread"
        source, built = Path(__file__).with_name("by_hand.c"), f"{folder}/by_hand.so"
        subprocess.run(["cc", *flags, f"-DBFLOAT16={is_bfloat16:d}", source, "-o", built], check=True)
        return ctypes.CDLL(built)


def by_hand(formula: Callable[..., Any], trees: list[Any]) -> Callable[[], Any] | None:
    """The loop in by_hand.c. Its table of chunks is made here, outside the timing."""
    if formula.__name__ not in OUTPUTS_BY_HAND or tree_leaves(trees)[0].dtype == np.float16:
        return None
    outputs = [tree_map(np.ones_like, trees[0]) for _ in range(OUTPUTS_BY_HAND[formula.__name__])]
    calls = list(zip(*map(tree_leaves, trees + outputs), strict=True))
    chunks = [(call, start) for call in calls for start in range(0, call[0].size, CHUNK)]
    pointers = np.array([[x.ctypes.data + start * x.itemsize for x in call] for call, start in chunks], np.uintp)
    counts = np.array([min(CHUNK, call[0].size - start) for call, start in chunks], np.uintp)
    sums, library = np.zeros(len(chunks), F32), _library(calls[0][0].itemsize == 2)

    def run() -> Any:
        tables = pointers.ctypes, counts.ctypes, sums.ctypes, *map(ctypes.c_size_t, pointers.shape)
        library.on_two_threads(getattr(library, formula.__name__), *tables)
        return {name: [output[name] for output in outputs] for name in trees[0]} if outputs else sums

    return run


def _evaluate(formula: str, out: Any = None, **names: Any) -> Any:
    return numexpr.evaluate(formula, {name: F32(x) if type(x) is float else x for name, x in names.items()}, out=out)


def _numexpr_adam(in_place: bool, p: Any, g: Any, m: Any, v: Any) -> Any:
    m = _evaluate("b * m + c * g", m if in_place else None, m=m, g=g, b=0.9, c=0.1)
    v = _evaluate("b * v + c * g * g", v if in_place else None, v=v, g=g, b=0.999, c=0.001)
    return _evaluate("p - r * m / (sqrt(v) + e)", p if in_place else None, p=p, m=m, v=v, r=0.003, e=1e-8), m, v


def _quantised(divide: Callable[[Any, Any], Any], x: Any) -> Any:
    """Neither library reduces along an axis faster than NumPy."""
    scale = np.maximum(abs(x).max(-1, keepdims=True), 1e-12) / 127
    return divide(x, scale), scale


IN_NUMEXPR: dict[str, Callable[..., Any]] = {
    "interpolate": lambda a, b: _evaluate("a + t * (b - a)", a=a, b=b, t=0.1),
    "adam": partial(_numexpr_adam, False),
    "adam_in_place": partial(_numexpr_adam, True),
    "gelu": lambda x: _evaluate("h * x * (1 + tanh(a * (x + b * x * x * x)))", x=x, h=0.5, a=0.79788456, b=0.044715),
    "sum_of_squares": lambda x: _evaluate("x * x", x=x).sum(),  # its own sum has one thread, and adds in sequence
    "quantise": partial(_quantised, lambda x, s: _evaluate("round(x / s)", x=x, s=s).astype(np.int8)),
}


@cache
def in_numba() -> dict[str, Callable[..., Any]]:
    """Ufuncs for one thread each. Those with `target="parallel"` are several times slower, even on two cores."""

    def ufunc(function: Any, result: str = "float32") -> Any:
        signature = f"{result}({', '.join(['float32'] * function.__code__.co_argcount)})"
        return numba.vectorize([signature])(function)

    mean = ufunc(lambda m, g: F32(0.9) * m + F32(0.1) * g)
    variance = ufunc(lambda v, g: F32(0.999) * v + F32(0.001) * g * g)
    step = ufunc(lambda p, m, v: p - F32(0.003) * m / (np.sqrt(v) + F32(1e-8)))
    square = ufunc(lambda x: x * x)
    return {
        "interpolate": ufunc(lambda a, b: a + F32(0.1) * (b - a)),
        "adam": lambda p, g, m, v: (step(p, m := mean(m, g), v := variance(v, g)), m, v),
        "adam_in_place": lambda p, g, m, v: (step(p, mean(m, g, out=m), variance(v, g, out=v), out=p), m, v),
        "gelu": ufunc(lambda x: F32(0.5) * x * (F32(1) + np.tanh(F32(0.79788456) * (x + F32(0.044715) * x * x * x)))),
        "sum_of_squares": lambda x: square(x).sum(),
        "quantise": partial(_quantised, ufunc(lambda x, s: np.rint(x / s), "int8")),
    }
