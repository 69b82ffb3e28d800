"""Type checkers see the constructors."""

import re
import subprocess
import sys

PROGRAM = """\
from freetree import FrozenPyTree, PyTree, auto_pytree, field, tree_load

@auto_pytree
class Bare:
    weight: float
    heads: int = field(pytree_node=False, default=8)

@auto_pytree(frozen=True, kw_only=True, meta_fields=["step"])
class Called:
    step: int

class State(PyTree, slots=True):
    step: int = field(pytree_node=False)
    seen: int = field(init=False, default=0)

class Child(State):
    name: str = "child"

class Point(FrozenPyTree):
    x: int

Bare(1.0), Called(step=1), Child(1, "name").replace(step=2).name, Point.from_json(b"").x
Bare("heavy")  # incompatible type "str"
Bare()  # Missing positional argument "weight"
Called(1)  # Too many positional arguments
Called(step=1).step = 2  # read-only
State()  # Missing positional argument "step"
State(1, seen=2)  # Unexpected keyword argument "seen"
Child(1, 2)  # incompatible type "int"
Point(1).x = 2  # read-only
Point.from_dict({}).y  # "Point" has no attribute "y"
tree_load("any").anything, tree_load(b"any", like=Point(1), lazy=True).x
tree_load("any", like=Point(1)).y  # "Point" has no attribute "y"
"""


def test_mypy_finds_exactly_the_wrong_calls(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {int(line): message for line, message in re.findall(r"program.py:(\d+): error: (.*)", output)}
    expected = {number: line.split("# ")[1] for number, line in enumerate(PROGRAM.splitlines(), 1) if "#" in line}
    assert found.keys() == expected.keys(), output
    assert all(expected[number] in found[number] for number in expected), output
