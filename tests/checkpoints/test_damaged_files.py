"""A file that is damaged, foreign or hostile raises ValueError with its name and the cause."""

import gzip
import json
import os
import pickle
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import save_file

from freetree import tree_load, tree_save
from tests.checkpoints.files import entry, join, refusal, split
from tests.stored.checkpoint import TREE
from tests.support import examples

WHOLE = join({"w": entry()}, b"1234")


def with_record(nodes=(None,), leaves=(("", 0),), **changes):
    record = {"format": "freetree.checkpoint", "version": 1, "nodes": nodes, "leaves": leaves, **changes}
    return join({"__metadata__": {"freetree": json.dumps(record)}})


def with_leaf(written):
    return with_record(leaves=[["", written]])


DAMAGE = [
    (b"", "it is empty"),
    (b"PK\x03\x04" + bytes(60), "zip archive"),
    (pickle.dumps({"w": 1}), "it is a pickle"),
    (gzip.compress(WHOLE), "gzip"),
    (b"version https://git-lfs.example/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    (b"<!DOCTYPE html><title>404</title>", "web page"),
    (b'{\n  "weight_map": {}}', "it is JSON"),
    (b"\xff" * 100, "not a safetensors file"),
    (WHOLE[:20], "truncated or damaged: its 20 bytes"),
    (WHOLE[:-1], "truncated or damaged"),
    (WHOLE + b"\n", "truncated or damaged"),
    ((2**63).to_bytes(8, "little") + WHOLE[8:], "truncated or damaged"),
    (join({"w": entry([2**48], 0, 2**50)}), "truncated or damaged"),
    (join({"w": entry([2**40] * 3)}, b"1234"), "header is damaged: overflow"),
    (join({"a": entry(), "b": entry()}, b"1234"), "header is damaged: invalid offset"),
    (join({"w": entry(dtype="F33")}, b"1234"), "header is damaged: .*F33"),
    (join(b'{"w":' + b"[" * 10**6), "header is damaged: .*recursion"),
    (join({"w": entry([0, 2**62, 2**62], 0, 0)}), "the tensor 'w' cannot be read"),
    (join({"w": entry([1] * 1000)}, b"1234"), "the tensor 'w' cannot be read"),
    (join({"w": entry([4], 0, 3, "F6_E2M3")}, b"123"), "F6_E2M3 is packed"),
    (join({"a." * 10**5: entry()}, b"1234"), "too many to nest"),
    (join({f"{n}" + ".a" * 98: entry([0], 0, 0) for n in range(21_000)}), "too many to nest"),
    (join({"__metadata__": {"freetree": "mine"}}), "metadata 'freetree' cannot be read: it is not valid JSON"),
    (join({"__metadata__": {"freetree": "[" * 10**6}}), "nested too deeply"),
    (with_record(version=3), "format version is 3, .* upgrade"),
    (with_record(format="other"), "not written by tree_save"),
    (with_record(leaves=[]), "structure has 1 leaves, but its metadata has 0"),
    (with_record(leaves=[["a", 0], ["a", 1]]), "repeated leaf"),
    (with_record([{"kind": "list", "children": 2**31 - 1}]), "too few"),
    (with_record([{"kind": "dict", "keys": [{"$list": []}]}, None]), "unhashable"),
    (with_record([{"kind": "OrderedDict", "keys": [], "aux": 1}], []), "structure cannot be rebuilt"),
    (with_record([{"kind": "custom", "name": "subprocess.Popen", "children": 1}, None]), "nothing is named"),
    (with_record([{"kind": "defaultdict", "keys": [], "aux": {"named": "os.abort"}}], []), "nothing is named"),
    (with_leaf({"named": "pathlib.Path"}), "nothing is named"),
    (with_leaf({"tensor": "w", "library": "os"}), "is not a form"),
    (with_leaf({"$moment": {"$list": []}, "fold": True, "zone": None}), "expected a time"),
    (with_leaf({"tensor": "w"}), "'w' has been removed"),
    (with_leaf({"$set": [{"int": f"{n * sys.hash_info.modulus:x}"} for n in range(300)]}), "the same hash"),
    (with_leaf({"$array": {"dtype": "<f8", "shape": [2**40], "data": ""}}), "do not fit the shape"),
    (with_leaf({"fractions.Fraction": "1e999999999"}), "expected a fractions.Fraction"),
]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("content", "cause"), DAMAGE, ids=[cause for _, cause in DAMAGE])
def test_the_cause_is_named(tmp_path, content, cause, lazy):
    (path := tmp_path / "model.safetensors").write_bytes(content)
    assert re.search(cause, refusal(path, lazy=lazy))


