"""CPU tensors are fused or run in blocks, and give what `tree_map` gives."""

import threading
import warnings
from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, note, settings
from hypothesis import strategies as st

from freetree import TreeExecutor, _native, explain_map, parallel_tree_map, tree_leaves, tree_map, tree_structure
from tests.fusion.programs import SHAPES, function
from tests.fusion.support import (
    engine_runs,
    instruction_set,
    numbers,
    reason,
    tiny_maps_too,  # noqa: F401
    ways,
)
from tests.support import examples

FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
DTYPES = [*FLOATS, torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
SPECIAL = [0.0, -0.0, 1, -1, 0.5, 2.5, torch.inf, -torch.inf, torch.nan, 1e-40, 6e-8, 65504, 3e38]
LARGE = 700, 1001


def tensor(shape, dtype=torch.float32, seed=0):
    values = torch.from_numpy(np.asarray(numbers(shape, "float64", seed)))
    return (values > 0 if dtype is torch.bool else values if dtype.is_floating_point else abs(values) * 20).to(dtype)


def assert_same(got, wanted, exact=True):
    assert type(got) is type(wanted)
    if not isinstance(wanted, torch.Tensor):
        assert got == wanted
        return
    facts = [(x.dtype, x.shape, x.stride(), x.requires_grad, x.is_inference()) for x in (got, wanted)]
    assert facts[0] == facts[1]
    if not exact:
        return torch.testing.assert_close(got, wanted, equal_nan=True)
    is_nan = wanted != wanted
    assert torch.equal(got != got, is_nan)
    bits = getattr(torch, f"int{8 * got.element_size()}")
    assert torch.equal(got.detach()[~is_nan].view(bits), wanted.detach()[~is_nan].view(bits))


def outcome(mapper, f, make, **options):
    trees = make()
    try:
        return [trees, mapper(f, *trees, **options)]
    except (RuntimeError, TypeError, AttributeError, OverflowError, ZeroDivisionError) as error:
        return [type(error).__name__, str(error)]


def check(f, make, way=None, exact=True, **options):
    found = ways(f, *make(), **options)
    assert way is None or set(found) == {way}, explain_map(f, *make(), **options)
    got, wanted = outcome(parallel_tree_map, f, make, **options), outcome(tree_map, f, make)
    assert tree_structure(got) == tree_structure(wanted), (got, wanted)
    tree_map(partial(assert_same, exact=exact), got, wanted)
    identities = [[id(leaf) for leaf in tree_leaves(side) if torch.is_tensor(leaf)] for side in (got, wanted)]
    assert [list(map(side.index, side)) for side in identities[:1]] == [list(map(identities[1].index, identities[1]))]


def check_engine(f, make, **options):
    with engine_runs() as runs:
        check(f, make, "fused", **options)
    assert runs and not any(runs)


def trees(*dtypes, shapes=(7, (33, 129))):
    return lambda: [[tensor(shape, dtype, 2 * i) for shape in shapes] for i, dtype in enumerate(dtypes)]


NUMBERS = ["0", "1", "2", "-3", "0.0", "-0.0", "0.1", "-1.75", "1e-8", "1e5", "True", "s", "(1 - s)"]
EXPRESSIONS = [
    *(f"{{x}} {operator} {{v}}" for operator in [*"+-*/+-*/<>", "<=", "==", "!="]),
    *(f"{{v}} {operator} {{x}}" for operator in "+-*/"),
    *(f"({{x}} > {{v}}) {operator} ({{x}} < {{v}})" for operator in "&|^"),
    *["-{x}", "+{x}", "abs({x})", "{x} ** 2", "~({x} > {v})", "{x} * ({x} > {v})", "{x}.clone()", "{x}.round()"],
    *["torch.where({x} > {v}, {v}, {v})", "{x}.clamp({v}, {v})", "{x}.clamp(max={v})", "torch.clamp_min({x}, {v})"],
    *["{x}.to({d})", "{x}.to({d})", "{x}.float()", "{x}.bfloat16()", "{x}.type_as({x})", "{x}.reciprocal()"],
    *["{x}.mul_({v})", "{x}.add_({v})", "{x}.sub_({v})", "{x}.div_({v})", "{x}.clamp_({v})", "{x}.copy_({x})"],
    *["{x}.masked_fill({x} > {v}, {v})", "{x}.fill_({v})", "torch.zeros_like({x})", "{x}.square()", "{x}.isnan()"],
    *["torch.add({x}, {v}, alpha=0.3)", "{x}.sqrt()", "{x}.lerp({x}, 0.1)", "torch.mul({x}, {v}, out={x})"],
]
LAYOUTS = [lambda x: x] * 6 + [lambda x: x.transpose(0, -1).contiguous().transpose(0, -1), lambda x: x.flip(0)[::2]]


@st.composite
def cases(draw):
    names, lines = ["a", "b"], []
    for number in range(draw(st.integers(1, 5))):
        template = draw(st.sampled_from(EXPRESSIONS))
        while (start := template.find("{")) >= 0:
            values = names[::-1] if draw(st.booleans()) else NUMBERS
            options = {"x": names[::-1], "v": values, "d": list(map(str, FLOATS + DTYPES))}[template[start + 1]]
            template = template[:start] + draw(st.sampled_from(options)) + template[start + 3 :]
        lines.append(f"t{number} = {template}")
        names.append(f"t{number}")
    source = "\n    ".join(["def f(a, b, s):", *lines, f"return {names[-1]}, {draw(st.sampled_from(names))}"])
    dtypes = draw(st.lists(st.sampled_from([draw(st.sampled_from(FLOATS))] * 20 + DTYPES), min_size=2, max_size=2))
    shape, layout = draw(st.sampled_from(SHAPES[1:])), draw(st.sampled_from(LAYOUTS))
    return source, dtypes, shape, layout, draw(st.booleans()), draw(st.integers(0, 9))


def test_a_drawn_function_gives_all_that_torch_does():
    seen = Counter()

    @settings(max_examples=examples(600))
    @given(cases())
    def compare(case):
        source, dtypes, shape, layout, has_specials, seed = case
        note(source)

        def make():
            a, b = (tensor(shape, dtype, seed + 2 * i) for i, dtype in enumerate(dtypes))
            for x in (a, b) if has_specials and a.numel() else ():
                places = np.random.default_rng(seed + (x is a)).integers(x.numel(), size=len(SPECIAL))
                x.view(-1)[places] = torch.tensor(SPECIAL).to(x.dtype) if x.is_floating_point() else False
            return [layout(a)], [layout(b)] if seed else None, [0.3 + seed / 7]

        def with_alias():
            a, b, s = make()
            return [a, b or a, s]

        for name in _native.instruction_sets():
            with instruction_set(name), engine_runs() as runs:
                check(function(source, torch=torch), with_alias)
        seen.update(["finished by the engine"] * (bool(runs) and not any(runs)) + ["drawn"])

    compare()
    assert seen["finished by the engine"] > seen["drawn"] / 5, seen


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_usual_formulas_are_fused(dtype):
    make = trees(dtype, dtype, shapes=[7, (33, 129), LARGE])
    for f in [
        lambda a, b: a + 0.1 * (b - a),
        lambda e, p: e.mul_(0.99).add_(p * (1 - 0.99)),
        lambda a, b: (1 - a) / 3 + 2 / b - 0.3,
        lambda a, b: torch.where(a.abs() > 1, a.clamp(-2, 2), b**2).to(torch.bfloat16),
        lambda a, b: (a.float() * 20).round().clamp(min=0, max=127).to(torch.int8) if a.dim() > 1 else -b,
    ]:
        check_engine(f, make)


@torch.no_grad()
def decorated(a, b):
    return a.mul_(0.9).add_(b * 0.1)


def within_no_grad(a, b):
    with torch.no_grad():
        a.copy_(0.9 * a + 0.1 * b)


@pytest.mark.parametrize(
    "f",
    [
        decorated,
        within_no_grad,
        lambda a, b: a.half() if a.dtype is torch.float32 and hasattr(a, "dtype") else b,
        lambda a, b: a.detach().cpu().contiguous().to(device=b.device, dtype=torch.half, non_blocking=True),
        lambda a, b: a.to("cpu", torch.float64).type_as(b).clamp(max=torch.finfo(torch.half).max) / a.size(dim=0),
    ],
)
def test_the_usual_ways_to_write_them_are_fused(f):
    check_engine(f, trees(torch.float32, torch.float32))


def test_only_no_grad_is_seen_through():
    check(torch.inference_mode()(lambda x: x * 2), trees(torch.float32), "whole")
    check(torch.enable_grad()(lambda x: x * 2), trees(torch.float32), "whole")
    check(decorated, lambda: [[torch.nn.Parameter(tensor(5))], [tensor(5)]], "whole")


@pytest.mark.parametrize(
    "source",
    [
        "x.to(torch.int8) * min(1, s)",
        "torch.where(x > 0, min(1, s), 0)",
        "x.float(dtype=torch.half)",
        "x.float(copy=True)",
        "x.type_as(torch.half)",
        "x.to(dtype=x.double())",
        "x.to('meta').to('cpu')",
        "x.tanh() * (2 if isinstance(x, torch.nn.Parameter) else 3)",
    ],
)
def test_what_a_spelling_could_get_wrong(source):
    f = function(f"def f(x, s): return {source}", torch=torch)
    check(f, lambda: [[tensor(9), torch.nn.Parameter(tensor(LARGE), False)], [1.5, 1.5]])


@pytest.mark.parametrize("source", ["x.add_(0.1, x)", "torch.where(x.byte(), x, x)", "x.copy_(x.to(torch.cfloat))"])
def test_a_trace_does_not_use_up_a_warning_that_torch_gives_once(source):
    f, before = function(f"def f(x): return {source}", torch=torch), torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(action="error"):
            assert "warning" not in reason(f, [tensor(9)])
        with pytest.warns(UserWarning):
            parallel_tree_map(f, [tensor(9)])
    finally:
        torch.set_warn_always(before)


def test_every_cast():
    for source, target in product(DTYPES, DTYPES):
        check_engine(
            lambda x, target=target: (x * x if x.is_floating_point() else x).to(target, copy=True), trees(source)
        )


@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_all_values_of_a_16_bit_float(dtype):
    values = torch.arange(-(1 << 15), 1 << 15).to(torch.int16).view(dtype)
    for source in (
        "a * 0.3",
        "a + 0.3",
        "0.3 - a",
        "a / 0.3",
        "0.3 / a",
        "torch.mul(0.3, a)",
        "torch.add(0.3, a)",
        "a * b",
        "a / b",
        "a + b",
        "a > 0.3",
        "a.double()",
    ):
        check_engine(function(f"def f(a, b): return {source}", torch=torch), lambda: [[values], [values.roll(12345)]])


def test_small_tensors_are_not_looked_at_again_if_that_gained_nothing(monkeypatch):
    monkeypatch.setattr("freetree._fusion.choice._SMALL_TENSOR", 100)
    for f, maps in (lambda x: x * 2, 1), (lambda x: (x * 2 + 1) * x - 3, 3):
        with engine_runs() as runs:
            assert all(torch.equal(parallel_tree_map(f, [tensor(5)])[0], f(tensor(5))) for _ in range(3))
        assert len(runs) == maps


def test_a_tensor_keeps_its_memory_format():
    def make():
        shapes = (8, 5, 3, 3), (8, 5, 1, 1)
        return [[tensor(shape).contiguous(memory_format=torch.channels_last) for shape in shapes] + [tensor((9, 1)).T]]

    for f in lambda x: x * 2, lambda x: x.half(), lambda x: x.half() * 2:
        check(f, make)
        assert ways(f, *make())[0] == "fused"


def adam(p, g, m, v):
    m.mul_(0.9).add_(g, alpha=0.1)
    v.mul_(0.999).addcmul_(g, g, value=0.001)
    return p - 0.01 * m / (v.abs().sqrt() + 1e-8)


@pytest.mark.parametrize(
    "f",
    [
        adam,
        lambda a, *_: torch.nn.functional.gelu(a.tanh()),
        lambda a, b, *_: torch.lerp(a, b, 0.1),
        lambda a, *_: (a / (scale := a.abs().amax(-1, keepdim=True)), scale),
    ],
)
def test_other_elementwise_operations_run_in_blocks(f):
    check(f, trees(*[torch.float32] * 4, shapes=[LARGE]), "blocks", exact=False)


@pytest.mark.parametrize("layout", LAYOUTS[-3:])
@pytest.mark.parametrize("split", ["elements", "rows"])
def test_split_cuts_tensors(split, layout):
    blocks = []

    def f(x):
        blocks.append((x.numel(), torch.get_num_threads()))
        return x.add_(1), x * 2, x.contiguous()

    def make():
        return [[layout(tensor((6, 300, 1001)))]]

    check(f, make, "blocks", split=split)
    blocks.clear()
    parallel_tree_map(f, *make(), split=split)
    assert len(blocks) > 2 and sorted(blocks)[-3][0] <= 300 * 1001 and {threads for _, threads in blocks} == {1}


def test_blocks_leave_torchs_threads_as_they_were():
    before, seen = torch.get_num_threads(), []
    parallel_tree_map(torch.tanh, [tensor(LARGE)])
    (thread := threading.Thread(target=lambda: seen.append(torch.get_num_threads()))).start()
    thread.join()
    assert [torch.get_num_threads(), *seen] == [before, before]


def test_large_whole_tensors_take_turns_with_all_of_torchs_threads():
    before, running, most = torch.get_num_threads(), [], []

    def f(x):
        running.append(None)
        most.append(len(running))
        total = x.sum()
        running.pop()
        return total

    torch.set_num_threads(2)
    try:
        check(f, trees(torch.float32, shapes=[LARGE] * 12), "whole", workers=2)
        assert max(most) == 1
        torch.set_num_threads(1)
        meeting = threading.Barrier(2, timeout=30)
        assert sorted(parallel_tree_map(lambda _: meeting.wait(), [tensor(LARGE), tensor(LARGE)], workers=2)) == [0, 1]
    finally:
        torch.set_num_threads(before)


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda x: x.requires_grad_(), "records gradients"),
        (lambda x: x.as_subclass(Subclass), "not a plain"),
        (lambda x: x.to("meta"), "not a plain"),
        (lambda x: x.to_sparse(), "not a plain"),
        (lambda x: x._neg_view(), "not a plain"),
        (lambda x: x.to(torch.complex64).conj(), "not a plain"),
        *[(lambda x: x.cuda(), "not a plain")] * torch.cuda.is_available(),
    ],
)
def test_other_tensors_go_whole(change, why):
    x = change(tensor(LARGE))
    assert ways(lambda x: x * 2, [x], split="elements") == ["whole"]
    assert why in reason(lambda x: x * 2, [x])
    (got,) = parallel_tree_map(lambda x: x * 2, [x])
    assert (type(got), got.device, got.layout, got.requires_grad) == (type(x), x.device, x.layout, x.requires_grad)
    assert x.is_meta or torch.equal(got.to_dense(), (x * 2).to_dense())


