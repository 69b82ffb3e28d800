"""The first half of the proof: a function's code can reach only what it is handed.

Instructions that are not listed here are refused, so a new Python can make freetree slower but not wrong.
"""

import dis
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from freetree._fusion.obstacles import place

# None of these stores outside the frame, or looks at an object other than through its special methods. Nothing catches
# an exception: a RERAISE is a comprehension's, which only restores its variables, or a `with` statement's.
_ALLOWED = frozenset(
    """
    CACHE EXTENDED_ARG NOP NOT_TAKEN RESUME COPY SWAP POP_TOP POP_ITER PUSH_NULL
    LOAD_CONST LOAD_SMALL_INT LOAD_COMMON_CONSTANT LOAD_ASSERTION_ERROR LOAD_GLOBAL LOAD_ATTR LOAD_METHOD
    LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW
    STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST DELETE_FAST
    MAKE_CELL COPY_FREE_VARS LOAD_CLOSURE LOAD_DEREF STORE_DEREF MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE
    BINARY_OP BINARY_SUBSCR BINARY_SLICE STORE_SUBSCR STORE_SLICE COMPARE_OP CONTAINS_OP IS_OP TO_BOOL
    UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE CALL_INTRINSIC_1
    BUILD_TUPLE BUILD_LIST BUILD_MAP BUILD_CONST_KEY_MAP BUILD_SLICE LIST_APPEND LIST_EXTEND LIST_TO_TUPLE MAP_ADD
    BUILD_SET SET_UPDATE DICT_MERGE DICT_UPDATE UNPACK_SEQUENCE UNPACK_EX
    BUILD_STRING CONVERT_VALUE FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC
    PRECALL KW_NAMES CALL CALL_KW CALL_FUNCTION_EX RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE
    GET_ITER FOR_ITER END_FOR JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT
    JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE
    BEFORE_WITH LOAD_SPECIAL WITH_EXCEPT_START POP_EXCEPT YIELD_VALUE
    """.split()  # noqa: SIM905
)
_EXAMINED = "LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "STORE_DEREF", "IS_OP", "CALL_INTRINSIC_1"
_ALWAYS_ALLOWED = frozenset(name for name in _ALLOWED if name not in _EXAMINED and "BACKWARD" not in name)
_INTRINSICS = "INTRINSIC_UNARY_POSITIVE", "INTRINSIC_LIST_TO_TUPLE", "INTRINSIC_STOPITERATION_ERROR"
_LITERALS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes, slice, CodeType})

# A traced function holds real numbers, strings, NumPy scalars and generators. These are the ways out of those, besides
# the names with two underscores: to a file, to raw memory, to a frame, or to an attribute whose name is in a string.
_WAYS_OUT = frozenset({"ctypes", "dump", "format", "format_map", "gi_code", "gi_frame", "mro", "tofile"})

_STATEMENTS = {
    "IMPORT_NAME": "the import",
    "PUSH_EXC_INFO": "the try statement",
    "RETURN_GENERATOR": "the generator",
    "LOAD_BUILD_CLASS": "the class statement",
    "LOAD_SUPER_ATTR": "super()",
    "DELETE_SUBSCR": "the del statement",
}
UNCERTAIN_IDENTITY = "`is`", "can be traced only before None or a name such as torch.float32; use =="


class Inspection(NamedTuple):
    """Of a function's code, and of the functions that it defines.

    Attributes:
        objection: What is wrong, why, and where.
        compared: Each dotted global that follows an `is`, and where. Only its value tells whether that is harmless.
    """

    objection: tuple[str, str, str] | None
    compared: list[tuple[list[str], str]]


def inspect(code: CodeType) -> Inspection:
    return _inspect(code, code.co_filename)


def objection_to_name(name: str) -> tuple[str, str] | None:
    if name.startswith("__"):
        return name, "may tell a stand-in from an array"
    return (name, "may have an effect") if name in _WAYS_OUT else None


