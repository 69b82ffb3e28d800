"""The ways to say which leaves are meant. `where.py` applies them, and is loaded only when one is used."""

from collections.abc import Callable
from functools import partial
from types import UnionType
from typing import Any, TypeAlias, final

from freetree._base.errors import show
from freetree._base.shutdown import allow_imports
from freetree._core.paths import check_separator


@final
class PathPattern:
    """Patterns that choose leaves by their flat names, such as "layers.0.weight".

    `*` matches within one part, `**` any number of parts, and `{name}` is a `*` that a `rename` rule can refer to. A
    pattern that starts with `!` excludes what earlier ones took. With `required`, one that matches no leaf raises
    ValueError.

    >>> from freetree import tree_leaves
    >>> tree = {"encoder": {"w": 1, "b": 2}, "head": {"w": 3}}
    >>> tree_leaves(tree, where=PathPattern("**/w", "!head/*", "**/scale", separator="/", required=False))
    [1]
    """

    __slots__ = ("_spec",)

    def __init__(self, *patterns: str, separator: str = ".", required: bool = True) -> None:
        allow_imports()
        from freetree._core.globs import Glob

        check_separator(separator)
        for pattern in patterns:
            if not isinstance(pattern, str):
                raise TypeError(f"PathPattern takes each pattern as a str of its own, got {show(pattern)}")
            Glob(pattern.removeprefix("!"), separator)
        if patterns and patterns[0].startswith("!"):
            raise ValueError(
                f"{show(patterns[0])} excludes from what earlier patterns took, and there are none; to take all other "
                f"leaves, write ['**', {show(patterns[0])}]"
            )
        self._spec = patterns, separator, bool(required)

    def __repr__(self) -> str:
        patterns, separator, required = self._spec
        options = [f"separator={separator!r}"] * (separator != ".") + ["required=False"] * (not required)
        return f"PathPattern({', '.join([*map(repr, patterns), *options])})"

    def __eq__(self, other: object) -> bool:
        return self._spec == other._spec if isinstance(other, PathPattern) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._spec)

    def __reduce__(self) -> tuple[Any, ...]:
        patterns, separator, required = self._spec
        return partial(PathPattern, separator=separator, required=required), patterns


Selector: TypeAlias = (
    type | UnionType | tuple[type, ...] | str | list[str] | tuple[str, ...] | PathPattern | Callable[..., object]
)
"""Which leaves are meant: those of some types, those whose names match patterns, or those that a function accepts.

>>> tree = {"dense": {"w": 0.5, "units": 8}, "name": "mlp"}
>>> [tree_leaves(tree, where=selector) for selector in (int | float, ["dense.*", "!*.w"], lambda x: x == "mlp")]
[[8, 0.5], [8], ['mlp']]
"""
