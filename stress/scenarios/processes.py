"""Forking and exiting while other threads are inside freetree."""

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
from stress.scenarios.registration import storm
from stress.scenarios.treedefs import sharing
from stress.trees import Leaf, new_registry
from stress.trial import Step, Trial


def everyday_steps(executor: TreeExecutor) -> list[Step]:
    parent = new_registry()
    return [storm(parent, Registry(parent)), sharing(parent), mapping(executor, Leaf)]


def fork(trial: Trial) -> None:
    """The child of a fork can do all that its parent's threads were in the middle of."""
    steps = everyday_steps(executor := TreeExecutor(3))
    with executor, trial.load(lambda random: random.choice(steps)(random), collect=False), warnings.catch_warnings():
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
    steps, go, busy = everyday_steps(TreeExecutor(3)), threading.Event(), threading.Semaphore(0)

    def work(random: Random) -> None:
        go.wait()
        while True:
            random.choice(steps)(random)
            busy.release()

    for index in range(threads):
        threading.Thread(target=work, args=[Random(seed + index)], daemon=True).start()
    go.set()
    for _ in range(1 + seed % 100):
        busy.acquire()


if __name__ == "__main__":
    _leave_daemons_working(*map(int, sys.argv[1:]))
