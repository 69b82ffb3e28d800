"""Comparing a fused map with `tree_map`, in all that can be observed."""

import warnings
from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

from freetree import _native, explain_map, parallel_tree_map, tree_leaves, tree_map, tree_structure

FLOATS = [np.dtype(name) for name in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]
BFLOAT16 = FLOATS[-1]


@pytest.fixture(autouse=True)
def tiny_maps_too(monkeypatch):
    """Maps with very little work are otherwise not fused, and would test nothing."""
    if np.__version__.startswith("2."):
        monkeypatch.setattr("freetree._fusion.choice._PAYS_FOR_A_LOOK", 0)
        monkeypatch.setattr("freetree._fusion.choice._SMALL_TENSOR", 0)
        monkeypatch.setattr("freetree.parallel._plan.may_have_arrays", lambda columns, _: True)
        forget()


def ways(f, *trees, **options):
    return [record.way for record in explain_map(f, *trees, **options)]


def reason(f, *trees, **options):
    return explain_map(f, *trees, **options)[0].reason


def numbers(shape, dtype="float32", seed=0):
    """Ordinary values, none of them zero."""
    values = np.random.default_rng(seed).uniform(0.25, 4, shape) * np.random.default_rng(seed + 1).choice(
        [-1, 1], shape
    )
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        values = 1 + abs(values) * 20 if dtype.kind == "u" else np.sign(values) + values * 20
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


@contextmanager
def instruction_set(name):
    _native.use_instruction_set(name)
    try:
        yield
    finally:
        _native.use_instruction_set(_native.instruction_sets()[0])


@contextmanager
def engine_runs():
    """Gives a list with an item for each time that the engine ran: where it stopped, by call."""
    from freetree._fusion import running  # which needs NumPy 2

    runs, execute = [], running.Run.execute

    def spy(*arguments):
        runs.append(stops := execute(*arguments))
        return stops

    with mock.patch.object(running.Run, "execute", spy):
        yield runs


def forget():
    from freetree._fusion import choice

    choice._memories.clear()


def assert_same(got, wanted):
    """Type, dtype, shape, strides and every bit, apart from the sign and payload of a NaN."""
    assert type(got) is type(wanted)
    if isinstance(wanted, float):
        got, wanted = np.float64(got), np.float64(wanted)
    if not isinstance(wanted, np.ndarray | np.generic):
        assert got == wanted
        return
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.strides == wanted.strides or not wanted.size
    assert got.flags.writeable == wanted.flags.writeable
    with np.errstate(all="ignore"):
        is_nan = np.asarray(wanted != wanted)
        assert np.array_equal(np.asarray(got != got), is_nan)
    ours, theirs = np.asarray(got)[~is_nan], np.asarray(wanted)[~is_nan]
    if ours.tobytes() != theirs.tobytes():
        at = next(i for i in range(len(ours)) if ours[i].tobytes() != theirs[i].tobytes())
        raise AssertionError(f"element {at} of {len(ours)} is {ours[at]!r}, and should be {theirs[at]!r}")


class Outcome:
    """Of one map over trees that `make` gives afresh."""

    def __init__(self, mapper, f, make, **options):
        self.trees, self.result, self.error = make(), None, None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                self.result = mapper(f, *self.trees, **options)
            except Exception as error:
                self.error = type(error), str(error)
        self.warnings = [(each.category, str(each.message), each.filename, each.lineno) for each in caught]

    def identities(self):
        """For each array of the inputs and the result, the first that is the same object."""
        arrays = [leaf for leaf in tree_leaves([self.trees, self.result]) if isinstance(leaf, np.ndarray)]
        first = {}
        return [first.setdefault(id(array), index) for index, array in enumerate(arrays)]

    def assert_matches(self, wanted):
        assert self.error == wanted.error
        if wanted.error is None:
            assert tree_structure(self.result) == tree_structure(wanted.result)
            for pair in zip(*(tree_leaves([each.trees, each.result]) for each in (self, wanted)), strict=True):
                assert_same(*pair)
            assert self.identities() == wanted.identities()
            assert set(self.warnings) == set(wanted.warnings)
            assert all(self.warnings.count(each) <= wanted.warnings.count(each) for each in self.warnings)


def check(f, make, way=None, **options):
    """Assert that a parallel map gives all that `tree_map` does, and that each leaf goes this way."""
    found = ways(f, *make(), **options)  # which also makes sure that the map has its trace, however small it is
    assert way is None or set(found) == {way}, explain_map(f, *make(), **options)
    Outcome(parallel_tree_map, f, make, **options).assert_matches(Outcome(tree_map, f, make))
    return found


def check_engine(f, make, **options):
    """`check`, and that the engine itself computed every element."""
    with engine_runs() as runs:
        check(f, make, "fused", **options)
    assert runs and not any(runs)
