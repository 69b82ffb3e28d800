"""Fused maps under the executor's options, and `explain_map`."""

import asyncio
import signal
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pytest

from freetree import DictKey, LeafErrors, TreeExecutor, explain_map, keystr, parallel_tree_map, tree_map
from freetree._fusion import choice
from freetree._fusion.running import Run
from tests.fusion.support import (
    FLOATS,
    Outcome,
    assert_same,
    check,
    check_engine,
    engine_runs,
    forget,
    numbers,
    tiny_maps_too,  # noqa: F401
    ways,
)
from tests.support import run_script

pytestmark = pytest.mark.native

SHAPES = {"bias": 7, "embed": (700, 1001), "norm": 64, "proj": (300, 50), "tail": 9}


def model(seed=0, dtype="float32"):
    return {name: abs(numbers(shape, dtype, seed)) for name, shape in SHAPES.items()}


def lerp(a, b):
    return a + 0.1 * (b - a)


def adam(p, g, m, v):
    m *= 0.9
    m += (1 - 0.9) * g
    v *= 0.999
    v += (1 - 0.999) * g * g
    p -= 0.01 * m / (np.sqrt(v) + 1e-8)


def invert(x):
    return 1 / x


def invert_in_place(x):
    x += 1
    np.divide(1, x - 1, out=x)


def scale_in_place(x):
    x *= 2
    x /= x - 2 * x.min()


