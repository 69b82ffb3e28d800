import signal
from functools import partial

import pytest

from freetree._base.signals import reraise_from_handler


class Alarm:
    def method(self, number, frame):
        raise KeyError

    def starred(self, *args):
        raise KeyError

    def indirect(self, _number, _frame):
        {}["missing"]


def survives(function):
    try:
        function()
    except Exception as error:
        reraise_from_handler(error)
    return True


@pytest.mark.parametrize("handler", [Alarm().method, Alarm().starred, partial(Alarm.indirect, None)])
def test_only_what_a_handler_raises_is_raised_again(handler):
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(KeyError):
            survives(lambda: signal.raise_signal(signal.SIGUSR1))
        assert survives(lambda: handler(0, None))
    finally:
        signal.signal(signal.SIGUSR1, previous)
