"""The command line: runs each scenario in a process of its own, watches it, and reports."""

import argparse
import json
import os
import platform
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from stress.scenarios import SCENARIOS

ROOT = Path(__file__).parent.parent
MB = 1 << 20

# How much a run may grow once it is warm. The block count is nearly exact. Resident memory moves with the
# allocator's whims, but it alone sees what libc hands out.
MOST_BLOCKS, MOST_BYTES = 2000, 96 * MB

NO_VERDICT = "none: the GIL is on"


@dataclass
class Result:
    scenario: str
    threads: int
    verdict: str
    command: str
    rounds: int = 0
    operations: int = 0
    seconds: float = 0.0
    grown_blocks: int = 0
    grown_bytes: int = 0


def counts(text: str) -> list[int]:
    numbers = [int(part) for part in text.split(",")]
    if min(numbers) < 1:
        raise ValueError(text)
    return numbers


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m stress", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    names = [*SCENARIOS, "soak"]
    add("scenarios", nargs="*", default=names, metavar="SCENARIO", help="a name, or module:function")
    add("--seconds", type=float, default=3, help="for each scenario and thread count")
    add("--threads", type=counts, default="8", help="one count, or several as in 2,8,64")
    add("--seed", type=int, default=random.randrange(1 << 32), help="fixes the choices, but not the schedule")
    add("--json", type=Path, help="also write the results to this file")
    add("--patience", type=int, default=120, help="seconds after which a round counts as hung")
    add("--memory", type=int, default=4096, help="megabytes that a scenario may hold")
    add("--allow-gil", action="store_true", help="give a verdict even if the GIL is on")
    options = parser.parse_args(argv)
    for name in options.scenarios:
        if name not in names and ":" not in name:
            parser.error(f"there is no scenario {name!r}; choose from {', '.join(names)}")
    return options


def watch(child: subprocess.Popen[bytes], options: argparse.Namespace) -> str | None:
    """Wait for the child, and return why it has to be stopped, if it has."""
    # The child's own alarm ends a round that hangs. This deadline is for one that never gets the signal.
    deadline = time.monotonic() + options.seconds + 10 * options.patience
    process = psutil.Process(child.pid)
    while True:
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.05)
            return None
        with suppress(psutil.Error):
            if process.memory_info().rss > options.memory * MB:
                return "over the memory cap"
        if time.monotonic() > deadline:
            return "hang"


def judge(status: int, report: dict[str, int]) -> str:
    if status == -signal.SIGALRM:
        return "hang"
    if status < 0:
        return f"crash ({signal.Signals(-status).name})"
    if report.get("gil"):
        return NO_VERDICT
    if status or not report:
        return "failed"
    return "growth" if report["grown_blocks"] > MOST_BLOCKS or report["grown_bytes"] > MOST_BYTES else "ok"


def run(scenario: str, threads: int, options: argparse.Namespace) -> Result:
    settings = {name: getattr(options, name) for name in ("seconds", "seed", "patience")} | {"threads": threads}
    flags = [f"--{name}={value}" for name, value in settings.items()] + [f"--memory={options.memory}"]
    command = shlex.join([sys.executable, "-m", "stress", scenario, *flags, *["--allow-gil"] * options.allow_gil])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        job = json.dumps(settings | {"scenario": scenario, "allow_gil": options.allow_gil})
        child = subprocess.Popen([sys.executable, "-m", "stress.child", job, file], cwd=ROOT, start_new_session=True)
        try:
            stopped = watch(child, options)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # with whatever it forked
            child.wait()
        report = json.loads(file.read_text("utf-8")) if file.exists() else {}
    verdict = stopped or judge(child.returncode, report)
    report.pop("gil", None)
    return Result(scenario, threads, verdict, command, **report)


def table(results: list[Result]) -> str:
    rows = [("scenario", "threads", "operations", "a second", "blocks grown", "MB grown", "verdict")]
    for result in results:
        figures = (
            f"{result.operations:,}",
            f"{result.operations / (result.seconds or 1):,.0f}",
            f"{result.grown_blocks:+,}",
            f"{result.grown_bytes / MB:+.1f}",
        )
        rows.append((result.scenario, str(result.threads), *(figures if result.rounds else "----"), result.verdict))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{row[0]:{width}}{''.join(f'{cell:>14}' for cell in row[1:-1])}  {row[-1]}" for row in rows)


def main(argv: list[str] | None = None) -> int:
    options = parse(argv)
    results = []
    for scenario in options.scenarios:
        for threads in options.threads:
            results.append(result := run(scenario, threads, options))
            if result.verdict == NO_VERDICT:
                print("The GIL is on, so a pass would mean little. Use free-threaded Python, or pass --allow-gil.")
            elif result.verdict != "ok":
                print(f"{scenario}: {result.verdict}. To repeat it:\n    {result.command}", flush=True)
    print(table(results))
    if options.json:
        about = {"python": sys.version, "machine": platform.machine(), "cpus": os.cpu_count(), "seed": options.seed}
        options.json.write_text(json.dumps(about | {"results": list(map(asdict, results))}, indent=2), "utf-8")
    return int(any(result.verdict != "ok" for result in results))
