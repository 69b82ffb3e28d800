"""What ends a trace, and where in the user's code it was met."""

import os
import sys
from collections.abc import Callable
from contextvars import Context
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NoReturn

import numpy as np

from freetree._base.errors import clip


class Obstacle(Exception):
    """The function cannot be proved. Its arguments are what was met, and what is wrong with that."""


class Lack(Exception):
    """The function may be pure, but the engine cannot compute it. Its argument is what the engine lacks."""


class TracedGlobals(dict[str, Any]):
    """The class of the globals that a function has while it is traced, by which its frames are known."""


def muffled() -> dict[str, Any]:
    """Globals for a frame whose warnings are dropped, and leave a mark that `has_warned` finds.

    Python drops the warnings of a module named None, whatever the filters say. Changing those would reach all threads.
    The import is for NumPy's C code, which takes it from the frame.
    """
    return {"__name__": None, "__builtins__": {"__import__": __import__}}


def errors_context(mode: Any) -> Context:
    """An empty context, but for what NumPy does at any floating-point error. Each trace enters a copy."""
    context = Context()
    context.run(np.seterr, all=mode)
    return context


def has_warned(names: dict[str, Any]) -> bool:
    return "__warningregistry__" in names


def _apply(function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


def place(code: CodeType, line: int | None) -> str:
    return f" at {clip(os.path.basename(code.co_filename), 80)}:{line or code.co_firstlineno}"


def here() -> str:
    """Where the function that is being traced is, to follow a noun. Empty if it has no Python code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not isinstance(frame.f_globals, TracedGlobals):
        frame = frame.f_back
    return "" if frame is None else place(frame.f_code, frame.f_lineno)


def _raised_at(traceback: TracebackType | None) -> str:
    found = ""
    while traceback is not None:
        if isinstance(traceback.tb_frame.f_globals, TracedGlobals):
            found = place(traceback.tb_frame.f_code, traceback.tb_lineno)
        traceback = traceback.tb_next
    return found


_QUIET = errors_context("ignore")


class Findings:
    """The first obstacle and the first lack of one trace.

    An obstacle is noted before it is raised, so it counts even if some C code swallows the exception.
    """

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self.lack: str | None = None
        self.calling: str | None = None  # the name of the library's function that is being recorded
        self._apply = FunctionType(_apply.__code__, muffled())
        self._quiet = _QUIET.copy()

    def call(self, function: Callable[..., Any], arguments: Any, keywords: Any = {}, quiet: bool = False) -> Any:  # noqa: B006
        """Call a library. A warning is for the real calls to give, so it is an obstacle.

        With `quiet`, floating-point errors are ignored.
        """
        call = function, arguments, keywords
        result = self._quiet.run(self._apply, *call) if quiet else self._apply(*call)
        if has_warned(self._apply.__globals__):
            self.spoil(self.calling or "an operation", "gives a warning")
        return result

    def spoil(self, what: str, why: str, at: str | None = None) -> NoReturn:
        self.obstacle = self.obstacle or f"{what}{here() if at is None else at} {why}"
        raise Obstacle(what, why)

    def refuse_arguments(self, name: str) -> NoReturn:
        self.spoil(name, "cannot be traced with these arguments")

    def reason_for(self, error: Exception) -> str:
        """Why the trace has ended in this error."""
        at = _raised_at(error.__traceback__)
        if self.calling is None:
            return self.obstacle or f"tracing raises {type(error).__name__}{at}"
        return self.obstacle or f"{self.calling}{at} cannot be traced with these arguments"

    def note_lack(self, what: str) -> None:
        self.lack = self.lack or f"the engine lacks {what}{here()}"
