"""Whatever is imported on demand can be used for the first time while the interpreter exits."""

import os

import pytest

from stress.operations import OPERATIONS
from tests.support import ROOT, run_script


@pytest.mark.parametrize("when", ["atexit.register(use)", "last = Last()"])
def test_a_name_can_be_looked_up_for_the_first_time(when):
    assert run_script(f"""
        import atexit, dataclasses
        import freetree as ft
        @dataclasses.dataclass
        class Point:
            x: int
        def use():
            ft.register_dataclass(Point)
            print(ft.tree_to_flat(Point(1)), ft.parallel_tree_map(abs, [-1, Point(-2)], workers=2))
            print(ft.tree_partition(bool, [0])[0][0] is ft.HOLE)
        class Last:
            def __del__(self):
                use()
        {when}
    """) == "{'x': 1} [1, Point(x=2)]\nTrue"  # fmt: skip


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, to exit many times quickly")
def test_every_operation_works_in_a_finalizer_even_if_its_name_was_looked_up_before():
    # By then pickle finds nobody's classes, and Python starts no thread.
    names = [name for name in OPERATIONS if name not in ("TreeDef, pickle", "TreeExecutor.as_completed")]
    assert run_script(f"""
        import os, sys
        sys.path.insert(0, {str(ROOT)!r})
        import freetree
        from stress.operations import OPERATIONS, sample
        found = [getattr(freetree, name) for name in freetree.__all__]
        class Last:
            def __del__(self):
                assert sys.meta_path is None
                try:
                    OPERATIONS[name](sample())
                except Exception as error:
                    print(repr(error))
                print(name, flush=True)
        for name in {names}:
            if not os.fork():
                last = Last()
                break
            os.wait()
    """).splitlines() == names  # fmt: skip


def test_an_exit_that_does_not_call_freetree_is_left_alone():
    assert run_script("""
        import sys, freetree
        class Last:
            def __del__(self):
                print(sys.meta_path, len(sys.modules))
        last = Last()
    """) == "None 0"  # fmt: skip
