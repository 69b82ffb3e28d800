"""Saving in shards. Whatever happens to a writer, the folder has the old checkpoint or the new one."""

import json
import os
import signal

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from freetree import tree_load, tree_save
from tests.checkpoints.files import INDEX, files_of, save_step, step_in
from tests.support import race, run_script


def test_the_layout_is_hugging_faces(tmp_path):
    tree = {name: np.ones(size, "u1") for name, size in zip("abcde", (4, 6, 11, 1, 9), strict=True)}
    tree |= {"tied": tree["a"], "step": 3}
    tree_save(tmp_path / "m", tree, metadata={"note": "x"}, max_shard_size=10)
    shards = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
    assert sorted(os.listdir(tmp_path / "m")) == [*shards, INDEX]
    assert [sorted(load_file(tmp_path / "m" / shard)) for shard in shards] == [["a", "b"], ["c"], ["d", "e"]]
    index = json.loads((tmp_path / "m" / INDEX).read_text())
    assert index["metadata"] == {"total_size": 31}
    assert index["weight_map"] == dict(zip("abcde", [shards[at] for at in (0, 0, 1, 2, 2)], strict=True))
    assert safe_open(tmp_path / "m" / shards[2], "numpy").metadata() == {"format": "pt", "note": "x"}
    assert repr(tree_load(tmp_path / "m")) == repr(tree_load(tmp_path / "m" / INDEX)) == repr(tree)
    assert list(tree_load(tmp_path / "m" / shards[1])) == ["c"]


def test_a_folder_gets_one_file_if_that_will_do(tmp_path):
    tree_save(tmp_path / "new", np.ones(2), max_shard_size=16)
    tree_save(f"{tmp_path}/slash/", np.ones(2))
    tree_save(tmp_path, np.ones(2))
    assert [path.parent.name for path in sorted(tmp_path.rglob("model.*"))] == [tmp_path.name, "new", "slash"]


@pytest.mark.parametrize(
    ("size", "error"), [("5GB", TypeError), (True, TypeError), (0, ValueError), (np.nan, ValueError)]
)
def test_a_bad_shard_size_is_refused(tmp_path, size, error):
    with pytest.raises(error, match="max_shard_size"):
        tree_save(tmp_path / "m", 0, max_shard_size=size)
    assert os.listdir(tmp_path) == []


def test_shards_do_not_take_the_place_of_a_file(tmp_path):
    tree_save(tmp_path / "m", "old")
    with pytest.raises(ValueError, match="it is a file, but shards need a folder"):
        tree_save(tmp_path / "m", "new", max_shard_size=1)
    assert tree_load(tmp_path / "m") == "old"


def test_another_writers_shards_go_and_other_files_stay(tmp_path):
    others = ["config.json", "adapter_model.safetensors"]
    for name in "part-1.safetensors", *others:
        save_file({name: np.ones(1)}, tmp_path / name)
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"a": "part-1.safetensors", "b": "config.json"}}))
    (tmp_path / INDEX).chmod(0o640)
    save_step(tmp_path, 1, 2)
    assert sorted(os.listdir(tmp_path)) == sorted(files_of(2) + others)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in files_of(2)} == {0o640}


def run_for_each_pair(tmp_path, attempts):
    """`attempts` defines `attempt(save, n)`, which upsets the nth step of `save` and says whether there was one."""
    script = f"""
        import itertools, os, shutil, signal, sys, warnings
        from tests.checkpoints.files import files_of, save_step, step_in
        from pathlib import Path

        os.fsync = lambda descriptor: None  # which only a power cut would show
        {attempts}
        root, outcomes = Path({str(tmp_path)!r}), set()
        path = root / "m"
        for old, new, write in cases:
            for n in itertools.count():
                shutil.rmtree(root)
                root.mkdir()
                if old is not None:
                    save_step(path, 1, old)
                upset = attempt(lambda: write(path, 2, new), n)
                found = step_in(path) if old is not None or path.is_file() or any(path.glob("model.*")) else None
                outcomes.add(found)
                assert found in ((2, 1 if old is not None else None) if upset else (2,)), (old, new, n)
                if not leaves_nothing:
                    save_step(path, 3, new)
                    assert step_in(path) == 3
                elif os.listdir(root) != ([] if found is None else ["m"]):
                    raise AssertionError((old, new, n, os.listdir(root)))
                if path.is_dir():
                    expected = files_of(old if found == 1 and leaves_nothing else new)
                    # A kill can leave a scratch folder that no later writer can tell from a live one's. It is empty.
                    files = [file.name for file in path.rglob("*") if file.is_file() and file.name != "owner"]
                    assert sorted(os.listdir(path) if leaves_nothing else files) == expected, (old, new, n, files)
                if not upset:
                    break
        print(sorted(outcomes, key=str))
    """
    assert run_script(script) == "[1, 2, None]"


