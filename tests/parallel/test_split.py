"""`split` and `combine`. Most tests shrink the blocks, so that small arrays have many."""

import asyncio
import operator
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freetree import LeafErrors, TreeExecutor, keystr, parallel_tree_map, tree_flatten, tree_map
from freetree.parallel._split import blocks as _blocks
from freetree.parallel._split import cuts as _split
from tests.parallel.support import meeting, run_script, wait_until_stopped

pytestmark = pytest.mark.native

by_elements = partial(parallel_tree_map, split="elements", fuse=False, workers=3)
by_rows = partial(parallel_tree_map, split="rows", fuse=False, workers=3)


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_blocks, "BLOCK_BYTES", 64)  # 8 doubles, or 16 narrower numbers
        patch.setattr(_split, "MOST_ROWS", 7)
        yield


def numbers(*shape, dtype="float64"):
    return (np.arange(np.prod(shape, dtype=int)) * 7 % 101).reshape(shape).astype(dtype)


def assert_same(got, expected):
    (got_leaves, got_treedef), (leaves, treedef) = tree_flatten(got), tree_flatten(expected)
    assert got_treedef == treedef
    for a, b in zip(got_leaves, leaves, strict=True):
        assert (type(a), a.shape, a.dtype) == (type(b), b.shape, b.dtype)
        assert a.tolist() == b.tolist()


def blocks_seen(*trees, **options):
    seen = []
    parallel_tree_map(lambda *blocks: seen.append(blocks), *trees, **{"split": "elements", "workers": 1, **options})
    return seen


class Metres(np.ndarray):
    pass


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


LAYOUTS = {
    "C": lambda x: x,
    "Fortran": lambda x: np.array(x, order="F"),
    "rolled": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0) if x.ndim else x,
    "reversed": lambda x: np.flip(np.flip(x).copy()) if x.ndim else x,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2] if x.ndim else x,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape) if x.ndim else x,
    "masked": lambda x: np.ma.array(x, mask=x == np.array(7).astype(x.dtype)),
    "unaligned": lambda x: x if x.dtype.hasobject else unaligned(x),
    "subclass": lambda x: x.view(Metres),
}
DTYPES = ["float64", "float32", "float16", "int8", "uint64", ">i4", "complex128", "timedelta64[s]"]
DTYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, "object"]
shapes = st.one_of(
    st.lists(st.sampled_from([0, 1, 1, 2, 3, 5, 7, 13]), max_size=3).map(tuple),
    st.lists(st.sampled_from([2, 3, 5]), min_size=3, max_size=4).map(tuple),
    st.sampled_from([(17,), (211,), (1, 211), (211, 1), (1, 1, 97), (2, 97), (97, 2)]),
)


@st.composite
def pairs(draw, shapes=shapes):
    shape = draw(shapes)
    layouts, dtypes = st.sampled_from(list(LAYOUTS)), st.sampled_from(DTYPES if shape else DTYPES[:-1])
    dtype = draw(dtypes)
    return [LAYOUTS[draw(layouts)](numbers(*shape, dtype=dtype)) for _ in range(2)]


ELEMENTWISE = [
    lambda a, b: a + b,
    lambda a, b: (a - b, a == b),
    lambda a, b: {"z": a, "a": [None, -b]},
    lambda a, b: np.where(a == np.array(14).astype(a.dtype), a, b),
    lambda a, b: None,
    lambda a, b: (b, a[...], a.astype("U5") if a.dtype.kind in "iu" else a.copy()),
]
ROWWISE = [
    lambda a, b: a + b[:, ::-1],
    lambda a, b: ((a != 0).sum(axis=-1), b[:, :1]),
    lambda a, b: (a == b).reshape(len(a), np.prod(a.shape[1:])).sum(axis=1),
    lambda a, b: np.stack([a, b], axis=1),
]


@given(pairs(), st.sampled_from(ELEMENTWISE))
def test_elements_give_what_tree_map_gives(pair, f):
    trees = [{"w": array, "small": array.ravel()[:2]} for array in pair]
    assert_same(by_elements(f, *trees), tree_map(f, *trees))


