"""torch's functions and methods, as a trace records them.

The engine computes those whose bits it can match. The rest of torch's element-wise operations are proved all the same,
so that a function which uses them can run in blocks.
"""

import math
import operator
from functools import cache, partial
from typing import Any

import numpy as np

from freetree._arrays.tensor_views import torch
from freetree._arrays.torch_tensors import TORCH
from freetree._fusion.graph import Node
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import FLOATS, HALVES, RANGES, ROWS, TYPES
from freetree._fusion.probes import winner_of_zeros
from freetree._fusion.reads import CONSTANTS
from freetree._fusion.spelling import CommonSpelling, limits
from freetree._fusion.standins import IdleContext
from freetree._fusion.trace import Spell, Trace, Value, is_array, sample_of

# By torch's name: the engine's.
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
_COMPARISONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"}
_COMPARISONS["ne"] = "not_equal"
_UNARY = {"neg": "negative", "abs": "absolute", "round": "rint"}
_LOGIC = {"and": "multiply", "or": "max_or_second", "xor": "not_equal"}
_ALIASES = {name: short for short, name in (_ARITHMETIC | _COMPARISONS | _UNARY).items() if name != "rint"}
_ALIASES |= {"true_divide": "div", "truediv": "div", "clip": "clamp", "invert": "bitwise_not", "mod": "remainder"}
_ALIASES |= {f"{name}": f"bitwise_{name}" for name in _LOGIC} | {"floordiv": "floor_divide", "pos": "positive"}
_ALIASES |= {"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"}
_ELEMENTWISE = """
    addcdiv addcmul acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil clamp
    clamp_max clamp_min copysign cos cosh erf erfc exp exp2 expm1 floor floor_divide fmod frac hypot isfinite isinf
    isnan lerp log log10 log1p log2 logical_and logical_not logical_or logical_xor maximum minimum nan_to_num pow
    reciprocal relu remainder rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc masked_fill
"""
_CASTS = "to type_as cpu clone float double half bfloat16 bool int long short char byte"
_KEYWORDS = frozenset("alpha value weight min max decimals nan posinf neginf rounding_mode approximate".split())  # noqa: SIM905
# More would ask for work in place, or be a deprecated form. torch warns of that only once, so a sample must not.
_MOST_OPERANDS = {"relu": 1, "silu": 1, "add": 2, "sub": 2, "addcmul": 3, "addcdiv": 3}
_CPU = torch.device("cpu")


