"""Pickles, class JSON and the dialects' forms, as their first release wrote them. Never rewrite one of these files."""

import json
import pickle
from pathlib import Path

import pytest

import freetree.compat.torch as pytree
from freetree.compat import jax, optree
from tests.stored.objects import DIALECT_TREE, PICKLES, PLAIN_TREE, RUN, Run

pytestmark = pytest.mark.native

FOLDER = Path(__file__).parent


def essence(value):
    """What `==` would compare, for the stored objects that lack it."""
    if isinstance(value, BaseException):
        parts = [*map(essence, getattr(value, "exceptions", ()))]
        return type(value), str(value), repr(sorted(vars(value).items())), parts
    if isinstance(value, jax.tree_util.Partial | optree.functools.partial):
        return type(value), repr(value), value(0)
    if isinstance(value, optree.PyTreeSpec):
        return value, repr(value), value.paths(), repr(value.unflatten(range(len(value))))
    return type(value), value


@pytest.mark.parametrize("protocol", [0, 5])
@pytest.mark.parametrize("group", PICKLES)
def test_stored_pickles_open_whole(group, protocol):
    stored = pickle.loads((FOLDER / f"{group}.v1.protocol{protocol}.pickle").read_bytes())
    assert stored.keys() == PICKLES[group]().keys()
    for name, value in PICKLES[group]().items():
        assert essence(stored[name]) == essence(value), name


def test_the_aux_data_that_a_bridged_library_stored_opens_without_the_library():
    structure = pickle.loads((FOLDER / "bridged-aux.v1.protocol5.pickle").read_bytes())
    assert structure.treedef.unflatten([0.5, (0.9, 0.999)]) == RUN.optimizer


def test_stored_class_json_opens_and_is_still_what_is_written():
    text = (FOLDER / "class.v1.json").read_text("ascii")
    loaded = Run.from_json(text)
    assert repr(vars(loaded)) == repr(vars(RUN))
    assert loaded.to_dict() == RUN.to_dict() == json.loads(text)


def test_a_stored_torch_spec_opens_and_is_still_what_is_written():
    text = (FOLDER / "torch.v1.json").read_text("ascii")
    assert pytree.treespec_loads(text) == pytree.tree_structure(DIALECT_TREE)
    assert pytree.treespec_dumps(pytree.tree_structure(DIALECT_TREE)) == text


def test_a_stored_jax_proto_opens_and_is_still_what_is_written():
    data = (FOLDER / "jax.v1.binpb").read_bytes()
    assert jax.tree_util.PyTreeDef.deserialize_using_proto(jax.registry, data) == jax.tree.structure(PLAIN_TREE)
    assert jax.tree.structure(PLAIN_TREE).serialize_using_proto() == data
