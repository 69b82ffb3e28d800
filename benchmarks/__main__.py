"""`python -m benchmarks [SECTION...]` prints Markdown tables of speed ratios."""

import argparse
import os
import platform
import sys
from importlib import import_module, metadata
from pathlib import Path

SECTIONS = [
    "operations",
    "cases",
    "growth",
    "threads",
    "scaling",
    "executor",
    "fusion",
    "fusion_costs",
    "joining",
    "streams",
    "coroutines",
    "loader",
    "checkpoints",
    "large_checkpoints",
    "toolkit",
    "races",
    "bridge",
    "jax_dialect",
    "optree_dialect",
    "keras_call",
    "torch_dialect",
    "torch_fusion",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--chart", type=Path, help="draw the operations section into this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")

    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ["freetree", "jax", "optree"])
    print(f"\n## Python {platform.python_version()}{sys.abiflags}, {os.cpu_count()} cores; {versions}")
    for section in arguments.sections or SECTIONS[:-2]:  # the last two need torch
        result = import_module(f"benchmarks.{section}").main()
        if section == "operations" and arguments.chart:
            import_module("benchmarks.chart").draw(result, arguments.chart)


if __name__ == "__main__":
    main()
