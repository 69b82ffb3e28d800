"""Each operation in the table is computed by the engine itself, with NumPy's bits."""

import re
from itertools import product
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from freetree import _native
from freetree._fusion.operations import CODES, OPERATIONS
from tests.fusion.interpreter import MEANINGS
from tests.fusion.programs import OTHERS, OWN, UFUNCS, function, special_values
from tests.fusion.support import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    INTEGERS,
    check,
    check_engine,
    instruction_set,
    numbers,
    reason,
    ways,
)
from tests.support import ROOT

pytestmark = pytest.mark.native

HALVES = FLOATS[2:]
SIZES = 5, 300, 4099


@pytest.fixture(params=_native.instruction_sets())
def each_set(request):
    with instruction_set(request.param):
        yield


def trees(*dtypes, shapes=SIZES, change=abs):
    return lambda: [[change(numbers(shape, dtype, 2 * i)) for shape in shapes] for i, dtype in enumerate(dtypes)]


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def test_the_engine_the_interpreter_and_the_docs_have_the_tables_operations():
    assert {*OPERATIONS, "save", "prefetch"} == set(CODES)
    assert {*OPERATIONS, "copy"} == set(MEANINGS)
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/fusion.md").read_text("utf-8")))
    assert set(OPERATIONS) <= documented


@pytest.mark.parametrize("name", [name for name, operation in OPERATIONS.items() if operation.mirror])
def test_a_mirror_gives_the_same_with_its_operands_swapped(name):
    a, b = np.meshgrid(*[special_values(np.dtype("f4"))] * 2)
    with np.errstate(all="ignore"):
        straight, mirrored = MEANINGS[name](a, b), MEANINGS[OPERATIONS[name].mirror](b, a)
    numeric = straight == straight
    assert straight[numeric].tobytes() == mirrored[numeric].tobytes()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_engines_own_ufuncs(dtype, each_set):
    for name in OWN:
        check_engine(UFUNCS[name], trees(*[dtype] * UFUNCS[name].nin))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_numpys_other_ufuncs_run_in_the_engine(dtype):
    for name in OTHERS:
        make = trees(*[dtype] * UFUNCS[name].nin, shapes=[300, 4099])
        with np.errstate(all="ignore"):
            try:
                UFUNCS[name](*(tree[0] for tree in make()))
            except TypeError:  # one for integers
                continue
            if name not in ("fmax", "fmin") or dtype in HALVES:
                check_engine(UFUNCS[name], make)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["fmax", "fmin", "maximum", "minimum"])
def test_the_zero_that_wins_a_tie_does_not_depend_on_the_tiles(name, dtype):
    f = function(f"def f(a, b): return np.{name}(a, b), np.{name}(b, a), a.any(-1)")
    check(f, lambda: [[np.full((700, 13), zero, dtype)] for zero in (0.0, -0.0)])