@pytest.mark.parametrize(
    ("array", "f"),
    [
        (numbers(40) > 50, np.logical_not),
        (numbers(40).astype("datetime64[D]"), lambda x: x.astype("datetime64[M]")),
        (numbers(40).astype("U4"), np.char.upper),
        (numbers(40).astype("S9").astype("T" if hasattr(np, "strings") else object), lambda x: x * 300),
        (numbers(40, 2).view([("x", "f8"), ("y", "f8")]), lambda x: (x["y"], x.copy())),
        (numbers(40, dtype=object), np.frompyfunc(lambda x: [x], 1, 1)),
        (numbers(40), lambda x: np.rec.fromarrays([x, -x])),
    ],
    ids=["bool", "dates", "text", "StringDType", "records", "objects", "recarray"],
)
def test_dtypes_that_are_not_numbers_are_cut_too(array, f):
    assert len(blocks_seen(array)) > 1
    assert_same(by_elements(f, array), f(array))


@given(pairs(shapes.filter(lambda shape: len(shape) > 1)), st.sampled_from(ROWWISE))
def test_rows_give_what_tree_map_gives(pair, f):
    assert_same(by_rows(f, *pair), tree_map(f, *pair))


@given(
    shapes, st.sampled_from(["C", "Fortran", "rolled", "reversed", "strided"]), st.sampled_from(["elements", "rows"])
)
def test_blocks_are_views_that_cover_each_element_once(shape, layout, split):
    array = LAYOUTS[layout](numbers(*shape))
    expected = array + 1
    assert parallel_tree_map(operator.iadd, array, 1, split=split, fuse=False, workers=3) is array
    assert np.array_equal(array, expected)


@pytest.mark.parametrize("layout", ["C", "Fortran", "rolled", "reversed", "strided", "broadcast"])
@pytest.mark.parametrize("shape", [(211,), (2, 97), (97, 2), (5, 6, 7)])
def test_no_block_is_above_the_block_size_whatever_the_layout(shape, layout):
    sizes = [block.size for (block,) in blocks_seen(LAYOUTS[layout](numbers(*shape)))]
    assert max(sizes) <= 8
    assert len(sizes) <= np.prod(shape) / 4


@pytest.mark.parametrize("shape", [(4, 50), (50, 4), (3, 4, 5)])
def test_blocks_and_results_follow_fortran_order(shape):
    array = np.asfortranarray(numbers(*shape))
    assert all(block.flags.f_contiguous for (block,) in blocks_seen(array))
    assert by_elements(np.negative, array).flags.f_contiguous


@pytest.mark.parametrize("dtype", ["float64", "complex128", "U8"])
def test_where_blocks_end_does_not_depend_on_the_strides(dtype):
    plain = numbers(12, dtype=dtype)
    sizes = [[block.size for (block,) in blocks_seen(x)] for x in (plain, np.broadcast_to(plain[:1], 12))]
    assert sizes[0] == sizes[1] != [12]


def test_a_memory_map_is_cut_and_written_through(tmp_path):
    mapped = np.memmap(tmp_path / "numbers", "float64", "w+", shape=(10, 9))
    assert len(blocks_seen(mapped)) > 1
    by_elements(lambda x, y: np.copyto(x, y), mapped, numbers(10, 9))
    assert np.array_equal(np.fromfile(tmp_path / "numbers"), numbers(90))
    for f in np.negative, lambda x: x.astype("int8"):
        assert_same(by_elements(f, mapped), f(mapped))


@pytest.mark.parametrize("f", [lambda x: np.ma.masked_equal(x, 14), lambda x: (x + 1).view(Metres)])
def test_a_result_keeps_its_subclass(f):
    assert_same(by_elements(f, numbers(10, 9)), f(numbers(10, 9)))


def test_a_masked_result_keeps_its_settings_and_what_is_under_the_mask():
    result = by_elements(lambda x: np.ma.array(x, mask=x > 50, hard_mask=True, fill_value=3), numbers(50))
    assert (result.hardmask, result.fill_value) == (True, 3)
    assert np.array_equal(result.data, numbers(50))