def with_zeros(*names):
    tree = model()
    for name in names:
        tree[name].ravel()[[3, -3, tree[name].size // 2]] = 0
    return [tree]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_model_is_fused_by_default(dtype, workers):
    check_engine(lerp, lambda: [model(0, dtype), model(2, dtype)], workers=workers)
    check_engine(adam, lambda: [model(2 * i, dtype) for i in range(4)], workers=workers)


def test_many_small_leaves_share_a_few_rows():
    with engine_runs() as runs:
        check(lerp, lambda: [[numbers(64, seed=i)] * 5000 for i in (0, 2)], "fused", workers=2)
    assert 2 <= len(runs) <= 32


def test_fuse_false_calls_the_function():
    with engine_runs() as runs:
        check(lerp, lambda: [model(), model(2)], "whole", fuse=False)
        tree_map(lerp, model(), model())
    assert not runs
    with pytest.raises(TypeError, match="fuse must be True or False, not str"):
        parallel_tree_map(abs, [1], fuse="no")


def test_leaves_of_other_kinds_run_beside_fused_ones():
    def make():
        return [{"a": numbers(9), "b": 3, "c": np.array(2.0), "d": np.ma.ones(4), "e": numbers(9), "f": numbers(0)}]

    assert check(lambda x: x * 2, make) == ["fused", "whole", "whole", "whole", "fused", "whole"]


def test_a_proof_outranks_a_broken_promise():
    for dtype, way in ("float32", "fused"), ("float16", "whole"):
        check(lambda x: x - x.mean(), lambda dtype=dtype: [model(0, dtype)], way, split="elements")


def test_split_serves_what_cannot_be_proved_and_combine_keeps_its_blocks():
    sizes = []
    assert ways(lambda x: sizes.append(x.size) or x, model(), split="elements").count("blocks") == 1
    assert not sizes
    counts = parallel_tree_map(lambda x: x.ndim and 1, model(), split="elements", combine=lambda a, b: a + b)
    assert (counts["bias"], counts["embed"]) == (1, 3)


def test_every_way_to_map_is_fused():
    a, b = model(), model(2)
    wanted = tree_map(lerp, a, b)
    with TreeExecutor(3) as executor:
        for run in [
            lambda: executor.submit(lerp, a, b).result(),
            lambda: asyncio.run(executor.map_async(lerp, a, b)),
            lambda: {path[0].key: result for path, result in executor.as_completed(lerp, a, b)},
        ]:
            with engine_runs() as runs:
                tree_map(assert_same, run(), wanted)
            assert runs


def test_a_backend_gets_the_function_itself():
    with ThreadPoolExecutor(2) as pool, TreeExecutor(backend=pool) as executor, engine_runs() as runs:
        tree_map(assert_same, executor.map(invert, model()), tree_map(invert, model()))
    assert not runs


def test_progress_counts_leaves():
    reports = []
    with engine_runs() as runs:
        parallel_tree_map(lambda x: x - x.mean(), model(), progress=lambda *report: reports.append(report))
    assert runs and reports == [(done, 5) for done in range(1, 6)]


def test_where_and_dedupe_choose_the_calls():
    tied = numbers(500_000)
    tree = {"a": tied, "b": tied, "c": numbers(5), "step": 3}
    result = parallel_tree_map(invert, tree, where=np.ndarray, dedupe=True)
    assert result["a"] is result["b"] and result["step"] == 3
    assert_same(result["a"], 1 / tied)
    assert ways(invert, tree, where=np.ndarray, dedupe=True) == ["fused", "fused", "fused", "passed"]


def test_a_budget_holds_back_fused_leaves():
    tree = [numbers(100_000, seed=i) for i in range(12)]
    with TreeExecutor(4, max_bytes=2 * tree[0].nbytes) as executor, engine_runs() as runs:
        results = executor.as_completed(invert, tree)
        next(results)
        time.sleep(0.05)
        assert 1 <= len(runs) <= 3
        assert len(list(results)) == 11


@pytest.mark.parametrize("size", [50, 600_000])
@pytest.mark.parametrize("f", [invert_in_place, scale_in_place, lambda x: x.__imul__(2)])
def test_tied_weights_are_written_in_leaf_order(f, size):
    def make():
        w = numbers((2, size))
        return [{"a": w, "b": w[1], "c": numbers(size), "d": w, "e": w.T}]

    check(f, make, workers=4)


def test_leaves_do_not_wait_over_what_is_only_read():
    def add(x, shared):
        x += shared

    shared = numbers(9)
    trees = {"a": numbers(9), "b": numbers(9), "step": np.array(1.0)}, {"a": shared, "b": shared, "step": 1.0}
    assert not any("waits" in record.reason for record in explain_map(add, *trees))
    assert explain_map(add, *trees, fuse=False)[1].reason == "fuse=False; it waits for ['a'], which shares its memory"
    assert explain_map(add, trees[1], trees[0])[1].reason == "it waits for ['a'], which shares its memory"


def test_a_write_to_one_argument_is_seen_through_its_alias():
    def f(a, b):
        a += 1
        return a * b

    def make(view):
        x = numbers((600, 600))
        return [[x], [view(x)]]

    check_engine(f, partial(make, lambda x: x))
    check_engine(f, partial(make, lambda x: x[:]))
    check(f, partial(make, lambda x: x[::-1]), "whole")
    check(f, partial(make, lambda x: x.T), "whole")


@pytest.mark.parametrize("names", [["bias"], ["embed"], ["proj"], ["embed", "norm", "tail"]])
@pytest.mark.parametrize(
    "f", [invert, invert_in_place, scale_in_place, lambda x: np.log(x).sum(), lambda x: 1 / x - 1 / x]
)
def test_warnings_come_from_the_functions_own_line(f, names):
    assert Outcome(tree_map, f, partial(with_zeros, *names)).warnings
    check(f, partial(with_zeros, *names), "fused")
    with np.errstate(all="ignore"):
        check_engine(f, partial(with_zeros, *names))


def test_blocks_warn_once():
    check(invert, lambda: [[with_zeros("embed")[0]["embed"].astype("complex64")]], "blocks")


@pytest.mark.parametrize("name", ["norm", "embed"])
@pytest.mark.parametrize("f", [invert, invert_in_place])
def test_an_error_has_its_leafs_path(f, name):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero") as by_errstate:
        parallel_tree_map(f, *with_zeros(name))
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="divide by zero") as by_filter:
        parallel_tree_map(f, *with_zeros(name))
    assert by_errstate.value.__notes__ == by_filter.value.__notes__ == [f"while mapping the leaf at ['{name}']"]


def test_under_errstate_raise_a_failed_leaf_is_written_as_far_as_by_tree_map():
    with np.errstate(all="raise"):
        ours, theirs = (
            Outcome(m, invert_in_place, lambda: [with_zeros("embed")[0]["embed"]])
            for m in (parallel_tree_map, tree_map)
        )
    assert ours.error == theirs.error != None  # noqa: E711
    assert_same(ours.trees[0], theirs.trees[0])


def test_an_errstate_from_context_applies():
    with pytest.raises(FloatingPointError, match="underflow"):
        parallel_tree_map(lambda x: x * 1e-30 * 1e-30, model(), context=lambda: np.errstate(under="raise"))


def test_underflow_to_float16_is_reported_if_asked_for():
    with np.errstate(under="warn"):
        check(lambda x: x.astype("float16"), lambda: [[np.full(9, 2.0**-14 - 2.0**-26, "float32")]])


def test_collect_keeps_the_other_results():
    with np.errstate(divide="raise"), pytest.raises(LeafErrors) as caught:
        parallel_tree_map(invert, *with_zeros("embed", "tail"), errors="collect")
    assert list(map(keystr, caught.value.failures)) == ["['embed']", "['tail']"]
    assert_same(caught.value.partial["proj"], 1 / model()["proj"])


def test_a_timeout_stops_in_the_middle_of_a_leaf():
    x, execute = np.zeros(8 << 20, "float32"), Run.execute

    def slowly(*arguments):
        time.sleep(0.05)
        return execute(*arguments)

    with mock.patch.object(Run, "execute", slowly), pytest.raises(TimeoutError):
        parallel_tree_map(lambda x: np.add(x, 1, out=x), [x], timeout=0.1, workers=1)
    assert x[-1] == 0 and set(np.unique(x)) <= {0, 1}


def test_an_array_that_changes_before_its_turn_is_given_to_the_function():
    x, prepare = numbers(600), Run.prepare

    def reshaping(run, number):
        x.resize(6, refcheck=False)
        return prepare(run, number)

    with mock.patch.object(Run, "prepare", reshaping):
        assert_same(parallel_tree_map(lambda x: x * 3, [x])[0], x * 3)


def test_memory_beyond_the_results_is_a_few_tiles():
    trees = [[abs(numbers(4_000_000, seed=2 * i))] for i in range(4)]
    parallel_tree_map(adam, *trees)
    tracemalloc.start()
    parallel_tree_map(adam, *trees)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_very_little_work_is_not_fused_after_the_first_time(monkeypatch):
    monkeypatch.undo()
    for tree, fused_maps in (
        ([numbers(4)] * 3, 0),
        ([numbers(4)] * 9, 1),
        ([numbers(4)] * 100, 3),
        ([numbers(120_000)], 3),
    ):
        forget()
        with engine_runs() as runs:
            for _ in range(3):
                assert_same(parallel_tree_map(np.negative, tree)[0], -tree[0])
        assert len(runs) == fused_maps


def test_a_function_is_traced_once_and_a_little_work_seldom():
    rate = 1.0

    def step(x):
        return x * rate

    forget()
    small, large = [numbers(4)], [numbers(300_000)]
    with mock.patch.object(choice, "judge", side_effect=choice.judge) as judge:
        for _ in range(20):
            parallel_tree_map(step, small)
        assert judge.call_count == 1
        for rate in range(1000):
            assert parallel_tree_map(step, small)[0][0] == small[0][0] * rate
        assert judge.call_count <= 9
        judge.reset_mock()
        for rate in range(5):  # noqa: B007
            parallel_tree_map(step, large)
        assert judge.call_count == 5


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an alarm")
def test_a_trace_does_not_swallow_what_a_signal_handler_raises():
    script = """
        import signal, numpy as np, freetree
        def slow(x):
            for _ in "." * 20_000_000:
                pass
            return x * 2
        def alarm(*_):
            raise ValueError("alarm")
        freetree.explain_map(abs, [np.ones(4)])
        signal.signal(signal.SIGALRM, alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            freetree.explain_map(slow, [np.ones(4)])
        except ValueError as error:
            print(error)
    """
    assert run_script(script) == "alarm"


def test_a_map_over_other_leaves_imports_none_of_fusion():
    script = (
        "import sys, numpy, freetree; freetree.parallel_tree_map(abs, [1, 2]); print('freetree._fusion' in sys.modules)"
    )
    assert run_script(script) == "False"


def test_without_fast_paths_numpys_loops_run_in_blocks():
    script = """
        import os; os.environ["FREETREE_FAST_PATHS"] = "0"
        import numpy as np, freetree
        print([freetree.explain_map(f, [np.ones(900_000)])[0].way for f in (np.tanh, np.sqrt)])
    """
    assert run_script(script) == "['blocks', 'fused']"


def test_explain_map_gives_a_record_for_each_leaf_and_prints_a_table():
    tree = {"a": numbers(256), "b": numbers(256), "c": np.ones(1 << 18, "complex64"), "name": "x", "t": np.array(1.0)}
    records = explain_map(invert, tree, where=np.ndarray)
    assert isinstance(records, list) and records[0] == ((DictKey("a"),), "fused", "")
    assert records[0]._fields == ("path", "way", "reason")
    assert str(records).splitlines() == [
        "way     leaves    bytes  reason",
        "fused        2  2.0 KiB",
        "blocks       1  2.0 MiB  the engine lacks complex64",
        "whole        1      8 B  its arrays have fewer than two elements",
        "passed       1      0 B",
    ]


def test_explain_maps_table_is_short_and_inert():
    w = numbers(4)
    text = str(explain_map(print, {f"\x1b[2J{i}\n": w for i in range(100)} | {"": type("a\nb", (), {})()}))
    assert len(text.splitlines()) == 21 and "\x1b" not in text
