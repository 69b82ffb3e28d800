"""assert_trees_equal, and the report of differences that the other checks share."""

from collections.abc import Callable
from typing import Any, TypeAlias

from freetree import Difference, Registry, tree_diff

IsLeaf: TypeAlias = Callable[[Any], object] | None

_MOST_LINES = 20


def report(differences: list[Difference]) -> str:
    """An indented line for each difference, to follow a colon."""
    lines = [str(difference) for difference in differences[:_MOST_LINES]]
    if len(differences) > _MOST_LINES:
        lines.append(f"and {len(differences) - _MOST_LINES:,} more")
    return "".join(f"\n  {line}" for line in lines)


def assert_trees_equal(
    a: Any, b: Any, *, rtol: float = 0, atol: float = 0, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> None:
    """Raise AssertionError, with a line for each path, unless `tree_diff` finds the trees equal.

    Arrays must agree in shape, dtype and elements, and other leaves in class and value. NaN equals NaN. With a
    tolerance, numbers compare as for `numpy.isclose(a, b, rtol, atol)`.

    >>> assert_trees_equal({"lr": 0.1, "sizes": [1, 2]}, {"lr": 0.2, "sizes": [1]})
    Traceback (most recent call last):
    AssertionError: the trees differ:
      ['lr']: 0.1 != 0.2
      ['sizes'][1]: only in the first: 2
    """
    __tracebackhide__ = True
    if differences := tree_diff(a, b, rtol=rtol, atol=atol, is_leaf=is_leaf, registry=registry):
        raise AssertionError(f"the trees differ:{report(differences)}")
