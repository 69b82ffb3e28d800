"""A debugger or coverage that is already running sees what it would have, and races are still found."""

import bdb
import sys
import threading

import pytest

from freetree.testing import hammer
from tests.support import run_script

RACY = """
def count(total):
    total[0] += 1
    if total[0] < 0:
        print("never")
    return sum(n for n in total)

def check(total):
    assert total == [3]
"""


@pytest.mark.parametrize("core", ["ctrace", "pytrace", *["sysmon"] * (sys.version_info >= (3, 12))])
def test_coverage_sees_the_lines_that_only_steered_threads_run(core, tmp_path):
    (tmp_path / "racy.py").write_text(RACY)
    script = f"""
        import os, sys, warnings
        os.environ["COVERAGE_CORE"] = {core!r}
        sys.path.insert(0, {str(tmp_path)!r})
        import coverage
        from freetree.testing import hammer

        warnings.simplefilter("error")
        measure = coverage.Coverage(data_file=None, config_file=False, source=["racy"])
        measure.start()
        import racy
        try:
            hammer(racy.count, threads=3, setup=lambda: [0], check=racy.check, seconds=120, seed=1)
        except ExceptionGroup as group:
            print("racy.py:3, in count" in group.__notes__[0])
        measure.stop()
        print(measure.analysis(racy)[2])
    """
    assert run_script(script).split() == ["True", "[5]"]


def test_a_debugger_stops_at_its_breakpoint_in_each_thread(tmp_path):
    (path := tmp_path / "racy.py").write_text(RACY)
    exec(compile(RACY, str(path), "exec"), racy := {})
    stops = []

    class Debugger(bdb.Bdb):
        def user_line(self, frame):
            stops.append((threading.current_thread().name, frame.f_lineno))

    def attach(frame, event, argument):
        debugger = Debugger()
        debugger.set_break(str(path), 4)
        debugger.reset()
        debugger.botframe = frame
        debugger.set_continue()
        sys.settrace(debugger.trace_dispatch)

    previous = threading.gettrace()
    threading.settrace(attach)
    try:
        with pytest.raises(ExceptionGroup, match="check failed") as caught:
            hammer(racy["count"], threads=3, setup=lambda: [0], check=racy["check"], seconds=120, seed=1)
    finally:
        threading.settrace(previous)
        bdb.Breakpoint.clearBreakpoints()
    assert set(stops) == {(f"hammer-{n}", 4) for n in range(3)}
    assert f"within {len(stops)} calls" in str(caught.value)


def test_an_import_is_one_step(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("for n in range(300_000): abs(n)")
    monkeypatch.syspath_prepend(tmp_path)

    def fn(items):
        import slow_to_import  # noqa: F401

        if items:
            items.pop()

    try:
        with pytest.raises(ExceptionGroup, match="within 4 calls"):
            hammer(fn, threads=4, setup=lambda: [1], seconds=120, seed=1)
    finally:
        del sys.modules["slow_to_import"]


@pytest.mark.parametrize("body", ["sys.settrace(None)", "overflow()", "next(numbers)"])
def test_code_that_ends_the_tracing_or_outlives_it_does_not_crash(body):
    script = f"""
        import contextlib, itertools, sys, threading
        from freetree.testing import hammer

        def deeper():
            deeper()

        def overflow():
            with contextlib.suppress(RecursionError):
                deeper()

        def fn(_):
            with lock:
                {body}
            return [n for n in range(5)]

        lock, numbers = threading.Lock(), (n for n in itertools.count())
        print(hammer(fn, threads=3, seconds=0.1, setup=lambda: next(numbers), seed=1) >= 3)
    """
    assert run_script(script) == "True"
