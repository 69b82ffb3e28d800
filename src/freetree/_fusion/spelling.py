"""How a library writes the engine's operations. This is the part that all have in common: Python's own functions."""

import math
import numbers
import operator
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

from freetree._fusion.formulas import Argument
from freetree._fusion.graph import Node
from freetree._fusion.instructions import objection_to_name
from freetree._fusion.operations import ROWS
from freetree._fusion.reads import KNOWN, is_immutable, is_scalar_class
from freetree._fusion.standins import ARITHMETIC, COMPARISONS, UNARY, Opaque, StandIn
from freetree._fusion.trace import Spell, Spelling, Trace, Value, is_array, sample_of

_TRANSPARENT = [abs, all, any, dict, enumerate, len, list, pow, reversed, round, tuple, zip]
_TRANSPARENT += [getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *COMPARISONS, *UNARY)]
_TRANSPARENT += [getattr(operator, f"__i{name}__") for name in ARITHMETIC]
_CLASSES = [bool, complex, dict, float, int, list, str, tuple, numbers.Number, numbers.Real, numbers.Integral]


class CommonSpelling(Spelling):
    def __init__(self) -> None:
        self.transparent = {self.know(function): partial(_called, function) for function in _TRANSPARENT}
        for function, spell in (range, _range), (sum, _sum), (hasattr, _hasattr), (getattr, _getattr):
            self.transparent[self.know(function)] = spell
        self.functions, self.methods, self.scalar_methods = {}, {}, {}
        self.attributes = {
            "dtype": lambda trace, x: x.sample.dtype,
            "itemsize": lambda trace, x: x.sample.itemsize,
            "ndim": lambda trace, x: len(trace.shape_of(x, "ndim")),
            "nbytes": lambda trace, x: math.prod(trace.shape_of(x)) * x.sample.itemsize,
        }
        for cls in _CLASSES:
            self.know(cls)
        self.spell(isinstance, _isinstance)
        self.spell_for_scalars([bool, float, int, str, min, max])
        self.spell_for_scalars(function for function in vars(math).values() if type(function) is type(math.sqrt))

    def know(self, thing: Any) -> int:
        KNOWN[id(thing)] = thing
        return id(thing)

    def spell(self, function: Any, spell: Spell) -> None:
        self.functions[self.know(function)] = spell

    def spell_for_scalars(self, functions: Iterable[Any]) -> None:
        for function in functions:
            self.spell(function, partial(_of_scalars, function))

    def operator(self, name: str, in_place: bool, trace: Trace, *operands: Any) -> Any:
        if not any(map(is_array, operands)):
            return trace.scalar(name, getattr(operator, f"__{name}__"), *operands)
        return self.array_operator(trace, name, operands, operands[0] if in_place and is_array(operands[0]) else None)

    def get_item(self, trace: Trace, x: Value, index: Any) -> Value:
        if is_array(x) and _is_everything(index):
            return trace.view(x.sample[index], x, x.kept)
        adds_axis = x.extent == ROWS and not x.kept and type(index) is tuple and len(index) == 2 and index[1] is None
        if adds_axis and (index[0] is ... or (_is_everything(index[0]) and len(trace.shape_of(x, "ndim")) == 1)):
            return trace.view(x.sample[index], x, True)
        trace.spoil("indexing", "is not element by element")

    def set_item(self, trace: Trace, x: Value, index: Any, item: Any) -> None:
        is_mask = is_array(index) and self.dtype_of(index) == "bool"
        by_mask = is_mask and (index.extent, index.kept) == (x.extent, x.kept)
        if not is_array(x) or not (_is_everything(index) or (by_mask and not is_array(item))):
            trace.spoil("indexing", "is not element by element")
        trace.check_operands("the assignment", [item])
        trace.try_on_samples(operator.setitem, x, index, item)
        node = trace.lower(self.convert, trace, item, x.sample.dtype)
        if by_mask:
            node = trace.lower(trace.graph.exact, "where", index.node, node, x.node)
        trace.assign("the assignment", x, node, [item])

    @abstractmethod
    def convert(self, trace: Trace, operand: Any, dtype: Any) -> Node:
        """An array or a scalar as `dtype`."""

    @abstractmethod
    def array_operator(self, trace: Trace, name: str, operands: tuple[Any, ...], out: Value | None) -> Any:
        """`operator`, where an operand is an array. The result goes to `out`, if there is one."""


def checked(function: Any, spell: Spell, trace: Trace, /, *operands: Any, **keywords: Any) -> Any:
    """Record a call as other operations, and see that `function` takes these arguments and gives the same dtype."""
    result = spell(trace, *operands, **keywords)
    real = trace.try_on_samples(function, *operands, **keywords)
    if type(real) is not type(sample := sample_of(result)) or getattr(real, "dtype", 0) != getattr(sample, "dtype", 0):
        trace.refuse_arguments(function.__name__)
    return result


def limits(function: Any, trace: Trace, dtype: Any, /) -> Any:
    """`finfo` or `iinfo`. NumPy's own objects lead to its cache of them."""
    found, names = trace.call(function, [dtype]), ("bits", "eps", "max", "min", "tiny", "smallest_normal")
    return SimpleNamespace(**{name: getattr(found, name) for name in names if hasattr(found, name)})


def _is_everything(index: Any) -> bool:
    return index is ... or (type(index) is slice and index.start is index.stop is index.step is None)


def _called(function: Any, trace: Trace, /, *held: Any, **keywords: Any) -> Any:
    return trace.call(function, held, keywords)


def _range(trace: Trace, /, *bounds: Any) -> Any:
    trace.spend(len(numbers := trace.call(range, bounds)))
    return numbers


def _sum(trace: Trace, items: Iterable[Any], /, start: Any = 0) -> Any:
    """Python adds its own floats more exactly than `+` does, which it cannot do for stand-ins."""

    def each(items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if type(item) is StandIn and not is_array(item.__meaning__()):
                item.__refuse__("is added by sum")
            yield item

    return trace.call(sum, [each(items), *each([start])])


def _hasattr(trace: Trace, held: Any, name: Any, /) -> bool:
    if type(name) is not str or objection_to_name(name) or not (issubclass(type(held), Opaque) or is_immutable(held)):
        trace.refuse_arguments("hasattr or getattr")
    return bool(held.__has__(name) if issubclass(type(held), Opaque) else trace.call(hasattr, [held, name]))


def _getattr(trace: Trace, held: Any, name: Any, /, *default: Any) -> Any:
    if _hasattr(trace, held, name):
        return getattr(held, name)
    return default[0] if len(default) == 1 else trace.spoil(f".{name}", "is not defined")


def _of_scalars(function: Any, trace: Trace, /, *operands: Any, **keywords: Any) -> Any:
    return trace.scalar(function.__name__, function, *operands, **keywords)


def _isinstance(trace: Trace, value: Any, classes: Any, /) -> bool:
    """A scalar that was computed for a leaf has no fixed class: think of `min(1, x)`."""
    if type(value) is Value and not is_array(value) and type(value.formula) is not Argument:
        trace.spoil("isinstance", "cannot be traced for a number that is computed for each leaf")
    if not all(id(cls) in KNOWN or is_scalar_class(cls) for cls in (classes if type(classes) is tuple else [classes])):
        trace.spoil("isinstance", "cannot be traced for this class")
    return isinstance(sample_of(value), classes)
