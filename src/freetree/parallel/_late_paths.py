"""Paths that are made only when their call comes. Those of a deep tree, all at once, take its size times its depth."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from freetree._base.errors import KeyPath


class LatePath:
    """`tuple` makes the path of it, and so does a journey to a backend."""

    __slots__ = ("_leaf", "_paths")

    def __init__(self, paths: Sequence[KeyPath], leaf: int) -> None:
        self._paths, self._leaf = paths, leaf

    def __iter__(self) -> Iterator[Any]:
        return iter(self._paths[self._leaf])

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def call_with_path(f: Callable[..., Any], path: LatePath | KeyPath, *arguments: Any) -> Any:
    return f(tuple(path), *arguments)
