"""What one trace of a function records."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any, TypeVar

import numpy as np

from freetree._fusion.formulas import Argument, Formula
from freetree._fusion.graph import Graph, Node
from freetree._fusion.obstacles import Findings, Lack
from freetree._fusion.operations import ELEMENTS, MOST_OPERATIONS, MOST_TOTALS, ONCE, ROWS
from freetree._fusion.reads import is_immutable

T = TypeVar("T")
Spell = Callable[..., Any]  # records an operation: it takes a trace, and then the operands

_MOST_STEPS = 16 * MOST_OPERATIONS  # past the engine's limit a function can still run in blocks, but not for ever


class Value:
    """What a stand-in stands for.

    Attributes:
        sample: A real array with the same class and dtype and one element, or a real scalar. Each operation is tried
            on samples, so the library itself decides types, and refuses what it would refuse.
        cell: An array's node, in a list that its views share. None once the engine has lacked something.
        formula: A scalar's, or an argument's.
        kept: Whether an array of rows has kept its last axis, so that it broadcasts along the rows.
        is_noticed: Whether autograd is to learn of a write through it, as it does not through `Tensor.data`.
    """

    __slots__ = ("cell", "extent", "formula", "is_noticed", "is_view", "kept", "sample")

    def __init__(
        self, sample: Any, extent: int, cell: list[Any], formula: Formula | None = None, kept: bool = False
    ) -> None:
        self.sample, self.extent, self.cell, self.formula, self.kept = sample, extent, cell, formula, kept
        self.is_view, self.is_noticed = False, True

    @property
    def node(self) -> Node:
        node: Node = self.cell[0]
        return node


def is_array(value: Any) -> bool:
    return type(value) is Value and value.extent != ONCE


def sample_of(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(sample_of, value))
    return value.sample if type(value) is Value else value


class Spelling(ABC):
    """How a library writes the engine's operations.

    Attributes:
        functions: What records a call of each function, by its id.
        transparent: The ids of functions that touch their arguments only through special methods.
        methods, scalar_methods, attributes: What records each of a stand-in's, by name.
    """

    functions: dict[int, Spell]
    transparent: set[int]
    methods: dict[str, Spell]
    scalar_methods: dict[str, Spell]
    attributes: dict[str, Spell]

    def dtype_of(self, value: Value) -> str:
        return self.name_of(value.sample.dtype)

    @abstractmethod
    def name_of(self, dtype: Any) -> str:
        """Its name, which is the engine's if the engine has it."""

    @abstractmethod
    def is_number(self, value: Any) -> bool:
        """Whether it can be an operand."""

    @abstractmethod
    def sample(self, array: Any) -> Any:
        """An array of the same class, dtype and number of axes, which has one element."""

    @abstractmethod
    def check_result(self, trace: Trace, sample: Any) -> None:
        """Spoil the trace unless this is an array that can be made and traced."""

    @abstractmethod
    def operator(self, name: str, in_place: bool, trace: Trace, *operands: Any) -> Any:
        """`name` is as in the module `operator`."""

    @abstractmethod
    def get_item(self, trace: Trace, x: Value, index: Any) -> Value: ...

    @abstractmethod
    def set_item(self, trace: Trace, x: Value, index: Any, item: Any) -> None: ...


