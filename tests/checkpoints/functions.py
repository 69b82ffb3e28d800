"""Leaf functions that a backend's processes can import."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np


def average(a, b):
    return (0.75 * a.astype("f4") + 0.25 * b.astype("f4")).astype(a.dtype)


def centre(x):
    x = x.astype("f4")
    return x - x.mean()


def is_matrix(leaf):
    return np.ndim(leaf) == 2


def quantize(w):
    w = w.astype("f4")
    scale = abs(w).max(-1, keepdims=True) / 127
    return {"codes": (w / scale).round().astype("i1"), "scale": scale}


def _with_an_effect(f, *arguments):
    os.getpid()
    return f(*arguments)


def opaque(f):
    """The same function, but one that cannot be fused."""
    return partial(_with_an_effect, f)


def die_once(marker, x):
    if x.reshape(-1)[0] >= 2**19 and not os.path.exists(marker):
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return -x
