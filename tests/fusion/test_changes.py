"""Arrays that are changed between a map's plan and their turn, or in the middle of it."""

from array import array
from unittest import mock

import numpy as np
import pytest

from freetree import TreeExecutor, parallel_tree_map
from freetree._fusion.compiler import compile_pass
from freetree._fusion.formulas import Argument, Formula
from freetree._fusion.graph import Graph, store
from freetree._fusion.operations import DOUBT, ELEMENTS
from freetree._fusion.running import Run
from tests.fusion.support import assert_same, numbers

pytestmark = pytest.mark.native

LARGE = 1200, 1000


def normalise(x):
    return x / abs(x).sum(-1, keepdims=True)


def lengthen_rows(x):
    x.resize((24, 50_000), refcheck=False)


def grow(x):
    x.resize((2 * len(x), x.shape[1]), refcheck=False)
    x[len(x) // 2 :] = 1
    x[-1] = 0  # at which the engine stops


@pytest.mark.parametrize(("shape", "change"), [(LARGE, lengthen_rows), (LARGE, grow), ((90, 100), grow)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_stream_takes_an_array_as_it_is_at_its_turn(shape, change):
    tree = [numbers(LARGE), numbers(shape)]
    with TreeExecutor(1) as executor:
        stream = executor.as_completed(normalise, tree)
        next(stream)
        change(tree[1])
        assert_same(next(stream)[1], normalise(tree[1]))


def test_an_array_that_is_reshaped_half_way_starts_afresh_unless_it_was_written():
    execute = Run.execute

    def reshaping(run, *arguments):
        stops = execute(run, *arguments)
        lengthen_rows(x)
        return stops

    with mock.patch.object(Run, "execute", reshaping):
        x = numbers(LARGE)
        assert_same(parallel_tree_map(normalise, [x], workers=1)[0], normalise(x))
        x = numbers(LARGE)
        with pytest.raises(RuntimeError, match="changed while the map was writing"):
            parallel_tree_map(lambda x: np.negative(x, out=x), [x], workers=1)


@pytest.mark.parametrize(("start", "stop"), [(0, 30), (30, 100)])
def test_the_engine_refuses_a_range_that_cuts_a_row(start, stop):
    graph = Graph()
    given = graph.input(Argument(), "float32")
    sums = graph.widen(graph.reduce("sum", given, False, None), ELEMENTS)
    kernel = compile_pass(graph.nodes, [store(sums, "float32", Formula())], given).kernel
    arrays = [[numbers((2, 50))], [numbers((2, 50))]]
    assert kernel.run(arrays, b"", array("d"), 0, 1, start, stop, 0, False) == (0, start, DOUBT)
