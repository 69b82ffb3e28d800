"""Files that earlier releases wrote must go on opening. Add a file for each new format; never rewrite one."""

import builtins
import pickle
from pathlib import Path

import pytest

from freetree import TreeDef, tree_structure
from freetree._core.records import KIND_NAMES
from tests.stored.sample import REGISTRY, TREE

pytestmark = pytest.mark.native

FOLDER = Path(__file__).parent
FORMATS = ["v1.json", "v1.protocol0.pickle", "v1.protocol5.pickle"]


def load(name):
    data = (FOLDER / name).read_bytes()
    return TreeDef.from_json(data, REGISTRY) if name.endswith(".json") else pickle.loads(data)


@pytest.mark.parametrize("suffix", FORMATS)
def test_stored_treedefs_open(suffix):
    treedef = load(f"treedef.{suffix}")
    assert treedef == tree_structure(TREE, registry=REGISTRY)
    rebuilt = treedef.unflatten(range(25))
    assert repr(rebuilt) == repr(TREE)  # classes, dict order, factories and maxlen too
    assert rebuilt[-1].tm_zone == "UTC"


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_stored_frozendict_opens_wherever_python_has_one(suffix):
    if hasattr(builtins, "frozendict"):
        assert repr(load(f"frozendict.{suffix}").unflatten([0, 1])) == repr(builtins.frozendict(w=1, b=0))
    else:
        with pytest.raises(ValueError, match=r"frozendict is not a built-in node in .* on this Python"):
            load(f"frozendict.{suffix}")


def test_the_samples_cover_every_kind_of_node():
    kinds = {KIND_NAMES[record[0]] for record in load("treedef.v1.json")._records()}
    assert kinds | {"frozendict"} == set(KIND_NAMES.values())


def test_the_json_that_is_written_has_not_changed():
    assert tree_structure(TREE, registry=REGISTRY).to_json() == (FOLDER / "treedef.v1.json").read_text("ascii")