def test_returning_an_argument_gives_the_callers_array():
    def step(p, g):
        p -= g
        return p, g

    p, g = numbers(50), np.ones(50)
    result = by_elements(step, p, g)
    assert result[0] is p
    assert result[1] is g
    assert np.array_equal(p, numbers(50) - 1)


def test_an_argument_may_be_returned_for_some_blocks_only():
    array = numbers(50)
    array[20] = np.nan
    result = by_elements(lambda x: np.nan_to_num(x) if np.isnan(x).any() else x, array)
    assert_same(result, np.nan_to_num(array))
    assert np.isnan(array[20])


@pytest.mark.parametrize("f", [lambda x: x if x.max() < 99 else x.clip(0, 99), lambda x: x.astype("f4"), np.negative])
@pytest.mark.parametrize("mapper", [by_elements, by_rows])
def test_blocks_of_a_memory_map_join_with_what_is_computed_from_them(tmp_path, mapper, f):
    mapped = np.memmap(tmp_path / "numbers", "float64", "w+", shape=(30, 4))
    mapped[...] = numbers(30, 4)
    assert_same(mapper(f, mapped), f(mapped))


def test_scalars_and_other_objects_are_passed_as_they_are():
    others = 0.5, np.float32(2), np.array(3.0), "text", (0.9, 0.999), object()
    seen = blocks_seen([numbers(50)], *([other] for other in others), with_path=True)
    assert len(seen) > 1
    for path, _, *rest in seen:
        assert keystr(path) == "[0]"
        assert all(map(operator.is_, rest, others))


def test_an_array_is_cut_though_it_is_not_in_the_first_tree():
    assert len(blocks_seen([0.5], [numbers(50)])) > 1


class Foreign:
    shape, dtype = (10, 10), "float64"


SQUARE = numbers(10, 10)


@pytest.mark.parametrize(
    ("split", "arguments"),
    [
        ("elements", [numbers(8)]),
        ("elements", [SQUARE, numbers(10)]),
        ("elements", [SQUARE, numbers(10, 1)]),
        ("elements", [SQUARE, Foreign()]),
        ("elements", [SQUARE, {"m": numbers(10, 10)}]),
        ("elements", [SQUARE, np.ma.array(SQUARE)]),
        ("elements", [SQUARE, SQUARE.T]),
        ("elements", [SQUARE[1:], SQUARE[:-1]]),
        ("rows", [numbers(100)]),
        ("rows", [numbers(1, 100)]),
        ("rows", [SQUARE, numbers(10)]),
        ("rows", [SQUARE, numbers(1, 10)]),
        ("rows", [numbers(10, 10, 10), SQUARE]),
    ],
)
def test_what_cannot_safely_be_cut_goes_whole(split, arguments):
    (seen,) = blocks_seen(*arguments, split=split, fuse=False)
    assert all(map(operator.is_, seen, arguments))


def test_the_same_array_twice_and_interleaved_arrays_are_cut():
    assert len(blocks_seen(SQUARE, SQUARE[:])) > 1
    assert len(blocks_seen(SQUARE[:, ::2], SQUARE[:, 1::2])) > 1


def test_an_array_that_holds_one_of_the_other_arguments_goes_whole():
    array = numbers(50) + 1
    by_elements(operator.isub, array, array[0, ...])
    assert np.array_equal(array, numbers(50))


@pytest.mark.parametrize(
    ("array", "sequence"),
    [
        (numbers(3, 4, 5), [[[1]], [[2]], [[3]]]),
        (numbers(3, 4, 5), [[[1], [2], [3], [4]]]),
        (np.asfortranarray(numbers(20, 3)), (1, 2, 3)),
        (numbers(20), range(20)),
    ],
)
def test_a_list_that_broadcasts_along_a_cut_axis_gives_what_tree_map_gives(array, sequence):
    assert_same(by_elements(np.subtract, array, sequence), array - sequence)
    assert by_elements(lambda x, y: (x - y).sum(), array, sequence, combine=operator.add) == (array - sequence).sum()