class TorchSpelling(CommonSpelling):
    def __init__(self) -> None:
        super().__init__()
        for name in *_ARITHMETIC, *_COMPARISONS, *_UNARY, *_ALIASES, *_ELEMENTWISE.split():
            for owner, method in (torch, name), (torch.Tensor, name), (torch.Tensor, f"{name}_"):
                if (function := getattr(owner, method, None)) is not None:
                    spell = partial(_elementwise, _ALIASES.get(name, name), function, method.endswith("_"))
                    self.spell(function, spell) if owner is torch else self.methods.update({method: spell})
        for name in "gelu", "relu", "silu":
            self.spell(function := getattr(torch.nn.functional, name), partial(_elementwise, name, function, False))
        for name in "amax", "amin", "sum", "mean":
            self.methods[name] = partial(_reduce, getattr(torch, name))
            self.spell(getattr(torch, name), self.methods[name])
        self.spell(torch.where, partial(_elementwise, "where", torch.where, False))
        self.spell(torch.clone, partial(_converted, torch.clone))
        self.spell(torch.finfo, partial(limits, torch.finfo))
        self.spell(torch.iinfo, partial(limits, torch.iinfo))
        # No traced tensor records gradients. As a decorator, no_grad makes a clone of itself for each call.
        self.spell(torch.no_grad, lambda trace: IdleContext(trace, "no_grad"))
        self.transparent[self.know(torch.no_grad.clone)] = lambda trace, context, /: context.__class_of__()()
        self.spell(torch.zeros_like, partial(_filled, 0))
        self.spell(torch.ones_like, partial(_filled, 1))
        self.spell(torch.is_tensor, lambda trace, x, /: is_array(x))
        self.spell(torch.is_floating_point, _is_floating_point)
        self.methods |= {name: partial(_converted, getattr(torch.Tensor, name)) for name in _CASTS.split()}
        self.methods |= self._other_methods()
        self.attributes |= {"shape": _shape, "data": _data, "device": lambda trace, x: _CPU}
        for constant in _CPU, *(value for value in vars(torch).values() if type(value) is torch.dtype):
            CONSTANTS.add(self.know(constant))
        self.know(torch.Tensor)  # but not Parameter: its blocks are plain tensors

    def _other_methods(self) -> dict[str, Spell]:
        return {
            "contiguous": _contiguous,
            "detach": _detach,
            "copy_": lambda trace, x, other, /: self._fill(trace, x, _tensor(trace, other)),
            "fill_": lambda trace, x, number, /: self._fill(trace, x, _number(trace, number)),
            "zero_": lambda trace, x, /: self._fill(trace, x, 0),
            "dim": self.attributes["ndim"],
            "size": lambda trace, x, /, dim=None: _shape(trace, x) if dim is None else _shape(trace, x)[dim],
            "numel": lambda trace, x, /: math.prod(trace.shape_of(x)),
            "element_size": self.attributes["itemsize"],
            "is_floating_point": _is_floating_point,
        }

    def _fill(self, trace: Trace, x: Value, item: Any) -> Value:
        self.set_item(trace, x, ..., item)
        return x

    def set_item(self, trace: Trace, x: Value, index: Any, item: Any) -> None:
        super().set_item(trace, x, index, _real(trace, item))

    def name_of(self, dtype: Any) -> str:
        return TORCH.dtype_name(dtype)

    def is_number(self, value: Any) -> bool:
        return type(value) in (bool, int, float, np.float64)

    def sample(self, array: Any) -> Any:
        sample = torch.ones((1,) * array.ndim, dtype=array.dtype)
        return torch.nn.Parameter(sample, False) if type(array) is torch.nn.Parameter else sample

    def check_result(self, trace: Trace, sample: Any) -> None:
        if type(sample) is not torch.Tensor:
            trace.spoil("a result", "is not a plain tensor")

    def convert(self, trace: Trace, operand: Any, dtype: Any) -> Node:
        return _convert(trace, operand, self.name_of(dtype))

    def array_operator(self, trace: Trace, name: str, operands: tuple[Any, ...], out: Value | None) -> Any:
        function = getattr(operator, f"__{'' if out is None else 'i'}{name}__")
        if name == "truediv" and not is_array(operands[0]):  # which torch computes so, with two roundings
            return self.methods["mul"](trace, self.methods["reciprocal"](trace, operands[1]), operands[0])
        if name == "pos":
            trace.try_on_samples(function, *operands)
            return operands[0]
        return _elementwise(_ALIASES.get(name, name), function, out is not None, trace, *operands)


def _tensor(trace: Trace, value: Any) -> Any:
    return value if is_array(value) else trace.spoil("a scalar", "stands where a tensor should")


def _number(trace: Trace, value: Any) -> Any:
    return trace.spoil("a tensor", "stands where a scalar should") if is_array(value) else value


def _real(trace: Trace, value: Any) -> Any:
    """torch warns only once of casting away an imaginary part, so a sample must not."""
    return trace.spoil("a cast", "is of complex numbers") if is_array(value) and value.sample.is_complex() else value


def _shape(trace: Trace, x: Value) -> Any:
    return torch.Size(trace.shape_of(x))


def _is_floating_point(trace: Trace, x: Any, /) -> bool:
    return bool(_tensor(trace, x).sample.is_floating_point())


def _contiguous(trace: Trace, x: Value, /) -> Value:
    return x if trace.in_c_order else trace.spoil("contiguous", "changes the order of the elements in memory")


def _detach(trace: Trace, x: Value, /) -> Value:
    return trace.view(x.sample.detach(), x, x.kept)


def _data(trace: Trace, x: Value) -> Value:
    view = _detach(trace, x)
    view.is_noticed = False
    return view


def _filled(number: int, trace: Trace, x: Any, /, *, dtype: Any = None) -> Value:
    sample = trace.try_on_samples(torch.ones_like, _tensor(trace, x), dtype=dtype)
    return trace.array(sample, trace.lower(_convert, trace, number, TORCH.dtype_name(sample.dtype)), [x])


def _converted(function: Any, trace: Trace, x: Any, /, *operands: Any, **keywords: Any) -> Any:
    for value in *operands, *keywords.values():
        if not (is_array(value) or type(value) in (bool, torch.dtype) or value is _CPU or value == "cpu"):
            trace.refuse_arguments(f".{function.__name__}")
    sample = trace.try_on_samples(function, _real(trace, _tensor(trace, x)), *operands, **keywords)
    if sample is x.sample:
        return x
    return trace.array(sample, trace.lower(_convert, trace, x, TORCH.dtype_name(sample.dtype)), [x])


