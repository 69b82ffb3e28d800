"""A user's program, which must run, and in which a type checker must find no error."""

import asyncio
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, assert_type

import numpy as np
from numpy.typing import NDArray

import freetree as ft
import freetree.compat.torch as pytree
from freetree.compat.jax import tree, tree_util
from freetree.testing import assert_trees_equal, check_node

Array = NDArray[np.float32]


@ft.auto_pytree
class Linear:
    weight: Array
    bias: Array
    activation: str = "relu"


class Model(ft.PyTree, kw_only=True):
    layers: list[Linear]
    heads: int = ft.field(pytree_node=False, default=8)


class Config(ft.FrozenPyTree):
    rate: float = 0.1
    steps: int = 3


class State(NamedTuple):
    model: Model
    step: int


class Sample(TypedDict):
    x: Array
    label: int


@ft.register_pytree_node_class
class Scaled:
    def __init__(self, value: float, unit: str) -> None:
        self.value, self.unit = value, unit

    def tree_flatten(self) -> tuple[list[float], str]:
        return [self.value], self.unit

    @classmethod
    def tree_unflatten(cls, unit: str, children: tuple[float]) -> "Scaled":
        return cls(children[0], unit)


def configure(text: str) -> Config:
    config = assert_type(Config.from_json(text), Config)
    config = assert_type(ft.tree_update(config, {"steps": 2}, strict=True), Config)
    return assert_type(config.replace(rate=0.5), Config)


def initialise() -> State:
    layer = assert_type(Linear(np.ones((2, 2), np.float32), bias=np.zeros(2, np.float32)), Linear)
    last = assert_type(dataclasses.replace(layer, activation="none"), Linear)
    model = assert_type(Model(layers=[layer, last]).replace(heads=4), Model)
    return State(model, 0)


def read(index: int) -> Sample:
    return {"x": np.full(2, index, np.float32), "label": index % 2}


def relabel(sample: Sample, label: int) -> Sample:
    return assert_type(ft.tree_set(sample, ["label"], label), Sample)


def samples(executor: ft.TreeExecutor, count: int) -> Iterator[Sample]:
    with closing(executor.imap(read, range(count), ahead=2)) as stream:
        yield assert_type(next(stream), Sample)
        for sample in executor.imap(relabel, stream, itertools.repeat(1)):
            yield assert_type(sample, Sample)


def describe(path: ft.KeyPath) -> str:
    last: ft.KeyEntry = path[-1]
    if isinstance(last, ft.GetAttrKey):
        assert last.name.isidentifier()
    return assert_type(ft.keystr(path, simple=True, separator="."), str)


def train(state: State, config: Config, executor: ft.TreeExecutor) -> State:
    decayed: ft.Selector = ["**.weight", "!**.1.*"]

    def decay(weight: Array) -> Array:
        return weight * np.float32(1 - config.rate)

    for step in range(config.steps):
        assert ft.tree_stack(samples(executor, 4))["x"].shape == (4, 2)
        model: Model = executor.map(decay, state.model, where=decayed, split="elements")
        state = assert_type(ft.tree_update(state, {"model": model}), State)
        state = assert_type(ft.tree_set(state, ".step", step + 1), State)
    return state


def report(state: State, executor: ft.TreeExecutor) -> list[str]:
    leaves, treedef = assert_type(ft.tree_flatten(state), tuple[list[Any], ft.TreeDef])
    assert assert_type(treedef.num_leaves, int) == len(leaves)
    assert_type(treedef.children(), list[ft.TreeDef])
    assert_type(executor.submit(np.size, state), Future[Any]).result()
    assert_type(ft.tree_to_flat(state), dict[str, Any])
    assert assert_type(ft.tree_reduce(lambda count, _: count + 1, state, 0), int) == len(leaves)
    try:
        ft.parallel_tree_map(len, state, errors="collect")
    except ft.LeafErrors as group:
        assert_type(group.failures, dict[Any, Exception])
    return [describe(path) for path, _ in ft.tree_leaves_with_path(state, where=np.ndarray)]


def checkpoint(state: State, folder: Path) -> State:
    ft.tree_save(folder / "state.safetensors", state, metadata={"run": "a"})
    assert_type(ft.tree_load(folder / "state.safetensors"), Any)
    restored = assert_type(ft.tree_load(folder / "state.safetensors", like=initialise()), State)
    assert not assert_type(ft.tree_diff(state, restored, rtol=1e-6), list[ft.Difference])
    return restored


async def fetch(name: str) -> int:
    return len(name)


def through_the_dialects(metrics: dict[str, float]) -> None:
    leaves, treedef = assert_type(tree.flatten(metrics), tuple[list[Any], tree_util.PyTreeDef])
    assert_trees_equal(tree.unflatten(treedef, leaves), metrics)
    spec = assert_type(pytree.tree_structure(metrics), pytree.TreeSpec)
    assert assert_type(spec.child(0), pytree.TreeSpec).is_leaf()


def main() -> None:
    check_node(assert_type(Scaled(3.0, "m"), Scaled))
    with ft.TreeExecutor(workers=2) as executor, tempfile.TemporaryDirectory() as folder:
        state = checkpoint(train(initialise(), configure('{"rate": 0.25}'), executor), Path(folder))
        print(state.step, state.model.layers[0].weight[0, 0], report(state, executor)[0])
    metrics: dict[str, float] = asyncio.run(ft.async_tree_map(fetch, {"loss": "ab"}, limit=4))
    through_the_dialects(assert_type(ft.tree_prune(metrics), dict[str, float]))


if __name__ == "__main__":
    main()
