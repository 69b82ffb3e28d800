import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from freetree import tree_load, tree_save

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "quantize_checkpoint.py"


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def test_the_example_quantises_matrices_and_copies_the_rest(tmp_path):
    normal = np.random.default_rng(0).normal
    matrices = {
        "layer.0.weight": normal(size=(600, 300)).astype(np.float32) * 9,
        "layer.1.weight": normal(size=(8, 4)).astype(np.float16),
        "layer.1.weight.delta": normal(size=(8, 4)).astype(ml_dtypes.bfloat16),
        "zeros": np.zeros((2, 2), np.float32),
    }
    others = {
        "layer.0.bias": normal(size=5).astype(np.float32),
        "positions": np.arange(6).reshape(1, 6),
        "empty": np.zeros((3, 0), np.float32),
    }
    source, output = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    save_file(matrices | others, source, metadata={"format": "pt"})

    done = run(source, output)

    assert done.returncode == 0, done.stderr
    written = load_file(output)
    errors = []
    for name, matrix in matrices.items():
        codes, original = written.pop(name), matrix.astype(np.float32)
        error = np.abs(codes * written.pop(name + "_scale") - original)
        assert codes.dtype == np.int8
        assert (error <= np.abs(original).max(axis=1, keepdims=True) / 253).all()
        errors.append(error.max())
    np.testing.assert_equal(written, others)
    assert safe_open(output, framework="numpy").metadata()["format"] == "pt"
    assert done.stdout.splitlines() == [
        "quantised 4 of 7 tensors",
        f"size: {source.stat().st_size:,} -> {output.stat().st_size:,} bytes",
        f'largest error: {max(errors):.4g}, in "layer.0.weight"',
    ]
    assert "4/4" in done.stderr


@pytest.mark.parametrize(
    ("tensors", "output", "message"),
    [
        ({"w": np.full((1, 1), np.nan)}, "out", "an infinity or a NaN, while mapping the leaf at ['w']"),
        ({"w": np.ones((1, 1)), "w_scale": np.ones(1)}, "out", "both NAME and NAME_scale"),
        ({"w": np.ones((1, 1))}, "in.safetensors", "would replace the source"),
        (None, "out", "No such file"),
    ],
)
def test_the_example_explains_what_it_cannot_do_and_writes_nothing(tmp_path, tensors, output, message):
    if tensors:
        save_file(tensors, tmp_path / "in.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(tmp_path / "in.safetensors", tmp_path / output)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_example_takes_a_sharded_folder_and_writes_one(tmp_path):
    tree_save(tmp_path / "in", {"h": [np.eye(600) * 127, np.eye(3) * 254]}, max_shard_size=1)
    done = run(tmp_path / "in", tmp_path / "out", "--max-shard-size", "1000")
    assert done.stdout.startswith("quantised 2 of 2 tensors"), done.stderr
    written = tree_load(tmp_path / "out" / "model.safetensors.index.json")
    assert np.array_equal(written["h.0"], np.eye(600) * 127) and written["h.1_scale"].tolist() == [[2]] * 3
