"""`freetree info`: what a bug report needs."""

import argparse
import platform
import sys
import sysconfig
import warnings
from contextlib import suppress
from importlib import import_module, metadata

import freetree
from freetree._native import fast_paths
from freetree.parallel._cpus import usable_cpus

_LIBRARIES = "cffi", "numpy", "jax", "torch", "optree", "safetensors"


def _has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _describe_gil(modules: list[str]) -> str:
    """Import the modules, and say what turned the GIL on, if anything has."""
    at_start = _has_gil()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        culprits = [name for name in modules if import_module(name) and _has_gil()]
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "on, as this build of Python always has it; leaves overlap only where they release it"
    if getattr(sys.flags, "gil", None) == 1:
        return "on, by PYTHON_GIL=1 or -X gil=1"
    if at_start:
        return "on, by a module that was imported at start-up; the RuntimeWarning above names it"
    if culprits:
        reason = next((f": {found.message}" for found in caught if "(GIL)" in str(found.message)), "")
        return f"on, by importing {culprits[0]}{reason}"
    return "off"


def run(arguments: argparse.Namespace) -> int:
    gil = _describe_gil(arguments.modules)
    print(f"freetree {freetree.__version__}")
    build = "free-threaded" if sysconfig.get_config_var("Py_GIL_DISABLED") else "with the GIL"
    print(f"Python {platform.python_version()}, {build}, on {platform.platform()}")
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            print(library, metadata.version(library))
    print(f"GIL: {gil}")
    print(f"default workers: {usable_cpus()}")
    for name, active in fast_paths().items():
        print(f"fast path, {name}: {'active' if active else 'off'}")
    return 0
