"""Turns nodes of a graph into a kernel: it groups them into steps, and gives each value a place.

csrc/kernel/kernel.h describes what is made here.
"""

from array import array
from collections import Counter
from itertools import groupby
from typing import Any, NamedTuple

from freetree import _native
from freetree._arrays.numpy_arrays import NUMPY
from freetree._fusion.formulas import Argument, Formula
from freetree._fusion.graph import Node, lane
from freetree._fusion.operations import (
    ARRAY,
    CODES,
    CONSTANT,
    ELEMENTS,
    LOAD,
    ONCE,
    OPERATIONS,
    STEPS,
    STORE,
    STRIP,
    TILE,
    TOTAL,
    TYPES,
)


class Pass(NamedTuple):
    """A kernel, and what goes in each of its places."""

    kernel: _native.Kernel
    arrays: list[Formula]
    constants: list[float | Formula]
    totals: list[Node]
    fixed: bytes | None  # the constants, if they are the same for every leaf


def compile_pass(nodes: list[Node], roots: list[Node], first: Node) -> Pass:
    """A pass that computes the roots, which are among the nodes or are stores. `first` gives each leaf's size."""
    needed = set(roots)
    for node in [*roots, *reversed(nodes)]:
        if node in needed:
            needed.update(node.operands)
    return _Compiler(_steps([node for node in nodes if node in needed], roots), first).finish()


def _kind(node: Node) -> tuple[Any, ...]:
    """Nodes of one kind can share a step."""
    return (id(node),) if node.op in STEPS else (0, node.wide, node.extent)


def _steps(nodes: list[Node], roots: list[Node]) -> list[list[Node]]:
    """Each node goes in the first step that can have it, and a store straight after its operand."""
    order = {node: float(number) for number, node in enumerate(nodes)}
    for node in [*nodes, *roots]:
        if node.op in ("store", "hold"):
            order[node] = order.get(node.operands[0], -1) + 0.5
    depth: dict[Node, int] = {}
    for node in (nodes := sorted(order, key=order.__getitem__)):
        after = [depth[part] + (_kind(part) != _kind(node)) for part in node.operands if part in depth]
        depth[node] = max(after, default=0)
    step = {node: (depth[node], _kind(node)) for node in nodes}
    return [list(members) for _, members in groupby(sorted(nodes, key=step.__getitem__), step.__getitem__)]


