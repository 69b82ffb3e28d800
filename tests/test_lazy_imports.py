"""Nothing relies on an import's side effect, so all works where Python puts off every import.

Each case is the first use of freetree in its process, since any earlier one might have done an import for it.
"""

import os
import sys

import pytest

from stress.operations import OPERATIONS
from tests.support import ROOT, run_script

pytestmark = [
    pytest.mark.python315,
    pytest.mark.skipif(sys.version_info < (3, 15) or not hasattr(os, "fork"), reason="needs lazy imports, and forks"),
]


@pytest.fixture(autouse=True)
def lazy(monkeypatch):
    monkeypatch.setenv("PYTHON_LAZY_IMPORTS", "all")


def check_each(setup, cases, action):
    """`action` must neither print nor raise for any `case`, each in a fork of one process that has run `setup`."""
    assert cases
    printed = run_script(f"""
        import os, sys, traceback
        sys.path.insert(0, {str(ROOT)!r})
        assert sys.get_lazy_imports() == "all"
        sys.set_lazy_imports_filter(lambda importer, *_: not importer.startswith("hypothesis"))  # which cannot bear it
        {setup}
        for case in {cases!r}:
            if not os.fork():
                try:
                    {action}
                except BaseException:
                    print(case, traceback.format_exc())
                sys.stdout.flush()
                os._exit(0)
            if status := os.wait()[1]:
                print(case, "ended with", status)
    """, timeout=280)  # fmt: skip
    assert not printed, printed


@pytest.mark.parametrize(
    "statement",
    [
        "assert freetree.tree_map(abs, [-1]) == [1]",
        "assert pickle.loads(pickle.dumps(freetree.tree_structure([0]))).unflatten([1]) == [1]",
        "assert freetree.tree_merge([freetree.HOLE], [1]) == [1]",
        "assert repr(freetree.tree_structure([0])) == 'TreeDef([*])'",
        "freetree.HOLE; last = type('Last', (), {'__del__': lambda _: print(freetree.tree_to_flat([1]))})()",
    ],
)
def test_a_programs_first_call_works(statement):
    assert run_script(f"import freetree, pickle; {statement}") == ("{'0': 1}" if "__del__" in statement else "")


def test_a_class_that_another_library_exports_lazily_is_known():
    assert run_script("""
        import freetree, msgspec
        freetree.default_registry.add_resolver(freetree.resolve_models)
        Span = msgspec.defstruct("Span", ["start", ("stop", object, msgspec.UNSET)])
        print(freetree.tree_leaves(Span(1)))
    """) == "[1]"  # fmt: skip


def test_every_operation_works():
    setup = "import stress.operations as operations; operations.OPERATIONS"
    check_each(setup, [*OPERATIONS], "operations.OPERATIONS[case](operations.sample())")


def test_every_stored_pickle_opens():
    # The others need JAX or torch.
    found = [path for path in ROOT.glob("tests/stored/**/*.pickle") if "protocol0" not in path.name]
    paths = [path for path in found if not path.name.startswith(("bridged-", "unravel"))]
    setup = "import pathlib, pickle, numpy; numpy.ndarray"
    action = "import tests.stored.sample as a, tests.stored.results as b; a.__name__, b.__name__; "
    check_each(setup, [*map(str, paths)], action + "pickle.loads(pathlib.Path(case).read_bytes())")


def test_the_examples_in_the_docs_run():
    pages = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if page.name != "bridge.md"]
    setup = "import numpy, pathlib, tests.support as support; numpy.random, support.run_page"
    check_each(setup, [*map(str, pages)], "support.run_page(pathlib.Path(case))")


def test_the_examples_in_every_module_run():
    root = ROOT / "src"
    paths = [
        path for path in root.rglob("*.py") if ">>> " in path.read_text("utf-8") and path.stem not in ("jax", "torch")
    ]
    names = [".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__") for path in paths]
    setup = "import tests.support as support; support.run_docstrings"
    check_each(setup, names, "support.run_docstrings(case)")
