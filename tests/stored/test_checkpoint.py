"""The files that tree_save wrote must go on opening. Add a file for each new version; never rewrite one."""

from pathlib import Path

import pytest

from freetree import tree_load, tree_save
from tests.stored.checkpoint import EMBEDDING, STATE, TREE, TREE_2

HERE = Path(__file__).parent
SAMPLES = {"checkpoint.v1.safetensors": TREE, "checkpoint.v2.safetensors": TREE_2, "checkpoint.v2": TREE_2}


@pytest.mark.parametrize("with_like", [False, True], ids=["alone", "like"])
@pytest.mark.parametrize("name", SAMPLES)
def test_the_stored_checkpoint_opens_whole(name, with_like):
    tree = tree_load(HERE / name, like=SAMPLES[name] if with_like else None)
    assert repr(tree) == repr(SAMPLES[name])
    first, head, state = tree["model"]
    assert first.weight is head.weight
    assert repr(state._metadata) == repr(STATE._metadata)


def test_the_stored_checkpoint_that_needs_a_template_opens_with_one():
    like = {"act": abs, "w": 0}
    assert repr(tree_load(HERE / "checkpoint-like.v2.safetensors", like=like)) == repr({"act": abs, "w": EMBEDDING})


def test_the_stored_checkpoints_are_still_what_is_written(tmp_path):
    tree_save(tmp_path / "checkpoint.v2.safetensors", TREE_2, metadata={"note": "sample"})
    tree_save(tmp_path / "checkpoint.v2", TREE_2, metadata={"note": "sample"}, max_shard_size=24)
    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.safetensors*")]
    assert len(written) == 4
    assert [path for path in written if (tmp_path / path).read_bytes() != (HERE / path).read_bytes()] == []
