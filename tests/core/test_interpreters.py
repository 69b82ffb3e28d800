"""Where freetree may be loaded, and what else may be running there."""

import sys

import pytest

from tests.support import run_script

pytestmark = pytest.mark.native


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs _interpreters")
@pytest.mark.parametrize("config", ["legacy", "isolated"])
@pytest.mark.parametrize("before", ["", "import freetree"])
def test_a_subinterpreter_is_refused_and_does_the_main_one_no_harm(config, before):
    assert run_script(f"""
        import _interpreters
        {before}
        interpreter = _interpreters.create({config!r})
        failure = _interpreters.exec(interpreter, "import freetree")
        _interpreters.destroy(interpreter)
        import freetree
        print(failure.type.__name__, "subinterpreters" in failure.msg, freetree.tree_structure([0]))
    """) == "ImportError True TreeDef([*])"  # fmt: skip
