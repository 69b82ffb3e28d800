"""What is computed once for each leaf, and in Python: scalars, and the containers of a result.

A formula is evaluated for many calls at once, a column at a time, with the very operators and scalars that the function
would have used.
"""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, TypeAlias


class Formula:
    """`apply` takes a column for each operand, and gives one. A formula without it is a source: an argument, a new
    array, or the total of a reduction. `level` is how many passes of the engine must come before it is known."""

    __slots__ = ("apply", "level", "operands")

    def __init__(self, apply: Callable[..., Iterable[Any]] | None = None, *operands: Any, level: int = 0) -> None:
        self.apply, self.operands = apply, operands
        self.level: int = max([level, *(operand.level for operand in operands if isinstance(operand, Formula))])


class Argument(Formula):
    __slots__ = ()


Columns: TypeAlias = dict[Formula, list[Any]]


def evaluate(formulas: list[Formula], columns: Columns, count: int) -> None:
    """Add the columns of formulas, each of which comes after its operands."""
    for formula in formulas:
        assert formula.apply is not None
        operands = [columns[part] if isinstance(part, Formula) else repeat(part, count) for part in formula.operands]
        columns[formula] = list(formula.apply(*operands))