def test_a_list_for_the_rows_goes_whole_and_other_lists_do_not():
    assert len(blocks_seen(numbers(20, 3), [1] * 20, split="rows", fuse=False)) == 1
    for sequence in [1, 2, 3], (0.9, 0.99), [], range(2**70):
        assert len(blocks_seen(numbers(20, 3), sequence)) == 10


def test_rows_need_only_the_same_length():
    seen = blocks_seen(numbers(9, 2), numbers(9, 1, 4), split="rows", fuse=False)
    assert [(a.shape, b.shape) for a, b in seen] == [((2, 2), (2, 1, 4))] * 4 + [((1, 2), (1, 1, 4))]


def test_one_leaf_is_shared_between_threads():
    assert_same(by_elements(meeting(3), numbers(24)), numbers(24))


@pytest.mark.parametrize(
    ("split", "f", "returned"),
    [
        (
            "elements",
            np.sum,
            "an object of type float64, which cannot be joined with others; to fold the blocks' results",
        ),
        ("elements", len, "an object of type int, which cannot be joined"),
        ("elements", np.ravel, "shape (8,) for a block of shape (2, 4)"),
        ("rows", lambda x: x.sum(axis=0), "shape (4,) for a block of shape (2, 4)"),
        ("rows", lambda x: x[:, : 1 + (x[0, 0] > 0)], "ndarray of float64 with rows of shape (1,) for one block and"),
        ("elements", lambda x: x.astype("f4" if x[0, 0] else "i1"), "ndarray of int8 for one block and ndarray of fl"),
        ("elements", lambda x: None if x[0, 0] else x, "TreeDef(*) for one block and TreeDef(None) for another"),
    ],
)
def test_a_result_that_does_not_fit_is_an_error_with_the_path(split, f, returned):
    with pytest.raises(ValueError, match=r"^f is not what") as caught:
        parallel_tree_map(f, {"w": numbers(10, 4)}, split=split, fuse=False, workers=1)
    assert str(caught.value).startswith(f"f is not what split={split!r} promised: at ['w'] it returned {returned}")


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"split": "columns"}, ValueError, "split must be 'elements', 'rows' or None, not 'columns'"),
        ({"split": True}, ValueError, "split must be"),
        ({"combine": max}, ValueError, "needs split="),
        ({"split": "rows", "combine": "sum"}, TypeError, "combine must be callable"),
    ],
)
def test_bad_options_are_refused(options, kind, message):
    with pytest.raises(kind, match=message):
        parallel_tree_map(pytest.fail, [1], **options)


def test_a_backend_is_refused():
    with (
        ThreadPoolExecutor(1) as pool,
        TreeExecutor(backend=pool) as executor,
        pytest.raises(ValueError, match="twice"),
    ):
        executor.map(abs, [1], split="rows", fuse=False)


def test_split_does_not_import_numpy():
    assert run_script("print(parallel_tree_map(abs, [-1], split='rows'), 'numpy' in sys.modules)") == "[1] False"


@given(shapes, st.sampled_from(["elements", "rows"]))
def test_combine_groups_the_blocks_in_order_whatever_the_workers_and_the_layout(shape, split):
    array = numbers(*shape)
    grouped = partial(
        parallel_tree_map, lambda x: x.ravel().tolist(), split=split, fuse=False, combine=lambda a, b: (a, b)
    )
    expected = grouped(array, workers=1)
    assert tree_flatten(expected)[0] == array.ravel().tolist()
    assert grouped(array, workers=4) == grouped(LAYOUTS["Fortran"](array), workers=2) == expected


@pytest.mark.parametrize("blocks", [2, 3, 7, 8, 11, 37])
def test_combine_groups_the_blocks_alike_whatever_the_cores_and_the_other_leaves(monkeypatch, blocks):
    def grouped(most_rows, *others):
        monkeypatch.setattr(_split, "MOST_ROWS", most_rows)
        return by_elements(lambda x: x[0], [np.arange(8.0 * blocks), *others], combine=lambda a, b: (a, b))[0]

    assert grouped(1) == grouped(3) == grouped(7) == grouped(7, numbers(100)) == grouped(1000)


