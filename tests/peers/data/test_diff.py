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

from freetree import tree_diff, tree_summary

NAN = float("nan")
BIG = 2**60  # floats cannot tell it from its neighbours
UNITS = pint.UnitRegistry()


def picture(palette):
    image = Image.new("P", (2, 2))
    image.putpalette(palette)
    return image


def noted(table, **attrs):
    table.attrs = attrs
    return table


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
    "series name": (lambda x: pd.Series([NAN], name=x), None, "b"),
    "series attrs": (lambda x: noted(pd.Series([1]), unit=[np.full(2, x), NAN]), 1, 2),
    "series index name": (lambda x: pd.Series([1]).rename_axis(x), None, "b"),
    "index name": (lambda x: pd.Index([1], name=x), "a", "b"),
    "multi-index names": (lambda x: pd.MultiIndex.from_tuples([("a", 1)], names=["u", x]), "v", "w"),
    "frame attrs": (lambda x: noted(pd.DataFrame({"name": [1]}), unit=x), "m", "km"),
    "frame columns name": (lambda x: pd.DataFrame({"a": [1]}).rename_axis(columns=x), None, "b"),
    "ordered categories": (lambda x: pd.Series(pd.Categorical(["a"], ordered=x)), False, True),
    "series categories": (lambda x: pd.Series(pd.Categorical(["a"], ["a", x])), "b", "c"),
    "frame categories": (lambda x: pd.DataFrame({"k": pd.Categorical(["a"], ["a", x])}), "b", "c"),
    "polars name": (lambda x: pl.Series(x, [1]), "a", "b"),
    "arrow metadata": (lambda x: pa.table({"a": [1]}, metadata={"unit": x}), "m", "km"),
    "xarray name": (lambda x: xr.DataArray([1], name=x), "a", "b"),
    "xarray attrs": (lambda x: xr.DataArray([1], attrs={"range": np.array([NAN, x])}), 1, 2),
    "xarray attrs of coordinates": (lambda x: xr.DataArray([1], {"t": ("t", [0], {"unit": x})}), "s", "h"),
    "xarray dataset attrs": (lambda x: xr.Dataset({"a": ("t", [1])}, attrs={"title": x}), "a", "b"),
    "xarray attrs of a variable": (lambda x: xr.Dataset({"a": ("t", [1], {"unit": x})}), "m", "km"),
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
    assert str(tree_diff(frame, frame.rename(columns={"a": "c"}))).endswith("differs in its labels: columns")
    assert str(tree_diff(frame["a"], noted(frame["a"].rename("c"), unit="m"))).endswith("labels: name, attrs")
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


def test_how_labels_are_stored_does_not_count():
    assert tree_diff(pd.RangeIndex(2), pd.Index([0, 1])) == []
    assert tree_diff(pd.Series([NAN, 1]), pd.Series([NAN, 1], [0, 1]), atol=0.1) == []
    assert tree_diff(pa.chunked_array([[1], [2]]), pa.chunked_array([[1, 2]])) == []


@pytest.mark.parametrize(("form", "size"), [("csr", 64), ("csc", 64), ("coo", 64), ("dia", 36), ("lil", 64)])
def test_a_summary_counts_what_a_sparse_array_stores(form, size):
    array = scipy.sparse.csr_array(np.eye(4)).asformat(form)
    size += 4 * (form in ("csr", "csc"))  # a pointer for each row, and one more
    assert str(tree_summary(array)).split()[-4:] == ["sparse", "4", str(size), "B"]


def test_datasets_in_a_file_compare_by_content(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        a, b, c = (file.create_dataset(name, data=[NAN, last]) for name, last in zip("abc", (1, 1, 2), strict=True))
        assert tree_diff(a, b) == tree_diff(a, np.array([NAN, 1])) == []
        assert "differs in 1 of 2" in str(tree_diff(a, c))
