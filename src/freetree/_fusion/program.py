"""Turns a finished trace into a program: passes of the engine, and the formulas before, between and after them."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import repeat
from operator import getitem
from typing import Any, NamedTuple

from freetree._fusion.compiler import Pass, compile_pass
from freetree._fusion.formulas import Formula
from freetree._fusion.graph import store
from freetree._fusion.library import Library
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import ERRORS, MOST_ARRAYS, ONCE, ROWS
from freetree._fusion.reads import is_immutable
from freetree._fusion.standins import StandIn
from freetree._fusion.trace import Trace, Value, is_array

_MOST_PARTS = 256  # of a result


class Output(NamedTuple):
    """A new array of the result. `keys` lead to it there."""

    source: Formula
    sample: Any
    extent: int
    kept: bool
    keys: tuple[Any, ...]

    def within(self, result: Any) -> Any:
        return reduce(getitem, self.keys, result)


class Result:
    """What a traced function returned, as formulas.

    Attributes:
        joinable: Whether it is made of arrays of the arguments' first length, each once, so that blocks can be joined.
    """

    def __init__(self, trace: Trace, returned: Any) -> None:
        self._trace = trace
        self._seen: dict[int, Any] = {}
        self.outputs: list[tuple[Output, Value]] = []
        self.formulas: list[Formula] = []
        self.joinable = True
        self.formula = self._part(returned, ())
        if not isinstance(self.formula, Formula):
            self.formula = self._add(iter, self.formula)

    def _add(self, apply: Any, *operands: Any) -> Formula:
        self.formulas.append(formula := Formula(apply, *operands))
        return formula

    def _part(self, part: Any, keys: tuple[Any, ...]) -> Any:
        if is_immutable(part):
            self.joinable &= part is None
            return part
        if id(part) in self._seen:
            self.joinable = False
        elif len(self._seen) + len(keys) > _MOST_PARTS:
            self._trace.spoil("the result", f"has more than {_MOST_PARTS} parts", "")
        else:
            self._seen[id(part)] = self._stand_in(part, keys) if type(part) is StandIn else self._container(part, keys)
        return self._seen[id(part)]

    def _stand_in(self, part: StandIn, keys: tuple[Any, ...]) -> Formula:
        value = part.__meaning__()
        self.joinable &= is_array(value)
        if value.is_view:
            self._trace.spoil("the result", "has a view", "")
        if value.formula is not None:
            return value.formula
        output = Output(Formula(), value.sample, value.extent, value.kept, keys)
        self.outputs.append((output, value))
        return output.source

    def _container(self, part: Any, keys: tuple[Any, ...]) -> Formula:
        cls = type(part)
        if cls not in (tuple, list, dict) or (cls is dict and not all(map(is_immutable, part))):
            self._trace.spoil("the result", "has more than arrays, scalars, tuples, lists and dicts", "")
        parts = [self._part(item, (*keys, key)) for key, item in (part.items() if cls is dict else enumerate(part))]
        rows = self._add(zip, *parts) if parts else self._add(iter, ())
        if cls is tuple:
            return rows
        return self._add(partial(map, list) if cls is list else partial(_dicts, tuple(part)), rows)


def _dicts(keys: tuple[Any, ...], rows: Iterable[Any]) -> Iterator[dict[Any, Any]]:
    return map(dict, map(zip, repeat(keys), rows))


class Program:
    """All that it takes to compute a function for the calls of one signature. It is immutable.

    An argument is written in place only where that can be made good if the engine stops. So either the function can
    take over for any range of the elements (`cut` is set), or a last pass writes what an earlier one has rehearsed.

    Attributes:
        arguments: The source of each.
        formulas: Those to evaluate before each pass, and after the last that has totals.
        rehearsed: Whether the last pass only writes in place, and cannot fail.
        assumed: The floating-point errors that may go unnoticed, so that the engine cannot be used if they matter.
    """

    def __init__(self, trace: Trace, library: Library, result: Result, cut: str | None) -> None:
        if len(result.outputs) > MOST_ARRAYS:
            raise Lack(f"room for more than {MOST_ARRAYS} results")
        self.library, self.cut = library, cut
        self.arguments = [(value and value.formula) or Formula() for value in trace.arguments]
        self.outputs = [output for output, _ in result.outputs]
        self.result, self.assembly = result.formula, result.formulas
        self.written = [j for j, value in enumerate(trace.arguments) if value and id(value.cell) in trace.written]
        self.noticed = [j for j, value in enumerate(trace.arguments) if value and trace.written.get(id(value.cell))]
        self.arrays = [j for j, value in enumerate(trace.arguments) if is_array(value)]
        self.first = self.arrays[0]
        self.by_rows = ROWS in trace.reduced
        self.in_c_order = trace.in_c_order
        self.steps = trace.steps

        nodes, name_of = trace.graph.nodes, trace.spelling.dtype_of
        self.assumed = ERRORS["under"] * any(node.op == "to_float16" for node in nodes)
        stores = [store(value.node, name_of(value), output.source) for output, value in result.outputs]
        targets = {id(value.cell): value for j in reversed(self.written) if (value := trace.arguments[j])}
        writes = [store(value.node, name_of(value), value.formula) for value in targets.values() if value.formula]
        self.rehearsed = bool(writes) and cut is None
        for (node,) in (write.operands for write in writes if self.rehearsed):
            if node.type in ("int64", "uint64"):  # merely loading one may leave the engine in doubt
                trace.graph.copy(node, node.extent)
        # What nobody uses is computed too, for the warnings that it may give.
        used = {operand for node in nodes for operand in node.operands}
        totals = [node for node in nodes if node.op != "hold" and node.extent == ONCE]
        rest = [node for node in nodes if node not in used and node.extent != ONCE] + stores
        last = max((node.level for node in [*totals, *rest]), default=0)
        roots = [[node for node in totals if node.level == level] for level in range(last + 1)]
        roots[-1] += rest if self.rehearsed else rest + writes
        if self.by_rows and totals:
            raise Lack("reductions of rows beside reductions of the whole")
        first = trace.inputs[self.first]
        self.passes: list[Pass] = [compile_pass(nodes, some, first) for some in roots + [writes] * self.rehearsed]
        self.formulas = [[formula for formula in trace.formulas if formula.level == n] for n in range(last + 2)]
