"""mypy and pyright, both strict, on users' programs. They see the installed package, as a user's would."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TRAINING, MISTAKES = (Path(__file__).with_name(name) for name in ("training.py", "mistakes.py"))
EXPECTED = {
    (MISTAKES.name, number): line.split("  # ")[1]
    for number, line in enumerate(MISTAKES.read_text("utf-8").splitlines(), 1)
    if "  # " in line
}


@pytest.fixture
def run(tmp_path):
    for program in TRAINING, MISTAKES:
        shutil.copy(program, tmp_path)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    env = {**os.environ, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it looks for a newer release of itself

    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.stderr == ""
        return done.stdout

    return run


def test_the_program_runs(run):
    assert run(TRAINING.name) == "2 0.25 model.layers.0.weight\n"


def test_mypy_finds_exactly_the_mistakes(run):
    output = run("-m", "mypy", "--strict", ".")
    found = {(name, int(line)): text for name, line, text in re.findall(r"(\S+):(\d+): error: (.*)", output)}
    assert found.keys() == EXPECTED.keys(), output
    assert all(words in found[place] for place, words in EXPECTED.items()), output


def test_pyright_finds_exactly_the_mistakes(run):
    report = json.loads(run("-m", "pyright", "--outputjson", "--pythonpath", sys.executable))
    found = {
        (Path(one["file"]).name, one["range"]["start"]["line"] + 1): one["message"]
        for one in report["generalDiagnostics"]
    }
    assert {place: text for place, text in found.items() if place not in EXPECTED} == {}
    assert found.keys() == EXPECTED.keys()
