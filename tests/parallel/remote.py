"""Leaf functions that a backend's processes can import."""

import contextlib
import os
import signal
import threading
from pathlib import Path

local = threading.local()


def invert(x):
    return 1 / x


def process_id(_):
    return os.getpid()


def log_call(folder):
    Path(folder, os.urandom(8).hex()).touch()


class Awkward(Exception):
    """Pickles, but cannot be unpickled."""

    def __init__(self, code, reason):
        super().__init__(f"{code} {reason}")


def raise_awkward(_):
    raise Awkward(404, "gone")


def raise_with_a_lambda(leaf):
    if leaf == 3:
        raise ValueError(lambda: None)
    return leaf


def die_once(marker, leaf):
    if leaf == 20 and not os.path.exists(marker):
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return leaf


@contextlib.contextmanager
def mode():
    local.on = True
    yield
    local.on = False


def in_mode(_):
    return local.on


def refuse_to_enter():
    raise PermissionError


@contextlib.contextmanager
def refuse_to_leave():
    yield
    raise PermissionError


SHARED = LookupError()


def raise_shared(_):
    raise SHARED


def depth(path, _):
    return len(path)


def double(x):
    x *= 2


def double_and_return(x):
    x *= 2
    return x


def step(p, state):
    state["m"] += 1
    p -= state["m"]
    if p[0] < 0:
        raise ArithmeticError
    return p, state


def add_second(a, b):
    a += b


def grow(x):
    x.resize(9, refcheck=False)
