"""tree_save_map on other processes, which read the inputs and write the output themselves."""

import os
import pickle
from concurrent.futures import Executor, Future
from functools import partial

import numpy as np
import pytest

from freetree import TreeExecutor, tree_load, tree_save, tree_save_map
from tests.checkpoints import functions
from tests.checkpoints.files import contents_of, model
from tests.parallel.test_backend import dask_cluster, process_pool

CASES = [
    (functions.average, 2, {"where": np.ndarray}),
    (functions.centre, 1, {"where": np.ndarray}),
    (functions.opaque(functions.average), 2, {"where": "h.**"}),
    (functions.opaque(functions.quantize), 1, {"where": functions.is_matrix, "split": "rows"}),
]


class Wire(Executor):
    """Runs each task here, `runs` times, after a journey through pickle. `before` is called first."""

    def __init__(self, runs=1, before=int):
        self.runs, self.before, self.sizes = runs, before, []

    def submit(self, task):
        self.before()
        sent, future = pickle.dumps(task), Future()
        answers = [pickle.dumps(pickle.loads(sent)()) for _ in range(self.runs)]
        self.sizes += map(len, (sent, answers[0]))
        future.set_result(pickle.loads(answers[0]))
        return future


@pytest.fixture
def inputs(tmp_path):
    for seed in 0, 1:
        tree_save(tmp_path / f"in{seed}", model(seed), max_shard_size=10**6)
    return [tree_load(tmp_path / f"in{seed}", lazy=True) for seed in (0, 1)]


def check_cases(tmp_path, inputs, backend):
    with TreeExecutor(2, backend=backend) as executor:
        for f, count, options in CASES:
            for name, chosen in ("expected", None), ("out", executor):
                tree_save_map(tmp_path / name, f, *inputs[:count], executor=chosen, max_shard_size=10**6, **options)
            assert contents_of(tmp_path / "out") == contents_of(tmp_path / "expected")


@pytest.mark.parametrize("runs", [1, 2])
def test_no_tensor_travels_and_a_task_may_run_twice(tmp_path, inputs, runs):
    check_cases(tmp_path, inputs, wire := Wire(runs))
    assert 0 < max(wire.sizes) < 8000


def test_arrays_that_are_in_memory_travel_as_they_are(tmp_path):
    check_cases(tmp_path, [model(0), model(1)], Wire())


def test_a_view_of_a_lazy_array_travels_as_a_reference_too(tmp_path, inputs):
    view = inputs[0]["wte"].T[::-2, 3:]
    with TreeExecutor(1, backend=(wire := Wire())) as executor:
        tree_save_map(tmp_path / "out", functions.opaque(np.negative), view, executor=executor)
    assert np.array_equal(tree_load(tmp_path / "out"), -view) and max(wire.sizes) < 8000


def test_a_process_pool_writes_the_same_bytes(tmp_path, inputs):
    with process_pool() as pool:
        check_cases(tmp_path, inputs, pool)


def test_dask_writes_the_same_bytes_even_if_it_loses_a_worker_or_the_output_is_the_input(tmp_path, inputs):
    with dask_cluster() as cluster:
        check_cases(tmp_path, inputs, cluster)
        tree_save(path := tmp_path / "m", [np.arange(2**20), np.arange(2**18)], max_shard_size=1)
        with TreeExecutor(2, backend=cluster) as executor:
            f = partial(functions.die_once, tmp_path / "died")
            tree_save_map(path, f, tree_load(path, lazy=True), executor=executor, split="elements")
    assert (tmp_path / "died").exists() and os.listdir(path) == ["model.safetensors"]
    assert np.array_equal(tree_load(path)[0], -np.arange(2**20))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda folder: tree_save(folder / "in", np.ones(500)), ValueError, r"the input '.*in' has been replaced"),
        (lambda folder: (folder / "in").unlink(), FileNotFoundError, "cannot find an input.*share a file system"),
        (lambda folder: next(folder.glob(".out.*")).rmdir(), FileNotFoundError, "output's folder.*share a file system"),
    ],
)
def test_a_worker_that_sees_other_files_says_so(tmp_path, change, error, message):
    tree_save(tmp_path / "in", np.zeros(500))
    lazy, wire = tree_load(tmp_path / "in", lazy=True), Wire(before=partial(change, tmp_path))
    with TreeExecutor(1, backend=wire) as executor, pytest.raises(error, match=message):
        tree_save_map(tmp_path / "out", functions.opaque(np.negative), lazy, executor=executor)
    assert set(os.listdir(tmp_path)) <= {"in"}
