"""`python -m wheels [TARGET...]` builds the last commit's sdist and wheels into dist/, and tests each installed.

It runs on x86-64 Linux, where it builds for every supported Python. For other platforms it builds for 3.14t, which it
fetches from conda-forge with micromamba.
"""

import argparse
import os
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from wheels.building import build_cross, build_native, build_sdist
from wheels.checking import check_cross, check_native, check_without_avx, install_native
from wheels.platforms import CROSS
from wheels.tools import WORK, job

LOGS = WORK / "logs"
NATIVE, WITHOUT_AVX = "linux-x86_64", "linux-x86_64-without-avx"
OTHER_PYTHONS = {f"{NATIVE}-{version}": version for version in ("3.11", "3.12", "3.13", "3.14", "3.15")}
TARGETS = [*CROSS, WITHOUT_AVX, NATIVE, *OTHER_PYTHONS]  # the slow ones early, so that the jobs end together


def attempt(name: str, work: Callable[[Path], str], scratch: Path) -> bool:
    """Do one job in a folder of its own, and print a line on how it went."""
    start, log = time.monotonic(), LOGS / f"{name}.log"
    (scratch / name).mkdir()
    with log.open("w", encoding="utf-8") as job.log:
        try:
            outcome, passed = work(scratch / name), True
        except Exception as error:
            traceback.print_exc(file=job.log)
            is_missing = isinstance(error, FileNotFoundError)
            outcome, passed = f"FAILED; see {log}" + is_missing * ", and docs/platforms.md for what to install", False
    print(f"{name}: {outcome} ({time.monotonic() - start:.0f} s)", flush=True)
    return passed


class Release:
    """The jobs. Every target starts from what `begin` made: the sdist, and the wheel for 3.14t on this machine."""

    def begin(self, scratch: Path) -> str:
        self.sdist = build_sdist()
        self.wheel = build_native("3.14t", self.sdist, scratch)
        self.programs = install_native(self.wheel, scratch, whole=True)
        return f"{self.sdist.name} and {self.wheel.name}"

    def finish(self, target: str, scratch: Path) -> str:
        with tarfile.open(self.sdist) as archive:
            archive.extractall(scratch / "sdist", filter="data")
        if target == NATIVE:
            return check_native(self.programs, scratch, whole=True)
        if target == WITHOUT_AVX:
            return check_without_avx(self.programs, scratch)
        if target in OTHER_PYTHONS:
            wheel = build_native(OTHER_PYTHONS[target], self.sdist, scratch)
            return check_native(install_native(wheel, scratch, whole=False), scratch, whole=False)
        return check_cross(CROSS[target], build_cross(CROSS[target], self.wheel, scratch), scratch)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m wheels", description=__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS, metavar="TARGET", help="%(choices)s")
    targets, release = dict.fromkeys(parser.parse_args().targets or TARGETS), Release()
    LOGS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.process_cpu_count()) as pool:
        if not attempt("build", release.begin, Path(folder)):
            return 1
        passed = pool.map(lambda target: attempt(target, partial(release.finish, target), Path(folder)), targets)
        return 0 if all(list(passed)) else 1


if __name__ == "__main__":
    sys.exit(main())
