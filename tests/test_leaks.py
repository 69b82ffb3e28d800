"""With the collector off, no public function keeps its arguments or its results, even if it fails.

Each is called with arguments that are chosen by the names of its parameters, so a new function is covered at once.
"""

import asyncio
import gc
import inspect
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest

import freetree as ft
import freetree.testing
from freetree.compat import optree, torch
from freetree.compat.jax import tree_util

# What may go wrong in a call. Each function must also succeed with the first.
TROUBLES = "none", "f raises", "trees differ", "flatten raises", "odd leaf", "too few leaves"
FAILED = object()
TREES = {"tree", "a", "base", "example", "prefix_tree", "pytree_to_transpose", "obj"}
OTHERS = {"b", "full_tree", "other_tree", "rest", "rests", "updates"}
FUNCTIONS = {"f", "func", "function", "op", "operation", "pred", "predicate", "fn", "f_node", "f_leaf"}
COLLECTIONS = {"trees", "leaves", "flat", "items", "iterable", "xs", "data"}
TAKE_NO_TREE = {"auto_pytree", "bridge", "field", "keystr", "parse_keystr", "unregister_pytree_node"}


@ft.auto_pytree
class Layer:
    weight: np.ndarray
    name: str = "dense"


class Odd:
    """A leaf that cannot be stored, compared, joined or printed."""

    def refuse(self, *_):
        raise ValueError("odd")

    __eq__ = __repr__ = __array__ = refuse


class Broken(list): ...


ft.register_pytree_node(Broken, lambda node: 1 / 0, max)


class Scene:
    """The arguments of one call. It watches every array that goes in or comes out, and every function."""

    def __init__(self, module, trouble, file):
        self.module, self.trouble, self.file, self.watched = module, trouble, file, []

    def watch(self, value):
        self.watched.append(weakref.ref(value))
        return value

    def array(self):
        return self.watch(np.ones(1))

    def sound_tree(self):
        return {"w": self.array(), "more": [Layer(self.array()), OrderedDict(z=self.array())], "step": 1}

    def tree(self):
        odd = {"flatten raises": Broken([self.array()]), "odd leaf": Odd()}
        return self.sound_tree() | {"step": odd.get(self.trouble, 1)}

    def other(self):
        return self.tree() | ({"more": (self.array(),)} if self.trouble == "trees differ" else {})

    def function(self):
        def f(*args):
            if self.trouble == "f raises":
                raise ValueError(args)
            return self.array()

        return self.watch(f)

    def structure(self):
        return self.module.tree_structure(self.sound_tree())

    def argument(self, name):
        if name in TREES or name in OTHERS or name in FUNCTIONS:
            return self.tree() if name in TREES else self.other() if name in OTHERS else self.function()
        return {
            "data": lambda: Layer(self.array()).to_dict() | ({} if self.trouble == "none" else {"name": self.array()}),
            "flat": lambda: ft.tree_to_flat(self.sound_tree()),
            "inner_treedef": lambda: None,
            "inner_treespec": lambda: self.module.tree_structure(0),
            "kp": tuple,
            "leaves": lambda: [self.array() for _ in range(3 if self.trouble == "too few leaves" else 4)],
            "path": lambda: self.file,
            "sentinel": self.array,
            "type_or_types": lambda: np.ndarray,
            "type_or_types_or_pred": lambda: np.ndarray,
            "value": self.array,
            **dict.fromkeys(["items", "iterable", "trees"], lambda: [self.tree(), self.other()]),
            **dict.fromkeys(["outer_treedef", "outer_treespec", "treedef", "treespec"], self.structure),
            "more_items": lambda: [self.tree(), self.other()],
            "xs": lambda: self.sound_tree(),
        }[name]()

    def call(self, function, given, options):
        arguments = []
        for name in required(function):
            value = given[name](self) if name in given else self.argument(name)
            is_several = name == "trees" and function is ft.tree_merge
            arguments += value if is_several else [value]
        self.finish(function(*arguments, **{name: make(self) for name, make in options.items()}))

    def finish(self, result):
        # An exception that left this frame would be in a cycle with the future or task that holds it.
        if inspect.isawaitable(result):
            result = asyncio.run(outcome_of(result))
        elif isinstance(result, Future):
            result = FAILED if result.exception() else result.result()
        assert result is not FAILED
        result = list(result) if isinstance(result, Iterator) else result
        str(result)
        for leaf in optree.tree_leaves(result, lambda node: isinstance(node, Broken)):
            if isinstance(leaf, np.ndarray):
                self.watch(leaf)


async def outcome_of(*awaitable):
    awaitable = [*awaitable]
    try:
        return await awaitable.pop()
    except Exception:
        return FAILED


