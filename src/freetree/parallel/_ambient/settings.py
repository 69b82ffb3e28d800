"""A setting is a function that returns a context manager, so that each thread can enter its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from operator import call
from typing import Any, TypeAlias

Setting: TypeAlias = Callable[[], AbstractContextManager[Any]]


@contextmanager
def enter(settings: list[Setting]) -> Iterator[None]:
    with ExitStack() as stack:
        for setting in settings:
            if not isinstance(manager := setting(), AbstractContextManager):  # Only the user's can be anything else.
                raise TypeError(f"context must return a context manager, but it returned a {type(manager).__name__}")
            stack.enter_context(manager)
        yield


class Switches:
    """Gives this thread some values, through a getter and a setter for each, and puts back those that it changed."""

    __slots__ = ("_changed", "_getters", "_setters", "_wanted")

    def __init__(
        self, getters: Sequence[Callable[[], Any]], setters: Sequence[Callable[[Any], object]], wanted: list[Any]
    ) -> None:
        self._getters, self._setters, self._wanted = getters, setters, wanted
        self._changed: list[tuple[Callable[[Any], object], Any]] = []

    def __enter__(self) -> None:
        if (own := [*map(call, self._getters)]) != self._wanted:
            for put, before, wanted in zip(self._setters, own, self._wanted, strict=True):
                if before != wanted:
                    self._changed.append((put, before))
                    put(wanted)

    def __exit__(self, *_: object) -> None:
        for put, before in self._changed:
            put(before)
