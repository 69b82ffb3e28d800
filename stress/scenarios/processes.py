"""Forking and exiting while other threads are inside freetree.

A lock that threads contend for can be lost at either moment (see freetree/_forks.py). That goes for CPython's lock
on classes and for a scenario's own containers too, so here the threads make no classes and share only freetree's
objects.
"""

import os
import subprocess
import sys
import threading
import traceback
import warnings
from random import Random

from freetree import Registry, TreeExecutor
from stress.child import arm
from stress.scenarios.executor import mapping
from stress.scenarios.registration import new_class, storm
from stress.scenarios.streams import streaming
from stress.scenarios.treedefs import sharing
from stress.trees import Leaf, new_registry
from stress.trial import Step, Trial


def everyday_steps(executor: TreeExecutor, count: int) -> list[list[Step]]:
    """A set of steps for each of `count` threads."""
    parent, random = new_registry(), Random(0)
    child, maps = Registry(parent), mapping(executor, Leaf)
    streams = streaming(executor, Leaf)
    sets = [
        [storm(parent, child, [new_class() for _ in range(4)]), sharing(parent), maps, streams] for _ in range(count)
    ]
    # Imports, and the first use of a class, take the interpreter's locks too.
    for step in [*(steps[0] for steps in sets), *sets[0] * 40]:
        step(random)
    return sets


def fork(trial: Trial) -> None:
    """The child of a fork can do all that its parent's threads were in the middle of."""
    steps, *others = everyday_steps(executor := TreeExecutor(3), trial.threads + 1)
    local = threading.local()

    def work(random: Random) -> None:
        if not vars(local):
            local.steps = others.pop()
        random.choice(local.steps)(random)

    with executor, trial.load(work, collect=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        for _ in range(4):
            if not (child := os.fork()):
                try:
                    arm(trial.patience // 2 + 1)
                    for step in steps:
                        step(trial.random)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status == 0, f"the forked child ended with status {status}"


def daemons(trial: Trial) -> None:
    """The interpreter exits promptly and in silence while daemon threads work."""
    arguments = map(str, [trial.threads, trial.random.randrange(1 << 32), trial.patience // 2 + 1])
    done = subprocess.run([sys.executable, "-X", "faulthandler", "-m", __name__, *arguments], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b""), f"status {done.returncode}\n{done.stderr.decode()}"
    trial.operations += 1


def _leave_daemons_working(threads: int, seed: int, patience: int) -> None:
    arm(patience)
    go, busy = threading.Event(), threading.Semaphore(0)

    def work(steps: list[Step], random: Random) -> None:
        go.wait()
        while True:
            random.choice(steps)(random)
            busy.release()

    for index, steps in enumerate(everyday_steps(TreeExecutor(3), threads)):
        threading.Thread(target=work, args=[steps, Random(seed + index)], daemon=True).start()
    go.set()
    for _ in range(1 + seed % 100):
        busy.acquire()


if __name__ == "__main__":
    _leave_daemons_working(*map(int, sys.argv[1:]))
