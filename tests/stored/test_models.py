"""A pickled treedef of `resolve_models`' nodes must go on opening. Never rewrite the file."""

import pickle
from pathlib import Path

from tests.stored.models import TREE


def test_the_stored_treedef_of_models_rebuilds_them_whole():
    tree = pickle.loads(Path(__file__).with_name("models.v1.protocol5.pickle").read_bytes()).unflatten([2, 0.1, 1])
    assert repr(tree) == repr(TREE)
    assert (tree.z._step, tree.z.model_fields_set) == (3, {"warmup"})
