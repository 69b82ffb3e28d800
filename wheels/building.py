"""Making the sdist, and each wheel from it."""

import shutil
import threading
from pathlib import Path

from wheels.platforms import Platform
from wheels.tools import PYPROJECT, ROOT, WORK, fetch, module, only, run

DIST = ROOT / "dist"

_fetching = threading.Lock()  # micromamba's cache has room for one at a time


def build_sdist() -> Path:
    shutil.rmtree(DIST, ignore_errors=True)
    module("build", "--sdist", "--no-isolation", "--outdir", DIST)
    return only(DIST, "*.tar.gz")


def build_native(version: str, sdist: Path, scratch: Path) -> Path:
    """Build in a new environment, which stays for the tests. An old sysroot lets the wheel run on glibc 2.17."""
    with _fetching:
        fetch(WORK / "gcc", "linux-64", "gcc_impl_linux-64", "sysroot_linux-64=2.17")
        found = run("sh", ".ci/find-python", version).splitlines()[-1]
    compiler = WORK / "gcc/bin/x86_64-conda-linux-gnu-gcc"
    run(found, "-m", "venv", "--without-pip", scratch / "env")
    pip = "pip", "--python", scratch / "env/bin/python", "--quiet"
    module(*pip, "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", scratch / "raw", sdist, CC=str(compiler))
    module("auditwheel", "repair", "--plat=manylinux_2_17_x86_64", "-w", scratch, only(scratch, "raw/*.whl"))
    return Path(shutil.copy(only(scratch, "*.whl"), DIST))


def _cross_file(platform: Platform) -> str:
    """Meson asks this machine's Python for its headers, so the platform's own have to come before them."""
    headers = only(platform.python, "include/**/Python.h").parent
    return f"""
[binaries]
c = {[*platform.compiler, f"-I{headers}"]}

[built-in options]
c_link_args = {["-s", *platform.link]}

[host_machine]
system = '{platform.system}'
cpu_family = '{platform.processor}'
cpu = '{platform.processor}'
endian = 'little'
"""


def build_cross(platform: Platform, native: Path, scratch: Path) -> Path:
    """The native wheel, with its extensions compiled again by the sdist's meson.build, as pip would have them."""
    with _fetching:
        fetch(platform.python, platform.conda, "python=3.14.*=*_cp314t")
    (scratch / "cross.ini").write_text(_cross_file(platform), "utf-8")
    options = "-Dbuildtype=release", "-Db_ndebug=true", *PYPROJECT["tool"]["meson-python"]["args"]["setup"]
    folders = scratch / "build", only(scratch, "sdist/*")
    run("meson", "setup", "--werror", "--cross-file=cross.ini", *options, *platform.options, *folders, cwd=scratch)
    run("meson", "compile", "-C", scratch / "build")
    module("wheel", "unpack", "--dest", scratch / "wheel", native)
    package = only(scratch, "wheel/*/freetree")
    for extension in list(package.glob("*.so")):
        extension.unlink()
        shutil.copy(scratch / "build" / extension.name, package / (extension.name.partition(".")[0] + platform.suffix))
    module("wheel", "pack", "--dest-dir", scratch, package.parent)
    module("wheel", "tags", "--remove", "--platform-tag", platform.tags[0], only(scratch, "*.whl"))
    return Path(shutil.copy(only(scratch, "*.whl"), DIST))
