"""The table of moved names. tests/stored checks that it covers every path that a release wrote."""

import pickle
import sys
from importlib import import_module
from pkgutil import resolve_name

import pytest

import freetree
from freetree import _moved
from freetree._formats.names import find_class
from tests.stored.references import load
from tests.support import run_script


@pytest.mark.parametrize("old", _moved.MOVED)
def test_each_row_leads_somewhere_and_its_module_forwards(old):
    assert resolve_name(_moved.MOVED[old])
    assert _moved.MOVED[old] not in _moved.MOVED, "lead straight to today's path"
    assert "__getattr__" in vars(import_module(old.partition(":")[0])), "call _moved.forward(__name__) in that module"


def test_an_old_pickle_can_be_the_first_thing_to_import_freetree():
    program = r"import pickle; print(pickle.loads(b'cfreetree._toolkit.checkpoint\ntree_load\n.').__module__)"
    assert run_script(program) == "freetree"


def test_a_name_can_change_and_its_whole_package_can_go(monkeypatch):
    monkeypatch.setitem(_moved.MOVED, "freetree._gone.errors:Mismatch", "freetree:StructureError")
    try:
        assert find_class("freetree._gone.errors.Mismatch") is freetree.StructureError  # as JSON names it
        assert load("freetree._gone.errors", "Mismatch") is freetree.StructureError
        with pytest.raises(AttributeError):
            load("freetree._gone.errors", "CycleError")
    finally:
        vars(freetree).pop("_gone", None)
        for name in "freetree._gone", "freetree._gone.errors":
            sys.modules.pop(name, None)


def test_what_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"cfreetree._tree\ntree_map\n.")
    with pytest.raises(AttributeError):
        pickle.loads(b"cfreetree._trees\ntree_nap\n.")
