"""safetensors files put together by hand, and checkpoints that show whether they are whole."""

import hashlib
import json

import ml_dtypes
import numpy as np
import pytest

from freetree import tree_load, tree_save

INDEX = "model.safetensors.index.json"


def entry(shape=(1,), start=0, end=4, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def join(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def split(content):
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:end]), content[end:]


def refusal(path, **options):
    """What loading says after the file's name."""
    with pytest.raises(ValueError) as caught:
        tree_load(path, **options)
    start, _, cause = str(caught.value).partition(f"{str(path)!r}: ")
    assert start == "cannot load "
    assert len(cause) < 1500
    return cause


def tree_of(step, shards):
    return {"step": step, "w": [np.full(200, step) for _ in range(max(shards, 1))]}


def save_step(path, step, shards):
    """With no shards, a file; with any, a folder."""
    tree_save(path, tree_of(step, shards), max_shard_size=1600 if shards else None)


def step_in(path, **options):
    tree = tree_load(path, **options)
    assert {number for w in tree["w"] for number in w.tolist()} == {tree["step"]}
    return tree["step"]


def files_of(shards):
    names = [f"model-{number:05}-of-{shards:05}.safetensors" for number in range(1, shards + 1)]
    return [*names, INDEX] if shards > 1 else ["model.safetensors"]


def model(seed):
    """It has a tie, matrices that are cut into blocks, a transposed one, and a leaf that is no array."""
    normal = np.random.default_rng(seed).standard_normal
    wte = normal((700, 500), "f4").astype(ml_dtypes.bfloat16)
    layers = [{"w": normal((300, 900), "f4").T, "b": normal(3)}, {"w": normal((40, 20), "f4").astype("f2")}]
    return {"wte": wte, "h": layers, "lm_head": wte, "step": 7}


def contents_of(path):
    """A digest of the file, or of each of a folder's."""
    files = [path] if path.is_file() else [file for file in path.iterdir() if file.is_file()]
    return {file.name if file is not path else "": hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
