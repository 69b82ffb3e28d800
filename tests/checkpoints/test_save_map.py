"""tree_save_map writes what tree_save would of the map's result, which it never holds."""

import itertools
import os
import time
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from freetree import LeafErrors, TreeExecutor, keystr, parallel_tree_map, tree_load, tree_save, tree_save_map
from tests.checkpoints import functions
from tests.checkpoints.files import contents_of, model, step_in, tree_of
from tests.support import run_script

CONSTANT = np.zeros(500)


def in_place(x):
    x *= 2
    return x


CASES = {
    "average": (functions.average, 2, {}),
    "unfused": (functions.average, 2, {"where": "**.w", "max_bytes": 1, "fuse": False}),
    "centre": (functions.centre, 1, {}),
    "returns an argument": (lambda a, b: (a, a * b, 3), 2, {}),
    "sum": (lambda x: x.astype("f4").sum(), 1, {}),
    "elements": (functions.opaque(functions.average), 2, {"split": "elements"}),
    "rows": (functions.quantize, 1, {"split": "rows", "where": functions.is_matrix}),
    "opaque rows": (functions.opaque(functions.quantize), 1, {"split": "rows", "where": functions.is_matrix}),
    "reduction": (lambda x: {"mean": x.mean(), "centred": x - x.mean(), "none": None}, 1, {}),
    "combine": (lambda x: int(np.count_nonzero(x)), 1, {"split": "elements", "combine": int.__add__}),
    "first": (lambda a, b: a, 2, {}),
    "views": (lambda x: (x.T, x, x.T), 1, {}),
    "twice": (lambda x: [y := x + x, y], 1, {}),
    "constant": (lambda x: CONSTANT, 1, {}),
    "path": (lambda path, x: (keystr(path), -x), 1, {"with_path": True}),
    "subtree": (
        lambda layer: layer["w"] if type(layer) is dict else 0,
        1,
        {"is_leaf": lambda x: type(x) is dict and "w" in x, "where": None},
    ),
}


@pytest.mark.parametrize("shard_size", [None, 10**6])
@pytest.mark.parametrize("case", CASES)
def test_the_bytes_are_those_of_saving_the_maps_result_whatever_the_workers(tmp_path, case, shard_size):
    f, count, options = CASES[case]
    options = {"where": np.ndarray, **options}
    trees = [model(seed) for seed in range(count)]
    saving = {"metadata": {"note": "x"}, "max_shard_size": shard_size}
    tree_save(tmp_path / "expected", parallel_tree_map(f, *trees, dedupe=True, **options), **saving)
    for workers in 1, 3:
        tree_save_map(tmp_path / "out", f, *trees, workers=workers, **saving, **options)
        assert contents_of(tmp_path / "out") == contents_of(tmp_path / "expected")
    assert sorted(os.listdir(tmp_path)) == ["expected", "out"]


@pytest.mark.parametrize("split", [None, "elements"])
def test_writes_to_shared_memory_are_seen_as_in_a_map(tmp_path, split):
    def tree():
        w = np.ones((600, 600), "f4")
        return {"a": w, "b": w.T, "c": np.ones((600, 600), "f4")}

    tree_save_map(tmp_path / "out", in_place, ours := tree(), split=split)
    expected = parallel_tree_map(in_place, tree(), split=split)
    assert repr(tree_load(tmp_path / "out")) == repr(ours) == repr(expected)


@pytest.mark.parametrize(
    ("f", "options", "shape"),
    [
        (functions.opaque(np.negative), {"max_bytes": 2**21}, (24, 2**18)),
        (functions.opaque(np.negative), {"split": "elements"}, (1, 24 * 2**18)),
        (functions.opaque(functions.quantize), {"split": "rows"}, (1, 2**12, 2**11)),
    ],
)
def test_the_result_is_never_in_memory(tmp_path, f, options, shape):
    check_memory(tmp_path, f, options, shape)


@pytest.mark.parametrize("f", [lambda x: 2 * x + 1, functions.centre, functions.quantize])
def test_a_fused_function_needs_no_option_for_that(tmp_path, f):
    check_memory(tmp_path, f, {}, (1, 2**12, 2**11))


def check_memory(tmp_path, f, options, shape):
    tree_save(tmp_path / "m", list(np.ones(shape, "f4")))
    lazy = tree_load(tmp_path / "m", lazy=True)
    tree_save_map(tmp_path / "warm", f, np.ones((2**10, 2**9), "f4"), **options)  # which imports what it needs
    tracemalloc.start()
    try:
        tree_save_map(tmp_path / "out", f, lazy, workers=2, **options)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert repr(tree_load(tmp_path / "out")[-1]) == repr(f(np.asarray(lazy[-1])))


@pytest.mark.parametrize(("old", "new"), [(0, 0), (1, 3), (3, 3), (3, 1)])
def test_the_output_may_be_the_input(tmp_path, old, new):
    tree_save(
        path := tmp_path / "m", tree_of(1, max(old, new)), max_shard_size=(1600 if old > 1 else 10**6) if old else None
    )
    tree_save_map(path, lambda x: x + 1, tree_load(path, lazy=True), max_shard_size=1600 if new > 1 else None)
    assert (step_in(path), os.listdir(tmp_path)) == (2, ["m"])
    assert not new or len(os.listdir(path)) == (1 if new == 1 else new + 1)


