"""A setting is a function that returns a context manager, so that each thread can enter its own."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeAlias

Setting: TypeAlias = Callable[[], AbstractContextManager[Any]]


@contextmanager
def enter(settings: list[Setting]) -> Iterator[None]:
    with ExitStack() as stack:
        for setting in settings:
            stack.enter_context(setting())
        yield


@contextmanager
def switch(get: Callable[[], Any], put: Callable[[Any], object], value: Any) -> Iterator[None]:
    before = get()
    put(value)
    try:
        yield
    finally:
        put(before)
