"""The engine, the plain interpreter and NumPy agree bit for bit, on every instruction set that this machine has."""

import random
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, note, seed, settings
from hypothesis import strategies as st

from freetree import _native, parallel_tree_map, tree_map
from freetree.parallel import _fused
from tests.fusion.interpreter import interpreting
from tests.fusion.programs import function, leaf_makers, sources
from tests.fusion.support import FLOATS, Outcome, check, engine_runs, instruction_set, numbers, ways
from tests.support import examples

pytestmark = pytest.mark.native

EXAMPLES = examples(300)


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
                # These make the engine cut small leaves, and store them as it does large ones.
                with mock.patch.multiple(_fused, _LEAST_ROW=500, _MOST_ROW=500, _BEYOND_THE_CACHE=0):
                    agree()
                with interpreting():
                    agree()

    for draw in range(5):  # many drawn functions raise, so go on until the engine has finished enough of them
        seed(draw)(compare)()
        if seen["finished by the engine"] > EXAMPLES / 6:
            return
    pytest.fail(f"too few functions reached the engine: {seen}")


TANGLES = [
    *[
        "{0} + {1}",
        "{0} - {1}",
        "{0} * {1}",
        "np.minimum({0}, {1})",
        "np.where({0} > {1}, {2}, {0})",
        "-{0}",
        "{0} + 1",
    ],
    *["np.tanh({0})", "np.hypot({0}, {1})", "{0}.astype('{dtype}')", "{0} - {1}.max(-1, keepdims=True)"],
    *["np.add({0}, {1}, out={2})", "np.positive({0}, out={1})", "({0} > {1}) * {2}"],
]


@pytest.mark.parametrize("draw", range(10))
def test_long_functions_that_use_their_values_again_and_again(draw):
    """These are what tries the compiler: values are spilled, cross steps, and are read after they were overwritten."""
    rng = random.Random(draw)
    for _ in range(EXAMPLES // 10):
        names, lines, templates = ["a", "b", "c"], [], rng.sample(TANGLES, rng.randint(3, len(TANGLES)))
        dtypes = rng.sample(FLOATS, rng.randint(1, 3))
        for number in range(rng.randint(3, 25)):
            operands = rng.choices(names[-rng.choice([2, 4, 99]) :], k=3)
            lines.append(f"t{number} = {rng.choice(templates).format(*operands, dtype=rng.choice(dtypes))}")
            names.append(f"t{number}")
        source = "\n    ".join(["def f(a, b, c):", *lines, f"return {', '.join(rng.sample(names, 3))}"])
        given = [(rng.choice(dtypes), rng.randrange(99)) for _ in range(3)]

        def make(given=given):
            return [[numbers(shape, *form) for shape in [(2, 3), (35, 67)]] for form in given]

        print(source, given)
        with np.errstate(all="ignore"), instruction_set(rng.choice(_native.instruction_sets())):
            check(function(source), make, "fused")
