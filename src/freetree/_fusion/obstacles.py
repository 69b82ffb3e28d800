"""What ends a trace, and where in the user's code it was met."""

import os
import sys
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn

from freetree._base.errors import clip


class Obstacle(Exception):
    """The function cannot be proved. Its arguments are what was met, and what is wrong with that."""


class Lack(Exception):
    """The function may be pure, but the engine cannot compute it. Its argument is what the engine lacks."""


class TracedGlobals(dict[str, Any]):
    """The class of the globals that a function has while it is traced, by which its frames are known."""


def place(code: CodeType, line: int | None) -> str:
    return f" at {clip(os.path.basename(code.co_filename), 80)}:{line or code.co_firstlineno}"


def here() -> str:
    """Where the function that is being traced is, to follow a noun. Empty if it has no Python code."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not isinstance(frame.f_globals, TracedGlobals):
        frame = frame.f_back
    return "" if frame is None else place(frame.f_code, frame.f_lineno)


def raised_at(traceback: TracebackType | None) -> str:
    found = ""
    while traceback is not None:
        if isinstance(traceback.tb_frame.f_globals, TracedGlobals):
            found = place(traceback.tb_frame.f_code, traceback.tb_lineno)
        traceback = traceback.tb_next
    return found


class Findings:
    """The first obstacle and the first lack of one trace.

    An obstacle is noted before it is raised, so it counts even if some C code swallows the exception.
    """

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self.lack: str | None = None

    def spoil(self, what: str, why: str, at: str | None = None) -> NoReturn:
        self.obstacle = self.obstacle or f"{what}{here() if at is None else at} {why}"
        raise Obstacle(what, why)

    def note_lack(self, what: str) -> None:
        self.lack = self.lack or f"the engine lacks {what}{here()}"