def _reduce(function: Any, trace: Trace, x: Any, /, dim: Any = None, keepdim: Any = False) -> Value:
    """Only along rows, and in blocks: the order of torch's additions depends on the processor and on its threads."""
    if dim is None or trace.reduction(function.__name__, _tensor(trace, x), dim, keepdim) != ROWS:
        trace.spoil(function.__name__, "is of a whole tensor")
    trace.note_lack(f"torch's {function.__name__}")
    return Value(trace.try_on_samples(function, x, dim, keepdim), ROWS, [None], kept=keepdim)


def _elementwise(name: str, function: Any, in_place: bool, trace: Trace, /, *operands: Any, **keywords: Any) -> Any:
    out = operands[0] if in_place else keywords.get("out")
    options = {key: value for key, value in keywords.items() if key != "out"}
    given = [value for value in (*operands, *options.values()) if value is not None and type(value) is not str]
    if not (_KEYWORDS.issuperset(options) and any(map(is_array, given))) or len(operands) > _MOST_OPERANDS.get(name, 4):
        trace.refuse_arguments(name)
    if name == "where" and (len(operands) != 3 or _tensor(trace, operands[0]).sample.dtype is not torch.bool):
        trace.refuse_arguments(name)
    trace.check_operands(name, given)
    if out is not None and not all(value.extent == _tensor(trace, out).extent for value in given if is_array(value)):
        trace.check_operands(name, [out, *given]) if in_place else trace.spoil(name, "would resize its out")
    if any(type(value) is Value and not (is_array(value) or isinstance(value.sample, float)) for value in given):
        trace.spoil(name, "has an operand that differs by leaf, and is not a float")
    sample = trace.try_on_samples(function, *operands, **keywords)
    lowered = trace.lower(_lower, trace, name, function, operands, options)
    node = lowered and trace.lower(_cast, trace, *lowered, TORCH.dtype_name(sample.dtype))
    return trace.array(sample, node, given) if out is None else trace.assign(name, out, node, given)


def _cast(trace: Trace, node: Node, source: str, target: str) -> Node:
    """torch goes from doubles to 16 bits by way of floats."""
    if target not in TYPES or (source in FLOATS and target == "uint64"):
        raise Lack(target)
    return trace.graph.cast(node, source, target, target in HALVES and _rounds_once(source, target))


@cache
def _rounds_once(source: str, target: str) -> bool:
    tie, scale = 2**-8 if target == "bfloat16" else 2**-11, 2**30 if source in RANGES else 1
    number = torch.tensor([(1 + tie + 2**-30) * scale], dtype=torch.float64).to(getattr(torch, source))
    return bool(number.to(getattr(torch, target)).item() > scale)


def _as_floats(name: str, numbers: list[Any]) -> list[float]:
    """Python's numbers as torch converts them. Raises ValueError where it might refuse, or do otherwise."""
    if any(type(number) is int and abs(number) >= 2**24 for number in numbers) and name not in RANGES:
        raise ValueError("an integer could be rounded twice")
    if name not in FLOATS:
        least, limit = RANGES.get(name, (0, 2))
        if not all(type(n) in (bool, int) and max(least, -(2**53)) <= n < min(limit, 2**53) for n in numbers):
            raise ValueError("a scalar is out of range")
        return list(map(float, numbers))
    dtype = getattr(torch, name)
    if any(torch.finfo(dtype).max < abs(number) < math.inf for number in numbers):
        raise ValueError("a scalar is out of range")
    doubles = torch.tensor(numbers, dtype=torch.float64)
    if name in HALVES and not torch.equal(doubles.float().to(dtype).nan_to_num(), doubles.to(dtype).nan_to_num()):
        raise ValueError("a scalar's value depends on how it is converted")
    return doubles.to(dtype).tolist()  # type: ignore[no-any-return]


def _varying_floats(name: str, numbers: list[Any]) -> list[float]:
    """The trace was made with a float, and `min(1, x)` may give an integer, which could lead to another dtype."""
    if not {float, np.float64}.issuperset(map(type, numbers)):
        raise ValueError("a scalar has another class than in the trace")
    return _as_floats(name, numbers)


def _convert(trace: Trace, operand: Any, name: str) -> Node:
    if is_array(operand):
        return _cast(trace, operand.node, TORCH.dtype_name(operand.sample.dtype), name)
    if name not in TYPES:
        raise Lack(name)
    if type(operand) is Value:
        return trace.graph.varying(trace.formula(partial(_varying_floats, name), operand.formula), name)
    try:
        return trace.graph.constant(_as_floats(name, [operand])[0])
    except ValueError:
        raise Lack(f"this number as {name}") from None