@lru_cache(maxsize=256)
def _inspect(code: CodeType, _file: str) -> Inspection:
    """Code objects from different files can be equal."""
    if not all(map(_is_literal, code.co_consts)):
        return Inspection(("the code", "has a constant that may change", place(code, None)), [])
    instructions, compared = list(dis.get_instructions(code)), []
    for index, instruction in enumerate(instructions):
        if instruction.opname in _ALWAYS_ALLOWED:
            continue
        if instruction.opname == "IS_OP" and (names := _global_before(instructions, index)):
            compared.append((names, _place_of(code, instruction)))
        elif found := _objection(code, instructions, index):
            return Inspection((*found, _place_of(code, instruction)), [])
    for inner in [inspect(constant) for constant in code.co_consts if type(constant) is CodeType]:
        if inner.objection:
            return inner
        compared += inner.compared
    return Inspection(None, compared)


def _place_of(code: CodeType, instruction: dis.Instruction) -> str:
    return place(code, instruction.positions and instruction.positions.lineno)


def _is_literal(constant: Any) -> bool:
    cls = type(constant)
    return all(map(_is_literal, constant)) if cls is tuple or cls is frozenset else cls in _LITERALS


def _objection(code: CodeType, instructions: list[dis.Instruction], index: int) -> tuple[str, str] | None:
    instruction = instructions[index]
    name, argument = instruction.opname, instruction.argval
    if name in ("STORE_ATTR", "STORE_GLOBAL") or (name == "STORE_DEREF" and argument in code.co_freevars):
        return f"the assignment to {argument}", "has an effect"
    if name not in _ALLOWED or (name == "CALL_INTRINSIC_1" and instruction.argrepr not in _INTRINSICS):
        if name == "RETURN_GENERATOR" and code.co_name == "<genexpr>":
            return None
        if name == "PUSH_EXC_INFO" and instructions[index + 1].opname == "WITH_EXCEPT_START":
            return None
        return _STATEMENTS.get(name, f"the instruction {name}"), "cannot be proved to have no effect"
    if name in ("LOAD_ATTR", "LOAD_METHOD") or (name == "LOAD_GLOBAL" and argument.startswith("__")):
        return objection_to_name(argument)
    if name == "IS_OP" and (instruction.is_jump_target or not _loads_a_singleton(instructions[index - 1])):
        return UNCERTAIN_IDENTITY
    if "BACKWARD" in name and _is_of_a_while_loop(instructions, index):
        return "the while loop", "may never end in a trace"  # where a flag that another thread sets would stand still
    return None


def _loads_a_singleton(instruction: dis.Instruction) -> bool:
    """None, or the built-in with which Python itself compares the name `all`, say, before it takes a short cut."""
    singletons = "None", "tuple", "list", "set", "<built-in function"
    return "CONST" in instruction.opname and instruction.argrepr.startswith(singletons)


def _is_of_a_while_loop(instructions: list[dis.Instruction], index: int) -> bool:
    """The other jumps backward are a `for` loop's, and one after a `with` statement has swallowed an exception."""
    target = instructions[index].argval
    if any(each.opname == "FOR_ITER" and target in (each.offset, each.offset - 2) for each in instructions[:index]):
        return False
    return all(each.opname != "POP_EXCEPT" for each in instructions[:index][-5:])


def _global_before(instructions: list[dis.Instruction], index: int) -> list[str] | None:
    """The names in `a.b.c`, if that is what is on top of the stack at this instruction, however it was reached."""
    names: list[str] = []
    while not instructions[index].is_jump_target:
        index -= 1
        name, argument = instructions[index].opname, instructions[index].argval
        if name == "LOAD_GLOBAL":
            return [argument, *names]
        if name == "LOAD_ATTR":
            names.insert(0, argument)
        elif name != "EXTENDED_ARG":
            break
    return None
