"""NumPy's functions and methods, as a trace records them."""

import math
import operator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from freetree._fusion import numpy_lowering as lowering
from freetree._fusion.graph import Node
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import ONCE, OPERATIONS, ROWS, WIDE
from freetree._fusion.probes import sums_agree
from freetree._fusion.reads import is_plain_dtype, is_scalar_class
from freetree._fusion.spelling import CommonSpelling
from freetree._fusion.trace import Spell, Trace, Value, is_array

_OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "invert": np.invert,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
}
_REDUCTIONS = {"sum": "sum", "mean": "sum", "max": "max", "min": "min", "any": "max", "all": "min"}


class NumPySpelling(CommonSpelling):
    def __init__(self) -> None:
        super().__init__()
        for ufunc in vars(np).values():
            if type(ufunc) is np.ufunc and ufunc.signature is None:
                self.spell(ufunc, partial(_ufunc, ufunc))
        self.methods |= {name: partial(_reduce, name) for name in _REDUCTIONS}
        self.methods |= {"astype": _astype, "clip": _clip, "round": _round, "copy": partial(_copy, order="C")}
        self.methods["fill"] = lambda trace, x, value, /: self.set_item(trace, x, ..., _scalar(trace, value))
        for name in *_REDUCTIONS, "round":
            self.spell(getattr(np, name), self.methods[name])
        spells: dict[Any, Spell] = {
            np.amax: self.methods["max"],
            np.amin: self.methods["min"],
            np.around: _round,
            np.where: _where,
            np.clip: _clip,
            np.copy: _copy,
            np.astype: _astype,
            np.asarray: partial(_asarray, np.asarray),
            np.asanyarray: partial(_asarray, np.asanyarray),
            np.zeros_like: partial(_filled, 0),
            np.ones_like: partial(_filled, 1),
            np.finfo: partial(_limits, np.finfo),
            np.iinfo: partial(_limits, np.iinfo),
        }
        for function, spell in spells.items():
            self.spell(function, spell)
        self.spell_for_scalars([np.issubdtype, np.promote_types])
        self.know(np.ndarray)
        self.know(np.memmap)
        self.scalar_methods = {name: partial(_of_scalar, name) for name in ("item", "astype")}
        self.attributes |= {"shape": Trace.shape_of, "size": lambda trace, x: math.prod(trace.shape_of(x))}

    def name_of(self, dtype: Any) -> str:
        return lowering.name_of(dtype)

    def is_number(self, value: Any) -> bool:
        return type(value) in (bool, int, float, complex) or is_scalar_class(type(value))

    def sample(self, array: Any) -> Any:
        return np.ones((1,) * array.ndim, array.dtype.type).view(type(array))

    def check_result(self, trace: Trace, sample: Any) -> None:
        if type(sample) not in (np.ndarray, np.memmap) or not is_plain_dtype(sample.dtype):
            trace.spoil("a result", "is not a plain array of numbers")

    def convert(self, trace: Trace, operand: Any, dtype: Any) -> Node:
        return lowering.convert(trace, operand, dtype)

    def array_operator(self, trace: Trace, name: str, operands: tuple[Any, ...], out: Value | None) -> Any:
        ufunc = _OPERATORS[name]
        if name == "pow" and is_array(base := operands[0]) and not is_array(exponent := operands[1]):
            trace.check_operands("**", operands)
            if type(exponent) is Value:
                trace.spoil("**", "has an exponent that is a leaf's own value")
            ufunc = (operator.pow if out is None else operator.ipow)(np.ones(1, base.sample.dtype).view(_Spy), exponent)
            operands = operands[: ufunc.nin]
        return _ufunc(ufunc, trace, *operands, out=out)


class _Spy(np.ndarray[Any, Any]):
    """Tells which ufunc `**` calls: for some exponents that is `square`, `sqrt` or `reciprocal`."""

    def __array_ufunc__(self, ufunc: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override,unused-ignore]
        return ufunc


def _scalar(trace: Trace, value: Any) -> Any:
    return trace.spoil("an array", "stands where a scalar should") if is_array(value) else value


def _array(trace: Trace, value: Any) -> Value:
    return value if is_array(value) else trace.spoil("a scalar", "stands where an array should")  # type: ignore[no-any-return]


def _of_scalar(name: str, trace: Trace, x: Value, /, *operands: Any) -> Any:
    return trace.scalar(name, lambda value, *rest: getattr(value, name)(*rest), x, *operands)


