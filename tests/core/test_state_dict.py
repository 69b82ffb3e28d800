"""An OrderedDict's attributes, such as the `_metadata` of a torch `state_dict`, survive whatever rebuilds it."""

import asyncio
import copy
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import freetree as ft
import freetree.compat.optree
import freetree.compat.torch
from freetree.compat.jax import tree as jax_tree
from tests.support import same

pytestmark = pytest.mark.native

METADATA = {"": {"version": 1}}


def submitted(state):
    with ft.TreeExecutor(workers=2) as executor:
        return executor.submit(same, state).result()


def on_a_backend(state):
    with ThreadPoolExecutor(1) as backend, ft.TreeExecutor(backend=backend) as executor:
        return executor.map(same, state)


def awaited(state):
    return asyncio.run(ft.async_tree_map(lambda x: asyncio.sleep(0, x), state))


def unravelled(state):
    vector, unravel = ft.tree_ravel(state)
    return unravel(vector)


WAYS = {
    "map": lambda state: ft.tree_map(same, state),
    "map over two": lambda state: ft.tree_map(numpy.add, state, dict(state)),
    "map with paths": lambda state: ft.tree_map_with_path(lambda _, x: x, state),
    "map where": lambda state: ft.tree_map(same, state, where="w"),
    "parallel": lambda state: ft.parallel_tree_map(same, state, workers=2),
    "split": lambda state: ft.parallel_tree_map(same, state, split="elements"),
    "dedupe": lambda state: ft.parallel_tree_map(same, state, dedupe=True),
    "submit": submitted,
    "backend": on_a_backend,
    "async": awaited,
    "copied treedef": lambda state: copy.deepcopy(ft.tree_structure(state)).unflatten([0, 0]),
    "child treedef": lambda state: ft.tree_structure([state]).children()[0].unflatten([0, 0]),
    "partition and merge": lambda state: ft.tree_merge(*ft.tree_partition("w", state)),
    "prune": lambda state: ft.tree_prune(ft.tree_partition("w", state)[0]),
    "set": lambda state: ft.tree_set(state, "['w']", 0),
    "create": lambda state: ft.tree_set(state, "['new']", 0, create=True),
    "update": lambda state: ft.tree_update(state, {"new": 0}),
    "from flat": lambda state: ft.tree_from_flat(ft.tree_to_flat(state), like=state),
    "broadcast": lambda state: ft.tree_broadcast(0, state),
    "unzip": lambda state: ft.tree_unzip(ft.tree_structure(state), ft.tree_map(lambda x: (x, x), state))[0],
    "stack": lambda state: ft.tree_stack([state, state]),
    "ravel": unravelled,
    "JAX's dialect": lambda state: jax_tree.map(same, state),
    "torch's dialect": lambda state: freetree.compat.torch.tree_map(same, state),
    "optree's dialect": lambda state: freetree.compat.optree.tree_map(same, state),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_metadata_is_kept(way):
    state = OrderedDict(w=numpy.ones(2), b=numpy.ones(2))
    state._metadata = METADATA
    result = WAYS[way](state)
    assert result is not state
    assert (type(result), vars(result)) == (OrderedDict, {"_metadata": METADATA})