def _index(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


class _Compiler:
    def __init__(self, steps: list[list[Node]], first: Node) -> None:
        self._places: dict[tuple[int, str, int, int], int] = {}
        self._types: list[str] = []  # of each place
        self._instructions, self._steps = array("H"), array("H")
        self._arrays: list[Formula] = []
        self._constants: list[tuple[Node, str]] = []
        self._totals: list[Node] = []
        self._loops: list[Any] = []
        self._homes: dict[Node, int] = {}  # where a value is for later steps
        self._tiles: list[Node | None] = []  # what is in each; None if it is to stay
        self._fetched: set[int] = set()  # the places of arrays that some chain prefetches
        self._number = 0  # of the step that is being compiled
        self._last_use = {part: number for number, step in enumerate(steps) for node in step for part in node.operands}
        self._stores = {node.operands[0]: node for step in steps for node in step if node.op == "store"}
        self._inputs = {part.detail: part for part in self._last_use if part.op == "input"}
        self._place(STRIP, "bool", ONCE, 0)  # place 0, which no value has: for instructions with no operand
        self._array(first.detail, first)
        for self._number, step in enumerate(steps):
            start = len(self._instructions) // 3
            node = step[0]
            kind = node.op if node.op in STEPS else "chain"
            if kind == "chain":
                _Chain(self, step).compile()
                self._add_prefetches(start)
            else:
                self._other_step(node)
            count = len(self._instructions) // 3 - start
            self._steps.extend((STEPS[kind], node.extent, node.wide, start, count, max(len(self._loops) - 1, 0)))

    def finish(self) -> Pass:
        places = array("H", [n for role, name, *rest in self._places for n in (role, TYPES[name], *rest)])
        tables = places.tobytes(), self._instructions.tobytes(), self._steps.tobytes()
        constants = [node.detail for node, _ in self._constants]
        fixed = None if any(isinstance(value, Formula) for value in constants) else array("d", constants).tobytes()
        return Pass(
            _native.Kernel(NUMPY.c_api, *tables, tuple(self._loops)), self._arrays, constants, self._totals, fixed
        )

    def _add_prefetches(self, start: int) -> None:
        """Before a chain's first use of each array."""
        places, old = list(self._places), self._instructions[3 * start :]
        del self._instructions[3 * start :]
        for at in range(0, len(old), 3):
            for place in old[at + 1], old[at + 2]:
                if places[place][::2] == (ARRAY, ELEMENTS) and place not in self._fetched:
                    self._fetched.add(place)
                    self.emit(CODES["prefetch"], place)
            self.emit(*old[at : at + 3])

    def emit(self, code: int, place: int = 0, other: int = 0) -> None:
        self._instructions.extend((code, place, other))

    def move(self, code: int, place: int) -> None:
        """A load or a store."""
        assert place, "the value is nowhere"
        self.emit(code + TYPES[self._types[place]], place)

    def _place(self, role: int, name: str, extent: int, index: int) -> int:
        if (key := (role, name, extent, index)) not in self._places:
            self._places[key] = len(self._types)
            self._types.append(name)
        return self._places[key]

    def _array(self, source: Formula, node: Node) -> int:
        return self._place(ARRAY, node.type, node.extent, _index(self._arrays, source))

    def strip(self, name: str, index: int) -> int:
        return self._place(STRIP, name, ONCE, index)

    def _tile(self, node: Node, *, stays: bool = False) -> int:
        """A tile is used again once the last step that reads it has run."""
        spent = (i for i, old in enumerate(self._tiles) if old and self._last_use[old] < self._number)
        index = next(spent, len(self._tiles))
        self._tiles[index : index + 1] = [None if stays or node not in self._last_use else node]
        return self._place(TILE, node.type, node.extent, index)

    def home(self, node: Node, name: str) -> int:
        """Where a value is outside the chain, or else 0. A constant is made as `name`."""
        if node.op == "constant":
            return self._place(CONSTANT, name, ONCE, _index(self._constants, (node, name)))
        return self._homes.get(node) or (self._array(node.detail, node) if node.op == "input" else 0)

    def is_of_type(self, place: int, name: str) -> bool:
        return self._types[place] == name

    def keep_for_later_steps(self, node: Node) -> None:
        """The accumulator has its value."""
        if node.op == "hold" or self._last_use.get(node, -1) > self._number:
            self._homes[node] = self._tile(node)
            self.move(STORE, self._homes[node])

    def is_stored(self, store: Node) -> bool:
        return type(store.detail) is not Argument and self._homes.get(store.operands[0]) == self._array(
            store.detail, store
        )

    def store(self, node: Node) -> None:
        """An argument's old values are kept: for those who read them later, and to be put back after an error."""
        place = self._array(node.detail, node)
        if type(node.detail) is Argument:
            old = self._tile(node, stays=True)
            self.emit(CODES["save"], place, old)
            if node.detail in self._inputs:
                self._homes[self._inputs[node.detail]] = old
        self.move(STORE, place)

    def _other_step(self, node: Node) -> None:
        for operand in node.operands:
            self.emit(CODES["add"], self.home(operand, operand.type))
        store = self._stores.get(node)
        if node.extent == ONCE:
            place = self._place(TOTAL, node.type, ONCE, _index(self._totals, node))
        elif node.op == "call" and store and store.type == node.type and type(store.detail) is not Argument:
            place = self._array(store.detail, store)
        else:
            place = self._tile(node)
        self._homes[node] = place
        self.move(STORE, place)
        if node.op == "call":
            self._loops.append(node.detail)


class _Chain:
    """Keeps as much as it can in the accumulator, and spills a value only when it is about to be lost."""

    def __init__(self, compiler: _Compiler, nodes: list[Node]) -> None:
        self._compiler, self._nodes, self._lane = compiler, nodes, lane(nodes[0].wide)
        self._uses = Counter(operand for node in nodes for operand in node.operands)  # that are still to come
        self._strips: dict[Node, int] = {}
        self._held: Node | None = None

    def compile(self) -> None:
        compiler = self._compiler
        for node in self._nodes:
            if node.op == "store" and compiler.is_stored(node):
                continue
            op, (first, *others) = self._ordered(node)
            places = [self._as_operand(operand) for operand in others]
            self._load(first)
            self._uses.subtract(node.operands)
            if op == "store":
                compiler.store(node)
                continue
            if op != "hold":
                self._let_go()
                self._held = node
            if op in OPERATIONS:
                compiler.emit(CODES[op], *places)
            compiler.keep_for_later_steps(node)

    def _ordered(self, node: Node) -> tuple[str, tuple[Node, ...]]:
        """Swaps two operands if the second is in the accumulator, or is the only one that must pass through it."""
        mirror = OPERATIONS[node.op].mirror if node.op in OPERATIONS else None
        if mirror and (first := node.operands[0]) is not self._held:
            second = node.operands[1]
            if second is self._held or (self._direct(first) and not self._direct(second)):
                return mirror, (second, first)
        return node.op, node.operands

    def _where(self, node: Node) -> int:
        return self._strips.get(node) or self._compiler.home(node, self._lane)

    def _direct(self, node: Node) -> int:
        """Its place, if an operation can read it there, or else 0."""
        place = self._where(node)
        return place if self._compiler.is_of_type(place, self._lane) else 0

    def _as_operand(self, node: Node) -> int:
        if not (place := self._direct(node)):
            self._load(node)
            place = self._spill(node)
        return place

    def _load(self, node: Node) -> None:
        if node is not self._held:
            self._let_go()
            self._compiler.move(LOAD, self._where(node))
            self._held = node

    def _let_go(self) -> None:
        held = self._held
        if held is not None and self._uses[held] > 0 and not self._where(held):
            self._spill(held)

    def _spill(self, node: Node) -> int:
        self._strips[node] = self._compiler.strip(self._lane, len(self._strips))
        self._compiler.move(STORE, self._strips[node])
        return self._strips[node]
