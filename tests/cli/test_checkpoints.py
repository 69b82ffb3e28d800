"""`freetree show`, `diff` and `map`."""

import os
import pty
import subprocess
import sys
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from freetree import PyTree, field, tree_diff, tree_load, tree_save, tree_summary
from freetree._cli import main
from tests.checkpoints.files import contents_of, entry, join, model

W = np.arange(6, dtype="f4").reshape(2, 3)


class State(PyTree):
    w: np.ndarray
    step: int = field(pytree_node=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(words), *capsys.readouterr())


def test_show_prints_the_summary_of_the_saved_tree(run):
    tree_save("m", tree := model(0), max_shard_size=10**6)
    assert run("show", "m") == (0, f"{tree_summary(tree)}\n", "")


def test_show_needs_no_class_or_dtype_and_sorts_layers_by_number(run, tmp_path):
    tree_save("m", namedtuple("Nowhere", "w act")(W, abs))
    assert [line.split()[:2] for line in run("show", "m")[1].splitlines()[2:]] == [
        ["['act']", "Unloaded"],
        ["['w']", "float32"],
    ]
    header = {"h.10.w": entry([4], 0, 3, "F6_E2M3"), "h.2.w": entry([1], 3, 7), "other": entry([1], 7, 11)}
    (tmp_path / "m").write_bytes(join(header, bytes(11)))
    lines = run("show", "m", "--where", "h.**")[1].splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["['h']", "['2']", "['w']", "['10']", "['w']"]
    assert lines[-1].split()[1:] == ["F6_E2M3", "(4,)", "4", "3", "B"]


def test_diff_reports_by_flat_name(run):
    tree_save("a", {"w": W, "shape": W, "dtype": W, "kind": W, "gone": 1, "lr": 0.1, "nan": W * np.nan})
    other = {
        "w": W + np.array([0, 0, 0.5]),
        "shape": W.T,
        "dtype": W.astype("f2"),
        "kind": "x",
        "lr": 0.2,
        "nan": -W * np.nan,
    }
    tree_save("b", other | {"w": other["w"].astype("f4"), "new": [W[0]]}, max_shard_size=1)
    assert run("diff", "a", "a") == (0, "", "")
    status, printed, _ = run("diff", "a", "b")
    assert (status, printed.splitlines()) == (
        1,
        [
            "dtype: dtype float32 != float16",
            "gone: only in the first: 1",
            "kind: float32[2, 3] != 'x'",
            "lr: 0.1 != 0.2",
            "new.0: only in the second: float32[3]",
            "shape: shape (2, 3) != (3, 2)",
            "w: float32[2, 3] differs in 2 of 6 elements; largest absolute error 0.5 at [0, 2], relative 0.2 at [0, 2]",
        ],
    )


@pytest.mark.parametrize("tolerance", [{}, {"atol": 0.5}, {"rtol": 0.3}])
def test_diff_agrees_with_tree_diff_across_blocks(run, monkeypatch, tolerance):
    monkeypatch.setattr("freetree._cli.diff._BLOCK", 64)
    monkeypatch.setattr("freetree._cli.diff._TASK", 256)
    a, b = np.random.default_rng(0).standard_normal((2, 30, 21)).astype(ml_dtypes.bfloat16)
    b[:9] = a[:9]
    tree_save("a", a)
    tree_save("b", b)
    options = [f"--{name}={value}" for name, value in tolerance.items()]
    assert run("diff", "a", "b", *options) == (1, f"{tree_diff(a, b, **tolerance)}\n", "")
    assert run("diff", "a", "b", "--atol", "100")[0] == 0


def test_diff_sees_static_data(run):
    tree_save("a", State(W, 1))
    tree_save("b", State(W, 2))
    assert run("diff", "a", "b")[1].endswith("State.step: static data 1 != 2\n")


def test_map_computes_the_floats_and_copies_the_rest_with_the_metadata(run):
    save_file({"h.w": W, "ids": np.arange(2)}, "a", {"format": "flax", "note": "x"})
    save_file({"h.w": W + 10, "ids": np.arange(2) + 5}, "b")
    assert run("map", "(0.9 * a + 0.1 * b).astype(bfloat16)", "a", "b", "-o", "out") == (0, "", "")
    assert tree_diff(tree_load("out"), {"h": {"w": (W + 1).astype(ml_dtypes.bfloat16)}, "ids": np.arange(2)}) == []
    assert safe_open("out", "numpy").metadata().items() >= {("format", "flax"), ("note", "x")}
    assert run("map", "np.maximum(a, b)", "a", "b", "-o", "a", "--where", "ids")[0] == 0
    assert tree_diff(load_file("a"), {"h.w": W, "ids": np.arange(2) + 5}) == []