def test_a_failure_of_combine_names_the_leaf():
    with pytest.raises(ZeroDivisionError) as caught:
        by_elements(lambda x: 0, {"w": numbers(50)}, combine=operator.truediv)
    assert caught.value.__notes__ == ["while mapping the leaf at ['w']"]


TREE = {"a": numbers(3), "b": numbers(200), "c": numbers(2), "d": -numbers(200), "e": numbers(90), "f": numbers(1)}


def refuse_negatives(x):
    if (x < 0).any():
        raise ArithmeticError
    return x + 1


def test_every_map_takes_split(executor):
    expected, job = tree_map(np.negative, TREE), (np.negative, TREE)
    assert_same(executor.submit(*job, split="elements", fuse=False).result(), expected)
    assert_same(asyncio.run(executor.map_async(*job, split="elements", fuse=False)), expected)
    arrived = list(executor.as_completed(*job, split="elements", fuse=False))
    assert len(arrived) == len(TREE)
    assert_same({path[0].key: result for path, result in arrived}, expected)


def test_a_failure_names_the_leaf():
    with pytest.raises(ArithmeticError) as caught:
        by_elements(refuse_negatives, TREE)
    assert caught.value.__notes__ == ["while mapping the leaf at ['d']"]


def test_collect_and_progress_count_whole_leaves():
    reports = []
    with pytest.raises(LeafErrors, match="1 of 6 leaves failed") as caught:
        by_elements(refuse_negatives, TREE, errors="collect", progress=lambda *counts: reports.append(counts))
    partial = caught.value.partial
    assert caught.value.exceptions == (partial.pop("d"),)
    assert_same(partial, {name: array + 1 for name, array in TREE.items() if name != "d"})
    assert reports == [(done, 6) for done in range(1, 7)]


def test_a_leaf_that_has_failed_starts_no_more_blocks():
    calls = []
    with pytest.raises(LeafErrors):
        by_elements(lambda x: calls.append(x) or 1 / 0, numbers(200), errors="collect", workers=1)
    assert len(calls) == 1


def test_dedupe_where_and_weights_work_on_whole_leaves():
    tied, weighed = numbers(200), []
    tree = {"a": "text", "embed": tied, "head": tied[:], "other": numbers(50)}
    weight = lambda x: weighed.append(x.size) or x.size  # noqa: E731
    result = by_elements(np.negative, tree, dedupe=True, where=np.ndarray, weight=weight, max_bytes=100)
    assert result.pop("a") == "text"
    assert result["embed"] is result["head"]
    assert_same(result, {"embed": -tied, "head": -tied, "other": -numbers(50)})
    assert weighed == [200, 50]


def test_a_stop_takes_effect_within_a_block(executor):
    calls, started = [], threading.Event()

    def stay(x):
        calls.append(x)
        started.set()
        wait_until_stopped()

    future = executor.submit(stay, numbers(2000), split="elements", fuse=False)
    started.wait()
    future.cancel()
    executor.close()
    assert 1 <= len(calls) <= 2


def test_a_timeout_gives_no_half_filled_leaf():
    def stall(x):
        if (x < -50).any():
            wait_until_stopped()
        return -x

    with pytest.raises(TimeoutError) as caught:
        by_elements(stall, TREE, timeout=0.5, errors="collect", workers=1)
    partial = caught.value.partial
    assert [type(partial.pop(name)) for name in "def"] == [TimeoutError] * 3
    assert_same(partial, {name: -TREE[name] for name in "abc"})


def test_a_stream_keeps_no_result_that_it_has_yielded(no_collector):
    with TreeExecutor(1) as executor:
        stream = executor.as_completed(np.negative, [numbers(50), numbers(50)], split="elements", fuse=False)
        first = weakref.ref(next(stream)[1])
        assert first() is None
        stream.close()


def test_nothing_is_left_for_the_collector(no_collector):
    array = numbers(50)
    given, made = weakref.ref(array), weakref.ref(by_elements(np.negative, array, workers=1))
    del array
    assert given() is made() is None
