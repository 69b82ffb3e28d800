"""Stopping one thread between the instructions of users' code, through `sys.settrace`."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from freetree.testing._steering.opcodes import OPCODES
from freetree.testing._steering.places import Place, package_of, read

# Locks and events are taken as single steps, and what runs or debugs a test is not under test.
_NOT_STEERED = ("threading", "gevent", "importlib", "freetree", "_pytest", "coverage", "bdb", "pdb")


class Tracer:
    """While it is entered, this thread calls `step(place)` before each instruction that others could notice.

    The tracing ends once `step` returns False.

    A trace function that the thread has already, a debugger's or coverage's, still gets its events.
    """

    def __init__(self, step: Callable[[Place], bool], pulse: Callable[[], None]) -> None:
        """`pulse` is called while the thread is getting on, but takes no steps."""
        self._step, self._pulse = step, pulse
        self._theirs: Any = None
        self._ours = self._on_call
        self._steering = True
        self._import: FrameType | None = None

    def __enter__(self) -> None:
        self._theirs = sys.gettrace()
        OPCODES.begin()
        sys.settrace(self._ours)

    def __exit__(self, *_: object) -> None:
        if sys.gettrace() is self._ours:  # and not that of a breakpoint() on the way
            sys.settrace(self._theirs)
        self._stop()
        self._ours = self._import = None  # type: ignore[assignment]

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        theirs = None
        if self._theirs is not None:
            theirs = self._theirs(frame, event, argument)
            if sys.gettrace() is not self._ours:  # coverage's puts itself back in charge
                sys.settrace(self._ours)
        if not self._steering:
            return theirs
        self._pulse()
        if self._import is not None:  # It runs once, under a lock, and can be far longer than the code under test.
            return theirs
        package = package_of(frame)
        if package == "importlib" and frame.f_code.co_name == "_find_and_load":
            self._import = frame
        elif package in _NOT_STEERED or package.startswith("namedtuple_"):  # the second only makes a tuple
            return theirs
        frame.f_trace = on_event = _FrameTracer(self, frame, theirs).on_event
        OPCODES.switch(frame, self._import is None)
        return on_event

    def step(self, frame: FrameType, place: Place) -> None:
        if not (self._steering and self._step(place)):
            OPCODES.switch(frame, False)
            self._stop()
            if self._theirs is None and sys.gettrace() is self._ours:
                sys.settrace(None)

    def _stop(self) -> None:
        if self._steering:
            self._steering = False
            OPCODES.end()

    def on_return(self, frame: FrameType) -> None:
        if frame is self._import:
            self._import = None


class _FrameTracer:
    def __init__(self, tracer: Tracer, frame: FrameType, theirs: Any) -> None:
        self._tracer, self._theirs, self._places = tracer, theirs, read(frame).places

    def on_event(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "opcode":
            if place := self._places.get(frame.f_lasti):
                self._tracer.step(frame, place)
            return None
        if self._theirs is not None:
            self._theirs = self._theirs(frame, event, argument) or self._theirs
        if event != "return":
            return self.on_event
        self._tracer.on_return(frame)
        frame.f_trace = self._theirs  # A generator's frame lives on, and another thread may be the next to run it.
        return None

    on_event.wants_opcodes = True  # type: ignore[attr-defined]
