"""What one trace of a function records."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from freetree._fusion.formulas import Argument, Formula
from freetree._fusion.graph import Graph, Node
from freetree._fusion.obstacles import Findings, Lack
from freetree._fusion.operations import ELEMENTS, MOST_OPERATIONS, MOST_TOTALS, ONCE, ROWS
from freetree._fusion.reads import is_immutable

T = TypeVar("T")
Spell = Callable[..., Any]  # records an operation: it takes a trace, and then the operands

# Of operations, reads and turns of loops. Past the engine's limit a function can still run in blocks.
_MOST_EFFORT = 16 * MOST_OPERATIONS
_EXTENT = attrgetter("extent")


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


def _is_constant(value: Any, may_be_several: bool) -> bool:
    if may_be_several and isinstance(value, tuple | list):
        return all(map(is_immutable, value))
    return is_immutable(value) or value is float or value is int or value is bool  # which may stand for dtypes


class Spelling(ABC):
    """How a library writes the engine's operations.

    Attributes:
        functions: What records a call of each function, by its id.
        transparent: The same for functions that touch their arguments only through special methods. These take the
            stand-ins themselves.
        methods, scalar_methods, attributes: What records each of a stand-in's, by name.
    """

    functions: dict[int, Spell]
    transparent: dict[int, Spell]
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
        steps: How many operations on arrays there were.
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
        self.steps = self._totals = self._effort = 0
        self.stand_ins: dict[int, Any] = {}  # by the id of what they stand for; emptied at the end: they refer to this

    def shape_of(self, value: Value, question: str = "shape") -> tuple[int, ...]:
        self.asked.add(question)
        if value.extent == ROWS:
            return (*self._shape[:-1], 1) if value.kept else self._shape[:-1]
        return self._shape if value.extent == ELEMENTS else ()

    @property
    def first(self) -> Value:
        """The first argument that is an array."""
        return next(value for value in self.arguments if value is not None and is_array(value))

    def spend(self, effort: int) -> None:
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            self.spoil("the function", f"takes more than {_MOST_EFFORT:,} steps")

    def try_on_samples(self, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
        self.spend(1)
        if keywords:
            keywords = {name: sample_of(value) for name, value in keywords.items()}
        return self.call(function, map(sample_of, operands), keywords, True)

    def lower(self, build: Callable[..., T], /, *operands: Any) -> T | None:
        """What `build` makes, unless the engine lacks that or has lacked anything before."""
        try:
            return None if self.lack else build(*operands)
        except Lack as lack:
            self.note_lack(lack.args[0])
            return None

    def check_operands(self, name: str, operands: Any) -> None:
        """Arrays must meet element to element, or element to row."""
        shapes = set()
        for value in operands:
            if type(value) is not Value:
                if not self.spelling.is_number(value):
                    self.spoil(name, f"has an operand of type {type(value).__name__}")
            elif value.extent != ONCE:
                shapes.add((value.extent, value.kept))
        if len(shapes) > 1 and (ROWS, False) in shapes:
            self.spoil(name, "broadcasts one value for each row along another axis")

    def array(self, sample: Any, node: Node | None, operands: Any) -> Value:
        """A new array, which has the shape that its operands broadcast to."""
        widest = min(filter(is_array, operands), key=_EXTENT)
        self.spelling.check_result(self, sample)
        self.steps += 1
        if node is not None and node.extent != widest.extent:
            node = self.lower(self.graph.widen, node, widest.extent)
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
        self.steps += 1
        target.cell[0] = node and self.lower(self.graph.widen, node, target.extent)
        self.written[id(target.cell)] = target.is_noticed or self.written.get(id(target.cell), False)
        return target  # type: ignore[no-any-return]

    def scalar(self, name: str, function: Callable[..., Any], /, *operands: Any, **keywords: Any) -> Any:
        """Apply a pure function to scalars: now if they are known, and otherwise for each leaf."""
        known = not any(type(value) is Value for value in operands)
        samples = [value.sample if type(value) is Value else value for value in (*operands, *keywords.values())]
        if not all(_is_constant(sample, known) for sample in samples):
            self.refuse_arguments(name)
        function = partial(function, **keywords) if keywords else function
        sample = self.call(function, operands) if known else self.try_on_samples(function, *operands)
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
        self.steps += 1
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
