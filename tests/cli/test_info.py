"""`freetree info` and `__version__`."""

import os
import platform
import subprocess
import sys
import sysconfig
from importlib import metadata

import pytest

import freetree
from freetree import _native
from freetree.parallel._cpus import usable_cpus

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
only_free_threaded = pytest.mark.skipif(not FREE_THREADED, reason="only such a build can turn the GIL on")


def report(*modules, options=(), cwd=None):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    command = [sys.executable, *options, "-m", "freetree", *(["info", *modules] if modules else [])]
    return subprocess.run(command, capture_output=True, text=True, env=variables, cwd=cwd, check=False)


def test_the_version_is_that_of_the_distribution():
    assert freetree.__version__ == metadata.version("freetree")


def test_the_report_has_what_a_bug_report_needs():
    lines = report().stdout.splitlines()
    assert lines[0] == f"freetree {freetree.__version__}"
    assert lines[1].startswith(f"Python {platform.python_version()}, ")
    assert {f"cffi {metadata.version('cffi')}", f"default workers: {usable_cpus()}"} <= set(lines)
    assert ("GIL: off" in lines) == FREE_THREADED
    assert sum(line.endswith(": active") for line in lines) == sum(_native.fast_paths().values())


@only_free_threaded
def test_the_report_names_the_option_that_turned_the_gil_on():
    assert "GIL: on, by PYTHON_GIL=1 or -X gil=1" in report(options=["-Xgil=1"]).stdout


@only_free_threaded
def test_the_report_names_the_module_that_turned_the_gil_on(tmp_path):
    source = tmp_path / "old.c"
    source.write_text("""
        #include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old", NULL, -1};
        PyMODINIT_FUNC PyInit_old(void) { return PyModule_Create(&definition); }
    """)
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run(["cc", "-shared", "-fPIC", include, source, "-o", tmp_path / "old.so"], check=True)
    (tmp_path / "library.py").write_text("import old")
    (line,) = [line for line in report("json", "library", cwd=tmp_path).stdout.splitlines() if line.startswith("GIL")]
    assert line.startswith("GIL: on, by importing library: ")
    assert "'old'" in line


def test_a_module_that_is_missing_is_named():
    done = report("no_such_module")
    assert (done.returncode, "No module named 'no_such_module'" in done.stderr) == (2, True)