class Trace(Findings):
    """The spellings record a function's operations here.

    Attributes:
        asked: What the trace depends on besides the signature: "ndim" or "shape".
        written: For the id of each cell that was written to, whether any of those writes is to be noticed.
        read_only: The ids of the cells that must not be.
        reduced: The extents that some reduction gave.
        exact: Whether all the operations are such that no layout of their operands changes a bit.
    """

    def __init__(self, spelling: Spelling, shape: tuple[int, ...], in_c_order: bool) -> None:
        super().__init__()
        self.spelling, self.in_c_order, self._shape = spelling, in_c_order, shape
        self.graph = Graph()
        self.arguments: list[Value | None] = []
        self.formulas: list[Formula] = []
        self.inputs: dict[int, Node] = {}  # by the position of the argument
        self.asked: set[str] = set()
        self.written: dict[int, bool] = {}
        self.read_only: set[int] = set()
        self.reduced: set[int] = set()
        self.exact = True
        self.steps = self._totals = 0
        self.stand_ins: dict[int, Any] = {}  # by the id of their values; emptied at the end, since they refer to this
        self._quiet = Context()
        self._quiet.run(np.seterr, all="ignore")

    def shape_of(self, value: Value, question: str = "shape") -> tuple[int, ...]:
        self.asked.add(question)
        if value.extent == ROWS:
            return (*self._shape[:-1], 1) if value.kept else self._shape[:-1]
        return self._shape if value.extent == ELEMENTS else ()

    @property
    def first(self) -> Value:
        """The first argument that is an array."""
        return next(value for value in self.arguments if value is not None and is_array(value))

    def try_on_samples(self, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            self.spoil("the function", f"has more than {_MOST_STEPS:,} operations")
        keywords = {name: sample_of(value) for name, value in keywords.items()}
        return self._quiet.run(function, *map(sample_of, operands), **keywords)

    def lower(self, build: Callable[..., T], /, *operands: Any) -> T | None:
        """What `build` makes, unless the engine lacks that or has lacked anything before."""
        try:
            return None if self.lack else build(*operands)
        except Lack as lack:
            self.note_lack(lack.args[0])
            return None

    def check_operands(self, name: str, operands: Any) -> None:
        """Arrays must meet element to element, or element to row."""
        shapes = {(value.extent, value.kept) for value in operands if is_array(value)}
        if len(shapes) > 1 and (ROWS, False) in shapes:
            self.spoil(name, "broadcasts one value for each row along another axis")
        for value in operands:
            if type(value) is not Value and not self.spelling.is_number(value):
                self.spoil(name, f"has an operand of type {type(value).__name__}")

    def array(self, sample: Any, node: Node | None, operands: Any) -> Value:
        """A new array, which has the shape that its operands broadcast to."""
        widest = min(filter(is_array, operands), key=lambda value: value.extent)
        self.spelling.check_result(self, sample)
        node = node and self.lower(self.graph.widen, node, widest.extent)
        return Value(sample, widest.extent, [node], kept=widest.kept)

    def view(self, sample: Any, of: Value, kept: bool) -> Value:
        value = Value(sample, of.extent, of.cell, kept=kept)
        value.is_view, value.is_noticed = True, of.is_noticed
        return value

    def assign(self, name: str, target: Any, node: Node | None, operands: Any) -> Value:
        """Write `node`, which has the dtype of `target`."""
        if not is_array(target) or any(is_array(value) and value.extent < target.extent for value in operands):
            self.spoil(name, "writes to what is not an array of the result's shape")
        if id(target.cell) in self.read_only:
            self.spoil(name, "writes to an array that is read-only")
        self.check_operands(name, [target, *operands])
        target.cell[0] = node and self.lower(self.graph.widen, node, target.extent)
        self.written[id(target.cell)] = target.is_noticed or self.written.get(id(target.cell), False)
        return target  # type: ignore[no-any-return]

    def scalar(self, name: str, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
        """Apply a pure function to scalars: now if they are known, and otherwise for each leaf."""
        if not all(is_immutable(sample_of(value)) for value in operands) or not all(
            map(is_immutable, keywords.values())
        ):
            self.spoil(name, "cannot be traced with these arguments")
        function = partial(function, **keywords) if keywords else function
        known = not any(type(value) is Value for value in operands)
        sample = function(*operands) if known else self.try_on_samples(function, *operands)
        if not is_immutable(sample):
            self.spoil(name, f"gives a {type(sample).__name__}, which cannot be traced")
        parts = [value.formula if type(value) is Value else value for value in operands]
        return sample if known else Value(sample, ONCE, [], self.formula(partial(map, function), *parts))

    def formula(self, apply: Callable[..., Any], *operands: Any) -> Formula:
        self.formulas.append(formula := Formula(apply, *operands))
        return formula

    def reduction(self, name: str, of: Value, axis: Any, keepdims: Any) -> int:
        """The extent of a reduction's result."""
        if of.extent != ELEMENTS or type(keepdims) is not bool or not (axis is None or type(axis) is int):
            self.spoil(name, "is not a reduction of a whole array, or along its last axis")
        ndim = 0 if axis is None and not keepdims else len(self.shape_of(of, "ndim"))
        if ndim and axis not in ((None, -1, 0) if ndim == 1 else (-1, ndim - 1)):
            self.spoil(name, "is not a reduction of a whole array to a scalar, or along its last axis")
        extent = ROWS if keepdims or ndim > 1 else ONCE
        if extent == ROWS and not self.in_c_order:
            self.spoil(name, "is along rows that are not contiguous")
        self.reduced.add(extent)
        return extent

    def total(self, op: str, node: Node, wide: bool) -> Node:
        """A reduction of the whole leaf. Its formula, which is its `detail`, gives Python floats."""
        self._totals += 1
        if self._totals > MOST_TOTALS:
            raise Lack(f"room for more than {MOST_TOTALS} reductions")
        return self.graph.reduce(op, node, wide, Formula(level=node.level + 1))

    def add_argument(self, sample: Any, extent: int, cell: list[Any]) -> Value:
        self.arguments.append(value := Value(sample, extent, cell, Argument()))
        return value
