"""`python -m wheels [PLATFORM...]` builds the last commit's sdist and wheels into dist/, and tests each installed.

It runs on x86-64 Linux, where it builds for every supported Python. For other platforms it builds for 3.14t, which it
fetches from conda-forge with micromamba.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from wheels.platforms import CROSS, WORK, Platform

ROOT = Path(__file__).parent.parent
DIST = ROOT / "dist"
NATIVE = "linux-x86_64"
OTHER_PYTHONS = "3.11", "3.12", "3.13", "3.14", "3.15"

# Other platforms get the tests of the C and of stored treedefs, as in cibuildwheel: the others assume Linux.
PORTABLE_TESTS = Path(__file__).with_name("portable-tests.txt").read_text("ascii").split()
PORTABLE_NEEDS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["cibuildwheel"]["test-requires"]


def run(*command: object, cwd: Path = ROOT, **variables: str) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | variables, check=True)


def module(name: str, *arguments: object, **variables: str) -> None:
    run(sys.executable, "-m", name, *arguments, cwd=ROOT, **variables)


def fetch(prefix: Path, platform: str, *packages: str) -> None:
    if not (prefix / "conda-meta").exists():
        channel = "--override-channels", "--channel=conda-forge", f"--platform={platform}"
        systems = {"CONDA_OVERRIDE_OSX": "13", "CONDA_OVERRIDE_GLIBC": "2.28"}
        run("micromamba", "create", "-y", "-q", "-p", prefix, *channel, *packages, cwd=ROOT, **systems)


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def build_sdist() -> Path:
    module("build", "--sdist", "--no-isolation", "--outdir", DIST)
    return only(DIST, "*.tar.gz")


def build_native(version: str, sdist: Path, scratch: Path) -> Path:
    """Build in a new environment, which stays for the tests. An old sysroot lets the wheel run on glibc 2.17."""
    fetch(WORK / "gcc", "linux-64", "gcc_impl_linux-64", "sysroot_linux-64=2.17")
    compiler = WORK / "gcc/bin/x86_64-conda-linux-gnu-gcc"
    found = subprocess.check_output(["sh", ".ci/find-python", version], cwd=ROOT, text=True)
    run(found.strip(), "-m", "venv", "--without-pip", scratch / "env")
    pip = "pip", "--python", scratch / "env/bin/python", "--quiet"
    module(*pip, "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", scratch / "raw", sdist, CC=str(compiler))
    module("auditwheel", "repair", "--plat=manylinux_2_17_x86_64", "-w", scratch, only(scratch, "raw/*.whl"))
    return Path(shutil.copy(only(scratch, "*.whl"), DIST))


def build_cross(platform: Platform, sdist: Path, native: Path, scratch: Path) -> Path:
    """The native wheel, with its two extensions compiled again from the sdist."""
    fetch(platform.python, platform.conda, "python=3.14.*=*_cp314t")
    with tarfile.open(sdist) as archive:
        archive.extractall(scratch / "sdist", filter="data")
    csrc = only(scratch, "sdist/*/csrc")
    module("wheel", "unpack", "--dest", scratch / "wheel", native)
    package = only(scratch, "wheel/*/freetree")
    for extension in package.glob("*.so"):
        extension.unlink()
    ffi = scratch / "_ffi.c"
    run("cffi-gen-src", "read-sources", "freetree._ffi", csrc / "ffi/declarations.h", csrc / "ffi/prelude.h", ffi)
    includes = f"-I{csrc}", f"-I{only(platform.python, 'include/**/Python.h').parent}"
    for name, sources in ("_native", sorted(csrc.glob("*/*.c"))), ("_ffi", [ffi, csrc / "core/table.c"]):
        flags = "-std=gnu11", "-O2", "-DNDEBUG", "-Wall", "-Werror", "-fvisibility=hidden", "-shared", "-s"
        run(*platform.compiler, *flags, *includes, *sources, *platform.link, "-o", package / (name + platform.suffix))
    module("wheel", "pack", "--dest-dir", scratch, package.parent)
    module("wheel", "tags", "--remove", "--platform-tag", platform.tags[0], only(scratch, "*.whl"))
    return Path(shutil.copy(only(scratch, "*.whl"), DIST))


def copy_tests(scratch: Path) -> Path:
    """The tests and what they read, without the source."""
    folder = scratch / "suite"
    for name in "tests", "docs", "stress", "benchmarks", ".ci":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "README.md", "pyproject.toml":
        shutil.copy(ROOT / name, folder)
    return folder


def check_native(wheel: Path, scratch: Path, *, whole: bool) -> str:
    python = scratch / "env/bin/python"
    module("pip", "--python", python, "install", "--quiet", wheel, *(["--group=test"] if whole else PORTABLE_NEEDS))
    run(python, "-m", "freetree", cwd=scratch)
    run(python, "-m", "pytest", "-q", *(["-n", "auto"] if whole else PORTABLE_TESTS), cwd=copy_tests(scratch))
    return "passed all tests" if whole else "passed the portable tests"


def check_cross(platform: Platform, wheel: Path, scratch: Path) -> str:
    if platform.launcher is None:
        return "compiled only"
    if platform.stand_in:
        exports = Path(__file__).with_name(platform.stand_in).with_suffix(".def")
        run(platform.compiler[0], "-shared", exports, "-o", platform.python / platform.stand_in)
    python, packages = scratch / "python", scratch / "packages"
    python.write_text(f'#!/bin/sh\n{platform.launcher} "$@"\n')
    python.chmod(0o755)
    target = "--only-binary=:all:", *(f"--platform={tag}" for tag in platform.tags)
    module("pip", "install", "--quiet", "--target", packages, *target, wheel, *PORTABLE_NEEDS, "colorama")
    suite, variables = copy_tests(scratch), os.environ | {"PYTHONPATH": str(packages)}
    for arguments in ["freetree"], ["pytest", "-q", "--junit-xml=report.xml", *PORTABLE_TESTS]:
        # Under Wine, Python cannot start with a file for a standard stream.
        done = subprocess.run([python, "-m", *arguments], cwd=suite, env=variables, input=b"", capture_output=True)
        print((done.stdout + done.stderr).decode(errors="replace"), flush=True)
        done.check_returncode()
    # A crash under Wine can exit with 0, but leaves no report.
    counts = ElementTree.parse(suite / "report.xml").getroot()[0].attrib
    return f"passed the portable tests under emulation ({counts['tests']}, of which {counts['skipped']} skipped)"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m wheels", description=__doc__)
    parser.add_argument("platforms", nargs="*", choices=[NATIVE, *CROSS], metavar="PLATFORM", help="%(choices)s")
    wanted = parser.parse_args().platforms or [NATIVE, *CROSS]
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    sdist, outcomes = build_sdist(), {}
    for version in ["3.14t", *OTHER_PYTHONS] if NATIVE in wanted else ["3.14t"]:
        with tempfile.TemporaryDirectory() as folder:
            wheel = build_native(version, sdist, Path(folder))
            tested = NATIVE in wanted
            outcomes[wheel] = check_native(wheel, Path(folder), whole=version == "3.14t") if tested else "not tested"
    native = next(iter(outcomes))
    for platform in [CROSS[name] for name in wanted if name != NATIVE]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                wheel = build_cross(platform, sdist, native, Path(folder))
                outcomes[wheel] = check_cross(platform, wheel, Path(folder))
            except (FileNotFoundError, subprocess.CalledProcessError) as error:
                error.add_note(f"{platform.conda} needs micromamba, and from Debian: {platform.needs or 'nothing'}")
                raise
    for wheel, outcome in outcomes.items():
        print(f"{wheel.name}: {outcome}")


if __name__ == "__main__":
    main()
