"""Whatever happens to a writer, the path has the old file or a whole new one."""

import os
import stat
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors

from freetree import tree_load, tree_save
from freetree._checkpoints import disk
from tests.checkpoints.files import refusal
from tests.support import race, run_script


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def test_a_writer_that_is_killed_leaves_a_whole_file(path):
    script = f"""
        import glob, itertools, os, signal, time
        import numpy as np
        from freetree import tree_load, tree_save

        def save(step):
            tree_save({str(path)!r}, {{"step": step, "w": [np.full(2**17, step) for _ in range(4)]}})

        def drafts():
            return len(glob.glob({str(path.parent)!r} + "/.*.partial/*", include_hidden=True))

        save(0)
        for attempt in itertools.count():
            if (before := drafts()) >= 8:  # each is the remains of a kill in the middle of a write
                break
            if not (writer := os.fork()):
                try:
                    for step in itertools.count(1):
                        save(step)
                finally:
                    os._exit(1)
            while drafts() == before:
                assert os.waitpid(writer, os.WNOHANG) == (0, 0)
            time.sleep(attempt % 8 / 2000)
            os.kill(writer, signal.SIGKILL)
            os.waitpid(writer, 0)
            tree = tree_load({str(path)!r})
            assert len(tree["w"]) == 4 and all((w == tree["step"]).all() for w in tree["w"])
        print("whole")
    """
    assert run_script(script) == "whole"


def test_running_out_of_space_raises_os_error_and_leaves_only_the_old_file(path):
    tree_save(path, "old")
    script = f"""
        import errno, resource
        import numpy as np
        from freetree import tree_save
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        try:
            tree_save({str(path)!r}, np.ones(2**18))
        except OSError as error:
            print(errno.errorcode[error.errno], error.filename)
    """
    assert run_script(script) == f"EFBIG {path}"
    assert (tree_load(path), os.listdir(path.parent)) == ("old", [path.name])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")], ids=repr)
def test_a_failure_to_reach_the_disk_leaves_only_the_old_file(path, monkeypatch, error):
    def fail(descriptor):
        raise error

    tree_save(path, "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        tree_save(path, "new")
    assert (tree_load(path), os.listdir(path.parent)) == ("old", [path.name])


def test_writers_and_readers_at_once_see_only_whole_files(path):
    def work(index):
        for step in range(index * 100, index * 100 + 10):
            tree_save(path, {"step": step, "w": np.full(step + 1, step)})
            tree = tree_load(path, lazy=step % 2 == 0)
            assert tree["w"].tolist() == [tree["step"]] * (tree["step"] + 1)

    race(4, work)
    assert os.listdir(path.parent) == [path.name]


def test_a_file_that_is_replaced_as_it_is_opened_is_not_mixed_with_the_next(path, monkeypatch):
    tree_save(path, {"old": np.zeros(100)})
    real = safetensors.safe_open

    def replace_then_open(*args, **options):
        monkeypatch.undo()
        tree_save(path, {"new": np.ones(2)})
        return real(*args, **options)

    monkeypatch.setattr(safetensors, "safe_open", replace_then_open)
    assert tree_load(path)["new"].tolist() == [1, 1]


def test_a_file_that_never_stays_in_place_is_given_up_on(path, monkeypatch):
    tree_save(path, 0)
    monkeypatch.setattr(os.path, "samestat", lambda *_: False)
    assert "replaced each time" in refusal(path)


@pytest.fixture
def as_on_windows(monkeypatch):
    """Takes away what Windows lacks. Gives the number of times that the path is still to be found in use."""
    busy = [0]

    def open_no_folder(name, flags):
        if os.path.isdir(name):
            raise PermissionError(13, "Permission denied")
        return os.open(name, flags)

    def replace_if_free(*names):
        if busy[0]:
            busy[0] -= 1
            raise PermissionError(13, "Access is denied")
        os.replace(*names)

    system = SimpleNamespace(**vars(os))
    system.open, system.replace = open_no_folder, replace_if_free
    system.fsync = lambda descriptor: os.write(descriptor, b"")  # which fails unless it is open for writing
    del system.preadv, system.O_NONBLOCK
    monkeypatch.setattr(disk, "os", system)
    monkeypatch.setattr(disk, "_WINDOWS", True)
    monkeypatch.setattr(disk, "_PAUSES", [0] * 3)
    return busy


def test_on_windows_a_writer_waits_for_a_reader_but_not_for_ever(path, as_on_windows):
    big = np.arange(3 * 2**20)
    as_on_windows[0] = 3
    tree_save(path, big)
    as_on_windows[0] = 4
    with pytest.raises(PermissionError, match=r"lazy=True maps it.*run\.safetensors"):
        tree_save(path, "new")
    assert np.array_equal(tree_load(path), big)
    assert os.listdir(path.parent) == [path.name]


def test_a_new_file_has_the_usual_mode_and_a_replaced_one_keeps_its_own(path):
    (usual := path.with_name("usual")).touch()
    tree_save(path, 0)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    tree_save(path, 1)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_link_is_replaced_and_its_target_is_not(path):
    tree_save(blob := path.with_name("blob"), "old")
    path.symlink_to(blob)
    tree_save(path, "new")
    assert (tree_load(blob), tree_load(path)) == ("old", "new")


def test_a_place_where_no_file_can_go_is_named(path):
    with pytest.raises(FileNotFoundError) as caught:
        tree_save(path / "inner", 0)
    assert caught.value.filename == str(path / "inner")
    os.mkfifo(path)
    with pytest.raises(ValueError, match="not a regular file"):
        tree_save(path, 0)


def test_any_name_that_the_system_takes_will_do(tmp_path):
    for name in "é" * 125, "\U0001f333" * 63, os.fsdecode(b"\xff"):
        tree_save(os.fsencode(tmp_path / name), 1)
        assert tree_load(tmp_path / name) == 1
