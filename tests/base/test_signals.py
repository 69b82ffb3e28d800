import signal
from functools import partial

import pytest

from freetree._base.signals import ignoring, reraise_from_handler


class Alarm:
    def method(self, number, frame):
        raise KeyError

    def starred(self, *args):
        raise KeyError

    def indirect(self, _number, _frame):
        {}["missing"]

    def tidy(self, number, frame):
        del number, frame
        raise KeyError

    def tidy_starred(self, *args):
        del args
        raise KeyError


def survives(function):
    try:
        function()
    except Exception as error:
        reraise_from_handler(error)
    return True


def is_ignored(function):
    with ignoring(LookupError):
        function()
    return True


@pytest.mark.parametrize("survives", [survives, is_ignored])
@pytest.mark.parametrize("handler", [Alarm().method, Alarm().starred, partial(Alarm.indirect, None)])
def test_only_what_a_handler_raises_is_raised_again(handler, survives):
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(KeyError):
            survives(lambda: signal.raise_signal(signal.SIGUSR1))
        assert survives(lambda: handler(0, None))
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("handler", [Alarm().tidy, Alarm().tidy_starred, partial(Alarm.tidy, None)])
def test_a_handler_may_delete_its_arguments(handler):
    assert survives(lambda: handler(0, None))
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(KeyError):
            survives(lambda: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_only_the_named_kinds_are_ignored():
    with pytest.raises(ZeroDivisionError):
        is_ignored(lambda: 1 / 0)