@pytest.mark.parametrize("computed", ["a.astype('bfloat16')", "np.maximum(a, 0)", "np.clip(a, -1, 1)"])
@pytest.mark.parametrize("reading", ["np.signbit({})", "np.copysign(2, {})"])
def test_the_sign_of_a_nan_is_numpys_where_it_becomes_a_number(reading, computed):
    f = function(f"def f(a): return {reading.format(computed)}")
    with np.errstate(all="ignore"):
        check(f, lambda: [[special_values(FLOATS[1])]])


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_an_argument_of_any_dtype_can_be_read_after_it_is_overwritten(source, each_set):
    def f(a, b):
        old = a.copy()
        a[...] = b * 2
        return np.where(old > 0, old, b / 3)

    for dtype in DTYPES:
        check_engine(f, trees(dtype, source, shapes=[5, 40, 100, 300, 4099]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_pair_of_special_values(dtype, each_set):
    def make():
        return [[grid.ravel()] for grid in np.meshgrid(*[special_values(dtype)] * 2)]

    sources = [f"np.{name}({'a, b'[: 3 * UFUNCS[name].nin - 2]})" for name in OWN]
    sources += [
        "np.clip(a, b, 1)",
        "np.clip(a, 0, 0.0)",
        "np.clip(a, -0.0, b)",
        "np.maximum(a, 0)",
        "np.minimum(-0.0, a)",
    ]
    for source in [*sources, "np.where(a, a, b)", "np.logical_xor(a, b)"]:
        f = function(f"def f(a, b): return {source}")
        with np.errstate(all="ignore"):
            check_engine(f, make)
        check(f, make)


def test_every_cast(each_set):
    for source, target in product(DTYPES, DTYPES):
        check_engine(lambda x, target=target: x.astype(target), trees(source))
        check(lambda x, target=target: x.astype(target), lambda source=source: [[special_values(source).repeat(9)]])


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_all_values_of_a_16_bit_float_convert_as_in_numpy(dtype, each_set):
    values = every_value(dtype)
    with np.errstate(all="ignore"):
        for target in [*FLOATS, bool]:
            check_engine(lambda x, target=target: x.astype(target), lambda: [[values]])
        for target in INTEGERS:
            limits, wide = np.iinfo(target), values.astype(float)
            fitting = values[(wide > limits.min - 1) & (wide < limits.max + 1)]
            check_engine(lambda x, target=target: x.astype(target), lambda fitting=fitting: [[fitting]])
            check(lambda x, target=target: x.astype(target), lambda: [[values]], "fused")


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_rounding_to_16_bits_at_and_beside_every_tie(dtype, wide, each_set):
    with np.errstate(all="ignore"):
        values = every_value(dtype).astype(float)
        ties = ((values + np.roll(values, -1)) / 2).astype(wide)
        around = np.concatenate([values.astype(wide), ties, *(np.nextafter(ties, ties * k) for k in (0, 2))])
        usual = around[~(abs(around) < 2.0**-126)]  # from doubles, the engine leaves floats' subnormals to NumPy
        check_engine(lambda x: x.astype(dtype), lambda: [[around if wide == "float32" else usual]])
    check(lambda x: x.astype(dtype), lambda: [[around]], "fused")


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_arithmetic_on_all_values_of_a_16_bit_float(dtype, each_set):
    values = every_value(dtype)
    partners = [values, values[::-1].copy(), np.random.default_rng(0).permutation(values), np.roll(values, 1)]
    with np.errstate(all="ignore"):
        for name in OWN:
            check_engine(UFUNCS[name], lambda name=name: [[values] * len(partners), partners][: UFUNCS[name].nin])
        check_engine(lambda a, b: a + 0.1 * (b - a), lambda: [[values] * len(partners), partners])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "any", "all"])
def test_reductions_have_numpys_bits(name, dtype, each_set):
    wholes = [2, 7, 8, 9, 127, 128, 129, 255, 257, 2047, 2049, 4111, (37, 501), 300_007]
    rows = [(5, 1), (999, 2), (700, 3), (9, 7), (9, 8), (40, 65), (3, 4, 129), (5, 2053), (2, 65536), (450, 701)]
    for source, shapes in [("x.%s()", wholes), ("x.%s(-1)", rows), ("x / (1 + x.%s(-1, keepdims=True) ** 2)", rows)]:
        f = function(f"def f(x): return {source % name}")
        check_engine(f, trees(dtype, shapes=shapes, change=lambda x: x))


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_a_sum_does_not_depend_on_the_workers(workers):
    check_engine(lambda x: float(np.square(x).sum()), trees("float32", shapes=[3_000_017]), workers=workers)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_results_that_pass_the_cache_by(dtype, each_set, monkeypatch):
    monkeypatch.setattr("freetree.parallel._fused._BEYOND_THE_CACHE", 0)
    check_engine(lambda x: (x * 3, -x), trees(dtype, shapes=[9, 300_007, (301, 77)]))


def test_a_sum_follows_the_order_of_memory():
    check_engine(np.sum, trees("float32", shapes=[(30, 7, 41)], change=lambda x: x.transpose(1, 2, 0)))


@pytest.mark.parametrize("zeros", [[0.0, -0.0], [-0.0, 0.0], [-0.0], [np.nan, 1]])
@pytest.mark.parametrize("f", [np.max, np.min, np.sum, lambda x: x.reshape(-1, 10).max(-1), lambda x: x.max(-1)])
def test_reductions_of_zeros_and_nans(f, zeros, each_set):
    check(f, lambda: [[np.resize(np.float32(zeros), shape) for shape in (10, (4, 100), 300_000)]])


