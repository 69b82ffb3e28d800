import math
import os
import re
import subprocess
import sys
import zlib
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from freetree import demo, explain_map, parallel_tree_map, tree_leaves
from freetree.demo import _checkpoint, _command, _words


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
    monkeypatch.setattr(_words, "parallel_tree_map", lambda f, tree: {})
    assert demo.main([str(tmp_path)]) == 1
    assert "differ" in capsys.readouterr().err


TABLE = r" +tree_map +parallel_tree_map\n" + "".join(
    rf"{re.escape(work)} +[\d.]+ s +[\d.]+ s, +[\d.]+x  the same bits\n"
    for work in ["0.9 * a + 0.1 * b", "quantise to int8", "sum of squares"]
)


@pytest.fixture
def small_defaults(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("pass")
    monkeypatch.setattr(_command.sysconfig, "get_path", lambda name: tmp_path)
    monkeypatch.setattr(_checkpoint, "distilgpt2_shapes", partial(_checkpoint.distilgpt2_shapes, 8, 30_000))


def test_with_no_path_both_parts_run_and_the_weights_are_said_to_be_generated(small_defaults, capsys):
    assert demo.main([]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Generated weights of distilgpt2's shapes: 76 arrays, 1 MB, ")
    assert rows_of(re.split(TABLE + "\n", output)[1])["total"][0] == "1"


def test_the_generated_model_has_as_many_parameters_as_distilgpt2():
    shapes = tree_leaves(_checkpoint.distilgpt2_shapes(), is_leaf=lambda node: type(node) is tuple)
    assert sum(map(math.prod, shapes)) == 81_912_576


def test_without_numpy_the_checkpoint_is_left_out_and_that_is_said(small_defaults, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert demo.main([]) == 0
    assert "left out, since it needs NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("given", ["model.safetensors", "."])
def test_a_checkpoint_is_used_without_what_are_not_weights(tmp_path, capsys, given):
    weights = {
        "embed": np.random.default_rng(0).normal(size=(3000, 500)).astype(ml_dtypes.bfloat16),
        "zeros": np.zeros((500, 500), np.float32),
    }
    others = {"ids": np.arange(4), "mask": np.full(2, -np.inf), "empty": np.ones((2, 0)), "scale": np.array(2.0)}
    save_file(weights | others, tmp_path / "model.safetensors")
    (tmp_path / "README.md").write_text("A model's folder has source files too.")
    assert demo.main([str(path := tmp_path / given)]) == 0
    assert re.match(re.escape(f"{path}: 2 arrays, 4 MB, 75% in the largest\n\n") + TABLE, capsys.readouterr().out)


@pytest.mark.parametrize(("tensors", "message"), [(None, "cannot load"), ({"ids": np.arange(4)}, "has no array of")])
def test_a_file_with_no_weights_is_an_error(tmp_path, capsys, tensors, message):
    path = tmp_path / "model.safetensors"
    save_file(tensors, path) if tensors else path.write_text("a page that says not found")
    with pytest.raises(SystemExit, match="2"):
        demo.main([str(path)])
    assert message in capsys.readouterr().err


def test_a_single_bit_that_differs_fails_the_run(tmp_path, capsys, monkeypatch):
    save_file({"w": np.zeros((2, 2), np.float32)}, path := tmp_path / "model.safetensors")
    monkeypatch.setattr(_checkpoint, "parallel_tree_map", lambda f, *trees: {"w": -parallel_tree_map(f, *trees)["w"]})
    assert demo.main([str(path)]) == 1
    assert "differ" in capsys.readouterr().err


def test_the_formulas_are_fused():
    tree = [np.ones((8, 8), dtype) for dtype in (np.float32, np.float16, ml_dtypes.bfloat16)]
    for arguments in (
        (_checkpoint._interpolate, tree, tree),
        (_checkpoint._quantize, tree),
        (_checkpoint._sum_of_squares, tree),
    ):
        assert [record.way for record in explain_map(*arguments)] == ["fused"] * 3