def _limits(function: Any, trace: Trace, dtype: Any, /) -> Any:
    limits = function(dtype)
    names = "bits", "eps", "max", "min", "tiny", "smallest_normal"
    return SimpleNamespace(**{name: getattr(limits, name) for name in names if hasattr(limits, name)})


def _ufunc(ufunc: Any, trace: Trace, /, *operands: Any, out: Any = None, dtype: Any = None) -> Any:
    name = ufunc.__name__
    if len(operands) == ufunc.nin + 1 and out is None:
        *operands, out = operands  # type: ignore[assignment]
    out = out[0] if type(out) is tuple and len(out) == 1 else out
    if out is None and not any(map(is_array, operands)):
        return trace.scalar(name, ufunc, *operands, **({} if dtype is None else {"dtype": dtype}))
    if len(operands) != ufunc.nin or not (out is None or (is_array(out) and ufunc.nout == 1)):
        trace.spoil(name, "cannot be traced with these arguments")
    trace.check_operands(name, operands)
    sample = trace.try_on_samples(ufunc, *operands, dtype=dtype, **({} if out is None else {"out": out}))
    dtypes = lowering.resolve(ufunc, operands, dtype)
    if dtypes[0].kind == "c" and name not in ("add", "subtract", "negative", "conjugate"):
        if sum(map(is_array, operands)) > 1:  # NumPy swaps the operands of large temporaries, which changes bits
            trace.spoil(name, "is of two complex arrays")
        trace.exact = False
    trace.exact &= name in OPERATIONS or dtypes[-1].kind in "biu"
    node = trace.lower(lowering.ufunc, trace, ufunc, operands, dtypes)
    if out is not None:
        node = trace.lower(lowering.cast, trace, node, dtypes[-1], out.sample.dtype)
        return trace.assign(name, out, node, operands)
    if ufunc.nout > 1:
        return tuple(trace.array(part, None, operands) for part in sample)
    if sample.dtype != dtypes[-1]:
        trace.note_lack(f"this form of {name}")
    return trace.array(sample, node, operands)


def _where(trace: Trace, condition: Any, yes: Any, no: Any, /) -> Value:
    operands = condition, yes, no
    trace.check_operands("where", operands)
    if not any(map(is_array, operands)):
        trace.spoil("where", "is of scalars alone")
    sample = trace.try_on_samples(np.where, *operands)
    dtypes = np.dtype(bool), sample.dtype, sample.dtype
    node = trace.lower(lambda: trace.graph.exact("where", *lowering.convert_all(trace, operands, dtypes)))
    return trace.array(sample, node, operands)


def _clip(trace: Trace, x: Any, /, *bounds: Any, out: Any = None, **named: Any) -> Any:
    trace.check_operands("clip", [_array(trace, x), *(b for b in (*bounds, *named.values()) if b is not None)])
    if len(bounds) > 2 or named.keys() - {"min", "max", "a_min", "a_max"}:
        trace.spoil("clip", "cannot be traced with these arguments")
    ends = [*bounds, *(named.get(end, named.get(f"a_{end}")) for end in ("min", "max")[len(bounds) :])]
    low, high = ends
    if x.sample.dtype.kind in "iu":
        limits = np.iinfo(x.sample.dtype)  # NumPy passes over a bound that is outside these
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None:
        return _ufunc(np.positive, trace, x, out=out) if high is None else _ufunc(np.minimum, trace, x, high, out=out)
    return (
        _ufunc(np.maximum, trace, x, low, out=out)
        if high is None
        else _ufunc(lowering.CLIP, trace, x, low, high, out=out)
    )


def _round(trace: Trace, x: Any, /, decimals: Any = 0) -> Any:
    if not is_array(x):
        return trace.scalar("round", np.round, x, decimals)
    if type(decimals) is not int or x.sample.dtype.kind in "biuc" or (decimals and not trace.in_c_order):
        trace.spoil("round", "cannot be traced with these arguments")
    sample = trace.try_on_samples(np.round, x, decimals)
    if not decimals:
        return _ufunc(np.rint, trace, x)
    scale = 10.0 ** min(abs(decimals), 22)
    first, last = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    result = _ufunc(last, trace, _ufunc(np.rint, trace, _ufunc(first, trace, x, scale)), scale)
    if abs(decimals) > 22 or result.sample.dtype != sample.dtype:
        trace.note_lack("this form of round")
    return trace.array(sample, result.cell[0], [x])


