"""Signal handlers that raise, as those of timeouts do."""

import faulthandler
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stress.child import arm
from stress.operations import OPERATIONS, sample
from stress.trial import Trial

TRIES = 20  # of each operation, in a round


class Alarm(TimeoutError):
    pass


@contextmanager
def _alarm_clock(handler: Callable[..., None], patience: int) -> Iterator[None]:
    """Borrow the one precise timer from the harness, and leave a thread to watch for a hang."""
    faulthandler.dump_traceback_later(patience, exit=True)
    signal.alarm(0)
    faulthandler.unregister(signal.SIGALRM)
    signal.signal(signal.SIGALRM, handler)
    try:
        yield
    finally:
        signal.alarm(0)
        time.sleep(0.01)  # for a signal that is on its way to another thread
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        arm(patience)
        faulthandler.cancel_dump_traceback_later()


def signals(trial: Trial) -> None:
    """A handler's exception comes out of any operation, wherever it lands, and changes no later result."""
    armed, raised, note_stray = False, [], sys.unraisablehook

    def handler(number: int, frame: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raised.append(Alarm())
            raise raised[-1]

    def excuse(stray: Any) -> None:  # Python itself drops what is raised in a finalizer
        raised.clear() if stray.exc_type is Alarm else note_stray(stray)

    def interrupt(name: str, operation: Callable[[Any], Any]) -> None:
        nonlocal armed
        expected = operation(tree := sample())  # also imports, which do not survive every interruption
        start = time.thread_time()
        operation(tree)
        seconds = time.thread_time() - start
        for _ in range(TRIES):
            delay = 1e-6 + trial.random.uniform(0, seconds)
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, delay)
                result = operation(tree)
                armed = False
            except Alarm:
                trial.operations += 1
                result = operation(tree)
            else:
                signal.alarm(0)
                assert not raised, f"{name} swallowed this:\n{''.join(traceback.format_exception(raised[0]))}"
            assert result == expected, f"{name} gave {result!r}, and before that {expected!r}"
            raised.clear()

    before, sys.unraisablehook = trial.operations, excuse
    with _alarm_clock(handler, trial.patience):
        for name, operation in OPERATIONS.items():
            interrupt(name, operation)
    sys.unraisablehook = note_stray
    assert trial.operations - before >= len(OPERATIONS), "too few alarms came during an operation"
