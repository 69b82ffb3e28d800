"""A call of each public operation on a tree, for the checks that must hold for all of them."""

import operator
import os
import pickle
import tempfile
from collections import OrderedDict, deque, namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import freetree as ft

Point = namedtuple("Point", "x y")
ft.default_registry.register_name(Point, "stress.Point")


@dataclass
class Scaled:
    value: Any
    unit: Any


ft.register_dataclass(Scaled, ["value"], ["unit"], serialized_name="stress.Scaled")


def sample() -> Any:
    """Its keys are new ones that do not sort together, so each walk goes through Python."""
    mixed = {**{n * 7 % 11 + 0.5: float(n) for n in range(11)}, "name": 1.0}
    return {"mixed": mixed, "rest": [Point(2.0, None), Scaled(3.0, ("m", 1)), deque([4.0]), OrderedDict(z=5.0)]}


def same(x: Any, *_: Any) -> Any:
    return x


def fail(_: Any) -> Any:
    raise LookupError


def _refused(error: type[Exception], call: Callable[..., Any], *args: Any) -> str:
    try:
        call(*args)
    except error as raised:
        if type(raised) is not error:
            raise
        return str(raised)
    raise AssertionError(f"{error.__name__} was not raised")


def _through_a_file(tree: Any) -> Any:
    path = os.path.join(tempfile.gettempdir(), f"freetree-{os.getpid()}.safetensors")
    try:
        ft.tree_save(path, tree)
        return ft.tree_load(path)
    finally:
        if os.access(path, os.F_OK):
            os.remove(path)


def _with_executor(use: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    def call(tree: Any) -> Any:
        with ft.TreeExecutor(2) as executor:
            return use(executor, tree)

    return call


class Holder:
    def __init__(self, held: Any, size: int = 0) -> None:
        self.held, self.size = held, size


def _registering(tree: Any) -> Any:
    registry = ft.Registry(ft.default_registry)
    ft.register_dataclass(Holder, ["held"], ["size"], registry=registry, rebuild="init")
    return ft.tree_map(same, Holder(tree), registry=registry).held


OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "tree_flatten": lambda t: ft.tree_flatten(t),
    "tree_unflatten": lambda t: ft.tree_unflatten(ft.tree_structure(t), ft.tree_leaves(t)),
    "tree_iter": lambda t: list(ft.tree_iter(t)),
    "tree_map": lambda t: ft.tree_map(same, t, t),
    "tree_map, strict": lambda t: ft.tree_map(same, t, t, strict=True),
    "tree_map, where": lambda t: ft.tree_map(same, t, where="**"),
    "tree_map, failing": lambda t: _refused(LookupError, ft.tree_map, fail, t),
    "tree_map, mismatch": lambda t: _refused(ft.StructureError, ft.tree_map, same, Scaled(t, [1]), Scaled(t, [2])),
    "tree_flatten_with_path": lambda t: ft.tree_flatten_with_path(t),
    "tree_leaves_with_path": lambda t: ft.tree_leaves_with_path(t, where=float),
    "tree_map_with_path": lambda t: ft.tree_map_with_path(lambda path, _: ft.keystr(path), t),
    "parse_keystr": lambda t: [ft.parse_keystr(ft.keystr(path)) for path in ft.tree_structure(t).paths()],
    "TreeDef, repr": lambda t: repr(ft.tree_structure(t)),
    "TreeDef, is_prefix": lambda t: ft.tree_structure(t).is_prefix(ft.tree_structure(t)),
    "TreeDef, JSON": lambda t: ft.TreeDef.from_json(ft.tree_structure(t).to_json()),
    "TreeDef, pickle": lambda t: pickle.loads(pickle.dumps(ft.tree_structure(t))),
    "register_dataclass": _registering,
    "tree_reduce": lambda t: ft.tree_reduce(operator.add, t),
    "tree_all": lambda t: ft.tree_all([1.0, t]),
    "tree_any": lambda t: ft.tree_any(ft.tree_map(lambda _: False, t)),
    "tree_get": lambda t: ft.tree_leaves(ft.tree_get([t], "[0]")),
    "tree_set": lambda t: ft.tree_leaves(ft.tree_set([t, 0], "[1]", 1)),
    "tree_diff": lambda t: [str(difference) for difference in ft.tree_diff([t, 0], [t, 1])],
    "tree_to_flat": lambda t: ft.tree_to_flat(t),
    "tree_from_flat": lambda t: ft.tree_from_flat(ft.tree_to_flat(t), like=t),
    "tree_partition": lambda t: ft.tree_partition(lambda x: x > 2, t),
    "tree_merge": lambda t: ft.tree_merge(t, ft.HOLE),
    "tree_update": lambda t: ft.tree_update(t, t),
    "tree_prune": lambda t: ft.tree_prune(t),
    "tree_broadcast": lambda t: ft.tree_broadcast(0, t),
    "tree_transpose": lambda t: ft.tree_transpose(ft.tree_structure([0]), None, [t]),
    "tree_unzip": lambda t: ft.tree_unzip(ft.tree_structure(t), ft.tree_map(lambda x: (x, x), t)),
    "tree_stack": lambda t: ft.tree_leaves(ft.tree_stack([t, t]))[0].tolist(),
    "tree_ravel": lambda t: ft.tree_ravel(t)[0].tolist(),
    "tree_summary": lambda t: str(ft.tree_summary(t)),
    "tree_save, tree_load": _through_a_file,
    "parallel_tree_map": lambda t: ft.parallel_tree_map(same, t, workers=2),
    "parallel_tree_map, failing": lambda t: _refused(LookupError, ft.parallel_tree_map, fail, t),
    "TreeExecutor.map": _with_executor(lambda executor, t: executor.map(same, t, dedupe=True)),
    "TreeExecutor.imap": _with_executor(lambda executor, t: list(executor.imap(ft.tree_leaves, [t, t]))),
    "TreeExecutor.as_completed": _with_executor(lambda executor, t: len(list(executor.as_completed(same, t)))),
}
