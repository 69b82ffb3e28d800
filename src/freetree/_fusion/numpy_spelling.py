"""NumPy's functions and methods, as a trace records them."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from freetree._fusion import numpy_lowering as lowering
from freetree._fusion.graph import Node
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import ERRORS, ONCE, OPERATIONS, ROWS, WIDE
from freetree._fusion.probes import sums_agree
from freetree._fusion.reads import is_plain_dtype, is_scalar_class
from freetree._fusion.spelling import CommonSpelling, checked, limits
from freetree._fusion.standins import IdleContext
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
# What their results are tried with. They differ, so that a function can divide by `x.max() - x.min()`.
_TOTALS = {"sum": 0.75, "mean": 0.5, "max": 0.875, "min": 0.125, "any": 1, "all": 1}


class NumPySpelling(CommonSpelling):
    def __init__(self) -> None:
        super().__init__()
        for ufunc in vars(np).values():
            if type(ufunc) is np.ufunc and ufunc.signature is None:
                self.spell(ufunc, partial(_ufunc, ufunc))
        self.methods |= {name: partial(_reduce, name) for name in _REDUCTIONS}
        for name, spell in {"clip": _clip, "round": _round}.items():
            self.methods[name] = partial(checked, getattr(np.ndarray, name), spell)
        self.methods |= {"astype": _astype, "copy": partial(_copy, np.ndarray.copy, "C")}
        self.methods["fill"] = lambda trace, x, value, /: self.set_item(trace, x, ..., _scalar(trace, value))
        spells: dict[Any, Spell] = {
            **{getattr(np, name): self.methods[name] for name in _REDUCTIONS},
            np.amax: self.methods["max"],
            np.amin: self.methods["min"],
            np.round: partial(checked, np.round, _round),
            np.around: partial(checked, np.around, _round),
            np.clip: partial(checked, np.clip, _clip),
            np.astype: partial(checked, np.astype, _astype),
            np.where: _where,
            np.copy: partial(_copy, np.copy, "K"),
            np.array: partial(_asarray, np.array),
            np.asarray: partial(_asarray, np.asarray),
            np.asanyarray: partial(_asarray, np.asanyarray),
            np.zeros_like: partial(_filled, 0),
            np.ones_like: partial(_filled, 1),
            np.ndim: lambda trace, x, /: len(trace.shape_of(_array(trace, x), "ndim")),
            np.result_type: _result_type,
            np.finfo: partial(limits, np.finfo),
            np.iinfo: partial(limits, np.iinfo),
            np.errstate: _errstate,
        }
        for function, spell in spells.items():
            self.spell(function, spell)
        self.spell_for_scalars([np.dtype, np.issubdtype, np.promote_types])
        self.know(np.ndarray)  # but not memmap: its blocks may be of either class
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

    def get_item(self, trace: Trace, x: Value, index: Any) -> Value:
        view = super().get_item(trace, x, index)
        if type(x.sample) is np.memmap:
            view.sample = view.sample.view(_MapOrArray)
        return view

    def array_operator(self, trace: Trace, name: str, operands: tuple[Any, ...], out: Value | None) -> Any:
        if name == "pow" and is_array(operands[0]) and not is_array(operands[1]):
            power = operator.pow if out is None else operator.ipow
            return checked(power, partial(_power, power, out), trace, *operands)
        return _ufunc(_OPERATORS[name], trace, *operands, out=out)


class _MapOrArray(np.ndarray[Any, Any]):
    """A view of a memmap is one only if that has a file, which no signature tells. So no result may follow it."""


class _Spy(np.ndarray[Any, Any]):
    """Tells which ufunc `**` calls: for some exponents that is `square`, `sqrt` or `reciprocal`."""

    def __array_ufunc__(self, ufunc: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override,unused-ignore]
        return ufunc


def _power(power: Any, out: Value | None, trace: Trace, base: Value, exponent: Any) -> Any:
    trace.check_operands("**", [exponent])
    if type(exponent) is Value:
        trace.spoil("**", "has an exponent that differs by leaf")
    ufunc = trace.call(power, [np.ones(1, base.sample.dtype).view(_Spy), exponent])
    return _ufunc(ufunc, trace, *(base, exponent)[: ufunc.nin], out=out)


def _errstate(trace: Trace, /, **modes: Any) -> IdleContext:
    """The engine stops at an error all the same, and the function then ignores it for itself."""
    if modes.keys() - {"all", *ERRORS} or set(modes.values()) - {"ignore"}:
        trace.spoil("errstate", "can be traced only if it ignores errors")
    return IdleContext(trace, "errstate")


def _scalar(trace: Trace, value: Any) -> Any:
    return trace.spoil("an array", "stands where a scalar should") if is_array(value) else value


def _array(trace: Trace, value: Any) -> Value:
    return value if is_array(value) else trace.spoil("a scalar", "stands where an array should")  # type: ignore[no-any-return]


def _of_scalar(name: str, trace: Trace, x: Value, /, *operands: Any) -> Any:
    """For another leaf the scalar may be Python's own, and the method of this class then raises TypeError."""
    return trace.scalar(name, getattr(type(x.sample), name), x, *operands)


