"""Asks a library, once, about what its releases and processors do differently."""

import os
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from freetree._fusion.compiler import compile_pass
from freetree._fusion.formulas import Argument, Formula
from freetree._fusion.graph import Graph, Node, store

_FAST_PATHS = os.environ.get("FREETREE_FAST_PATHS") != "0"


def _run(build: Callable[[Graph, Node], Node], x: Any, out: Any) -> list[float]:
    """Run one operation on the engine, into `out` if it gives an array, and return its totals."""
    graph = Graph()
    given = graph.input(Argument(), "float32")
    node = build(graph, given)
    compiled = compile_pass(graph.nodes, [node if out is None else store(node, "float32", Formula())], given)
    totals = array("d", [0.0])
    compiled.kernel.run([[x], [out]], b"", totals, 0, 1, 0, x.size, 0, False)
    return totals.tolist()


def _numbers(*shape: int) -> Any:
    return np.sin(np.arange(np.prod(shape), dtype="float32")).reshape(shape)


def strided_loop(ufunc: Any, dtypes: tuple[Any, ...]) -> Any:
    """The capsule of NumPy's loop for these dtypes. NumPy calls this interface unstable."""
    _, capsule = ufunc._resolve_dtypes_and_context(dtypes)
    ufunc._get_strided_loop(capsule)
    return capsule


@cache
def can_call_loops() -> bool:
    if not _FAST_PATHS:
        return False
    x, out = _numbers(2, 70), np.empty((2, 70), "float32")
    try:
        loop = strided_loop(np.tanh, (x.dtype, x.dtype))
        _run(lambda graph, node: graph.call(loop, [node], ["float32"] * 2), x, out)
    except (AttributeError, TypeError, NotImplementedError):
        return False
    return bool(out.tobytes() == np.tanh(x).tobytes())


@cache
def sums_agree() -> bool:
    """Whether NumPy adds in the order that the engine does. Before 2.3 it took 8,192 elements at a time."""
    x, out = _numbers(3, 9001) * np.arange(9001, dtype="float32"), np.empty(3, "float32")
    (total,) = _run(lambda graph, node: graph.reduce("sum", node, False, Formula()), x, None)
    _run(lambda graph, node: graph.reduce("sum", node, False, None), x, out)
    return bool(total == x.sum() and out.tobytes() == x.sum(-1).tobytes())


def winner_of_zeros(choose: Callable[[float, float], Any]) -> str | None:
    """Which operand a maximum or a minimum gives for 0.0 and -0.0: "first", "second", or None if that depends.

    `choose` gives a NumPy array of floats, long enough to pass through a library's vector loop and its scalar one.
    """
    signs = np.signbit(choose(-0.0, 0.0)), ~np.signbit(choose(0.0, -0.0))
    return "first" if np.all(signs) else None if np.any(signs) else "second"
