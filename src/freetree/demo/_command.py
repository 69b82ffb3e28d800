"""The command line."""

import argparse
import os
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from freetree.demo import _words
from freetree.demo._shared import ROUNDS, Disagreement, Unusable, printable


def _run_checkpoint(path: Path | None) -> None:
    if find_spec("numpy") is not None:
        from freetree.demo import _checkpoint

        _checkpoint.run(path)
    elif path is None:
        print("The part on a checkpoint is left out, since it needs NumPy.")
    else:
        raise Unusable("a checkpoint needs NumPy and safetensors; install freetree's extra `safetensors`")


def main(arguments: list[str] | None = None) -> int:
    """Run the demo with these command-line arguments, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m freetree.demo",
        description="Run formulas on a model's weights, and count words in source files, serially and in parallel.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        metavar="PATH",
        help="a safetensors file, a shard index, a model's folder, or a folder of source files "
        "(default: generated weights, and then the standard library)",
    )
    path = parser.parse_args(arguments).path
    try:
        if path is None:
            _run_checkpoint(None)
            print()
            _words.run(Path(sysconfig.get_path("stdlib")))
        elif os.path.isfile(path) or (os.path.isdir(path) and any(path.glob("*.safetensors"))):
            _run_checkpoint(path)
        elif os.path.isdir(path):
            _words.run(path)
        else:
            raise Unusable(f"{printable(str(path))} is not a folder or a file")
    except Unusable as error:
        parser.error(str(error))
    except Disagreement as error:
        print(f"the parallel and the serial results differ, which is a bug in freetree: {error}", file=sys.stderr)
        return 1
    gil = "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off"
    print(f"\nGIL: {gil}, results: equal, times: best of {ROUNDS}")
    return 0
