"""What the executor's tests share."""

import subprocess
import sys
import textwrap
import threading
import time

from freetree._native import job_stopped

PATIENCE = 60
"""Seconds after which a wait counts as a hang. No test that passes waits this long."""


def wait_for(event):
    assert event.wait(PATIENCE)


def wait_until(condition):
    """Poll for a state that sets no event."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def wait_until_stopped():
    """In a leaf, return once its job has been told to stop."""
    wait_until(job_stopped)


def meeting(parties):
    """Return a leaf function that returns its leaf once `parties` threads are in it together."""
    barrier = threading.Barrier(parties)

    def meet(leaf):
        barrier.wait(PATIENCE)
        return leaf

    return meet


class Box:
    """A leaf that can be weakly referenced and has a size."""

    def __init__(self, nbytes=0):
        self.nbytes = nbytes


class Gauge:
    """Tracks the highest value of a sum that threads add to."""

    def __init__(self):
        self.lock = threading.RLock()  # a finalizer that adds may run inside `add`
        self.now = self.peak = 0

    def add(self, amount):
        with self.lock:
            self.now += amount
            self.peak = max(self.peak, self.now)


class Straggler:
    """A leaf function that runs until its job is stopped."""

    def __init__(self):
        self.started = threading.Event()
        self.begun, self.ended = [], []

    def __call__(self, leaf):
        self.begun.append(leaf)
        self.started.set()
        wait_until_stopped()
        self.ended.append(leaf)


PRELUDE = """
import os, signal, sys, threading, time
from freetree import TreeExecutor, parallel_tree_map
from freetree._native import job_stopped

def wait_until(condition):
    while not condition():
        time.sleep(0.001)

def ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

def ctrl_c_twice():
    ctrl_c()
    wait_until(job_stopped)
    ctrl_c()

def on_main():
    return threading.current_thread() is threading.main_thread()

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def run_script(script):
    """Run a script in a new interpreter, which must exit cleanly, and return what it printed."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