@pytest.mark.parametrize(
    "mode", [partial(torch.autocast, "cpu"), partial(torch.device, "cpu"), torch.autograd.forward_ad.dual_level]
)
def test_a_mode_sends_a_tensor_whole(mode):
    tree = [tensor(LARGE)]
    assert ways(torch.neg, tree) == ["fused"]
    with mode():
        assert ways(torch.neg, tree, split="elements") == ["whole"]
    assert ways(torch.neg, tree, context=mode) == ["whole"]


def test_gradients_flow():
    weights = [torch.nn.Parameter(tensor(shape)) for shape in (5, LARGE)]
    sum(x.sum() for x in parallel_tree_map(lambda w, c: w * w * c, weights, [3.0, 3.0])).backward()
    assert all(torch.allclose(w.grad, 6 * w) for w in weights)


@pytest.mark.parametrize("shape", [5, LARGE])
@pytest.mark.parametrize("write", [lambda w: w.mul_(2), lambda w: w.detach().add_(1).mul(1), lambda w: w.tanh_()])
def test_a_later_backward_notices_a_write(write, shape):
    w = torch.nn.Parameter(tensor(shape))
    loss = (w * w).sum()
    with torch.no_grad():
        parallel_tree_map(write, [w])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_write_through_data_is_not_noticed_as_in_torch():
    w = torch.nn.Parameter(tensor(5))
    loss = (w * w).sum()
    with torch.no_grad():
        parallel_tree_map(lambda w: w.data.mul_(2).mul(1), [w])
    loss.backward()
    assert torch.equal(w, tensor(5) * 2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_are_fused_where_nothing_is_recorded(mode):
    def make():
        with torch.inference_mode(False):
            return [[torch.nn.Parameter(tensor(shape)) for shape in (5, LARGE)]]

    with mode():
        check_engine(lambda w: (w * 2, w.sub_(1), w.float(), w.half()), make)


def test_an_inference_tensor_is_written_only_in_inference_mode():
    with torch.inference_mode():
        x = tensor(9)
        parallel_tree_map(lambda x: x.mul_(2), [x])
    assert torch.equal(parallel_tree_map(lambda x: x / 2, [x])[0], tensor(9))
    with pytest.raises(RuntimeError, match="inference tensor"):
        parallel_tree_map(lambda x: x.mul_(2), [x])


def test_results_and_arguments_stay_ordinary_tensors():
    x = tensor(LARGE).clone()
    (result,) = parallel_tree_map(lambda x: x + 1, [x])
    for each in x, result:
        assert each._version == 0 and each._base is None
        each.resize_(2 * each.numel())
    assert result.requires_grad_().sum().grad_fn is not None


def test_tied_tensors_are_written_once_for_each_leaf():
    def make():
        w = tensor(LARGE)
        return [{"embed": w, "head": w.detach(), "row": w[3]}]

    check_engine(lambda w: w.mul_(0.5).add_(1), make)


def test_a_captured_tensor_or_a_second_library_is_not_fused():
    scale = torch.tensor(2.0)
    check(lambda x: x * scale, trees(torch.float32), "whole")
    check(lambda x, y: x * 2, lambda: [[tensor(9)], [0.5]], "fused")
    assert "two libraries" in reason(lambda x, y: x * 2, [tensor(9)], [numbers(9)])
    assert ways(lambda x: x * 2, [tensor(9), numbers(9)]) == ["fused", "fused"]


@pytest.mark.parametrize("size", [9000, 1_100_000])
@pytest.mark.parametrize(
    "move",
    [torch.Tensor.share_memory_, lambda x: x.resize_(2 * len(x)), lambda x: setattr(x, "data", x.half())],
    ids=["share_memory_", "resize_", "data"],
)
def test_a_stream_finds_a_tensor_whose_memory_has_moved(move, size):
    tree = [torch.ones(1_100_000), torch.ones(size)]
    with TreeExecutor(1) as executor:
        stream = executor.as_completed(lambda x: x * 2 + 1, tree)
        next(stream)
        move(tree[1])
        tree[1].fill_(5)
        assert_same(next(stream)[1], tree[1] * 2 + 1)
