"""The executor's arguments, and the checks that refuse bad ones before any leaf runs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from freetree._base.imported import attribute_of
from freetree._core.registry import Registry
from freetree._core.selector import Selector

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from freetree._core.treedef import TreeDef
    from freetree._native import Pool

Hook: TypeAlias = Callable[[], AbstractContextManager[Any]]
Progress: TypeAlias = Callable[[int, int], object]


class Options(TypedDict, total=False):
    is_leaf: Callable[[Any], object] | None
    registry: Registry | None
    strict: bool
    where: Selector | None
    with_path: bool
    progress: bool | Progress
    timeout: float | None
    errors: Literal["raise", "collect"]
    dedupe: bool
    split: Literal["elements", "rows"] | None
    combine: Callable[[Any, Any], Any] | None
    fuse: bool


UNLIMITED = float("inf")
MAX_WORKERS = 32_768
_INTERPRETER_POOL = "concurrent.futures.interpreter", "InterpreterPoolExecutor"
_ASYNC_FLAGS = 0x80 | 0x200  # inspect.CO_COROUTINE and CO_ASYNC_GENERATOR; inspect is slow to import


class Settings:
    """What all the calls on one executor have in common."""

    __slots__ = ("backend", "backend_started", "context", "max_bytes", "pool", "weight", "workers")

    def __init__(
        self,
        pool: Pool,
        workers: int,
        max_bytes: float | None,
        weight: Callable[..., float] | None,
        context: Hook | None,
        backend: Executor | None,
    ) -> None:
        if weight is not None:
            check_function("weight", weight)
        # A manager such as torch.no_grad() is callable too, as a decorator.
        if context is not None and (not callable(context) or hasattr(type(context), "__enter__")):
            raise TypeError(
                f"context must be a function that returns a context manager, not {type(context).__name__}; "
                "each thread needs its own, so write context=lambda: ..."
            )
        if backend is not None and (isinstance(backend, type) or not hasattr(backend, "submit")):
            raise TypeError(f"backend must be an instance of concurrent.futures.Executor, not {type(backend).__name__}")
        if backend is not None and isinstance(backend, attribute_of(*_INTERPRETER_POOL) or ()):
            raise TypeError(
                "backend cannot be an InterpreterPoolExecutor: a backend must import freetree, which does not support "
                "subinterpreters; use a ProcessPoolExecutor, or no backend for threads"
            )
        self.pool = pool
        self.workers = workers
        self.max_bytes = UNLIMITED if max_bytes is None else check_amount("max_bytes", max_bytes)
        self.weight = weight
        self.context = context
        self.backend = backend
        self.backend_started = False


def check_workers(workers: int) -> int:
    if type(workers) is int and 1 <= workers <= MAX_WORKERS:
        return workers
    return check_count("workers", workers, MAX_WORKERS, "None uses every CPU")


def check_count(name: str, given: int, most: int, advice: str) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"{name} must be an integer or None, not {type(given).__name__}")
    count = operator.index(given)
    if not 1 <= count <= most:
        raise ValueError(f"{name} must be from 1 to {most}, not {count}; {advice}")
    return count


def check_errors(errors: str) -> None:
    if errors not in ("raise", "collect"):
        raise ValueError(f"errors must be 'raise' or 'collect', not {errors!r}")


def warn_of_iterator(tree: object, treedef: TreeDef, stacklevel: int) -> None:
    """For a tree with one leaf. `stacklevel` is the caller's own."""
    if hasattr(type(tree), "__next__") and treedef.num_nodes == 1:
        import warnings

        warnings.warn(
            f"the whole tree is an iterator ({type(tree).__name__}), which counts as one leaf; to map over its items "
            "use TreeExecutor.imap, or pass a list of them. If it is meant as a leaf, put it in a list",
            stacklevel=stacklevel + 1,
        )


def check_amount(name: str, amount: float) -> float:
    if isinstance(amount, bool) or not hasattr(amount, "__float__"):
        raise TypeError(f"{name} must be a number, not {type(amount).__name__}")
    number = float(amount)
    if not number >= 0:
        raise ValueError(f"{name} must be zero or more, not {amount}")
    return number


def check_function(name: str, function: object) -> None:
    if type(function) is not FunctionType:
        if not callable(function):
            raise TypeError(f"{name} must be callable, not {type(function).__name__}")
        while isinstance(function, partial):
            function = function.func
        if isinstance(function, MethodType):
            function = function.__func__
        if not isinstance(function, FunctionType):
            function = type(function).__call__
    if isinstance(function, FunctionType) and function.__code__.co_flags & _ASYNC_FLAGS:
        advice = "pass a plain function, or await async_tree_map" if name == "f" else "pass a plain function"
        raise TypeError(f"{name} is an async function, which would be called but never awaited; {advice}")
