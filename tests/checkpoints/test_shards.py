"""A sharded checkpoint, by its index."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from freetree import tree_load, tree_map
from tests.checkpoints.files import refusal

INDEX = "model.safetensors.index.json"
SHARDS = {"h.0.é": "one.safetensors", "h.1.w": "two.safetensors"}
EXPECTED = {"h": {"0": {"é": [0]}, "1": {"w": [1]}}}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for number, (name, shard) in enumerate(SHARDS.items()):
        save_file({name: np.array([number])}, folder / shard)
    save_file({"h.1.w": np.array([99])}, tmp_path / "outside.safetensors")
    return folder


def index(folder, shards=SHARDS):
    (folder / INDEX).write_text(json.dumps({"metadata": {"total_size": 16}, "weight_map": shards}))
    return folder / INDEX


def load(path, **options):
    return tree_map(np.ndarray.tolist, tree_load(path, **options))


@pytest.mark.parametrize("lazy", [False, True])
def test_shards_load_as_one_tree(folder, lazy, monkeypatch):
    assert load(index(folder), lazy=lazy) == EXPECTED
    monkeypatch.chdir(folder)
    assert load(INDEX, like=[0], rename={"h.1.w": "0"}, strict=False, lazy=lazy) == [[1]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_saved_again_on_windows_reads_the_same(folder, encoding):
    (folder / "part").mkdir()
    (folder / "two.safetensors").rename(folder / "part/two.safetensors")
    shards = {"h.1.w": "part\\two.safetensors", "h.0.é": ".\\one.safetensors"}
    text = json.dumps({"weight_map": shards}, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (folder / "INDEX.JSON").write_bytes(text.encode(encoding))
    assert load(folder / "INDEX.JSON") == EXPECTED


def test_the_index_picks_among_shards_and_a_tensor_that_it_omits_is_not_lost(folder):
    save_file({"h.1.w": np.array([1]), "h.0.é": np.array([99]), "more": np.array([2])}, folder / "two.safetensors")
    assert load(index(folder)) == {**EXPECTED, "more": [2]}


@pytest.mark.parametrize("more", [{}, {"total_size": 16, "notes": [], "freetree": "x"}])
def test_a_tied_name_that_the_index_notes_fills_a_template(folder, more):
    (folder / INDEX).write_text(json.dumps({"metadata": {"head": "h.1.w", **more}, "weight_map": SHARDS}))
    loaded = tree_load(folder / INDEX, like={**dict.fromkeys(SHARDS, 0), "head": 0})
    assert loaded["head"] is loaded["h.1.w"]
    assert load(folder / INDEX) == EXPECTED


@pytest.mark.parametrize("shard", ["../outside.safetensors", "..\\outside.safetensors", "C:\\x", "{}", "", "."])
def test_an_index_cannot_name_a_file_outside_its_folder(folder, shard):
    shard = shard.format(folder.parent / "outside.safetensors")
    assert "it is not a file in the index's folder" in refusal(index(folder, {"h.1.w": shard}))


def test_nor_can_it_reach_one_through_a_link(folder):
    (folder / "link").symlink_to("../outside.safetensors")
    (folder / "up").symlink_to("..")
    for shard in "link", "up/outside.safetensors":
        assert "leads out of the index's folder" in refusal(index(folder, {"h.1.w": shard}))


def test_the_links_of_a_hugging_face_cache_are_followed(folder, tmp_path):
    index(folder)
    cache = tmp_path / "hub"
    blobs, snapshot, shared = cache / "models--a--b/blobs", cache / "models--a--b/snapshots/abc", cache / "blobs/ff"
    for made in blobs, snapshot, shared:
        made.mkdir(parents=True)
    for number, name in enumerate([INDEX, *SHARDS.values()]):
        (folder / name).rename(blobs / str(number))
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    (blobs / "2").rename(shared / "ff00")
    (blobs / "2").symlink_to("../../blobs/ff/ff00")
    assert load(snapshot / INDEX) == EXPECTED
    (blobs / "2").unlink()
    (blobs / "2").symlink_to(tmp_path / "outside.safetensors")
    assert "leads out" in refusal(snapshot / INDEX)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"weight_map": {', "not valid JSON"),
        (b"[" * 10**6, "brackets open"),
        (b'{"weight_map": {"a": "x", "a": "y"}}', "'a' comes twice"),
        ('{"weight_map": {"é": "x"}}'.encode("cp1252"), "save the index as UTF-8"),
        (b'{"n_layer": 6}', "not a shard index"),
        (b'{"weight_map": {"a": 1}}', "not a shard index"),
        (b'{"weight_map": {"a": "one.safetensors"}}', "the shard 'one.safetensors' lacks 'a'"),
        (b'{"weight_map": {"a": "a\\u0000"}}', "for the shard 'a\\x00'"),
        (b'{"weight_map": {"a": "model.safetensors.index.json"}}', "not a safetensors file"),
    ],
    ids=range(9),
)
def test_a_damaged_index_is_refused_with_the_cause(folder, content, cause):
    (folder / INDEX).write_bytes(content)
    assert cause in refusal(folder / INDEX)


def test_a_huge_index_is_refused_unread(folder):
    os.truncate(index(folder), 2**33)
    assert "longer than the limit" in refusal(folder / INDEX)


def test_a_shard_that_is_cut_short_or_missing_is_named(folder):
    os.truncate(folder / "two.safetensors", 30)
    assert refusal(index(folder)).startswith("for the shard 'two.safetensors', it is truncated")
    (folder / "two.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"two\.safetensors"):
        tree_load(folder / INDEX)


@pytest.mark.parametrize("shared", [[INDEX], [INDEX, "one.safetensors"], ["two.safetensors"]])
def test_any_file_may_be_in_the_caches_shared_store(folder, tmp_path, shared):
    index(folder)
    blobs, snapshot = tmp_path / "hub/models--a--b/blobs", tmp_path / "hub/models--a--b/snapshots/abc"
    for number, name in enumerate([INDEX, *SHARDS.values()]):
        for made in blobs, snapshot, (store := tmp_path / f"hub/blobs/0{number}"):
            made.mkdir(parents=True, exist_ok=True)
        (folder / name).rename((store if name in shared else blobs) / str(number))
        if name in shared:
            (blobs / str(number)).symlink_to(f"../../blobs/0{number}/{number}")
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    assert load(snapshot / INDEX) == load(snapshot) == EXPECTED


def test_a_folder_stands_for_its_one_checkpoint(folder):
    assert (
        refusal(folder) == "it is a folder with several checkpoints, ['one.safetensors', 'two.safetensors']; name one"
    )
    index(folder).rename(folder / "diffusion_pytorch_model.safetensors.index.json")
    assert load(folder) == EXPECTED
    save_file({"w": np.array([5])}, folder / "model.safetensors")
    assert load(folder) == {"w": [5]}


def test_a_shard_without_its_index_is_not_taken_for_the_whole(tmp_path):
    save_file({"w": np.ones(1)}, tmp_path / "model-00001-of-00002.safetensors")
    assert refusal(tmp_path).startswith("it is a folder with neither")
