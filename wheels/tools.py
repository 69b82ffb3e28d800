"""Running programs, and fetching those that a build needs."""

import os
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build" / "wheels"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))

job = threading.local()  # its `log` is the file that gets what this thread's programs print


def run(*command: object, cwd: Path = ROOT, **variables: str) -> str:
    """Returns what the program printed. That goes through a pipe, since Python under Wine cannot print to a file."""
    words = list(map(str, command))
    print("$", *words, file=job.log, flush=True)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # or each emulated process would compile what it imports again
    printed = ""
    with subprocess.Popen(words, cwd=cwd, env=os.environ | variables, text=True, errors="replace", **streams) as child:
        child.stdin.close()
        for line in child.stdout:
            print(line, end="", file=job.log, flush=True)
            printed += line
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, words)
    return printed


def module(name: str, *arguments: object, **variables: str) -> str:
    return run(sys.executable, "-m", name, *arguments, cwd=ROOT, **variables)


def fetch(prefix: Path, platform: str, *packages: str) -> None:
    if not (prefix / "conda-meta").exists():
        channel = "--override-channels", "--channel=conda-forge", f"--platform={platform}"
        systems = {"CONDA_OVERRIDE_OSX": "13", "CONDA_OVERRIDE_GLIBC": "2.28"}
        run("micromamba", "create", "-y", "-q", "-p", prefix, *channel, *packages, cwd=ROOT, **systems)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found
