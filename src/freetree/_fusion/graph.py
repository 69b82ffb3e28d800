"""A traced function as the engine sees it: operations on floats and doubles, with every rounding spelled out."""

import struct
from typing import Any

from freetree._fusion.formulas import Formula
from freetree._fusion.obstacles import Lack
from freetree._fusion.operations import ELEMENTS, HALVES, MOST_OPERATIONS, ONCE, OPERATIONS, RANGES, ROWS, WIDE


class Node:
    """One value for each element, or for each row.

    Attributes:
        op: One of `OPERATIONS`, or else "copy", or one of these, with its `detail`:
            "input" (an argument) and "constant" (a float, or a formula that gives one for each leaf);
            "hold", which puts its operand in a tile as `type`, and "store" (the array that it goes to);
            the steps "call" (a library's loop), "spread", "sum", "max" and "min" (the total, unless it is by rows).
        type: What holds the value in memory. For a computed one that is "float32" if that is exact, or "float64".
        wide: Whether it is computed in doubles.
        level: How many passes must come before it.
    """

    __slots__ = ("detail", "extent", "level", "op", "operands", "type", "wide")

    def __init__(
        self, op: str, operands: tuple["Node", ...], extent: int, type: str, wide: bool, detail: Any = None
    ) -> None:
        self.op, self.operands, self.extent = op, operands, extent
        self.type, self.wide, self.detail = type, wide, detail
        self.level: int = max([operand.level for operand in operands], default=0)


def lane(wide: bool) -> str:
    return "float64" if wide else "float32"


class Graph:
    """Makes nodes, each only once. `nodes` has them in order, apart from inputs and constants."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._made: dict[tuple[Any, ...], Node] = {}

    def _node(
        self, op: str, operands: tuple[Node, ...], extent: int, type: str, wide: bool, detail: Any = None
    ) -> Node:
        if wide and op in OPERATIONS:  # only chains of floats can load 16-bit ones
            operands = tuple(self.copy(part, extent) if part.type in HALVES else part for part in operands)
        if (node := self._made.get(key := (op, operands, extent, type, wide, detail))) is None:
            if len(self.nodes) >= MOST_OPERATIONS:
                raise Lack(f"room for more than {MOST_OPERATIONS} operations")
            node = self._made[key] = Node(*key)
            self.nodes.append(node)
        return node

    def input(self, argument: Formula, dtype: str) -> Node:
        return Node("input", (), ELEMENTS, dtype, dtype in WIDE, argument)

    def constant(self, value: float) -> Node:
        if (node := self._made.get(key := ("constant", value.hex()))) is None:
            wide = not (value != value or abs(value) == float("inf") or (abs(value) < 2.0**127 and _fits_float(value)))
            node = self._made[key] = Node("constant", (), ONCE, lane(wide), wide, value)
        return node

    def varying(self, formula: Formula, dtype: str) -> Node:
        """A constant that differs from leaf to leaf."""
        node = Node("constant", (), ONCE, lane(dtype in WIDE), dtype in WIDE, formula)
        node.level = formula.level
        return node

    def copy(self, node: Node, extent: int) -> Node:
        return self._node("copy", (node,), extent, lane(node.type in WIDE), node.type in WIDE)

    def widen(self, node: Node, extent: int) -> Node:
        """`node`, with a value of its own for each element or row."""
        if node.extent == extent:
            return node
        if node.extent == ONCE:
            return self.copy(node, extent)
        wide = node.type in WIDE
        return self._node("spread", (self.hold(node, lane(wide)),), ELEMENTS, lane(wide), wide)

    def _aligned(self, operands: tuple[Node, ...]) -> tuple[tuple[Node, ...], int]:
        extent = min(operand.extent for operand in operands)
        if extent == ONCE:
            raise Lack("an operation on scalars alone within one on arrays")
        return tuple(self.widen(part, extent) if part.extent == ROWS else part for part in operands), extent

    def arithmetic(self, op: str, dtype: str, *operands: Node) -> Node:
        """An operation that rounds to `dtype`, on values that are of that dtype."""
        operands, extent = self._aligned(operands)
        node = self._node(op, operands, extent, lane(dtype in WIDE), dtype in WIDE)
        return self.exact(f"to_{dtype}", node) if dtype in HALVES else node

    def exact(self, op: str, *operands: Node) -> Node:
        """An operation whose result is the same in floats and in doubles."""
        operands, extent = self._aligned(operands)
        wide = any(operand.type in WIDE for operand in operands)
        return self._node(op, operands, extent, lane(wide and not OPERATIONS[op].gives_bool), wide)

    def cast(self, node: Node, source: str, target: str, rounds_once: bool) -> Node:
        """`rounds_once` is whether the library goes from doubles to 16 bits at once, and not by way of floats."""
        if source in (target, "bool") or target == "float64":
            return node
        if target == "bool":
            return self.exact("not_equal", node, self.constant(0.0))
        wide = node.type in WIDE
        if target in RANGES:
            least, limit = RANGES[target]
            if source in RANGES and least <= RANGES[source][0] and RANGES[source][1] <= limit:
                return node
            operands = node, self.constant(float(least)), self.constant(float(limit))
            return self._node("to_integer", operands, node.extent, lane(wide and target in WIDE), wide)
        if wide:
            op = "to_odd_float32" if target in HALVES and rounds_once else "to_float32"
            node = self._node(op, (node,), node.extent, "float32", True)
        return self.exact(f"to_{target}", node) if target in HALVES and source not in ("int8", "uint8") else node

    def hold(self, node: Node, dtype: str) -> Node:
        """`node` in memory as `dtype`, which must hold its values exactly."""
        if node.type == dtype and node.op in ("input", "call", "spread", "sum", "max", "min"):
            return node
        return self._node("hold", (node,), node.extent, dtype, _stored_from_doubles(node, dtype))

    def call(self, loop: Any, operands: list[Node], dtypes: list[str]) -> Node:
        """A library's loop, whose result has the last of the dtypes."""
        extent = min(operand.extent for operand in operands)
        if any(operand.extent not in (extent, ONCE) for operand in operands):
            raise Lack("this operation between rows and elements")
        held = tuple(self.hold(operand, dtype) for operand, dtype in zip(operands, dtypes, strict=False))
        return self._node("call", held, extent, dtypes[-1], dtypes[-1] in WIDE, loop)

    def reduce(self, op: str, node: Node, wide: bool, total: Formula | None) -> Node:
        """Of each row, or else into `total`."""
        held = self.hold(node, lane(wide))
        return self._node(op, (held,), ROWS if total is None else ONCE, lane(wide), wide, total)


def store(node: Node, dtype: str, array: Formula) -> Node:
    return Node("store", (node,), node.extent, dtype, _stored_from_doubles(node, dtype), array)


def _stored_from_doubles(node: Node, dtype: str) -> bool:
    return node.type in WIDE or (node.wide and dtype not in HALVES)


def _fits_float(value: float) -> bool:
    return bool(struct.unpack("f", struct.pack("f", value))[0] == value)
