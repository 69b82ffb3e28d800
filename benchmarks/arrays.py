"""`split` on real checkpoints, on two workers, beside its targets and its peers: `python -m benchmarks.arrays`.

Each contestant is timed on the second of two calls in a row, as in a loop. A virtual machine may hand pages that stay
free back to its host, and whoever came upon those would seem several times slower. Results are freed outside the
timing, and are checked.

- "split, first call" has none of the pages that `split` keeps from freed results.
- "by hand" is each formula rewritten with `out=`, in the same blocks, into arrays that exist. It has no page faults and
  no copy, so it shows what NumPy's loops allow.
- `jax.jit` compiles the whole tree's map, and gets arrays that are JAX's already.
- numexpr gets each formula as a string, with float32 constants.
"""

from __future__ import annotations

import gc
import operator
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numexpr
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from benchmarks.executor import WORKERS, Timings, parallel, recipe, take_turns, warm_pool
from benchmarks.timing import duration, print_table, verdict
from freetree import tree_leaves, tree_map
from freetree._native import drop_spare_memory

ROUNDS = 5  # after one that warms up and checks
FIRST_CALL = "split, first call"
OTHERS = [FIRST_CALL, "by hand", "by leaves", "thread pool", "numexpr", "jax.jit"]
F32 = np.float32


def lerp(xp: Any, a: Any, b: Any) -> Any:
    return a + 0.1 * (b - a)


def adam(xp: Any, p: Any, g: Any, m: Any, v: Any) -> Any:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 0.003 * m / (xp.sqrt(v) + 1e-8), m, v


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))


def sum_of_squares(xp: Any, x: Any) -> Any:
    return xp.square(x).sum()


def lerp_into(a: Any, b: Any, out: Any) -> Any:
    np.subtract(b, a, out=out)
    out *= 0.1
    out += a
    return out


def adam_into(p: Any, g: Any, m: Any, v: Any, new_p: Any, new_m: Any, new_v: Any) -> Any:
    t = 0.1 * g
    np.multiply(m, 0.9, out=new_m)
    new_m += t
    np.multiply(g, 0.001, out=t)
    t *= g
    np.multiply(v, 0.999, out=new_v)
    new_v += t
    np.sqrt(new_v, out=t)
    t += 1e-8
    np.multiply(new_m, 0.003, out=new_p)
    new_p /= t
    return np.subtract(p, new_p, out=new_p), new_m, new_v


def gelu_into(x: Any, out: Any) -> Any:
    t = 0.044715 * x
    t *= x
    t *= x
    t += x
    t *= 0.79788456
    np.tanh(t, out=t)
    t += 1
    np.multiply(x, 0.5, out=out)
    out *= t
    return out


def evaluate(formula: str, **names: Any) -> Any:
    return numexpr.evaluate(formula, {name: F32(x) if type(x) is float else x for name, x in names.items()})


def numexpr_lerp(a: Any, b: Any) -> Any:
    return evaluate("a + t * (b - a)", a=a, b=b, t=0.1)


def numexpr_adam(p: Any, g: Any, m: Any, v: Any) -> Any:
    m = evaluate("b * m + c * g", m=m, g=g, b=0.9, c=0.1)
    v = evaluate("b * v + c * g * g", v=v, g=g, b=0.999, c=0.001)
    return evaluate("p - r * m / (sqrt(v) + e)", p=p, m=m, v=v, r=0.003, e=1e-8), m, v


def numexpr_gelu(x: Any) -> Any:
    return evaluate("h * x * (1 + tanh(a * (x + b * x * x * x)))", x=x, h=0.5, a=0.79788456, b=0.044715)


def numexpr_sum_of_squares(x: Any) -> Any:
    return evaluate("x * x", x=x).sum()  # numexpr's own sum has one thread, and adds float32 in sequence


class Work(NamedTuple):
    name: str
    f: Callable[..., Any]  # of the array library, and then of `trees` leaves
    in_numexpr: Callable[..., Any]
    by_hand: Callable[..., Any]  # of `trees` leaves, and then of `outputs` to fill
    trees: int
    outputs: int
    target: float
    combine: Callable[[Any, Any], Any] | None = None


WORKS = [
    Work("Interpolation", lerp, numexpr_lerp, lerp_into, 2, 1, 2.5),
    Work("Adam", adam, numexpr_adam, adam_into, 4, 3, 4),
    Work("GELU", gelu, numexpr_gelu, gelu_into, 1, 1, 2.6),
    Work(
        "Sum of squares", sum_of_squares, numexpr_sum_of_squares, partial(sum_of_squares, np), 1, 0, 2.2, operator.add
    ),
]


def weights(model: str) -> dict[str, Any]:
    tensors = load_file(hf_hub_download(model, "model.safetensors"))
    # Copies, so that all the trees have NumPy's own memory.
    return {name: array.copy() for name, array in tensors.items() if array.dtype == F32}


def one_array() -> Any:
    return np.random.default_rng(0).standard_normal(100_000_000, F32)


CHECKPOINTS: dict[str, Callable[[], Any]] = {
    "distilgpt2": partial(weights, "distilbert/distilgpt2"),
    "ResNet-50": partial(weights, "microsoft/resnet-50"),
    "one array": one_array,
}


