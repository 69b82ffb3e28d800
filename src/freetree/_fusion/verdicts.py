"""Traces a function for one call, and decides how the calls like it can run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from freetree._base.errors import clip, show_class
from freetree._fusion.library import Library
from freetree._fusion.numpy_library import NUMPY_LIBRARY
from freetree._fusion.obstacles import Obstacle
from freetree._fusion.operations import ELEMENTS, FLOATS, ONCE, ROWS, TYPES
from freetree._fusion.program import Program, Result
from freetree._fusion.reads import Read, Reads, is_immutable, is_plain_dtype, is_scalar_class
from freetree._fusion.sandbox import Sandbox
from freetree._fusion.signatures import BACKWARDS, C_ORDER, DENSE, NO_ARRAY, TINY, UNEQUAL, Form
from freetree._fusion.standins import stand_in
from freetree._fusion.trace import Trace

_LAYOUTS = {
    TINY: "its arrays have fewer than two elements",
    UNEQUAL: "its arrays differ in shape",
    NO_ARRAY: "it has no array that the engine can read",
}


class Verdict(NamedTuple):
    """It refers to none of the user's objects.

    Attributes:
        reason: The first obstacle, or what the engine lacks. Empty if there is a program.
        cut: "elements" or "rows", if the function is proved to give the same in such blocks.
        written: Whether it writes to each argument. None unless it is proved to do nothing else.
        reads, asked: What the verdict depends on besides the signature. `asked` has any of "ndim", "shape", "values"
            (of the scalars other than floats) and "floats".
    """

    reason: str
    program: Program | None = None
    cut: str | None = None
    written: tuple[bool, ...] | None = None
    library: Library = NUMPY_LIBRARY
    reads: list[Read] = []  # noqa: RUF012
    asked: frozenset[str] = frozenset()


def is_float(value: Any) -> bool:
    return type(value) is float or (is_scalar_class(type(value)) and value.dtype.name in FLOATS)


def judge(
    f: Callable[..., Any], arguments: list[Any], views: list[Any], forms: list[Form], library: Library, by_value: bool
) -> Verdict:
    """`views` are the arguments as the engine sees them. Unless `by_value`, floats among them are left open."""
    if forms[0].layout in _LAYOUTS:
        return Verdict(_LAYOUTS[forms[0].layout])
    for argument, view, form in zip(arguments, views, forms, strict=True):
        if form.is_array and not (form.scalar_class and is_plain_dtype(view.dtype)):
            return Verdict(f"its dtype {clip(str(view.dtype), 80)} is not a plain one of numbers")
        if not form.is_array and not is_immutable(argument):
            return Verdict(f"it has an argument of type {show_class(type(argument))}")
    verdict = _attempt(f, arguments, forms, library, by_value)
    if verdict.written is None and not by_value and any(map(is_float, arguments)):
        second = _attempt(f, arguments, forms, library, True)
        return second if second.written is not None else second._replace(asked=second.asked - {"floats"})
    return verdict


def _attempt(
    f: Callable[..., Any], arguments: list[Any], forms: list[Form], library: Library, by_value: bool
) -> Verdict:
    """A pure function raises the same again. What a signal handler raised in the middle of it does not come again."""
    shape = next(argument.shape for argument, form in zip(arguments, forms, strict=True) if form.is_array)
    first = None
    try:
        while True:
            trace, log = Trace(library.spelling, shape, forms[0].layout == C_ORDER), Reads(f)
            try:
                given = [_argument(trace, *pair, by_value) for pair in zip(arguments, forms, strict=True)]
                result = Result(trace, Sandbox(trace, log).run(given))
                verdict = Verdict(trace.obstacle) if trace.obstacle else _conclude(trace, result, forms, library)
            except Obstacle:
                verdict = Verdict(trace.obstacle or "")
            except Exception as error:
                if first is None:
                    first = error
                    continue
                if type(error) is not type(first):
                    raise
                first, verdict = None, Verdict(trace.reason_for(error))
            finally:
                log.values.clear()
                trace.stand_ins.clear()
            if first is not None:
                raise first
            return verdict._replace(reads=log.made, asked=frozenset(trace.asked))
    finally:
        del first  # Its traceback holds this frame.


def _argument(trace: Trace, argument: Any, form: Form, by_value: bool) -> Any:
    position = len(trace.arguments)
    if not form.is_array:
        if is_float(argument) and not by_value:
            return stand_in(trace, trace.add_argument(type(argument)(0.75), ONCE, []))
        trace.asked.add("floats" if is_float(argument) else "values")
        trace.arguments.append(None)
        return argument
    if form.same_object != position:
        trace.arguments.append(same := trace.arguments[form.same_object])
        return stand_in(trace, same)
    twin = trace.arguments[form.same_view] if form.same_view != position else None
    value = trace.add_argument(trace.spelling.sample(argument), ELEMENTS, [None] if twin is None else twin.cell)
    if (dtype := trace.spelling.dtype_of(value)) not in TYPES:
        trace.note_lack(dtype)
    elif twin is None and value.formula is not None:
        value.cell[0] = trace.inputs[position] = trace.graph.input(value.formula, dtype)
    if not form.is_writable:
        trace.read_only.add(id(value.cell))
    return stand_in(trace, value)


def _conclude(trace: Trace, result: Result, forms: list[Form], library: Library) -> Verdict:
    layout = forms[0].layout
    written = tuple(value is not None and id(value.cell) in trace.written for value in trace.arguments)
    if any(written) and forms[0].is_crowded:
        return Verdict("it writes, and its arrays overlap", written=written)
    if not trace.steps:
        return Verdict("it computes nothing", written=written)
    cut = None if ONCE in trace.reduced or "shape" in trace.asked else "rows" if ROWS in trace.reduced else "elements"
    if layout > DENSE:
        trace.note_lack("a way through arrays that are not dense and in one order")
    program = trace.lower(Program, trace, library, result, cut)
    if program is not None and not trace.graph.nodes and not result.outputs and not any(written):
        return Verdict("it computes nothing", written=written)
    cut = cut if result.joinable and (trace.exact or layout < BACKWARDS) else None
    return Verdict(trace.lack or "", program, cut, written, library)
