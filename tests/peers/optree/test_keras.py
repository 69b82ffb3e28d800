"""Keras runs on the dialect, unedited and with optree uninstalled, and computes what it does with optree."""

import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAM = Path(__file__).with_name("keras_program.py")
LAUNCHER = f"""
import importlib.metadata, importlib.util, runpy
assert not importlib.util.find_spec("optree") and not list(importlib.metadata.distributions(name="optree"))
import freetree.compat.optree
freetree.compat.optree.install()
runpy.run_path({str(PROGRAM)!r})
"""


def packages_without_optree(folder):
    folder.mkdir()
    for entry in Path(sysconfig.get_path("platlib")).iterdir():
        if not entry.name.startswith("optree"):
            (folder / entry.name).symlink_to(entry)
    return str(folder)


def run(folder, *arguments, **variables):
    folder.mkdir()
    environment = {**os.environ, "KERAS_BACKEND": "jax", "KERAS_HOME": str(folder), **variables}
    command = [sys.executable, *arguments, folder / "model.keras"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_model_with_nested_inputs_and_outputs_trains_saves_and_loads_to_the_same_numbers(tmp_path):
    with ThreadPoolExecutor() as pool:
        reference = pool.submit(run, tmp_path / "theirs", PROGRAM)
        ours = run(tmp_path / "ours", "-S", "-c", LAUNCHER, PYTHONPATH=packages_without_optree(tmp_path / "packages"))
    theirs = reference.result()
    assert (ours.pop("library"), theirs.pop("library")) == ("freetree.compat.optree", "optree")
    assert json.dumps(ours, indent=1) == json.dumps(theirs, indent=1)  # the order of keys too
    assert ours["loaded"] == ours["predicted"] != ours["untrained"]
    assert ours["predicted"]["extra"].keys() == {"stay", "buy"}
    assert ours["resumed"]["loss"][0] < ours["history"]["loss"][-1] < ours["history"]["loss"][0]
