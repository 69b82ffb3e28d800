"""Every example in a docstring, the README or docs/ runs."""

import ast
import doctest
import pkgutil
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import freetree
from tests.support import DOCTEST_OPTIONS, ROOT, docstrings, run_docstrings, run_page

# tests/peers runs the examples of the two modules that import JAX or torch.
MODULES = [
    module.name
    for module in pkgutil.walk_packages(freetree.__path__, "freetree.")
    if not module.name.endswith(
        (".integrations.jax", ".integrations.torch", ".tensor_views", ".torch_library", ".torch_spelling")
    )
]
# The examples on the bridge's page need JAX and torch, so tests/peers runs them.
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name != "bridge.md"]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_run(name):
    assert run_docstrings(name) == []


def test_the_examples_of_public_functions_classes_and_methods_are_found():
    found = {owner for path in Path(freetree.__file__).parent.rglob("*.py") for owner, _, _ in docstrings(path)}
    assert {"tree_map", "StructureError", "imap", "hammer", "Partial"} <= found


def test_the_examples_of_constants_aliases_and_c_types_run():
    """Their docstrings are only in the source and the stubs, where editors and the reference read them."""
    texts = []
    for path in Path(freetree.__file__).parent.rglob("*.py*"):
        if path.suffix in (".py", ".pyi"):
            module = ast.parse(path.read_text("utf-8"))
            statements = ast.walk(module) if path.suffix == ".pyi" else module.body[1:]
            texts += [getattr(one.value, "value", "") for one in statements if isinstance(one, ast.Expr)]
    examples = [text for text in texts if ">>> " in str(text)]
    assert len(examples) >= 12
    runner = doctest.DocTestRunner(optionflags=DOCTEST_OPTIONS)
    for text in examples:
        names = {name: getattr(freetree, name) for name in freetree.__all__}
        assert runner.run(doctest.DocTestParser().get_doctest(text, names, "docstring", None, 0)).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run(page):
    assert run_page(page).failed == 0


def test_the_readmes_example_mixes_two_checkpoints_and_is_fused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ("base/", 0), ("tuned/", 10):
        freetree.tree_save(name, {"w": np.full((300, 300), value, ml_dtypes.bfloat16)}, max_shard_size=1000)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1], names := {})
    mixed = freetree.tree_load("mixed.safetensors")
    assert freetree.tree_diff(mixed, {"w": np.ones((300, 300), ml_dtypes.bfloat16)}) == []
    assert [record.way for record in freetree.explain_map(names["interpolate"], mixed, mixed)] == ["fused"]
