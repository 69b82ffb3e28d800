"""Partial: a partial function whose arguments are a tree."""

import functools
from collections.abc import Callable
from typing import Any, Self

from freetree.compat.jax._registry import registry


class _HashableCallableShim:
    """Stands in for a partial, so that `functools.partial` does not merge its arguments with the new ones.

    The name shows in reprs, so it is the one that JAX prints.
    """

    def __init__(self, inner: functools.partial[Any]) -> None:
        self.inner = inner
        self.func, self.args, self.keywords = inner.func, inner.args, inner.keywords

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.inner(*args, **keywords)

    def __eq__(self, other: object) -> bool:
        return self.inner == (other.inner if isinstance(other, _HashableCallableShim) else other)

    def __hash__(self) -> int:
        return hash(self.inner)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.inner!r})"


class Partial(functools.partial[Any]):
    """A `functools.partial` that is a node: its arguments are the children, and its function is the aux data.

    >>> from freetree.compat.jax import tree
    >>> tree.map(lambda x: x + 1, Partial(pow, 2))(2)
    9
    """

    def __new__(cls, /, func: Callable[..., Any], *args: Any, **kw: Any) -> Self:
        return super().__new__(
            cls, _HashableCallableShim(func) if isinstance(func, functools.partial) else func, *args, **kw
        )


def _flatten(partial: Partial) -> tuple[tuple[Any, Any], Callable[..., Any]]:
    return (partial.args, partial.keywords), partial.func


def _unflatten(func: Callable[..., Any], children: tuple[Any, Any]) -> Partial:
    args, keywords = children
    return Partial(func, *args, **keywords)


registry.register_node(Partial, _flatten, _unflatten)
