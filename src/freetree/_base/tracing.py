"""Marks that tell `torch.compile` to call a function of ours, or to trace another in its place. None imports torch.

The compiler records where each value that it used came from, and reads it there again before it reuses a graph. So a
*fact* is the result of a call, offered as an attribute that is computed whenever it is read. A graph is then compiled
anew exactly when a fact that it rests on has changed.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def traced_as(function: F, stand_in: Callable[..., Any]) -> F:
    vars(function)["_torchdynamo_inline"] = stand_in
    return function


def at_trace_time(function: F) -> F:
    """It is called while tracing, and its result is a constant of the graph."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def _read(compute: Callable[[Any], Any], descriptor: object, instance: object, owner: object = None) -> Any:
    return descriptor if instance is None else compute(instance)


def computed(compute: Callable[[Any], Any]) -> Any:
    """A property that the compiler reads, where it would trace the function of a `property`."""
    return type("Computed", (), {"__get__": staticmethod(partial(_read, compute)), "__set__": None})()


class _Facts:
    """Has an attribute for each fact that a graph has asked for. Like the compiler's own caches, it only grows."""


_FACTS, _numbers = _Facts(), count()


def fact(function: F) -> F:
    """In compiled code its result is a fact. It takes constants, classes and registries, by position."""
    names: dict[tuple[Any, ...], str] = {}

    @at_trace_time
    def name_of(*arguments: Any) -> str:
        key = tuple([id(each) if isinstance(each, type) else (type(each), repr(each), each) for each in arguments])
        if key not in names:
            setattr(_Facts, name := f"fact{next(_numbers)}", computed(lambda _: function(*arguments)))
            names[key] = name
        return names[key]

    return traced_as(function, lambda *arguments: getattr(_FACTS, name_of(*arguments)))
