"""Testing a wheel as a user gets it: installed, and outside the checkout."""

from pathlib import Path
from xml.etree import ElementTree

from wheels.platforms import Platform
from wheels.tools import PYPROJECT, module, only, run

HERE = Path(__file__).parent
NEEDS = PYPROJECT["tool"]["cibuildwheel"]["test-requires"]

# The other tests assume Linux, as does the deselected one, which counts descriptors. cibuildwheel runs these too.
PORTABLE_TESTS = (HERE / "portable-tests.txt").read_text("ascii").split()
ENGINE_TESTS = [name for name in PORTABLE_TESTS if name.startswith("tests/fusion")]
FEWER_CASES = {"FREETREE_FUZZ": "0.1"}
# These start many processes or measure memory, and would take an emulator minutes.
TOO_SLOW_TO_EMULATE = [
    "tests/core/test_fast_paths.py::test_these_tests_pass_with_no_fast_path",
    "tests/core/test_registry.py::test_memory_stays_flat_over_a_million_registrations",
    "tests/parallel/test_stream.py::test_the_memory_of_a_deep_chain_grows_with_its_depth_and_no_faster",
    "tests/toolkit/test_stack.py::test_numbers_are_joined_while_other_threads_import_numpy_and_torch",
]

_CHECKPOINTS = """
import ml_dtypes, numpy as np, freetree
a, b = np.random.default_rng(0).normal(size=(2, 3, 999)).astype(ml_dtypes.bfloat16)
for name, w in ("a", a), ("b", b), ("expected", (a + b) / 2):
    freetree.tree_save(name + ".safetensors", {"v": -w, "w": w})
"""


def _script(path: Path, command: str) -> Path:
    path.write_text(f'#!/bin/sh\n{command} "$@"\n', "utf-8")
    path.chmod(0o755)
    return path


def _check_command(python: Path, command: list[Path], scratch: Path) -> None:
    """Average two checkpoints into shards, and compare those with NumPy's average."""
    run(python, "-c", _CHECKPOINTS, cwd=scratch)
    run(*command, "info", cwd=scratch)
    run(
        *command, "map", "(a + b) / 2", "a.safetensors", "b.safetensors", "-o=mean", "--max-shard-size=7KB", cwd=scratch
    )
    run(*command, "diff", "mean", "expected.safetensors", cwd=scratch)


def _check_loops(python: Path, scratch: Path, expected: list[str] | None = None) -> str:
    found = run(python, "-c", "from freetree import _native; print(*_native.instruction_sets())", cwd=scratch)
    names = found.splitlines()[-1].split()
    if expected and names != expected:
        raise RuntimeError(f"the engine chooses among the loops {names}, and should among {expected}")
    return "loops: " + " ".join(names)


def _test(python: Path, scratch: Path, *arguments: str, **variables: str) -> str:
    """Runs the sdist's tests. Its src/ is not on the path, so they import what was installed."""
    suite = only(scratch, "sdist/*")
    run(python, "-m", "pytest", "-q", "--durations=10", "--junit-xml=report.xml", *arguments, cwd=suite, **variables)
    # A crash under Wine can exit with 0, but leaves no report.
    counts = ElementTree.parse(suite / "report.xml").getroot()[0].attrib
    return f"{int(counts['tests']) - int(counts['skipped'])} tests passed, {counts['skipped']} skipped"


def _test_emulated(python: Path, scratch: Path, tests: list[str]) -> str:
    """An emulator is slow to compile Python, and so to rewrite assertions."""
    options = "--assert=plain", *(f"--deselect={name}" for name in TOO_SLOW_TO_EMULATE)
    return "under emulation, " + _test(python, scratch, *options, *tests, **FEWER_CASES)


def install_native(wheel: Path, scratch: Path, *, whole: bool) -> Path:
    """Into the environment that built it. Returns that environment's folder of programs."""
    programs = scratch / "env/bin"
    module("pip", "--python", programs / "python", "install", "--quiet", wheel, *(["--group=test"] if whole else NEEDS))
    return programs


def check_native(programs: Path, scratch: Path, *, whole: bool) -> str:
    python = programs / "python"
    _check_command(python, [programs / "freetree"], scratch)
    if whole:
        run(python, "-m", "freetree.demo", cwd=scratch)
        outcome = _test(python, scratch, "-n=auto", "--dist=worksteal")
    else:
        outcome = _test(python, scratch, *PORTABLE_TESTS, **FEWER_CASES)
    return f"{outcome}; {_check_loops(python, scratch)}"


def check_without_avx(programs: Path, scratch: Path) -> str:
    """Nehalem is the oldest processor that NumPy supports. The environment may name a newer one to NumPy's BLAS."""
    launcher = f'OPENBLAS_CORETYPE=Nehalem exec qemu-x86_64 -cpu Nehalem "{programs}/python"'
    python = _script(scratch / "python", launcher)
    loops = _check_loops(python, scratch, ["baseline"])
    _check_command(python, [python, programs / "freetree"], scratch)
    return f"{_test_emulated(python, scratch, ENGINE_TESTS)}; {loops}"


def check_cross(platform: Platform, wheel: Path, scratch: Path) -> str:
    if platform.launcher is None:
        return "compiled only"
    if platform.stand_in:
        exports = (HERE / platform.stand_in).with_suffix(".def")
        run(platform.compiler[0], "-shared", exports, "-o", platform.python / platform.stand_in)
    packages = scratch / "site-packages"  # Hypothesis would take any other folder for the project, and read it all
    target = "--only-binary=:all:", *(f"--platform={tag}" for tag in platform.tags)
    module("pip", "install", "--quiet", "--target", packages, *target, wheel, *NEEDS, "colorama")
    python = _script(scratch / "python", f'PYTHONPATH="{packages}" {platform.launcher}')
    _check_command(python, [python, packages / "bin/freetree"], scratch)
    return f"{_test_emulated(python, scratch, PORTABLE_TESTS)}; {_check_loops(python, scratch)}"