@pytest.mark.parametrize(
    "error", [ValueError("bad"), FileNotFoundError(2, "gone", "mine"), KeyboardInterrupt()], ids=repr
)
@pytest.mark.parametrize("shard_size", [None, 10**6])
@pytest.mark.parametrize("split", [None, "elements"])
def test_a_failure_is_fs_own_and_leaves_only_the_old_checkpoint(tmp_path, error, shard_size, split):
    def f(x):
        if x.reshape(-1)[-1] == 7:
            raise error
        return -x

    tree_save(path := tmp_path / "m", model(0), max_shard_size=shard_size)
    before, tree, words = contents_of(path), {"a": np.zeros(2**20, "f4"), "b": np.zeros(2**20, "f4")}, str(error)
    tree["b"][-1] = 7
    with pytest.raises(type(error)) as caught:
        tree_save_map(path, f, tree, split=split)
    assert (caught.value, str(error), error.__notes__) == (error, words, ["while mapping the leaf at ['b']"])
    assert (contents_of(path), os.listdir(tmp_path)) == (before, ["m"])


def test_failures_are_collected_from_every_block_and_nothing_is_written(tmp_path):
    tree = {name: np.ones(2**20, "f4") for name in "abcd"}
    tree["a"][-1] = tree["c"][0] = tree["d"][2**19] = 0
    with pytest.raises(LeafErrors) as caught, np.errstate(divide="raise"):
        tree_save_map(tmp_path / "m", functions.opaque(np.log), tree, split="elements", errors="collect")
    assert ([keystr(path) for path in caught.value.failures], os.listdir(tmp_path)) == (["['a']", "['c']", "['d']"], [])


@pytest.mark.parametrize(
    ("f", "options", "error", "message"),
    [
        (lambda x: object(), {}, TypeError, "what f returned cannot be saved: it holds the object"),
        (lambda x: x.astype(str), {"where": "small"}, TypeError, "cannot be saved: the dtype str"),
        (functions.opaque(np.sum), {"split": "elements"}, ValueError, "not what split='elements' promised.*float32"),
        (lambda x: x[1:].copy(), {"split": "elements"}, ValueError, r"shape \(262143,\) for a block"),
        (lambda x: x.astype("f8" if x[0] else "f4"), {"split": "elements"}, ValueError, "for one block and"),
        (abs, {"split": "columns"}, ValueError, "split must be"),
        (abs, {"executor": object()}, TypeError, "executor must be a TreeExecutor"),
        (abs, {"workers": 2, "executor": TreeExecutor(1)}, TypeError, "workers belongs to the executor"),
        (lambda x: time.sleep(0.05) or x + 1, {"timeout": 0.01, "workers": 1}, TimeoutError, "timeout=0.01"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(tmp_path, f, options, error, message):
    with pytest.raises(error, match=message):
        tree_save_map(tmp_path / "m", f, {"large": np.arange(2**19, dtype="f4"), "small": np.ones(2)}, **options)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("f", [np.negative, functions.opaque(np.negative)])
def test_progress_counts_each_call_once(tmp_path, f):
    seen, tree = [], [np.ones(size, ml_dtypes.bfloat16) for size in (2**23, 2, 2**19)]
    tree_save_map(tmp_path / "m", f, tree, split="elements", progress=lambda *counts: seen.append(counts))
    assert seen == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize("f", [np.log, lambda x: np.log(x) / x.max()])
def test_a_fused_function_warns_and_raises_as_numpy_does(tmp_path, f):
    tree = {"w": np.arange(2**19, dtype="f4")[::-1].copy()}
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        tree_save_map(tmp_path / "m", f, tree)
    with np.errstate(divide="ignore"):
        assert np.array_equal(tree_load(tmp_path / "m")["w"], f(tree["w"]))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match=r"leaf at \['w'\]"):
        tree_save_map(tmp_path / "other", f, tree)
    assert os.listdir(tmp_path) == ["m"]


def test_a_fused_function_outranks_the_promise_of_split(tmp_path):
    tree_save_map(tmp_path / "m", functions.centre, x := np.arange(2**20, dtype="f4"), split="elements")
    assert np.array_equal(tree_load(tmp_path / "m"), functions.centre(x))


def test_a_fused_function_spools_nothing(tmp_path):
    def look(*_):
        seen.update(path.name for path in tmp_path.glob(".m.*/*"))

    seen = set()
    tree_save_map(tmp_path / "m", functions.average, *np.ones((2, 2**20), ml_dtypes.bfloat16), progress=look)
    assert seen == {"model.safetensors"}


def test_f_runs_once_for_each_leaf_or_block(tmp_path):
    calls = itertools.count()
    tree_save_map(tmp_path / "m", lambda x: x + next(calls), [np.zeros(2**20, "f4"), np.zeros(2)], split="elements")
    assert next(calls) == 5


@pytest.mark.parametrize("shard_size", [None, 2**20])
def test_a_full_disk_or_a_kill_in_the_middle_leaves_the_old_checkpoint(tmp_path, shard_size):
    tree_save(path := tmp_path / "m", {"old": np.ones(2**18)}, max_shard_size=shard_size)
    before = contents_of(path)
    script = f"""
        import os, resource, signal
        import numpy as np
        from freetree import tree_save_map

        tree = [np.arange(2**19), np.arange(2**19)]
        def save(f):
            tree_save_map({str(path)!r}, f, tree, split="elements", max_shard_size={shard_size})

        if not (child := os.fork()):
            save(lambda x: signal.raise_signal(signal.SIGKILL) if x[0] > 2**18 else -x)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
        try:
            save(np.negative)
        except OSError as error:
            print(error.strerror, error.filename)
    """
    assert run_script(script) == f"-9\nFile too large {path}"
    assert {name: data for name, data in contents_of(path).items() if name in before} == before
    assert list(tree_load(path)) == ["old"]
