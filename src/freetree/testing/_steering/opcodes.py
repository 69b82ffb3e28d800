"""Having a frame's trace function called before each instruction.

That is what `frame.f_trace_opcodes` does, but Python 3.12 crashes if such a frame runs on in a thread that has lost its
trace function, as after a debugger's "continue". There the events come from `sys.monitoring` instead.
"""

import sys
from _thread import RLock
from types import CodeType, FrameType
from typing import Any


class _ByFlag:
    def begin(self) -> None:
        """A thread is about to trace. It calls `end` afterwards."""

    def end(self) -> None:
        pass

    def switch(self, frame: FrameType, on: bool) -> None:
        frame.f_trace_opcodes = on


class _ByMonitoring(_ByFlag):
    """The events are for a code object, on all threads, so they stay on until the last thread has ended."""

    def __init__(self) -> None:
        self._monitoring: Any = vars(sys)["monitoring"]
        self._lock, self._users, self._tool = RLock(), 0, 0
        self._watched: dict[int, CodeType] = {}

    def begin(self) -> None:
        with self._lock:
            if not self._users:
                self._tool = next((tool for tool in (4, 3, 5) if self._monitoring.get_tool(tool) is None), 4)
                self._monitoring.use_tool_id(self._tool, "freetree.testing")
                self._monitoring.register_callback(self._tool, self._monitoring.events.INSTRUCTION, _on_instruction)
            self._users += 1

    def end(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                while self._watched:
                    self._monitoring.set_local_events(self._tool, self._watched.popitem()[1], 0)
                self._monitoring.register_callback(self._tool, self._monitoring.events.INSTRUCTION, None)
                self._monitoring.free_tool_id(self._tool)

    def switch(self, frame: FrameType, on: bool) -> None:
        if on and id(code := frame.f_code) not in self._watched:
            self._watched[id(code)] = code
            self._monitoring.set_local_events(self._tool, code, self._monitoring.events.INSTRUCTION)


def _on_instruction(code: CodeType, offset: int) -> None:
    frame = sys._getframe(1)
    if getattr(trace := frame.f_trace, "wants_opcodes", False):
        trace(frame, "opcode", None)  # type: ignore[misc]


OPCODES = _ByMonitoring() if sys.version_info[:2] == (3, 12) else _ByFlag()
