"""NumPy's ufuncs and casts as nodes of the graph. NumPy decides every dtype; no rule of promotion is copied here."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from freetree._fusion import probes
from freetree._fusion.graph import Graph, Node
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import FLOATS, HALVES, ONCE, OPERATIONS, ROWS, TYPES, WIDE
from freetree._fusion.trace import Trace, Value, is_array, sample_of

CLIP: Any = np._core.umath.clip  # type: ignore[attr-defined,unused-ignore]

_ROUNDING = frozenset({"add", "subtract", "multiply", "divide", "square", "sqrt"})
_LOGIC = {"and": "multiply", "or": "max_or_second", "xor": "not_equal"}


@lru_cache(maxsize=64)
def name_of(dtype: Any) -> str:
    return str(dtype.name)


def engine_type(dtype: Any) -> str:
    if (name := name_of(dtype)) not in TYPES:
        raise Lack(name)
    return name


def resolve(ufunc: Any, operands: Sequence[Any], dtype: Any) -> tuple[Any, ...]:
    """The dtypes of the loop that NumPy would choose."""
    given = [_dtype_of(x.sample if type(x) is Value else x) for x in operands]
    return _resolve(ufunc, None if dtype is None else np.dtype(dtype), *given)


def _dtype_of(sample: Any) -> Any:
    cls = type(sample)
    return cls if cls in (int, float, complex) else np.dtype(bool) if cls is bool else sample.dtype


@lru_cache(maxsize=256, typed=True)  # since float is equal to the dtype float64
def _resolve(ufunc: Any, dtype: Any, *given: Any) -> tuple[Any, ...]:
    signature = {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[dtype] * ufunc.nout)}
    return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **signature)  # type: ignore[no-any-return]


def as_floats(dtype: Any, classes: frozenset[type], numbers: Sequence[Any]) -> list[float]:
    """Scalars as an operation in `dtype` takes them. Raises ValueError or ArithmeticError if that is in any doubt."""
    if not classes.issuperset(map(type, numbers)):
        raise ValueError("a scalar has a class that could lead to another dtype")
    with np.errstate(all="raise", under="ignore"):
        direct, indirect = np.array(numbers, dtype), np.array(numbers).astype(dtype)
        floats = direct.astype(np.float64)
    if direct.tobytes() != indirect.tobytes() or (dtype.kind in "iu" and not (abs(floats) < 2**53).all()):
        raise ValueError("a scalar's value depends on how it is converted")
    return floats.tolist()  # type: ignore[no-any-return]


@lru_cache(maxsize=256, typed=True)
def _as_float(dtype: Any, number: Any, _sign: float) -> float:
    try:
        return as_floats(dtype, frozenset({type(number)}), [number])[0]
    except (ArithmeticError, ValueError):
        raise Lack(f"this number as {name_of(dtype)}") from None


def convert(trace: Trace, operand: Any, dtype: Any, is_firm: bool = False) -> Node:
    """`is_firm` says that an array has this dtype, so that Python's numbers and this dtype's own all lead to it."""
    if is_array(operand):
        return cast(trace, operand.node, operand.sample.dtype, dtype)
    name, sample = engine_type(dtype), sample_of(operand)
    if isinstance(sample, complex | np.complexfloating):
        raise Lack("complex numbers")
    if type(operand) is not Value:
        return trace.graph.constant(_as_float(dtype, operand, math.copysign(1, operand) if operand == 0 else 1))
    classes = {int, float, dtype.type} if is_firm and dtype.kind == "f" and dtype.isbuiltin != 2 else set()
    formula = trace.formula(partial(as_floats, dtype, frozenset({type(sample), *classes})), operand.formula)
    return trace.graph.varying(formula, name)


def convert_all(trace: Trace, operands: Sequence[Any], dtypes: Sequence[Any]) -> list[Node]:
    firm = [operand.sample.dtype for operand in operands if is_array(operand)]
    return [convert(trace, operand, dtype, dtype in firm) for operand, dtype in zip(operands, dtypes, strict=False)]


def where(trace: Trace, condition: Any, choices: Sequence[Any], dtype: Any) -> Node:
    mask = convert(trace, condition, np.dtype(bool))
    return trace.graph.exact("where", mask, *convert_all(trace, choices, [dtype, dtype]))


def cast(trace: Trace, node: Node, source: Any, target: Any) -> Node:
    old, new = engine_type(source), engine_type(target)
    return trace.graph.cast(node, old, new, old in WIDE and new in HALVES and _rounds_once(source, target))


@cache
def _rounds_once(source: Any, target: Any) -> bool:
    """Tried on a number just above a tie, which a first rounding to float32 would put on it."""
    tie = 2**-8 if name_of(target) == "bfloat16" else 2**-11
    scale = 2**30 if source.kind in "iu" else 1
    with np.errstate(all="ignore"):
        return bool(np.array([(1 + tie + 2**-30) * scale]).astype(source).astype(target).astype(float)[0] > scale)


def ufunc(trace: Trace, function: Any, operands: Sequence[Any], dtypes: tuple[Any, ...]) -> Node:
    name, names = function.__name__, list(map(engine_type, dtypes))
    if function.nout > 1:
        raise Lack(name)
    nodes = convert_all(trace, operands, dtypes)
    if all(node.extent == ONCE for node in nodes):
        raise Lack(f"{name} of scalars alone")
    if (node := _own(trace.graph, name, nodes, names, dtypes[0])) is not None:
        return node
    # The loop for powers has shortcuts for a scalar exponent, which one row's value may or may not count as.
    risky = name == "power" and (names[0] not in FLOATS or nodes[1].extent == ROWS)
    # These make a number of a NaN's sign, which the engine does not keep.
    risky |= name in ("signbit", "copysign") and nodes[-1].op not in ("input", "constant")
    if risky or not probes.can_call_loops():
        raise Lack(name)
    return trace.graph.call(_loop(function, dtypes), nodes, names)


_loop = lru_cache(maxsize=256)(probes.strided_loop)


def _own(graph: Graph, name: str, nodes: list[Node], names: list[str], dtype: Any) -> Node | None:
    """The ufuncs whose results IEEE 754 fixes, or nearly."""
    x, kind, (family, _, logic) = nodes[0], names[0], name.partition("_")
    if name in OPERATIONS and OPERATIONS[name].gives_bool:
        return graph.exact(name, *nodes)
    if family == "logical" or (kind == "bool" and (family == "bitwise" or name == "invert")):
        if len(nodes) == 1 and logic != "count":
            return graph.exact("equal", x, graph.constant(0.0))
        truths = [_truth(graph, node, kind) for node in nodes]
        return graph.exact(_LOGIC[logic], *truths) if logic in _LOGIC and None not in truths else None  # type: ignore[arg-type]
    if kind not in FLOATS:
        return None
    if name in _ROUNDING and len(set(names)) == 1:
        return graph.arithmetic(name, kind, *nodes)
    if name == "reciprocal":
        return graph.arithmetic("divide", kind, graph.constant(1.0), x)
    if name in ("negative", "absolute", "fabs", "rint"):
        return graph.exact("absolute" if name == "fabs" else name, x)
    if name == "positive":
        return x
    if name == "isnan":
        return graph.exact("not_equal", x, x)
    if name == "isinf":
        return graph.exact("equal", graph.exact("absolute", x), graph.constant(math.inf))
    if name in ("maximum", "minimum", "clip"):
        return _bounded(graph, name, nodes, dtype)
    return None


def _truth(graph: Graph, node: Node, kind: str) -> Node | None:
    return node if kind == "bool" else None if node.extent == ONCE else graph.cast(node, kind, "bool", False)


def _bounded(graph: Graph, name: str, nodes: list[Node], dtype: Any) -> Node | None:
    x, forms = nodes[0], tuple(node.extent == ONCE for node in nodes)
    for position, op in enumerate(("max", "min") if name == "clip" else (name[:3],), 1):
        may_tie = all(
            node.op != "constant" or type(node.detail) is not float or node.detail == 0 for node in (x, nodes[position])
        )
        winner = _winner(name, dtype, forms, position) if may_tie else "second"
        if winner is None or (may_tie and len({node.extent for node in nodes} - {ONCE}) > 1 and name == "clip"):
            return None
        x = graph.exact(f"{op}_or_{winner}", x, nodes[position])
    return x


@cache
def _winner(name: str, dtype: Any, scalars: tuple[bool, ...], position: int) -> str | None:
    def choose(first: float, second: float) -> Any:
        values = [first, -1.0, 1.0][: len(scalars)]
        values[position] = second
        arrays = [np.full(() if scalar else 67, value, dtype) for scalar, value in zip(scalars, values, strict=True)]
        return (CLIP if name == "clip" else getattr(np, name))(*arrays).astype(float)

    return probes.winner_of_zeros(choose)
