"""How a machine with x86-64 Linux compiles for each platform, and runs that platform's Python."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from wheels.tools import WORK


@dataclass(frozen=True)
class Platform:
    conda: str  # conda-forge's name for it
    system: str  # Meson's name, as is the next
    processor: str
    tags: list[str]  # the wheel's, and then newer ones that its dependencies may need
    suffix: str  # of an extension module
    compiler: list[str]
    link: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # for Meson
    launcher: str | None = None  # a shell command that starts its Python; None if that cannot run here
    stand_in: str | None = None  # a library that the emulator lacks, to be made from the .def file of its name

    @property
    def python(self) -> Path:
        return WORK / f"python-{self.conda}"


_ARM, _WINDOWS = WORK / "python-linux-aarch64", WORK / "python-win-64"
_WINE = 'WINEDEBUG=-all WINEDLLOVERRIDES="wbemprox=d;ucrtbase=n,b"'
_ZIG = [sys.executable, "-m", "ziglang", "cc"]

CROSS = {
    # Zig links against any release of glibc, where Debian's cross compiler would require its own.
    "linux-aarch64": Platform(
        "linux-aarch64",
        "linux",
        "aarch64",
        ["manylinux_2_17_aarch64", "manylinux2014_aarch64", "manylinux_2_28_aarch64", "manylinux_2_34_aarch64"],
        ".cpython-314t-aarch64-linux-gnu.so",
        [*_ZIG, "-target", "aarch64-linux-gnu.2.17"],
        # -0 makes the launcher sys.executable, so that a subprocess is emulated too.
        # With qemu 7.2's matrix extension (SME), NumPy 2.6's own `x @ x.T` gives garbage.
        launcher=f'PYTHONHOME="{_ARM}" exec qemu-aarch64 -cpu max,sme=off -L /usr/aarch64-linux-gnu '
        f'-0 "$0" "{_ARM}/bin/python"',
    ),
    "windows-x64": Platform(
        "win-64",
        "windows",
        "x86_64",
        ["win_amd64"],
        ".cp314t-win_amd64.pyd",
        ["x86_64-w64-mingw32-gcc", "-DPy_GIL_DISABLED=1"],
        ["-static", str(_WINDOWS / "python314t.dll")],
        launcher=f'{_WINE} WINEPREFIX="{WORK}/wine" exec wine "{_WINDOWS}/python.exe"',
        stand_in="bcryptprimitives.dll",
    ),
    "macos-arm64": Platform(
        "osx-arm64",
        "darwin",
        "aarch64",
        ["macosx_11_0_arm64"],
        ".cpython-314t-darwin.so",
        [*_ZIG, "-target", "aarch64-macos.11.0"],
        options=["-Db_lto=false"],  # which Zig's linker for macOS lacks
    ),
}
