"""The engine's own operations. The tracer, the compiler, the tests' interpreter and the docs all follow this table."""

from typing import NamedTuple

from freetree import _native


class Operation(NamedTuple):
    """One instruction of a chain. The first operand is the accumulator."""

    operands: int
    mirror: str | None = None  # what gives the same with the two operands swapped
    gives_bool: bool = False


# Where NumPy has a ufunc of the same name, the operation is that ufunc on floats.
OPERATIONS = {
    "add": Operation(2, "add"),
    "subtract": Operation(2, "subtract_from"),
    "subtract_from": Operation(2, "subtract"),
    "multiply": Operation(2, "multiply"),
    "divide": Operation(2, "divide_into"),
    "divide_into": Operation(2, "divide"),
    # A NaN wins. The name says which operand does between 0.0 and -0.0, where libraries and processors differ.
    "max_or_first": Operation(2, "max_or_second"),
    "max_or_second": Operation(2, "max_or_first"),
    "min_or_first": Operation(2, "min_or_second"),
    "min_or_second": Operation(2, "min_or_first"),
    "less": Operation(2, "greater", True),
    "less_equal": Operation(2, "greater_equal", True),
    "greater": Operation(2, "less", True),
    "greater_equal": Operation(2, "less_equal", True),
    "equal": Operation(2, "equal", True),
    "not_equal": Operation(2, "not_equal", True),
    "negative": Operation(1),
    "absolute": Operation(1),
    "square": Operation(1),
    "sqrt": Operation(1),
    "rint": Operation(1),
    "where": Operation(3),
    "to_integer": Operation(3),  # toward zero; in doubt unless that is from the second operand to below the third
    "to_float16": Operation(1),
    "to_bfloat16": Operation(1),
    "to_float32": Operation(1),
    "to_odd_float32": Operation(1),  # so that a further rounding to 16 bits is as good as a single one
}

# The numbers that csrc/kernel/kernel.h gives to each.
TYPES = {name: number for number, name in enumerate(_native.KERNEL_TYPES.split())}
CODES = {name: number for number, name in enumerate(_native.KERNEL_OPERATIONS.split())}
STEPS = {name: number for number, name in enumerate(_native.KERNEL_STEPS.split())}
LOAD, STORE = len(CODES), len(CODES) + len(TYPES)
ELEMENTS, ROWS, ONCE = range(3)  # how many values there are: one for each element, for each row, or for the leaf
ARRAY, TILE, STRIP, CONSTANT, TOTAL = range(5)
ERRORS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}  # by the keywords of numpy.errstate
DOUBT = 16

HALVES = frozenset({"float16", "bfloat16"})
FLOATS = HALVES | {"float32", "float64"}
WIDE = frozenset({"int32", "uint32", "int64", "uint64", "float64"})  # a float cannot hold all their values
RANGES = {  # each integer type's least value, and the first that is too large
    **{f"int{bits}": (-(1 << bits - 1), 1 << bits - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 1 << bits) for bits in (8, 16, 32, 64)},
}

MOST_OPERATIONS = 256  # of one function; each takes at most three of a kernel's 1,024 places
MOST_ARRAYS = 32  # arguments, and as many results
MOST_TOTALS = 16
LONGEST_ROW = 1 << 16