def test_map_keeps_the_structure_and_the_ties_of_a_saved_tree(run, tmp_path):
    tree_save("a", [State(W.T, 3), model(0)])
    assert run("map", "a.copy()", "a", "-o", "out")[0] == 0
    assert contents_of(tmp_path / "out") == contents_of(tmp_path / "a")


def test_map_takes_a_tie_that_only_one_checkpoint_names(run):
    tree_save("ours", {"wte": W, "lm_head": W})
    save_file({"wte": W}, "theirs")
    for first, second in ("ours", "theirs"), ("theirs", "ours"):
        assert run("map", "a + b", first, second, "-o", "out")[0] == 0
        assert tree_diff(load_file("out"), {"wte": 2 * W}) == []


def test_map_from_folder_to_folder_copies_what_goes_with_the_weights(run, tmp_path):
    tree_save("in", model(0), max_shard_size=10**6)
    for name in "config.json", "merges.txt", "pytorch_model.bin", "pytorch_model.bin.index.json":
        (tmp_path / name).write_text(name)
        (tmp_path / "in" / name).symlink_to(tmp_path / name)
    assert run("map", "-a ", "in", "-o", "out")[0] == 0
    assert sorted(os.listdir("out")) == ["config.json", "merges.txt", "model.safetensors"]
    assert not (tmp_path / "out/config.json").is_symlink()
    assert run("map", "np.negative(a)", "out", "-o", "out", "--max-shard-size", "1MB")[0] == 0
    assert (len(os.listdir("out")), run("diff", "in", "out")[0]) == (len(os.listdir("in")) - 2, 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show missing", "'missing': No such file or directory"),
        ("show .", "it is a folder with neither"),
        ("show a --where x", "matches no leaf; the nearest names are 'w'\n"),
        ("diff a junk", "cannot load 'junk': it is not a safetensors file"),
        ("map a+ a -o out", "'a+' is not a Python expression"),
        ("map a+b a -o out", "NameError: name 'b' is not defined, while mapping the leaf at ['w']"),
        ("map a.astype(str) a -o out", "what f returned cannot be saved"),
        ("map a+b a named -o out", "the names in 'named' are not those of the first checkpoint\n  missing: 'w'\n"),
        ("map a+b a shaped -o out", "the shape of 'w' is (2, 3) in the first checkpoint, but (3,) in 'shaped'"),
        ("map a a -o no/out", "'no/out': The folder that should hold it does not exist"),
        ("map a a -o a --max-shard-size 1GB", "it is a file, but shards need a folder"),
    ],
)
def test_a_mistake_gets_one_message_and_nothing_is_written(run, tmp_path, words, message):
    for name, tree in {"a": {"w": W}, "named": {"v": W}, "shaped": {"w": W[0]}}.items():
        save_file(tree, name)
    (tmp_path / "junk").write_text("junk")
    before = os.listdir(), contents_of(tmp_path)
    status, printed, error = run(*words.split())
    assert (status, printed, (os.listdir(), contents_of(tmp_path))) == (2, "", before)
    assert error.startswith(f"freetree {words.split()[0]}: ") and message in error


def test_a_first_pattern_that_excludes_leaves_all_the_rest(run):
    save_file({"kept": W, "dropped": W}, "a")
    status, printed, _ = run("show", "a", "--where", "!dropped")
    assert (status, "kept" in printed, "dropped" in printed) == (0, True, False)


@pytest.mark.parametrize("words", ["pandas", "map a a -o b --max-shard-size lots", "diff a b --atol -1"])
def test_bad_arguments_exit_with_2(run, words):
    with pytest.raises(SystemExit, match=r"^2$"):
        run(*words.split())


@pytest.mark.parametrize("command", ["", "show", "diff", "map", "info"])
def test_the_help_has_examples(capsys, command):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*command.split(), "--help"])
    assert f"examples:\n  freetree {command}" in capsys.readouterr().out


def test_names_from_a_file_stay_text(run):
    save_file({"\x1b[2J\n\u202e": W}, "a")
    save_file({"w": W}, "b")
    for words in "show a", "diff a b", "map a+b a b -o out", "map a+c a -o out":
        _, *texts = run(*words.split())
        assert "\\x1b[2J\\n\\u202e" in "".join(texts) and "".join(texts).replace("\n", "").isprintable()


def test_a_terminal_gets_a_progress_bar(tmp_path):
    save_file({"w": W}, tmp_path / "a")
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as screen, open(terminal, "wb", 0) as terminal:
        command = [sys.executable, "-m", "freetree", "map", "a + 1", "a", "-o", "b"]
        subprocess.run(command, stderr=terminal, cwd=tmp_path, check=True)
        assert b"####] 100%" in screen.read(1000)
