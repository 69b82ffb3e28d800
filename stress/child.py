"""The process that a scenario runs in: it repeats rounds under an alarm, and measures memory between them."""

import faulthandler
import gc
import json
import os
import pkgutil
import signal
import sys
import time
import traceback
from array import array
from collections.abc import Sequence
from pathlib import Path

import psutil

from stress.scenarios import SCENARIOS
from stress.trial import Trial

FEWEST_LAPS = 4


def gil_is_on() -> bool:
    return getattr(sys, "_is_gil_enabled", lambda: True)()


def arm(seconds: int) -> None:
    """Dump every thread's stack and die in `seconds`. The handler is C, so it works in a stopped world too."""
    faulthandler.register(signal.SIGALRM, all_threads=True, chain=True)
    signal.alarm(seconds)


def clear_caches() -> None:
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    gc.collect()


def growth(samples: Sequence[int]) -> int:
    """How far the floor rose from the run's second quarter to its last. The first warms the caches."""
    quarter = len(samples) // 4
    return min(samples[-quarter:]) - min(samples[quarter : 2 * quarter])


def repeat(scenario: str, seconds: float, threads: int, seed: int, patience: int, allow_gil: bool) -> dict[str, float]:
    arm(patience)
    names = SCENARIOS.values() if scenario == "soak" else [SCENARIOS.get(scenario, scenario)]
    if scenario == "soak" and "ASAN_OPTIONS" in os.environ:  # instrumented.mk says why
        names = [name for name in names if name not in (SCENARIOS["greenlets"], SCENARIOS["fork"])]
    functions = [pkgutil.resolve_name(name) for name in names]
    trial, process = Trial(threads, seed, patience), psutil.Process()
    blocks, resident = array("q"), array("q")  # a list would itself grow by a block for each sample
    start = time.monotonic()
    # An import can turn the GIL on at any time.
    while allow_gil or not gil_is_on():
        elapsed = time.monotonic() - start
        if elapsed >= seconds and len(blocks) >= FEWEST_LAPS:
            grown = {"grown_blocks": growth(blocks), "grown_bytes": growth(resident)}
            return {"rounds": trial.rounds, "operations": trial.operations, "seconds": elapsed, **grown}
        for function in functions:
            arm(patience)
            trial.play(function)
            # A new thread inherits an ended one's copies of bytecode, and keeps them while it lives. Cleared only once
            # a lap, thousands of blocks would come and go with which threads happen to be idle in a shared pool.
            clear_caches()
        blocks.append(sys.getallocatedblocks())
        resident.append(process.memory_info().rss)
    return {"gil": True}


if __name__ == "__main__":
    faulthandler.enable()
    sys.setswitchinterval(1e-4)  # under --allow-gil, interleave the threads finely
    try:
        report = repeat(**json.loads(sys.argv[1]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # without waiting for threads that the failure stranded
    Path(sys.argv[2]).write_text(json.dumps(report), "utf-8")
