"""Whether threads that are asleep can ever wake."""

import sys
import threading
import time
import traceback
from collections.abc import Sequence
from itertools import dropwhile
from types import FrameType

from freetree.testing._steering.members import Member, real_ident
from freetree.testing._steering.places import package_of, read

SURE_SECONDS = 0.4  # when each thread waits with no timeout, and no other thread could wake it
LONG_SECONDS = 30.0  # otherwise


def _waits_endlessly(frame: FrameType) -> bool:
    return frame.f_lasti in read(frame).endless_waits


def _is_bystander(frame: FrameType, name: str) -> bool:
    """Whether a thread that is none of ours will wake nobody: it waits too, is an idle worker, or is pytest's."""
    where = package_of(frame), frame.f_code.co_name
    return (
        _waits_endlessly(frame)
        or where == ("concurrent", "_worker")
        or (name == "freetree-worker" and where == ("threading", "run"))
        or where[0] == "execnet"
        or name.startswith("pytest_timeout")
    )


def _has_children() -> bool:
    """Another process may hold a lock of `multiprocessing`'s."""
    return "multiprocessing" in sys.modules and bool(sys.modules["multiprocessing"].active_children())


def _is_debugged(frame: FrameType) -> bool:
    packages = {package_of(outer) for outer, _ in traceback.walk_stack(frame)}
    return any(package in ("bdb", "pdb") or "pydevd" in package for package in packages)


def others_cpu() -> float:
    """The processor time of all threads but this one."""
    return time.process_time() - time.thread_time()


class Stall:
    """Watches threads that have stopped showing signs of life."""

    def __init__(self) -> None:
        self._restart(None)

    def _restart(self, seen: object) -> None:
        self._seen, self._since, self._cpu = seen, time.monotonic(), others_cpu()

    def report(self, threads: Sequence[Member], pulse: int) -> str | None:
        """Take another look. Once it is a deadlock, say so with the threads' stacks."""
        if not threads or not all(map(Member.is_asleep, threads)):
            self._restart(None)
            return None
        frames = sys._current_frames()
        del frames[real_ident()]
        ours = [frames.pop(thread.ident) for thread in threads]
        seen = pulse, [(id(frame), frame.f_lasti) for frame in ours]
        if seen != self._seen or any(map(_is_debugged, ours)):
            self._restart(seen)
            return None
        seconds, endless = time.monotonic() - self._since, all(map(_waits_endlessly, ours))
        idle = others_cpu() - self._cpu < seconds / 10
        if seconds >= SURE_SECONDS and endless and idle and not _has_children():
            names = {thread.ident: thread.name for thread in threading.enumerate()}
            if all(_is_bystander(frame, names.get(ident, "")) for ident, frame in frames.items()):
                return f"deadlock: no thread is left to wake those that wait.{_stacks(threads, ours)}"
        # Threads that wait for a result may have set the busy ones to work, but a lock is not held for so long.
        if seconds >= LONG_SECONDS and (idle or (endless and "threading" not in map(package_of, ours))):
            return f"deadlock: no thread has moved for {LONG_SECONDS:g} seconds.{_stacks(threads, ours)}"
        return None


def _stacks(threads: Sequence[Member], frames: Sequence[FrameType]) -> str:
    """Threads that have the same stack share it."""
    names: dict[str, list[str]] = {}
    for thread, frame in zip(threads, frames, strict=True):
        stack = list(traceback.walk_stack(frame))[::-1]
        users = list(dropwhile(lambda entry: package_of(entry[0]) in ("threading", "freetree"), stack))
        lines = traceback.StackSummary.extract(iter(users or stack[-1:])).format()
        names.setdefault("".join(lines).rstrip(), []).append(thread.name)
    return "".join(f"\n{', '.join(group)}:\n{text}" for text, group in names.items())
