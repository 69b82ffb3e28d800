"""Public functions and classes go by their public module, however they come to be imported."""

import pickle
import sys

import pytest

import freetree
import freetree.compat.jax
import freetree.compat.optree
import freetree.compat.torch
import freetree.testing
from tests.stored.references import paths_in, public_objects
from tests.support import run_script


def test_no_public_function_class_or_method_pickles_by_a_private_path():
    checked = 0
    for name, value in public_objects():
        own_name = name.partition(":")[2]
        # An alias is checked under its own name, and an inherited method with its own class.
        if getattr(value, "__qualname__", None) == own_name and "freetree" in str(getattr(value, "__module__", "")):
            assert [module for module, _ in paths_in(pickle.dumps(value)) if "._" in module] == [], name
            checked += 1
    assert checked > 400


@pytest.mark.parametrize(
    ("value", "module"),
    [
        (freetree.tree_map, "freetree"),
        (freetree.PyTree, "freetree"),
        (freetree.TreeExecutor.map, "freetree"),
        (freetree.testing.hammer, "freetree.testing"),
        (freetree.compat.jax.tree.map, "freetree.compat.jax.tree_util"),
        (freetree.compat.torch.PyTreeSpec, "freetree.compat.torch"),
        (freetree.compat.optree.pytree.map, "freetree.compat.optree"),
        (freetree.compat.optree.registry.DictMetaData, "freetree.compat.optree.registry"),
    ],
)
def test_a_name_in_several_modules_goes_by_the_outermost(value, module):
    assert value.__module__ == module


def test_a_lazy_class_has_its_public_module_before_the_program_names_it(tmp_path):
    program = f"""
        import traceback
        from freetree.classes import PyTree
        from freetree.parallel import parallel_tree_map
        try:
            parallel_tree_map(int, ["x"], errors="collect")
        except ExceptionGroup as group:
            print(PyTree, traceback.format_exception_only(group)[0].partition(":")[0])

        from freetree import tree_diff, tree_load, tree_save
        tree_save({str(tmp_path / "file")!r}, tree_diff(1, 2)[0])
        print(type(tree_load({str(tmp_path / "file")!r})))
    """
    assert run_script(program) == "<class 'freetree.PyTree'> freetree.LeafErrors\n<class 'freetree.Difference'>"


def test_importing_freetree_imports_no_lazy_name():
    program = """
        import sys, freetree
        from freetree._lazy import HOMES
        print([home for home in HOMES.values() if home in sys.modules], "tree_save" in dir(freetree))
    """
    assert run_script(program) == "[] True"


@pytest.mark.python315
@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports can be lazy from Python 3.15 on")
@pytest.mark.parametrize(
    "expression",
    [
        "freetree.tree_map(abs, [-1, freetree.HOLE]) == [1, freetree.HOLE]",
        "freetree.parallel_tree_map(abs, [-1]) == [1]",
        "pickle.loads(pickle.dumps(freetree.tree_structure({'w': 0}))).unflatten([1]) == {'w': 1}",
        "freetree.TreeDef.from_json(freetree.tree_structure([0]).to_json()).num_leaves == 1",
        "freetree.StructureError.__module__ == freetree.PyTree.__module__ == 'freetree'",
        "__import__('freetree.testing').testing.hammer.__module__ == 'freetree.testing'",
        "__import__('freetree.compat.optree').compat.optree.tree_map.__module__ == 'freetree.compat.optree'",
        "pickle.loads(b'cfreetree._trees\\ntree_map\\n.') is freetree.tree_map",
        "pickle.loads(b'cfreetree._mappings\\nresolve_mappings\\n.') is freetree.resolve_mappings",
    ],
)
def test_nothing_relies_on_an_import_that_python_may_put_off(expression, monkeypatch):
    monkeypatch.setenv("PYTHON_LAZY_IMPORTS", "all")
    assert run_script(f"import freetree, pickle, sys; print(sys.get_lazy_imports(), {expression})") == "all True"
