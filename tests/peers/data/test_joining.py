"""Stacking and ravelling arrays that have labels, missing values or units."""

import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import xarray as xr

from freetree import tree_ravel, tree_stack

UNITS = pint.UnitRegistry()


def labelled(labels, dims=("k",)):
    return xr.DataArray(np.arange(2 ** len(dims)).reshape([2] * len(dims)), {"k": labels}, dims)


@pytest.mark.parametrize(
    "samples",
    [
        [pd.Series([0, 1], ["a", "b"]), np.arange(2), pd.Series([1, 0], ["b", "a"])],
        [labelled(["a", "b"]), labelled(["a", "b"]), labelled(["b", "a"])],
        [labelled([0, 1], tuple(dims)) for dims in ("kj", "kj", "jk")],
    ],
)
def test_samples_whose_labels_differ_are_refused(samples):
    with pytest.raises(ValueError, match=r"at \['x'\]: sample 0 has the labels .*, but sample 2 has .*to_numpy"):
        tree_stack([{"x": sample} for sample in samples])


def test_the_rows_of_one_table_are_stacked():
    table = pd.DataFrame([[1, 2], [3, 4]], columns=[0.5, np.nan])
    assert tree_stack([row for _, row in table.iterrows()]).tolist() == [[1, 2], [3, 4]]
    cube = xr.DataArray([[1, 2], [3, 4]], {"time": [8, 9], "k": ["a", "b"]})
    assert tree_stack([cube[0], cube[1]]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("column", [lambda values: pd.Series(values, dtype="Int64"), pl.Series])
def test_integers_beside_a_missing_value_are_not_rounded(column):
    assert repr(tree_stack([column([1, None])]).tolist()) == "[[1.0, nan]]"
    with pytest.raises(ValueError, match="9007199254740993 would become"):
        tree_stack([column([2**53 + 1, None])])


def test_units_are_kept_or_refused():
    metres, kilometres = np.ones(2) * UNITS.m, np.ones(2) * UNITS.km
    assert tree_stack([metres, metres]).units == UNITS.m
    vector, unravel = tree_ravel([metres, metres])
    assert unravel(vector)[1].units == UNITS.m
    for join in tree_stack, tree_ravel:
        with pytest.raises(ValueError, match="its units, kilometer, would become meter"):
            join([metres, kilometres])
