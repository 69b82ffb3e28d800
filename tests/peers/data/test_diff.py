"""tree_diff on the arrays and tables of data libraries."""

import copy

import dask.array
import h5py
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from PIL import Image

from freetree import tree_diff

NAN = float("nan")
BIG = 2**60  # floats cannot tell it from its neighbours
UNITS = pint.UnitRegistry()


def picture(palette):
    image = Image.new("P", (2, 2))
    image.putpalette(palette)
    return image


# A function, and two arguments from which it makes unequal values.
UNEQUAL = {
    "pandas missing": (lambda x: pd.array([1, x], "Int64"), None, 2),
    "pandas large": (lambda x: pd.array([None, x], "Int64"), BIG, BIG + 1),
    "pandas booleans": (lambda x: pd.array([True, x], "boolean"), None, False),
    "pandas text": (lambda x: pd.array(["a", x], "string"), None, "b"),
    "pandas on arrow": (lambda x: pd.array([1, x], "int64[pyarrow]"), None, 2),
    "pandas times": (lambda x: pd.to_datetime([None, x], utc=True), "2020", "2021"),
    "categories": (lambda x: pd.Categorical(["a", None], categories=["a", x]), "b", "c"),
    "series": (lambda x: pd.Series([NAN, x]), NAN, 2),
    "series missing": (lambda x: pd.Series([1, x], dtype="Int64"), None, 2),
    "series index": (lambda x: pd.Series([1, 2], index=["a", x]), "b", "c"),
    "series of arrays": (lambda x: pd.Series([np.ones(2), np.full(3, x)]), 1, 2),
    "multi-index": (lambda x: pd.MultiIndex.from_tuples([("a", 1), ("b", x)]), 1, 2),
    "frame": (lambda x: pd.DataFrame({"a": [NAN, x], "b": ["u", None]}), NAN, 2),
    "frame columns": (lambda x: pd.DataFrame({x: [1]}), "a", "b"),
    "frame index": (lambda x: pd.DataFrame({"a": [1]}, index=[x]), 0, 1),
    "frame dtypes": (lambda x: pd.DataFrame({"a": [x], "b": [1.0]}), 1, 1.0),
    "frame with a column dtype": (lambda x: pd.DataFrame({"dtype": [x], "coords": [1]}), 1, 2),
    "polars missing": (lambda x: pl.Series([1, x]), None, 2),
    "polars null or NaN": (lambda x: pl.Series([1.0, x]), None, NAN),
    "polars frame": (lambda x: pl.DataFrame({"a": [NAN, x]}), None, 2.0),
    "polars frame null or NaN": (lambda x: pl.DataFrame({"a": [1.0, x]}), None, NAN),
    "polars columns": (lambda x: pl.DataFrame({x: [1]}), "a", "b"),
    "arrow": (lambda x: pa.array([NAN, x]), None, NAN),
    "arrow large": (lambda x: pa.array([None, x]), BIG, BIG + 1),
    "arrow table": (lambda x: pa.table({"a": [1, x]}), None, 2),
    "arrow table with NaN": (lambda x: pa.table({"a": [NAN], "b": [x]}), BIG, BIG + 1),
    "arrow columns": (lambda x: pa.table({x: [1]}), "a", "b"),
    "xarray": (lambda x: xr.DataArray([NAN, x]), 1, 2),
    "xarray coordinates": (lambda x: xr.DataArray([1, 2], {"t": [0, x]}), 1, 2),
    "xarray dimensions": (lambda x: xr.DataArray([1, 2], dims=[x]), "t", "u"),
    "xarray dataset": (lambda x: xr.Dataset({"a": ("t", [NAN, x])}), 1, 2),
    "xarray dataset coordinates": (lambda x: xr.Dataset({"a": ("t", [1, 2])}, {"t": [0, x]}), 1, 2),
    "units": (lambda x: UNITS.Quantity(np.array([1, NAN]), x), "m", "km"),
    "dask": (lambda x: dask.array.from_array(np.array([NAN, x]), 1), 1, 2),
    "scipy array": (lambda x: scipy.sparse.csr_array([[NAN, x]]), 0, 2),
    "scipy matrix": (lambda x: scipy.sparse.coo_matrix([[NAN, x]]), 0, 2),
    "scipy dok": (lambda x: scipy.sparse.dok_array(np.array([[NAN, x]])), 0, 2),
    "scipy dia": (lambda x: scipy.sparse.dia_array([[1, x]]), 0, 2),
    "image": (lambda x: Image.new("L", (2, 2), x), 0, 1),
    "palette": (picture, [0, 0, 0], [9, 9, 9]),
}


@pytest.mark.parametrize(("make", "x", "y"), UNEQUAL.values(), ids=UNEQUAL)
def test_unequal_values_differ_and_equal_ones_do_not(make, x, y):
    for tolerance in [{}] if x == BIG else [{}, {"rtol": 1e-6}]:
        assert tree_diff(make(x), make(x), **tolerance) == tree_diff(make(y), make(y), **tolerance) == []
        for pair in [(make(x), make(y)), (make(y), make(x))]:
            assert str(tree_diff(*pair, **tolerance)).startswith("the root: ")


@pytest.mark.parametrize(
    "make",
    [
        pd.Series,
        pl.Series,
        pa.array,
        xr.DataArray,
        lambda x: pd.array([*x, None], "Float64"),
        lambda x: pd.DataFrame({"a": x, "b": "text"}),
        lambda x: pl.DataFrame({"a": [*x, None]}),
        lambda x: xr.Dataset({"a": ("t", x)}),
        lambda x: scipy.sparse.csr_array([x]),
        lambda x: np.array(x) * UNITS.m,
        lambda x: dask.array.from_array(np.array(x)),
    ],
)
def test_a_tolerance_reaches_the_elements(make):
    a, b = make([1.0, 2.0]), make([1.0, 2.001])
    assert (len(tree_diff(a, b, rtol=1e-2)), len(tree_diff(a, b, rtol=1e-4))) == (0, 1)


def test_a_difference_between_tables_says_what_it_is():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    assert str(tree_diff(frame, frame.replace(4.0, 5.0))) == (
        "the root: DataFrame[2, 2] differs in 1 of 4 elements; "
        "largest absolute error 1 at [1, 1], relative 0.2 at [1, 1]"
    )
    assert "differs in its labels" in str(tree_diff(frame, frame.rename(columns={"a": "c"})))
    assert str(tree_diff(frame, frame.astype({"b": "int8"}))) == "the root: dtype float64, float64 != float64, int8"
    assert str(tree_diff(frame, frame[:1])) == "the root: shape (2, 2) != (1, 2)"


def test_sparse_arrays_are_neither_made_dense_nor_changed():
    def huge(*values):
        return scipy.sparse.coo_array((values, [[5] * len(values)] * 2), (10**8, 10**8))

    twice = huge(1.0, 2.0)
    before = copy.deepcopy(twice.data)
    assert tree_diff(twice, huge(3.0)) == tree_diff(twice.data, before) == []
    assert "largest absolute error 1 at [5, 5]" in str(tree_diff(twice, huge(4.0)))
    assert tree_diff(scipy.sparse.eye_array(2), np.eye(2)) == []


def test_datasets_in_a_file_compare_by_content(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        a, b, c = (file.create_dataset(name, data=[NAN, last]) for name, last in zip("abc", (1, 1, 2), strict=True))
        assert tree_diff(a, b) == tree_diff(a, np.array([NAN, 1])) == []
        assert "differs in 1 of 2" in str(tree_diff(a, c))
