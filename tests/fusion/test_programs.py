"""The engine, the plain interpreter and NumPy agree bit for bit, on every instruction set that this machine has."""

import os
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from freetree import _native, parallel_tree_map, tree_map
from freetree.parallel import _fused
from tests.fusion.interpreter import interpreting
from tests.fusion.programs import function, leaf_makers, sources
from tests.fusion.support import Outcome, engine_runs, instruction_set, ways

EXAMPLES = int(os.environ.get("FREETREE_EXAMPLES", "300"))


@pytest.mark.parametrize("errors", ["warn", "ignore", "raise"])
@pytest.mark.parametrize("arguments", [1, 3])
def test_a_drawn_function_gives_all_that_numpy_does(arguments, errors):
    seen = Counter()

    @settings(max_examples=EXAMPLES)
    @given(sources(arguments), st.lists(leaf_makers(arguments), min_size=1, max_size=1 if errors == "raise" else 2))
    def compare(source, makers):
        note(f"{source}\n{[make.description for make in makers]}")
        f = function(source)

        def make():
            return [list(column) for column in zip(*(make() for make in makers), strict=True)]

        def agree():
            found = ways(f, *make())
            outcome = Outcome(parallel_tree_map, f, make, workers=2)
            if not (wanted.error and outcome.error and len(makers) > 1):  # either leaf may fail first
                outcome.assert_matches(wanted)
            return found

        with np.errstate(all=errors):
            wanted = Outcome(tree_map, f, make)
            for name in _native.instruction_sets():
                with instruction_set(name), engine_runs() as runs:
                    found = agree()
            seen.update(["finished by the engine"] * (bool(runs) and not any(runs)) + ["drawn"])
            if "fused" in found:
                with mock.patch.multiple(_fused, _LEAST_ROW=500, _MOST_ROW=500):  # so that leaves are cut
                    agree()
                with interpreting():
                    agree()

    compare()
    assert seen["finished by the engine"] > seen["drawn"] / 6, seen
