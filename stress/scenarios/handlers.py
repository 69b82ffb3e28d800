"""Signal handlers that raise, as those of timeouts do."""

import signal
import sys
import threading
import time
import traceback
from random import Random
from typing import Any

from stress.operations import OPERATIONS, sample
from stress.trial import Trial

SIGNALS_FOR_EACH = 8  # operation, in a round


class Alarm(TimeoutError):
    pass


def signals(trial: Trial) -> None:
    """A handler's exception comes out of any operation, wherever it lands, and changes no later result."""
    main, stop, note_stray = threading.get_ident(), threading.Event(), sys.unraisablehook
    armed, raised = False, []

    def handler(number: int, frame: object) -> None:
        nonlocal armed
        if armed:
            armed = False
            raised.append(Alarm())
            raise raised[-1]

    def excuse(stray: Any) -> None:  # Python itself drops what is raised in a finalizer
        raised.clear() if stray.exc_type is Alarm else note_stray(stray)

    def send(random: Random) -> None:
        while not stop.wait(random.uniform(0, 0.0005)):
            signal.pthread_kill(main, signal.SIGUSR1)

    signal.signal(signal.SIGUSR1, handler)
    sys.unraisablehook = excuse
    sender = threading.Thread(target=send, args=[Random(trial.random.random())])
    sender.start()
    try:
        for name, operation in OPERATIONS.items():
            tree, landed, end = sample(), 0, time.monotonic() + 0.05
            expected = operation(tree)  # also imports, which do not survive every interruption
            while landed < SIGNALS_FOR_EACH and time.monotonic() < end:
                try:
                    armed = True
                    result = operation(tree)
                    armed = False
                except Alarm:
                    landed += 1
                else:
                    assert not raised, f"{name} swallowed an exception{_where(raised[0])}"
                    assert result == expected, f"{name} gave {result!r}, and before that {expected!r}"
                raised.clear()
            trial.operations += landed
    finally:
        armed = False
        stop.set()
        sender.join()
        sys.unraisablehook = note_stray


def _where(error: BaseException) -> str:
    return ", which got this far:\n" + "".join(traceback.format_tb(error.__traceback__))
