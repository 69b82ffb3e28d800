"""Reading a function's bytecode, for the places at which a thread may be stopped and what it does there.

Only the choice of schedules rests on this reading. An instruction that is unknown here is one more place to stop.
"""

import dis
import re
import sys
import zlib
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

# No other thread can tell whether one of these has run yet.
_PRIVATE = re.compile(
    r"(LOAD|STORE|DELETE)_FAST.*|LOAD_(\w*CONST\w*|SMALL_INT|CLOSURE|SPECIAL)|BUILD_\w+|JUMP_(FOR|BACK)\w+|END_\w+|MAKE_\w+"
    r"|POP_(TOP|ITER|EXCEPT)|PUSH_\w+|COPY\w*|SWAP|IS_OP|TO_BOOL|RESUME|NOP|NOT_TAKEN|PRECALL|KW_NAMES|EXTENDED_ARG"
    r"|RETURN_GENERATOR|SET_FUNCTION_ATTRIBUTE|LIST_APPEND|SET_ADD|MAP_ADD"
)
_STORES_NAME = re.compile(r"(STORE|DELETE)_(GLOBAL|DEREF|ATTR|NAME)")
_CONTAINER_DEPTHS = {"STORE_SUBSCR": 1, "DELETE_SUBSCR": 1, "STORE_SLICE": 2}
_CALLS = {"CALL", "CALL_KW"}
_MUTATORS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "move_to_end", "pop", "popitem"),
    *("popleft", "remove", "reverse", "setdefault", "sort", "update"),
}
_NEW_CONTAINERS = {"BUILD_LIST", "BUILD_MAP", "BUILD_SET"}


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    """The moment before one instruction runs."""

    file: str
    line: int
    function: str
    standard: bool  # in the standard library
    number: int  # the same in every process, so that a seed means the same there
    names: tuple[str, ...]  # what the code has mentioned since the place before
    tests: bool  # a branch
    calls: bool
    writes: bool
    target: str | None  # the name of what it writes to, if that may be shared and has one
    key: str | None  # and of the item, as in `state["ready"] = True`
    releases: bool  # it may be letting go of a lock
    waits: bool  # it may wait for another thread


class Reading(NamedTuple):
    """Both are by the instructions' offsets."""

    places: dict[int, Place]
    endless_waits: frozenset[int]  # a thread that is in C there waits, with no timeout, for another


class _Value(NamedTuple):
    """How the code named a value on the stack: `owner.name`, or just `name`."""

    name: str | None = None
    owner: str | None = None


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    """Strings count, as in `hasattr(self, "table")`."""
    if "LOAD_" not in instruction.opname:
        return ()
    values: Any = instruction.argval if "FAST" in instruction.opname else (instruction.argval,)
    return tuple(name for name in (values if isinstance(values, tuple) else (values,)) if isinstance(name, str))


class _Stack:
    """Follows the code from top to bottom. Branches put the depth off, but seldom within one statement."""

    def __init__(self) -> None:
        self._values: dict[int, _Value] = {}
        self._depth = 0

    def peek(self, below_top: int) -> _Value:
        return self._values.get(self._depth - below_top, _Value())

    def run(self, instruction: dis.Instruction) -> None:
        opname, names, top = instruction.opname, _names(instruction), self.peek(0)
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        self._depth += effect
        if opname in ("LOAD_ATTR", "LOAD_METHOD"):
            self._values[self._depth] = _Value(names[0], top.name)
        elif opname == "PUSH_NULL":
            self._values[self._depth] = top
        elif names:
            self._values.update((self._depth - below, _Value(name)) for below, name in enumerate(reversed(names)))
        elif opname not in _CALLS | {"PRECALL", "KW_NAMES", "EXTENDED_ARG"}:
            self._values[self._depth] = _Value()

    def finish_call(self) -> tuple[_Value, _Value]:
        """After a call has run: what it called, and its second argument."""
        self._values[self._depth] = _Value()
        return self.peek(-1), self.peek(-3)


def package_of(frame: FrameType) -> str:
    if frame.f_code.co_filename.startswith("<doctest"):  # which runs in a copy of some module's globals
        return "__main__"
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def read(frame: FrameType) -> Reading:
    code = frame.f_code  # which can equal a code object from another file
    return _read(code, code.co_filename, package_of(frame) in sys.stdlib_module_names)


@lru_cache(maxsize=4096)
def _read(code: CodeType, file: str, standard: bool) -> Reading:
    places: dict[int, Place] = {}
    endless: set[int] = set()
    stack, base = _Stack(), zlib.crc32(ascii(code.co_qualname).encode())
    names: list[str] = []
    own: set[str] = set()  # local names for containers that this function has made
    offsets: list[int] = []  # of an instruction and its prefixes, any of which a frame may be at
    previous, nones, start, extended = "", 0, 0, False
    for instruction in dis.get_instructions(code):
        opname = instruction.opname
        offsets.append(instruction.offset)
        start = start if extended else instruction.offset  # Some Pythons trace only the prefix.
        extended = opname == "EXTENDED_ARG"
        names += _names(instruction)
        writes, target, key, releases, waits = True, None, None, False, opname == "BEFORE_WITH"
        if _STORES_NAME.fullmatch(opname):
            target = instruction.argval
        elif opname in _CONTAINER_DEPTHS:
            target = stack.peek(_CONTAINER_DEPTHS[opname]).name
            key = stack.peek(0).name if previous == "LOAD_CONST" else None
        else:
            writes = False
        if opname == "STORE_FAST" and previous in _NEW_CONTAINERS:
            own.add(instruction.argval)
        stack.run(instruction)
        if opname in ("EXTENDED_ARG", "PRECALL"):
            continue
        if opname in _CALLS:
            callee, second = stack.finish_call()
            if callee.name in _MUTATORS or callee.name == "setattr":
                writes, target = True, second.name if callee.name == "setattr" else callee.owner
            releases = callee.name == "release" or nones >= 3  # the arguments of __exit__
            waits = previous == "LOAD_SPECIAL" or callee.name in ("acquire", "wait", "wait_for")
            if previous == "LOAD_SPECIAL" or (callee.name in ("acquire", "get") and not instruction.arg):
                endless.update(offsets)
        elif waits:
            endless.update(offsets)
        if not _PRIVATE.fullmatch(opname):
            line = instruction.positions and instruction.positions.lineno
            place = Place(
                file,
                line or code.co_firstlineno,
                code.co_name,
                standard,
                base + instruction.offset,
                tuple(names),
                tests="JUMP" in opname,
                calls="CALL" in opname or "WITH" in opname,
                writes=writes,
                target=None if target in own else target,
                key=key,
                releases=releases,
                waits=waits,
            )
            places[start] = place
            names = []
        offsets, previous, nones = [], opname, nones + 1 if instruction.argrepr == "None" else 0
    return Reading(places, frozenset(endless))