def required(function):
    kinds = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD
    found = inspect.signature(function).parameters.values()
    return [one.name for one in found if one.default is one.empty and one.kind not in kinds]


def saved(scene):
    ft.tree_save(scene.file, scene.sound_tree())
    return scene.file


def as_coroutine(scene):
    f = scene.function()

    async def call(*args):
        return f(*args)

    return scene.watch(call)


EXECUTOR = ft.TreeExecutor(2)
OWNERS = {
    ft: [ft, freetree.testing, EXECUTOR, ft.tree_structure(Scene(ft, "none", None).sound_tree()), Layer],
    **{module: [module, Scene(module, "none", None).structure()] for module in (tree_util, torch, optree)},
}
# Arguments whose names say too little, by the function's name.
GIVEN = {
    "async_tree_map": {"f": as_coroutine},
    "tree_get": {"path": lambda scene: "['w']" if scene.trouble == "none" else "['x']"},
    "tree_set": {"path": lambda scene: "['w']" if scene.trouble == "none" else "['x'][0]"},
    "tree_load": {"path": saved},
    "tree_unzip": {"tree": lambda scene: ft.tree_map(lambda leaf: (leaf, leaf), scene.other())},
    "from_iterable_tree": {"xs": lambda scene: [[[scene.array()], [scene.array()]], 1, scene.array()]},
    "tree_transpose_map": {"func": lambda scene: partial(lambda f, *_: [f()], scene.function())},
}
GIVEN["tree_transpose_map_with_path"] = GIVEN["tree_transpose_map_with_accessor"] = GIVEN["tree_transpose_map"]
# Each is tried by itself, wherever a function takes it.
OPTIONS = {
    "dedupe": lambda _: True,
    "is_leaf": lambda scene: partial(lambda f, *_: f() is None, scene.function()),
    "lazy": lambda _: True,
    "like": Scene.other,
    "max_bytes": lambda _: 8,
    "max_shard_size": lambda _: 8,
    "errors": lambda _: "collect",
    "progress": lambda scene: scene.watch(lambda *_: None),
    "rtol": lambda _: 0.1,
    "split": lambda _: "elements",
    "timeout": lambda _: 60,
    "where": lambda _: np.ndarray,
    "with_path": lambda _: True,
}
QUICKLY = {"hammer": {"seconds": lambda _: 0.01}, "check_parallel": {"repeats": lambda _: 1}}


def takes_a_tree(function):
    return function is ft.tree_load or not (TREES | FUNCTIONS | COLLECTIONS).isdisjoint(required(function))


def public_functions():
    for module, owners in OWNERS.items():
        for owner in owners:
            for name in getattr(owner, "__all__", None) or dir(owner):
                function = None if name == "children_specs" else getattr(owner, name)  # which warns
                is_passed = name.startswith(("_", "is_", "namedtuple_", "structseq_", "enum_", "deserialize_"))
                if inspect.isroutine(function) and not is_passed and "register" not in name and takes_a_tree(function):
                    label = getattr(owner, "__name__", type(owner).__name__)
                    yield pytest.param(module, name, function, id=f"{label}.{name}")


def options_of(function):
    parameters = inspect.signature(function).parameters
    takes_more = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return [{}, *({name: make} for name, make in OPTIONS.items() if takes_more or name in parameters)]


def is_freed(watched):
    deadline = time.monotonic() + 5  # a worker may have the last reference for a moment
    while any(reference() is not None for reference in watched) and time.monotonic() < deadline:
        time.sleep(0.001)
    return all(reference() is None for reference in watched)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(("module", "name", "function"), list(public_functions()))
def test_a_call_keeps_neither_its_arguments_nor_its_results(module, name, function, no_collector, tmp_path):
    for number, options in enumerate(options_of(function)):
        for trouble in TROUBLES:
            scene = Scene(module, trouble, tmp_path / f"{number} {trouble}")
            try:
                scene.call(function, GIVEN.get(name, {}), QUICKLY.get(name, {}) | options)
            except Exception:
                if trouble == "none" and not options:
                    raise
            assert scene.watched
            assert is_freed(scene.watched), f"with {[*options]}, and this trouble: {trouble}"


def test_every_function_of_freetree_is_called_unless_it_takes_no_tree():
    called = {case.values[2] for case in public_functions()}
    functions = {name for name in ft.__all__ if inspect.isroutine(getattr(ft, name))}
    left = {name for name in functions if getattr(ft, name) not in called}
    assert {name for name in left if not name.startswith(("register_", "resolve_"))} == TAKE_NO_TREE