def with_companions(tree: Any) -> list[Any]:
    """The tree, and three made from it to serve as a second model or a gradient, and as Adam's two moments.

    They keep clear of subnormal numbers, which are slow in NumPy and which JAX rounds to zero.
    """
    return [tree, *(tree_map(f, tree) for f in (lambda x: x + 1e-3, lambda x: 1e-3 - x, lambda x: abs(x) + 1e-3))]


def blocks(work: Work, trees: list[Any]) -> Callable[[], Any]:
    return partial(parallel, partial(work.f, np), *trees[: work.trees], split="elements", combine=work.combine)


def contestants(work: Work, trees: list[Any], in_jax: list[Any], pool: ThreadPoolExecutor) -> dict[str, Any]:
    f, trees = partial(work.f, np), trees[: work.trees]
    compiled = jax.jit(partial(jax.tree.map, partial(work.f, jax.numpy)))
    outputs = [tree_map(np.zeros_like, trees[0]) for _ in range(work.outputs)]
    return {
        "serial": partial(tree_map, f, *trees),
        "split": blocks(work, trees),
        FIRST_CALL: blocks(work, trees),
        "by hand": partial(parallel, work.by_hand, *trees, *outputs, split="elements", combine=work.combine),
        "by leaves": partial(parallel, f, *trees),
        "thread pool": partial(recipe, pool, f, *trees),
        "numexpr": partial(tree_map, work.in_numexpr, *trees),
        "jax.jit": lambda: jax.block_until_ready(compiled(*in_jax[: work.trees])),
    }


def check(runs: dict[str, Callable[[], Any]], work: Work) -> None:
    """Blocks must give serial's very bits, unless they are summed. A sample of the peers' numbers must be close."""
    expected = tree_leaves(runs["serial"]())
    for name in list(runs)[1:]:
        for got, wanted in zip(tree_leaves(runs[name]()), expected, strict=True):
            if name in ("split", FIRST_CALL, "by hand") and work.combine is None:
                agree = np.array_equal(got, wanted)
            else:
                agree = np.allclose(np.ravel(np.asarray(got))[::997], np.ravel(wanted)[::997], rtol=1e-2, atol=1e-5)
            if not agree or got.dtype != wanted.dtype:
                raise AssertionError(f"{name} and serial differ in {work.name}")


def race(runs: dict[str, Callable[[], Any]], rounds: int) -> Timings:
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

    return take_turns(list(runs), seconds, rounds)


def ratio(timings: Timings, name: str, over: str = "serial") -> float:
    return statistics.median(map(operator.truediv, timings[over], timings[name]))


def scratch_memory(run: Callable[[], Any]) -> str:
    """The most that is allocated at one time, besides the results."""
    tracemalloc.start()
    result = run()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return f"{(peak - kept) / 1e6:.1f} MB"


def checkpoint_rows(trees: list[Any], pool: ThreadPoolExecutor) -> Iterator[list[str]]:
    in_jax = jax.block_until_ready(tree_map(jax.numpy.array, trees))
    for work in WORKS:
        runs = contestants(work, trees, in_jax, pool)
        check(runs, work)
        timings = race(runs, ROUNDS)
        met = ratio(timings, "split") >= work.target and ratio(timings, "split", "by leaves") >= 1 / 1.05
        target = f"{work.target:g}x"
        if work.f is lerp:
            met, target = met and ratio(timings, "split", "jax.jit") > 1, f"{target}, and jax.jit"
        yield [
            work.name,
            duration(statistics.median(timings["serial"])),
            *(f"{ratio(timings, name):.2f}x" for name in ["split", *OTHERS]),
            f"{target}: {verdict(met)}",
            *(scratch_memory(runs[name]) for name in ["split", "by leaves"]),
        ]


def tiny_rows() -> Iterator[list[str]]:
    trees = with_companions([np.full(16, 1 + i % 7, F32) for i in range(10_000)])
    for work in WORKS:
        runs = {"split": blocks(work, trees), "by leaves": partial(parallel, partial(work.f, np), *trees[: work.trees])}
        timings = race(runs, 21)
        cost = ratio(timings, "by leaves", over="split")
        yield [work.name, duration(statistics.median(timings["by leaves"])), f"{cost:.3f}x", verdict(cost <= 1.05)]


def main(names: list[str] | None = None) -> None:
    numexpr.set_num_threads(WORKERS)
    versions = ", ".join(f"{module.__name__} {module.__version__}" for module in (np, numexpr, jax))
    print(f"\nSpeed over serial tree_map, with {WORKERS} workers; {versions}.")
    header = ["Work", "Serial", "split", *OTHERS, "Target", "Scratch, split", "Scratch, by leaves"]
    with warm_pool() as pool:
        for name in CHECKPOINTS if names is None else names:
            trees = with_companions(CHECKPOINTS[name]())
            sizes = [array.nbytes for array in tree_leaves(trees[0])]
            title = f"{name}: {sum(sizes) / 1e6:.0f} MB, {max(sizes) / sum(sizes):.0%} in the largest of {len(sizes)}"
            print_table(title, header, checkpoint_rows(trees, pool))
    print_table("10,000 arrays of 16 numbers", ["Work", "By leaves", "Time with split", "1.05x at most"], tiny_rows())


if __name__ == "__main__":
    main(sys.argv[1:] or None)