def test_later_operations_use_a_reduction():
    def clip_by_norm(g):
        g *= min(1.0, 50 / np.sqrt((g * g).sum()))

    def standardise(x):
        x = x - x.mean()
        return x / np.sqrt(np.mean(x * x) + 1e-5), x.max().item()

    for f in clip_by_norm, standardise, lambda x: (x > 1).mean(), lambda x: (2 * x, (x > 1).sum()):
        check_engine(f, trees("float32", shapes=[3, 5000, 400_003]))


def test_integers_that_a_double_cannot_hold_are_left_to_numpy():
    large = np.array([2**53 + 1, 2**53, -(2**63), 2**63 - 1])
    for f in lambda a, b: a == b, lambda a, b: a.astype("float32"), lambda a, b: np.where(a > 0, a, b):
        check(f, lambda: [[large], [np.roll(large, 1)]], "fused")


@pytest.mark.parametrize("write", ["a[...] = b", "a += b"])
def test_a_rehearsal_meets_such_integers_too(write):
    f = function(f"def f(a, b):\n    {write}\n    return a.size")
    check(f, lambda: [[np.arange(9)], [np.arange(9) + 2**60]], "fused")


@pytest.mark.parametrize("scalar", [float, np.float32, np.float64, np.float16, BFLOAT16.type, int, bool])
def test_scalars_may_differ_by_leaf(scalar):
    def make():
        return [[numbers(50, seed=i) for i in range(5)], [scalar(i * 0.7) for i in range(5)]]

    for f in lambda x, s: x * s, lambda x, s: x - (1 - s) * x, lambda x, s: x**2 if s else -x, lambda x, s: abs(x) ** s:
        check_engine(f, make)


@pytest.mark.parametrize(
    ("f", "change", "lack"),
    [
        (lambda x: x * 2, lambda x: x.astype("complex64"), "complex64"),
        (lambda x: x.astype("float8_e4m3fn"), abs, "float8_e4m3fn"),
        (np.modf, abs, "modf"),
        (lambda x: x * 2, lambda x: x[:, ::2], "not dense"),
        (lambda x: x + x, lambda x: x[::-1], "not dense"),
        (lambda x: x / x.sum(-1, keepdims=True), lambda x: x.astype(BFLOAT16), "sum of bfloat16"),
        (lambda x: x.max(-1), lambda x: x.reshape(10, -1), "rows have more"),
    ],
)
def test_what_the_engine_lacks_runs_in_blocks(f, change, lack):
    make = trees("float32", shapes=[(1000, 700)], change=change)
    check(f, make, "blocks")
    assert lack in reason(f, *make())


def test_blocks_are_not_used_where_they_could_change_the_result():
    large = numbers((1000, 700))
    assert ways(np.tanh, [large[::-1]]) == ways(lambda x: x * x * 1j * x, [large]) == ["whole"]
    assert ways(lambda x: x / x.size, [large[:, ::2]]) == ways(lambda x: x - x.mean(), [large[:, ::2]]) == ["whole"]


def test_a_long_function_runs_unfused():
    def halve(x, times):
        for _ in range(times):
            x = x * 0.5 + 1
        return x

    for times, way in (128, "fused"), (129, "whole"), (3000, "whole"):
        check(halve, lambda times=times: [[numbers(300)], [times]], way)
    assert "256 operations" in reason(halve, [numbers(300)], [129])
    assert ways(lambda *xs: sum(xs), *[[numbers(9)]] * 33) == ["whole"]
    check_engine(lambda *xs: [x * i for i, x in enumerate(xs)], trees(*["float32"] * 32))


def test_the_engine_is_given_each_call_only_a_few_times_however_often_it_stops():
    given, make_kernel = [], _native.Kernel

    def spied_kernel(*tables):
        kernel = make_kernel(*tables)

        def run(arrays, constants, totals, call, end, *rest):
            given.append(end - call)
            return kernel.run(arrays, constants, totals, call, end, *rest)

        return SimpleNamespace(run=run)

    tree = [np.array([1.0, i % 2 or i > 500]) for i in range(1000)]
    with mock.patch.object(_native, "Kernel", spied_kernel):
        check(lambda x: 1 / x, lambda: [tree], "fused", workers=1)
    assert len(tree) <= sum(given) <= 20 * len(tree)
