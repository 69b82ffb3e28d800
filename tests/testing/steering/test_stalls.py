"""Deadlocks. Each runs in a process of its own, since its threads stay for good."""

import subprocess
import sys
import textwrap
import threading
import time

import pytest

from freetree.testing import hammer
from freetree.testing._steering import stalls
from tests.support import run_script

START = """
    import os, queue, signal, threading, time
    from freetree import Registry
    from freetree.testing import check_node, hammer
    from freetree.testing._steering import stalls

    a, b = threading.Lock(), threading.RLock()

    def forwards():
        with a:
            with b:
                pass

    def backwards():
        b.acquire()
        a.acquire()
        a.release()
        b.release()

    def both():
        forwards()
        backwards()

    def report(fn, **options):
        try:
            hammer(fn, **{"threads": 2, "seconds": 100, "seed": 1, **options})
        except ExceptionGroup as group:
            print(group, *map(repr, group.exceptions[:-1]), group.exceptions[-1], *group.__notes__, sep="\\n")
"""


def run(script):
    return run_script(textwrap.dedent(START) + textwrap.dedent(script))


def test_a_deadlock_is_reported_with_each_threads_stack():
    report = run("report(both)")
    assert report.startswith("2 of 2 threads are in a deadlock")
    stacks, _, hand_overs = report.partition("The last hand-overs")
    assert "deadlock: no thread is left to wake those that wait." in stacks
    for part in "hammer-0:", "hammer-1:", "line 11, in forwards", "line 16, in backwards", "in both":
        assert part in stacks
    assert "freetree" not in stacks
    assert "waited at <string>:16, in backwards" in hand_overs


def test_the_error_of_a_thread_that_kept_its_lock_is_reported_too():
    report = run("report(lambda: a.acquire() and 1 / 0)")
    assert "1 of 2 threads are in a deadlock" in report
    assert "ZeroDivisionError" in report


def test_a_deadlock_at_full_speed_is_reported():
    assert "running at full speed" in run("report(lambda: a.acquire(), threads=1)")


def test_check_node_reports_a_deadlock():
    script = """
        class Box:
            pass

        registry = Registry()
        registry.register(Box, lambda _: (forwards() or [], None), lambda *_: backwards() or Box())
        try:
            for seed in range(20):
                check_node(Box(), registry, seed=seed)
        except AssertionError as error:
            print(error)
    """
    report = run(script)
    assert report.startswith('Box breaks the law "many threads": flattening and rebuilding at once never ended')
    assert "in backwards" in report


@pytest.mark.parametrize(
    "call",
    ["threading.Timer(99, int).start() or report(both)", "report(a.acquire)", "report(lambda: time.sleep(99))"],
    ids=["beside another thread", "with no Python frame", "in an unknown wait"],
)
def test_what_might_still_end_is_given_longer(call):
    report = run(f"stalls.LONG_SECONDS = 0.6; {call}; print(flush=True); os._exit(0)")
    assert "deadlock: no thread has moved for 0.6 seconds." in report


def test_a_long_wait_for_another_thread_or_a_timeout_is_no_deadlock(monkeypatch):
    monkeypatch.setattr(stalls, "SURE_SECONDS", 0.02)
    lock, event = threading.Lock(), threading.Event()

    def take():
        with lock:
            pass

    lock.acquire()
    for fn, wake in (take, lock.release), (lambda: event.wait(), event.set):
        (timer := threading.Timer(0.25, wake)).start()
        assert hammer(fn, threads=2, seconds=0) == 2
        timer.join()
    for fn in lambda: time.sleep(0.2), lambda: threading.Event().wait(0.2):
        assert hammer(fn, threads=2, seconds=0) == 2


def test_a_thread_at_a_debuggers_prompt_is_no_deadlock():
    script = """
        import pdb

        class Slow:
            def readline(self):
                time.sleep(0.5)
                return "continue"

        def fn():
            with a:
                if not stopped:
                    stopped.append(None)
                    pdb.Pdb(stdin=Slow(), stdout=open(os.devnull, "w"), nosigint=True, readrc=False).set_trace()
                    pass

        stopped, stalls.LONG_SECONDS = [], 0.1
        print(hammer(fn, threads=2, seconds=0))
    """
    assert run(script) == "2"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no setitimer")
def test_ctrl_c_ends_a_run_whose_calls_never_end():
    script = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            report(lambda: time.sleep(999))
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run(script) == "stopped"


def test_the_threads_of_xdist_and_of_a_timeout_do_not_delay_the_report(tmp_path):
    test = textwrap.dedent(START) + "def test():\n    hammer(both, threads=2, seconds=100, seed=1)"
    (tmp_path / "test_it.py").write_text(test)
    options = "-p", "xdist.plugin", "-p", "pytest_timeout", "-n1", "--timeout=200", "--timeout-method=thread"
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert "deadlock: no thread is left to wake those that wait." in done.stdout, done.stdout + done.stderr
    assert "    with b:" in done.stdout
