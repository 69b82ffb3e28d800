"""Running programs on NumPy's arrays."""

from typing import Any

import numpy as np

from freetree import _native
from freetree._arrays.numpy_arrays import NUMPY
from freetree._arrays.result_memory import in_result_memory
from freetree._fusion.library import Library
from freetree._fusion.numpy_spelling import NumPySpelling
from freetree._fusion.operations import ERRORS

_API = NUMPY.c_api


class NumPyLibrary(Library):
    spelling = NumPySpelling()
    possible_errors = sum(ERRORS.values())

    def watched_errors(self) -> int:
        return sum([ERRORS[error] for error, mode in np.geterr().items() if mode != "ignore"])

    def only_warns(self) -> bool:
        return {"ignore", "warn"}.issuperset(np.geterr().values())

    def allocate(self, output: Any, likes: list[Any], is_large: bool) -> tuple[list[Any], list[Any]]:
        form = _API, likes, output.sample.dtype, output.extent, output.kept
        arrays = in_result_memory(_native.empty_results, *form) if is_large else _native.empty_results(*form)
        cls = type(output.sample)
        return arrays if cls is np.ndarray else [array.view(cls) for array in arrays], arrays

    def still_shows(self, views: list[Any], arrays: list[Any]) -> bool:
        return True  # an array is its own view

    def will_write(self, arrays: list[Any]) -> None:
        pass

    def flat(self, array: Any) -> Any:
        return array.ravel("K")


NUMPY_LIBRARY = NumPyLibrary()
