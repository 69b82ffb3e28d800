"""The context of `decimal`. It is changed in place, so copies of the context variables would still share it."""

from contextvars import copy_context
from functools import partial
from itertools import repeat
from typing import Any

from freetree._base.imported import attribute_of
from freetree.parallel._ambient.settings import Setting


def read() -> list[Setting]:
    # Until the caller has a context, each copy of its variables makes its own.
    if not (variables := copy_context()) or not (cls := attribute_of("decimal", "Context")):
        return []
    if not any(map(issubclass, map(type, variables.values()), repeat(cls))):
        return []
    callers = attribute_of("decimal", "getcontext")()
    return [partial(_OwnContext, callers, callers.copy())]


class _OwnContext:
    """A copy of the caller's context as it was. The flags that are raised in it reach the caller."""

    def __init__(self, callers: Any, snapshot: Any) -> None:
        self._callers, self._snapshot, self._own = callers, snapshot, snapshot.copy()

    def __enter__(self) -> None:
        attribute_of("decimal", "setcontext")(self._own)  # The variables are a copy, so there is nothing to put back.

    def __exit__(self, *_: object) -> None:
        if self._own.flags != self._snapshot.flags:
            self._callers.flags.update({signal: True for signal, raised in self._own.flags.items() if raised})
