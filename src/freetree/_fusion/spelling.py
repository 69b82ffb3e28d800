"""How a library writes the engine's operations. This is the part that all have in common: Python's own functions."""

import math
import numbers
import operator
from abc import abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Any

from freetree._fusion.formulas import Argument
from freetree._fusion.graph import Node
from freetree._fusion.operations import ELEMENTS, ROWS
from freetree._fusion.reads import KNOWN, is_scalar_class
from freetree._fusion.standins import ARITHMETIC, COMPARISONS, UNARY
from freetree._fusion.trace import Spell, Spelling, Trace, Value, is_array, sample_of

_TRANSPARENT = [abs, all, any, bool, dict, enumerate, int, len, list, pow, range, reversed, round, sum, tuple, zip]
_TRANSPARENT += [getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *COMPARISONS, *UNARY)]
_TRANSPARENT += [getattr(operator, f"__i{name}__") for name in ARITHMETIC]
_CLASSES = [bool, complex, dict, float, int, list, str, tuple, numbers.Number, numbers.Real, numbers.Integral]


class CommonSpelling(Spelling):
    def __init__(self) -> None:
        self.transparent = {self.know(function) for function in _TRANSPARENT}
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
        self.spell_for_scalars([float, min, max, *(f for f in vars(math).values() if type(f) is type(math.sqrt))])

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
        by_mask = is_array(index) and index.extent == x.extent == ELEMENTS and self.dtype_of(index) == "bool"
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


def _is_everything(index: Any) -> bool:
    return index is ... or (type(index) is slice and index.start is index.stop is index.step is None)


def _of_scalars(function: Any, trace: Trace, /, *operands: Any, **keywords: Any) -> Any:
    return trace.scalar(function.__name__, function, *operands, **keywords)


def _isinstance(trace: Trace, value: Any, classes: Any, /) -> bool:
    """A scalar that was computed for a leaf has no fixed class: think of `min(1, x)`."""
    if type(value) is Value and not is_array(value) and type(value.formula) is not Argument:
        trace.spoil("isinstance", "cannot be traced for a leaf's own value")
    if not all(id(cls) in KNOWN or is_scalar_class(cls) for cls in (classes if type(classes) is tuple else [classes])):
        trace.spoil("isinstance", "cannot be traced for this class")
    return isinstance(sample_of(value), classes)