def _converted(trace: Trace, x: Value, sample: Any) -> Value:
    if sample is x.sample:
        return x
    if np.may_share_memory(sample, x.sample):
        return trace.view(sample, x, x.kept)
    return trace.array(sample, trace.lower(lowering.convert, trace, x, sample.dtype), [x])


def _checked_dtype(trace: Trace, x: Any, dtype: Any) -> Any:
    """Casting away an imaginary part warns, which a sample must not."""
    if type(dtype) is Value or (
        dtype is not None and _array(trace, x).sample.dtype.kind == "c" != np.dtype(dtype).kind
    ):
        trace.spoil("the cast", "cannot be traced")
    return dtype


def _astype(trace: Trace, x: Any, /, dtype: Any, *, copy: Any = True) -> Value:
    dtype = _checked_dtype(trace, x, np.float64 if dtype is None else dtype)
    if type(copy) is not bool:
        trace.spoil("astype", "cannot be traced with these arguments")
    return _converted(trace, x, trace.try_on_samples(np.ndarray.astype, _array(trace, x), dtype, copy=copy))


def _asarray(function: Any, trace: Trace, x: Any, /, dtype: Any = None) -> Value:
    return _converted(trace, x, trace.try_on_samples(function, _array(trace, x), _checked_dtype(trace, x, dtype)))


def _copy(trace: Trace, x: Any, /, order: Any = "K") -> Value:
    """The function gives a plain array, and the method one of the same class."""
    if not (order == "K" or (order == "C" and trace.in_c_order)):
        trace.spoil("copy", "changes the order of the elements in memory")
    return _converted(trace, x, trace.try_on_samples(np.copy if order == "K" else np.ndarray.copy, _array(trace, x)))


def _filled(number: int, trace: Trace, x: Any, /, dtype: Any = None) -> Value:
    sample = trace.try_on_samples(np.ones_like, _array(trace, x), _checked_dtype(trace, x, dtype))
    return trace.array(sample, trace.lower(lowering.convert, trace, number, sample.dtype), [x])


def _reduce(name: str, trace: Trace, x: Any, /, axis: Any = None, *, keepdims: Any = False) -> Value:
    extent = trace.reduction(name, _array(trace, x), axis, keepdims)
    sample = trace.try_on_samples(getattr(np.ndarray, name), x, axis, keepdims=keepdims)
    node = trace.lower(_lower_reduction, trace, name, x, extent, sample.dtype)
    if extent == ROWS:
        trace.spelling.check_result(trace, sample)
        return Value(sample, ROWS, [node], kept=keepdims)
    if node is None:  # the trace goes on, to show that the function is pure
        return Value(sample, ONCE, [], trace.formula(iter))
    formula = trace.formula(partial(map, type(sample)), node.detail)
    if name == "mean":
        sizes = trace.formula(partial(map, operator.attrgetter("size")), trace.first.formula)
        formula = trace.formula(partial(map, _mean), formula, sizes)
    return Value(sample * type(sample)(0.75) if sample.dtype.kind == "f" else sample, ONCE, [], formula)


def _mean(total: Any, size: int) -> Any:
    return type(total)(total / np.intp(size))


def _lower_reduction(trace: Trace, name: str, x: Value, extent: int, dtype: Any) -> Node:
    source, graph, op = lowering.engine_type(x.sample.dtype), trace.graph, _REDUCTIONS[name]
    if op == "sum" and source != "bool" and not (source in ("float32", "float64") and sums_agree()):
        raise Lack(f"{name} of {source}")
    node = lowering.convert(trace, x, np.dtype(bool)) if name in ("any", "all") else x.node
    wide = source in ("float64", "bool") if op == "sum" else node.type in WIDE  # doubles count exactly
    if extent == ONCE:
        return trace.total(op, node, wide)
    node = graph.reduce(op, node, wide, None)
    if name != "mean":
        return node
    lengths = trace.formula(partial(map, _row_length), trace.first.formula)
    quotient = graph.arithmetic("divide", "float64", node, graph.varying(lengths, "float64"))
    return graph.cast(quotient, "float64", lowering.engine_type(dtype), True)


def _row_length(array: Any) -> float:
    return float(array.shape[-1])
