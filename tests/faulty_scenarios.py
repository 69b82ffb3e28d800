"""Scenarios that go wrong in known ways, for test_stress_harness.py."""

import ctypes
import os
import resource
import sys
import threading
import time

hoard = []


class Thing:
    pass


def sound(trial):
    trial.race(lambda random: trial.mortal(Thing()))


def hang(trial):
    def stuck_in_a_thread(random):
        threading.Event().wait()

    trial.race(stuck_in_a_thread)


def crash(trial):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    trial.race(lambda random: os.abort())


def wrong_result(trial):
    def step(random):
        assert random.random() < 0, "the wrong answer"

    trial.race(step)


def failing_finalizer(trial):
    class Faulty:
        def __del__(self):
            raise KeyError("from a finalizer")

    Faulty()


def quiet_exit(trial):
    os._exit(0)


def kept_alive(trial):
    trial.patience = 1
    hoard.append(trial.mortal(Thing()))


def python_growth(trial):
    hoard.append([Thing() for _ in range(3000)])


def native_growth(trial):
    libc, size = ctypes.CDLL(None), 64 << 20
    libc.malloc.restype = ctypes.c_void_p
    ctypes.memset(libc.malloc(size), 1, size)


def glutton(trial):
    hoard.append(b"x" * (600 << 20))
    time.sleep(trial.patience)


def turns_gil_on(trial):
    sys._is_gil_enabled = lambda: True
