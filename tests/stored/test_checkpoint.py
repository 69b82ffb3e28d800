"""The files that tree_save wrote must go on opening. Add a file for each new version; never rewrite one."""

from pathlib import Path

import pytest

from freetree import tree_load, tree_save
from tests.checkpoints.files import split
from tests.stored.checkpoint import STATE, TREE

SAMPLE = Path(__file__).with_name("checkpoint.v1.safetensors")


@pytest.mark.parametrize("like", [None, TREE], ids=["alone", "like"])
def test_the_stored_checkpoint_opens_whole(like):
    tree = tree_load(SAMPLE, like=like)
    assert repr(tree) == repr(TREE)
    first, head, state = tree["model"]
    assert first.weight is head.weight
    assert repr(state._metadata) == repr(STATE._metadata)


def test_the_stored_checkpoint_is_still_what_is_written(tmp_path):
    tree_save(tmp_path / "again", TREE, metadata={"note": "sample"})
    assert split((tmp_path / "again").read_bytes()) == split(SAMPLE.read_bytes())
