"""The first half of the proof: a function's code can reach only what it is handed.

Instructions that are not listed here are refused, so a new Python can make freetree slower but not wrong.
"""

import dis
from functools import lru_cache
from types import CodeType

from freetree._fusion.obstacles import place

# None of these stores outside the frame, or looks at an object other than through its special methods. Without
# PUSH_EXC_INFO no exception is caught; the RERAISE is a comprehension's, which only restores its variables.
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
    DICT_MERGE DICT_UPDATE UNPACK_SEQUENCE UNPACK_EX
    BUILD_STRING CONVERT_VALUE FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC
    PRECALL KW_NAMES CALL CALL_KW CALL_FUNCTION_EX RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE
    GET_ITER FOR_ITER END_FOR JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT
    JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE
    """.split()  # noqa: SIM905
)
_INTRINSICS = "INTRINSIC_UNARY_POSITIVE", "INTRINSIC_LIST_TO_TUPLE"

# A traced function holds real numbers, strings and NumPy scalars. These are the ways out of those, besides the names
# with two underscores: to a file, to raw memory, or to an attribute whose name is in a string.
_WAYS_OUT = frozenset({"ctypes", "dump", "format", "format_map", "mro", "tofile"})

_STATEMENTS = {
    "IMPORT_NAME": "the import",
    "PUSH_EXC_INFO": "the try statement",
    "BEFORE_WITH": "the with statement",
    "LOAD_SPECIAL": "the with statement",
    "RETURN_GENERATOR": "the generator",
    "LOAD_BUILD_CLASS": "the class statement",
}


def _objection(code: CodeType, instruction: dis.Instruction, before: dis.Instruction) -> tuple[str, str] | None:
    name, argument = instruction.opname, instruction.argval
    if name in ("STORE_ATTR", "STORE_GLOBAL") or (name == "STORE_DEREF" and argument in code.co_freevars):
        return f"the assignment to {argument}", "has an effect"
    if name not in _ALLOWED or (name == "CALL_INTRINSIC_1" and instruction.argrepr not in _INTRINSICS):
        return _STATEMENTS.get(name, f"the instruction {name}"), "cannot be proved to have no effect"
    if name in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL") and argument.startswith("__"):
        return argument, "may tell a stand-in from an array"
    if name in ("LOAD_ATTR", "LOAD_METHOD") and argument in _WAYS_OUT:
        return argument, "may have an effect"
    if name == "IS_OP" and (instruction.is_jump_target or "CONST" not in before.opname or before.argrepr != "None"):
        return "`is`", "may tell a stand-in from an array"
    return None


@lru_cache(maxsize=256)
def _first_objection(code: CodeType, _file: str) -> tuple[str, str, str] | None:
    """Code objects from different files can be equal."""
    instructions = list(dis.get_instructions(code))
    for before, instruction in zip([instructions[0], *instructions], instructions, strict=False):
        if found := _objection(code, instruction, before):
            return *found, place(code, instruction.positions and instruction.positions.lineno)
    inner = (first_objection(constant) for constant in code.co_consts if type(constant) is CodeType)
    return next(filter(None, inner), None)


def first_objection(code: CodeType) -> tuple[str, str, str] | None:
    """What is wrong with this code or the functions that it defines, why, and where. None if nothing is."""
    return _first_objection(code, code.co_filename)