PAIRS = [(None, 0), (0, 0), (None, 3), (1, 3), (2, 3), (3, 3), (4, 3), (3, 1), (1, 1)]


def test_a_kill_at_any_step_leaves_a_whole_checkpoint_and_the_next_save_tidies(tmp_path):
    attempts = f"""
        cases, leaves_nothing = [(*pair, save_step) for pair in {PAIRS}], False
        def attempt(save, n):
            if not (writer := os.fork()):
                steps = itertools.count()
                changes = "os.mkdir", "os.rename", "os.remove", "os.rmdir", "fcntl.flock"
                sys.addaudithook(lambda event, _: event in changes and next(steps) == n and signal.raise_signal(9))
                save()
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1])
            assert status in (0, -9)
            return status == -9
    """
    run_for_each_pair(tmp_path, attempts)


def test_ctrl_c_at_any_moment_leaves_a_whole_checkpoint_and_nothing_else(tmp_path):
    attempts = """
        warnings.simplefilter("ignore", ResourceWarning)
        cases, leaves_nothing = [(*pair, save_step) for pair in [(0, 0), (None, 2), (2, 2), (2, 1)]], True
        def attempt(save, n):
            moments = itertools.count()
            def interrupt(frame, event, _):  # where Python runs signal handlers
                ours = frame.f_code.co_filename.endswith(("destination.py", "disk.py", "locks.py"))
                if ours and event in ("call", "c_return") and next(moments) == n:
                    raise KeyboardInterrupt
            try:
                sys.setprofile(interrupt)
                save()
            except KeyboardInterrupt:
                pass
            sys.setprofile(None)
            return next(moments) > n
    """
    run_for_each_pair(tmp_path, attempts)


def test_a_call_that_the_system_refuses_at_any_step_leaves_a_whole_checkpoint(tmp_path):
    attempts = f"""
        cases, leaves_nothing, countdown = [(*pair, save_step) for pair in {PAIRS}], True, [-1]
        def fill_disk(event, arguments):
            if event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & os.O_CREAT):
                countdown[0] -= 1
                if countdown[0] == -1:
                    raise OSError(28, "No space left on device")
        sys.addaudithook(fill_disk)
        def attempt(save, n):
            countdown[0] = n
            try:
                save()
            except OSError as error:
                return error.errno == 28
            countdown[0] = -1
    """
    run_for_each_pair(tmp_path, attempts)


def test_writers_and_readers_at_once_see_only_whole_checkpoints(tmp_path):
    def work(index):
        for step in range(index * 100, index * 100 + 8):
            save_step(tmp_path, step, 1 + step % 3)
            step_in(tmp_path, lazy=step % 2 == 0)

    race(4, work)
    assert sorted(os.listdir(tmp_path)) == files_of(1 + step_in(tmp_path) % 3)


def test_two_processes_that_write_at_once_leave_one_of_their_checkpoints(tmp_path):
    script = f"""
        import os
        from tests.checkpoints.files import save_step, step_in

        os.fsync = lambda descriptor: None
        child = os.fork()
        for step in range(bool(child), 80, 2):
            save_step({str(tmp_path)!r}, step, 3)
            step_in({str(tmp_path)!r})
        print(os.waitpid(child, 0)[1]) if child else os._exit(0)
    """
    assert run_script(script) == "0"
    assert (step_in(tmp_path) >= 78, sorted(os.listdir(tmp_path))) == (True, files_of(3))


def test_a_signal_handler_that_saves_in_the_middle_of_a_commit_does_not_wait_for_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "rename", lambda *_: signal.raise_signal(signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, lambda *_: save_step(tmp_path, 2, 2))
    try:
        with pytest.raises(RuntimeError, match="this thread is already saving there"):
            save_step(tmp_path, 1, 2)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert os.listdir(tmp_path) == []