def _ufunc(ufunc: Any, trace: Trace, /, *given: Any, out: Any = None, dtype: Any = None) -> Any:
    name, operands, outs = ufunc.__name__, given[: ufunc.nin], given[ufunc.nin :]
    keywords = {} if out is None else {"out": out}
    if dtype is not None:
        keywords["dtype"] = dtype
    out = outs[0] if outs else out[0] if type(out) is tuple and len(out) == 1 else out
    if out is None and not any(map(is_array, operands)):
        return trace.scalar(name, ufunc, *given, **keywords)
    if len(outs) > 1 or not (out is None or (is_array(out) and ufunc.nout == 1)):
        trace.refuse_arguments(name)
    trace.check_operands(name, operands)
    sample = trace.try_on_samples(ufunc, *given, **keywords)
    dtypes = lowering.resolve(ufunc, operands, dtype)
    if dtypes[0].kind == "c" and name not in ("add", "subtract", "negative", "conjugate"):
        if sum(map(is_array, operands)) > 1:  # NumPy swaps the operands of large temporaries, which changes bits
            trace.spoil(name, "is of two complex arrays")
        trace.exact = False
    if name in ("fmax", "fmin") and dtypes[0].char in "fd":  # NumPy's vector loop and its scalar one disagree
        trace.spoil(name, "chooses between 0.0 and -0.0 by their place in the array")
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
    node = trace.lower(lowering.where, trace, condition, [yes, no], sample.dtype)
    return trace.array(sample, node, operands)


def _clip(trace: Trace, x: Any, /, *bounds: Any, out: Any = None, **named: Any) -> Any:
    if out is None and not is_array(x):
        return trace.scalar("clip", np.clip, x, *bounds, **named)
    trace.check_operands("clip", [_array(trace, x), *(b for b in (*bounds, *named.values()) if b is not None)])
    if len(bounds) > 2 or named.keys() - {"min", "max", "a_min", "a_max"}:
        trace.refuse_arguments("clip")
    low, high = bounds + tuple(named.get(end, named.get(f"a_{end}")) for end in ("min", "max")[len(bounds) :])
    if x.sample.dtype.kind in "iu":
        ends = np.iinfo(x.sample.dtype)  # NumPy passes over a bound that is outside these
        low = None if type(low) is int and low <= ends.min else low
        high = None if type(high) is int and high >= ends.max else high
    ufunc = [[lowering.CLIP, np.maximum], [np.minimum, np.positive]][low is None][high is None]
    return _ufunc(ufunc, trace, x, *(bound for bound in (low, high) if bound is not None), out=out)


def _round(trace: Trace, x: Any, /, decimals: Any = 0) -> Any:
    if not is_array(x):
        return trace.scalar("round", np.round, x, decimals)
    if type(decimals) is not int or x.sample.dtype.kind in "biuc" or (decimals and not trace.in_c_order):
        trace.refuse_arguments("round")
    if not decimals:
        return _ufunc(np.rint, trace, x)
    sample, scale = trace.try_on_samples(np.ndarray.round, x, decimals), 10.0 ** min(abs(decimals), 22)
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


def _dtype(trace: Trace, dtype: Any) -> Any:
    return trace.spoil("the dtype", "differs by leaf") if type(dtype) is Value else dtype


def _result_type(trace: Trace, /, *operands: Any) -> Any:
    return trace.try_on_samples(np.result_type, *(x if is_array(x) else _dtype(trace, x) for x in operands))


def _astype(trace: Trace, x: Any, /, dtype: Any, *, copy: Any = True) -> Value:
    if type(copy) is not bool:
        trace.refuse_arguments("astype")
    sample = trace.try_on_samples(np.ndarray.astype, _array(trace, x), _dtype(trace, dtype), copy=copy)
    return _converted(trace, x, sample)


def _asarray(function: Any, trace: Trace, x: Any, /, dtype: Any = None) -> Value:
    """An array's dtype may be equal to NumPy's own and yet another object, as after pickling. That gives a view."""
    sample = trace.try_on_samples(function, _array(trace, x), _dtype(trace, dtype))
    return trace.view(sample, x, x.kept) if sample is x.sample and dtype is not None else _converted(trace, x, sample)


def _copy(function: Any, usual: str, trace: Trace, x: Any, /, order: Any = None) -> Value:
    if (order := usual if order is None else order) != "K" and not (order == "C" and trace.in_c_order):
        trace.spoil("copy", "changes the order of the elements in memory")
    return _converted(trace, x, trace.try_on_samples(function, _array(trace, x)))


def _filled(number: int, trace: Trace, x: Any, /, dtype: Any = None) -> Value:
    sample = trace.try_on_samples(np.ones_like, _array(trace, x), _dtype(trace, dtype))
    return trace.array(sample, trace.lower(lowering.convert, trace, number, sample.dtype), [x])


def _reduce(name: str, trace: Trace, x: Any, /, axis: Any = None, *, keepdims: Any = False) -> Value:
    extent = trace.reduction(name, _array(trace, x), axis, keepdims)
    sample = trace.try_on_samples(getattr(np.ndarray, name), x, axis, keepdims=keepdims)
    node = trace.lower(_lower_reduction, trace, name, x, extent, sample.dtype)
    if extent == ROWS:
        trace.spelling.check_result(trace, sample)
        return Value(sample, ROWS, [node], kept=keepdims)
    sample = type(sample)(_TOTALS[name] * (8 if sample.dtype.kind in "biu" else 1))
    if node is None:  # the trace goes on, to show that the function is pure
        return Value(sample, ONCE, [], trace.formula(iter))
    formula = trace.formula(partial(map, type(sample)), node.detail)
    if name == "mean":
        sizes = trace.formula(partial(map, operator.attrgetter("size")), trace.first.formula)
        formula = trace.formula(partial(map, _mean), formula, sizes)
    return Value(sample, ONCE, [], formula)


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