def test_tensors_that_lie_after_packed_ones_are_found(tmp_path):
    header = {"a": entry([2, 2], 0, 2, "F4"), "b": entry([4], 2, 5, "F6_E2M3"), "c": entry([1], 5, 6, "BOOL")}
    (path := tmp_path / "model.safetensors").write_bytes(join({"w": entry([2], 6, 8, "U8"), **header}, bytes(range(8))))
    assert tree_load(path, like={"w": 0}, strict=False)["w"].tolist() == [6, 7]


def test_a_header_past_the_librarys_limit_is_neither_read_nor_written(tmp_path):
    (path := tmp_path / "model.safetensors").write_bytes((10**8 + 1).to_bytes(8, "little") + b"{")
    os.truncate(path, 2 * 10**8)
    assert refusal(path) == "its header is damaged: header too large"
    with pytest.raises(ValueError, match=r"cannot save .* too large"):
        tree_save(path, 0, metadata={"notes": "x" * 10**8})


@pytest.mark.parametrize("change", ["added", "removed"])
def test_a_file_that_another_tool_changed_loads_as_anyones(tmp_path, change):
    w = np.ones(1)
    tree_save(path := tmp_path / "model.safetensors", {"w": w, "tied": w, "x": w + 1, "step": 3})
    tensors = {"w": w, "x": w + 1, "y": w + 2} if change == "added" else {"w": w}
    save_file(tensors, path, safe_open(path, "numpy").metadata())
    assert re.search(f"'[xy]' has been {change}.*pass like= or rename=", refusal(path))
    assert repr(tree_load(path, rename={})) == repr(tree_load(path, like=dict.fromkeys(tensors, 0))) == repr(tensors)
    fuller = tree_load(path, like=dict.fromkeys([*tensors, "tied", "step"], 0))
    assert (fuller["tied"] is fuller["w"], fuller["step"]) == (True, 3)


@pytest.mark.parametrize("name", ["model.safetensors", "model.index.json"])
def test_what_is_not_a_file_is_refused_without_waiting(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=name):
        tree_load(tmp_path / name)
    os.mkfifo(tmp_path / name)
    assert refusal(tmp_path / name) == "it is not a regular file"
    assert refusal(tmp_path).startswith(
        f"for {name!r} in it, it is not a" if "index" not in name else "it is a folder with"
    )


def test_a_file_that_is_cut_short_while_it_is_read_is_an_error(tmp_path):
    tree_save(path := tmp_path / "model.safetensors", {"w": np.ones(10_000)})
    assert "truncated while 'w' was being read" in refusal(path, rename=lambda name: os.truncate(path, 5000) or name)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "model.safetensors"


def check_loads_or_is_refused(path, content):
    path.write_bytes(content)
    for options in {}, {"like": TREE, "lazy": True}, {"rename": str}, {"library": "saved"}:
        try:
            tree_load(path, **options)
        except ValueError as error:
            assert str(error).startswith(f"cannot load {str(path)!r}: ")
            assert len(str(error)) < 1500


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


SAMPLE = (Path(__file__).parent.parent / "stored/checkpoint.v2.safetensors").read_bytes()
HEADER, DATA = split(SAMPLE)
RECORD = HEADER["__metadata__"]["freetree"]
PARTS = [container[key] for container, key in places(json.loads(RECORD))]


@settings(max_examples=examples(400))
@given(st.lists(st.tuples(st.integers(0, len(PARTS) - 1), st.sampled_from([..., -1, {}, *PARTS])), max_size=2))
def test_a_record_with_any_parts_swapped_or_dropped_loads_or_is_refused(scratch, edits):
    record = json.loads(RECORD)
    for index, part in edits:
        spots = list(places(record))
        container, key = spots[index % len(spots)]
        if part is ...:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(part))
    check_loads_or_is_refused(scratch, join({**HEADER, "__metadata__": {"freetree": json.dumps(record)}}, DATA))


@settings(max_examples=examples(300))
@given(st.integers(0, len(SAMPLE)), st.binary(max_size=3) | st.text("0123456789", max_size=3).map(str.encode))
def test_a_file_with_any_bytes_changed_loads_or_is_refused(scratch, start, noise):
    check_loads_or_is_refused(scratch, SAMPLE[:start] + noise + SAMPLE[start + len(noise) :])


SHARDED = Path(__file__).parent.parent / "stored/checkpoint.v2"
INDEX = (SHARDED / "model.safetensors.index.json").read_bytes()


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return shutil.copytree(SHARDED, tmp_path_factory.mktemp("fuzz") / "model")


@settings(max_examples=examples(200))
@given(st.integers(0, 600) | st.integers(0, len(INDEX)), st.text('0123"{}[]:,/.\\', max_size=3).map(str.encode))
def test_an_index_with_any_bytes_changed_loads_or_is_refused(shards, start, noise):
    with suppress(FileNotFoundError, NotADirectoryError):  # it names a shard that is not there
        check_loads_or_is_refused(
            shards / "model.safetensors.index.json", INDEX[:start] + noise + INDEX[start + len(noise) :]
        )