def _lower(trace: Trace, name: str, function: Any, operands: Any, options: dict[str, Any]) -> tuple[Node, str]:
    """A node, and the dtype that it is computed in."""
    graph, x = trace.graph, operands[0]
    if name in ("clamp", "clamp_min", "clamp_max"):
        return _clamp(trace, name, x, operands[1:], options)
    if name == "pow" and is_array(x) and type(operands[1]) in (int, float) and operands[1] == 2 and not options:
        name, operands = "square", (x,)
    if options or len(operands) > 2 + (name in ("where", "masked_fill")):
        raise Lack(f"this form of torch's {name}")
    values = {"where": operands[1:], "masked_fill": operands[:1]}.get(name, operands)
    samples = list(map(sample_of, values))
    dtype = TORCH.dtype_name(torch.result_type(samples[0], samples[-1]))
    nodes = partial(map, partial(_convert, trace, name=dtype))
    if name in ("where", "masked_fill"):
        mask, *choices = operands if name == "where" else (operands[1], _number(trace, operands[2]), x)
        return graph.exact("where", _convert(trace, mask, "bool"), *nodes(choices)), dtype
    if name in _COMPARISONS:
        return graph.exact(_COMPARISONS[name], *nodes(operands)), "bool"
    if dtype == "bool" and (logic := name.removeprefix("bitwise_").removeprefix("logical_")) in (*_LOGIC, "not"):
        return graph.exact(_LOGIC.get(logic, "equal"), *nodes((*operands, False)[:2])), dtype
    if dtype not in FLOATS:
        raise Lack(f"torch's {name} of {dtype}")
    if name in _ARITHMETIC:
        return _arithmetic(trace, name, function, dtype, operands), dtype
    if name in _UNARY:
        return graph.exact(_UNARY[name], *nodes(operands)), dtype
    if name == "reciprocal":
        return graph.arithmetic("divide", dtype, *nodes((1, x))), dtype
    if name == "square":
        return graph.arithmetic(name, dtype, *nodes(operands)), dtype
    if name == "isnan":
        return graph.exact("not_equal", x.node, x.node), "bool"
    raise Lack(f"torch's {name}")


def _arithmetic(trace: Trace, name: str, function: Any, dtype: str, operands: tuple[Any, ...]) -> Node:
    """With 16-bit floats, some of torch's kernels round a number to the tensor's dtype first, and some do not."""
    has_number = dtype in HALVES and not all(map(is_array, operands))
    if (own := _dtype_of_numbers(function, dtype, is_array(operands[0])) if has_number else dtype) is None:
        raise Lack(f"torch's {name} of {dtype} and a number")
    nodes = [_convert(trace, operand, dtype if is_array(operand) else own) for operand in operands]
    return trace.graph.arithmetic(_ARITHMETIC[name], dtype, *nodes)


@cache
def _dtype_of_numbers(function: Any, dtype: str, tensor_is_first: bool) -> Any:
    """It depends on the spelling too: `0.3 * x` is not `torch.mul(0.3, x)`."""
    x = torch.linspace(1, 7, 203).to(getattr(torch, dtype))

    def compute(tensor: Any, number: float) -> Any:
        return (function(tensor.clone(), number) if tensor_is_first else function(number, tensor)).to(x.dtype)

    for guess in "float32", dtype:
        if all(torch.equal(compute(x, n), compute(x.float(), *_as_floats(guess, [n]))) for n in (0.3, 1.1, 1 / 7)):
            return guess
    return None


def _clamp(trace: Trace, name: str, x: Any, bounds: tuple[Any, ...], options: dict[str, Any]) -> tuple[Node, str]:
    ends = ("min", "max") if name == "clamp" else (name[-3:],)
    given = {
        end: bound for end, bound in (dict(zip(ends, bounds, strict=False)) | options).items() if bound is not None
    }
    dtype = TORCH.dtype_name(_tensor(trace, x).sample.dtype)
    if dtype not in FLOATS or any(map(is_array, given.values())):
        raise Lack(f"this form of torch's {name}")
    node = x.node
    for end in sorted(given, reverse=True):  # the lower bound first
        bound = _convert(trace, given[end], dtype)
        may_tie = type(bound.detail) is not float or bound.detail == 0
        if (winner := _winner(dtype, end, len(given) == 2) if may_tie else "first") is None:
            raise Lack(f"torch's {name} at zero")
        node = trace.graph.exact(f"{'max' if end == 'min' else 'min'}_or_{winner}", node, bound)
    return node, dtype


@cache
def _winner(dtype: str, end: str, has_both: bool) -> str | None:
    others = {"min": -1.0, "max": 1.0} if has_both else {}
    return winner_of_zeros(
        lambda x, bound: torch.full([67], x, dtype=getattr(torch, dtype)).clamp(**others | {end: bound}).tolist()
    )
