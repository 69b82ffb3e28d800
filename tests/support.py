"""Helpers that tests share."""

import ast
import doctest
import importlib
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
DOCTEST_OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def same(x):
    return x


def examples(usual):
    """How many random cases a test draws. `FREETREE_FUZZ=10` in the environment makes it ten times as many."""
    return round(usual * float(os.environ.get("FREETREE_FUZZ", "1")))


def run_script(source, timeout=120):
    """Run code that might crash or hang in an interpreter of its own, and return what it printed."""
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_page(page):
    """Run the `>>>` examples of a Markdown file."""
    # A code fence would otherwise count as the last line of an example's output.
    text = page.read_text(encoding="utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, page.name, str(page), 0)
    return doctest.DocTestRunner(optionflags=DOCTEST_OPTIONS).run(test)


def docstrings(path):
    """Read from the source: doctest's finder passes over whatever gives another module, a public one, as its own."""
    kinds = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, kinds) and ">>> " in (text := ast.get_docstring(node) or ""):
            yield getattr(node, "name", path.name), node.body[0].lineno - 1, text


def run_docstrings(name):
    """Run the examples in a module's docstrings, and return the names of those that failed."""
    module = importlib.import_module(name)
    path = Path(module.__file__)
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner(optionflags=DOCTEST_OPTIONS)
    found = docstrings(path) if path.suffix == ".py" else ()
    tests = [parser.get_doctest(text, vars(module), owner, str(path), line) for owner, line, text in found]
    return [test.name for test in tests if runner.run(test).failed]


def race(count, function):
    """Start `function(index)` on `count` threads at once, and return the results."""
    barrier = threading.Barrier(count)

    def run(index):
        barrier.wait()
        return function(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
