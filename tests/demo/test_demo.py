import os
import subprocess
import sys
import zlib

import pytest

from freetree import demo


def rows_of(output):
    return {line.rsplit(None, 6)[0]: line.split()[-6:] for line in output.split("\n\n")[0].splitlines()}


def test_the_demo_prints_totals_for_each_top_level_package(tmp_path):
    files = {
        "pkg/a.py": b"x = 1\ny = 1\n",
        "pkg/sub/b.c": b"int b;\n",
        "loose.py": b"pass",
        "pkg/logo.png": b"?",
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(source)
    command = [sys.executable, "-m", "freetree.demo", tmp_path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    deflated = len(zlib.compress(files["pkg/a.py"])) + len(zlib.compress(files["pkg/sub/b.c"]))
    rows = rows_of(output)
    assert list(rows) == ["package", "pkg", "(top level)", "total"]
    assert rows["pkg"] == ["2", "3", "8", "6", "19", str(deflated)]
    assert rows["total"][:3] == ["3", "4", "9"]
    assert f"GIL: {'off' if 't' in sys.abiflags else 'on'}, results: equal" in output


def test_a_file_that_cannot_be_read_is_reported_and_the_run_goes_on(tmp_path, capsys):
    (tmp_path / "good.py").write_text("pass\n")
    (tmp_path / "dangling.py").symlink_to(tmp_path / "nowhere")
    (tmp_path / "latin.py").write_text("\n\n# café", encoding="latin-1")
    (tmp_path / "wide.py").write_text("pass", encoding="utf-16")
    (tmp_path / "declared.py").write_text("# coding: latin-1\n# café", encoding="latin-1")
    os.mkfifo(tmp_path / "pipe.py")
    assert demo.main([str(tmp_path)]) == 0
    output, errors = capsys.readouterr()
    assert rows_of(output)["total"][0] == "2"
    assert sorted(errors.splitlines()) == [
        f"cannot read {tmp_path / 'dangling.py'}: No such file or directory",
        f"cannot read {tmp_path / 'latin.py'}: Not text in UTF-8, or in an encoding that it declares",
        f"cannot read {tmp_path / 'pipe.py'}: Not a regular file",
        f"cannot read {tmp_path / 'wide.py'}: Not text in UTF-8, or in an encoding that it declares",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "# café\n\nx = 1\n".encode(),
        "# café\r\n\r\nx = 1\r\n".encode(),
        "# café\r\rx = 1\r".encode(),
        "# café\n\nx = 1\n".encode("utf-8-sig"),
    ],
)
def test_the_counts_do_not_depend_on_how_a_file_was_saved(tmp_path, capsys, saved):
    (tmp_path / "a.py").write_bytes(saved)
    demo.main([str(tmp_path)])
    assert rows_of(capsys.readouterr().out)["total"][:5] == ["1", "3", "5", "5", "15"]


def test_a_folders_name_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "\x1b[2J\n").mkdir()
    (tmp_path / "\x1b[2J\n" / "a.py").touch()
    demo.main([str(tmp_path)])
    assert r"'\x1b[2J\n'" in rows_of(capsys.readouterr().out)


@pytest.mark.parametrize(("name", "message"), [("missing", "is not a folder"), (".", "has no readable file")])
def test_a_folder_with_nothing_to_read_is_an_error(tmp_path, capsys, name, message):
    with pytest.raises(SystemExit, match="2"):
        demo.main([str(tmp_path / name)])
    assert message in capsys.readouterr().err


def test_results_that_differ_fail_the_run(tmp_path, capsys, monkeypatch):
    (tmp_path / "a.py").touch()
    monkeypatch.setattr(demo, "parallel_tree_map", lambda f, tree: {})
    assert demo.main([str(tmp_path)]) == 1
    assert "differ" in capsys.readouterr().err
