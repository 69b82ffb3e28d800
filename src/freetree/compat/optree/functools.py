"""`partial` as a node, and `reduce` over a tree."""

import functools
import sys
from collections.abc import Callable
from reprlib import recursive_repr
from typing import Any, ClassVar, Generic, Self, TypeVar

from freetree.compat.optree._namespaces import GLOBAL_NAMESPACE
from freetree.compat.optree._reductions import tree_reduce as reduce
from freetree.compat.optree.accessors import GetAttrEntry, PyTreeEntry
from freetree.compat.optree.registry import register_pytree_node_class

__all__ = ["partial", "reduce"]

if sys.version_info >= (3, 14):
    from functools import Placeholder

    __all__ += ["Placeholder"]

T = TypeVar("T")


class _Unmerged:
    """Stands in for a partial, so that its arguments stay part of the function and do not become children."""

    __slots__ = ("inner",)

    def __init__(self, inner: functools.partial[Any]) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name) if name in ("func", "args", "keywords") else self.__getattribute__(name)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.inner(*args, **keywords)

    def __eq__(self, other: object) -> bool:
        return self.inner == getattr(other, "inner", other)

    def __hash__(self) -> int:
        return hash(self.inner)

    def __repr__(self) -> str:
        return repr(self.inner)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unmerged, (self.inner,)


@register_pytree_node_class(namespace=GLOBAL_NAMESPACE)
class partial(functools.partial[Any], Generic[T]):
    """A `functools.partial` that is a node in every namespace: its arguments are children, its function is metadata.

    >>> from freetree.compat.optree import tree_map
    >>> tree_map(lambda x: x + 1, partial(pow, 2))
    optree.functools.partial(<built-in function pow>, 3)
    """

    __slots__ = ()
    TREE_PATH_ENTRY_TYPE: ClassVar[type[PyTreeEntry]] = GetAttrEntry

    def __new__(cls, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> Self:
        return super().__new__(cls, _Unmerged(func) if isinstance(func, functools.partial) else func, *args, **keywords)

    @recursive_repr()
    def __repr__(self, /) -> str:
        arguments = [*map(repr, (self.func, *self.args)), *(f"{key}={value!r}" for key, value in self.keywords.items())]
        module = type(self).__module__.removeprefix("freetree.compat.")
        return f"{module}.{type(self).__qualname__}({', '.join(arguments)})"

    def __tree_flatten__(self, /) -> tuple[tuple[Any, Any], Callable[..., Any], tuple[str, str]]:
        return (self.args, self.keywords), self.func, ("args", "keywords")

    @classmethod
    def __tree_unflatten__(cls, metadata: Callable[..., Any], children: tuple[Any, Any], /) -> Self:
        args, keywords = children
        return cls(metadata, *args, **keywords)
