"""The lock that keeps a folder's writers apart. Windows has its own code for it, so nothing here assumes POSIX."""

import os
import subprocess
import sys
import threading
import time

import pytest

from freetree._checkpoints.locks import with_lock
from tests.checkpoints.files import files_of, save_step, step_in
from tests.support import race

HOLDER = """
import sys
from freetree._checkpoints.locks import with_lock
with_lock(sys.argv[1], lambda: (print("held", flush=True), sys.stdin.read()))
"""


def test_threads_take_turns_and_leave_no_file(tmp_path):
    count = [0]

    def add():
        before = count[0]
        time.sleep(0.001)
        count[0] = before + 1

    race(4, lambda _: [with_lock(str(tmp_path / "lock"), add) for _ in range(10)])
    assert (count, os.listdir(tmp_path)) == ([40], [])


@pytest.mark.parametrize("is_killed", [False, True])
def test_another_process_keeps_the_lock_until_it_is_done_or_killed(tmp_path, is_killed):
    path, entered = str(tmp_path / "lock"), threading.Event()
    waiter = threading.Thread(target=with_lock, args=(path, entered.set), daemon=True)
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline().strip() == b"held"
        waiter.start()
        assert not entered.wait(0.1)
        if is_killed:
            holder.kill()
    waiter.join(60)
    assert (entered.is_set(), os.listdir(tmp_path)) == (True, [])


def test_a_lock_file_that_a_power_cut_left_stops_no_writer(tmp_path):
    (tmp_path / ".model.lock").touch()
    save_step(tmp_path, 1, 2)
    assert (step_in(tmp_path), sorted(os.listdir(tmp_path))) == (1, files_of(2))
