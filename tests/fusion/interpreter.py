"""Runs a pass straight from its graph, on whole arrays. It knows nothing of places, steps, tiles or vectors."""

from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np

from freetree._fusion import numpy_lowering, program
from freetree._fusion.formulas import Formula
from freetree._fusion.graph import lane
from freetree._fusion.operations import DOUBT, ELEMENTS, ONCE, OPERATIONS, ROWS
from tests.fusion.support import forget


class Doubt(Exception):
    pass


def _to_integer(x, least, limit):
    whole = np.trunc(x) + 0
    if not ((whole >= least) & (whole < limit)).all():
        raise Doubt
    return whole


def _to_odd_float32(x):
    nearest = x.astype(np.float32)
    other = np.nextafter(nearest, np.where(x > nearest, np.inf, -np.inf).astype(np.float32))
    return np.where((nearest == x) | (nearest.view(np.uint32) & 1 == 1) | ~np.isfinite(nearest), nearest, other)


OWN = {
    "subtract_from": lambda a, b: b - a,
    "divide_into": lambda a, b: b / a,
    "max_or_first": lambda a, b: np.where((a >= b) | (a != a), a, b),
    "max_or_second": lambda a, b: np.where((a > b) | (a != a), a, b),
    "min_or_first": lambda a, b: np.where((a <= b) | (a != a), a, b),
    "min_or_second": lambda a, b: np.where((a < b) | (a != a), a, b),
    "to_integer": _to_integer,
    "to_float16": lambda x: x.astype(np.float16),
    "to_bfloat16": lambda x: x.astype(ml_dtypes.bfloat16),
    "to_float32": lambda x: x.astype(np.float32),
    "to_odd_float32": _to_odd_float32,
}
MEANINGS = {name: OWN.get(name) or getattr(np, name) for name in OPERATIONS} | {"copy": np.positive}


class Interpreter:
    """Has the `run` of a kernel. It stops at every floating-point error that NumPy reports."""

    def __init__(self, roots, compiled, ufuncs):
        self._roots, self._pass, self._ufuncs = roots, compiled, ufuncs

    def run(self, columns, constants, totals, call, end, start, stop, watched, streams):
        table = np.frombuffer(constants) if isinstance(constants, bytes) else constants
        for number in range(call, end):
            arrays = dict(zip(self._pass.arrays, (column[number] for column in columns), strict=True))
            first, raised = columns[0][number], []
            span = start if number == call else 0, min(stop, first.size), first.shape[-1]
            varying = dict(zip(self._pass.constants, table if table.ndim == 1 else table[number], strict=True))
            try:
                with np.errstate(all="call", call=lambda _, flags, raised=raised: raised.append(flags)):
                    values = self._values(arrays, varying, span)
            except Doubt:
                return number, span[0], DOUBT
            if errors := np.bitwise_or.reduce([0, *raised]) & watched:
                return number, span[0], errors
            for root in self._roots:
                if root.op == "store":
                    _part(arrays[root.detail], root.extent, *span)[...] = values[root]
            for index, node in enumerate(self._pass.totals):
                totals[number * len(self._pass.totals) + index] = values[node]
        return None

    def _values(self, arrays, varying, span):
        start, stop, row = span
        lengths = {ELEMENTS: stop - start, ROWS: (stop - start) // row, ONCE: ()}
        values = {}

        def compute(node):
            operands = [value_of(operand) for operand in node.operands]
            if node.op == "input":
                return _part(arrays[node.detail], ELEMENTS, *span).copy()
            if node.op == "constant":
                return np.array(varying[node.detail] if isinstance(node.detail, Formula) else node.detail)
            if node.op == "call":
                ufunc, dtypes = self._ufuncs[node.detail]
                return ufunc(*operands, signature=dtypes)
            if any(operand.dtype.kind in "iu" and (abs(operand.astype(float)) >= 2**53).any() for operand in operands):
                raise Doubt
            operands = [operand.astype(lane(node.wide)) for operand in operands]
            if node.op in ("hold", "store"):
                return operands[0].astype(node.type)
            if node.op == "spread":
                return operands[0].repeat(row)
            if node.op in ("sum", "max", "min"):
                rows = operands[0] if node.extent == ONCE else operands[0].reshape(-1, row)
                result = getattr(np, node.op)(rows, axis=-1)
                if node.op != "sum" and ((result == 0) | np.isnan(result)).any():
                    raise Doubt
                return result
            return np.broadcast_to(MEANINGS[node.op](*operands), lengths[node.extent]).astype(node.type)

        def value_of(node):
            if node not in values:
                values[node] = compute(node)
            return values[node]

        return {root: value_of(root) for root in self._roots}


def _part(array, extent, start, stop, row):
    unit = row if extent == ROWS else 1
    return np.asarray(array).ravel("K")[start // unit : stop // unit]


@contextmanager
def interpreting():
    """Has maps use the interpreter in place of the engine."""
    compile_pass, loop, ufuncs = program.compile_pass, numpy_lowering._loop, {}

    def interpreted(nodes, roots, first):
        compiled = compile_pass(nodes, roots, first)
        return compiled._replace(kernel=Interpreter(roots, compiled, ufuncs))

    def noted(ufunc, dtypes):
        ufuncs[capsule := loop(ufunc, dtypes)] = ufunc, dtypes
        return capsule

    forget()
    try:
        with mock.patch.object(program, "compile_pass", interpreted), mock.patch.object(numpy_lowering, "_loop", noted):
            yield
    finally:
        forget()
