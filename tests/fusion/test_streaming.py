from itertools import pairwise

import numpy as np
import pytest

from freetree import tree_map
from freetree._fusion.choice import Choice
from freetree._fusion.streaming import Pending, Streamed
from tests.fusion.support import Outcome, numbers

pytestmark = pytest.mark.native


def in_ranges(f, x):
    (group,) = Choice(f, [[x]], True, None).groups
    streamed = Streamed(group.verdict.program, f, [x], [x], 1000)
    if not streamed.begin():
        return f(x)
    arrays = {}
    for start, stop in pairwise(streamed.bounds):
        for of, first, elements in streamed.compute(start, stop):
            assert len(elements) <= 1000
            arrays.setdefault(of, np.empty(of.shape, of.like.dtype)).ravel()[first : first + len(elements)] = elements
    return tree_map(lambda leaf: arrays[leaf] if isinstance(leaf, Pending) else leaf, streamed.result)


def quantise(w):
    scale = abs(w).max(-1, keepdims=True) / 127
    return {"codes": (w / scale).round().astype("int8"), "scale": scale, "old": w, "sums": w.sum(-1)}


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    "f",
    [np.tanh, quantise, lambda x: 1 / x, lambda x: x.mean() / x, lambda x: (2 * x, x.sum()), lambda x: np.log(x).sum()],
)
def test_the_ranges_make_up_what_the_function_gives(f, has_zeros):
    def make():
        x = abs(numbers((90, 70)))
        x[[20, 60]] *= not has_zeros
        return [x]

    Outcome(in_ranges, f, make).assert_matches(Outcome(tree_map, f, make))
