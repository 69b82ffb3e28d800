"""A parallel map gives what `tree_map` gives, whatever torch has in force on the caller's thread."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from freetree import TreeExecutor, parallel_tree_map, tree_map
from tests.parallel.support import meeting

WORKERS = 3


@contextlib.contextmanager
def nested(*settings):
    with contextlib.ExitStack() as stack:
        for setting in settings:
            stack.enter_context(setting())
        yield


def describe(weight):
    product = weight @ weight
    made = torch.zeros(1)
    switches = torch._C._is_fwd_grad_enabled(), torch._C._is_multithreading_enabled(), torch.is_grad_enabled()
    return f"{product.dtype} {product.requires_grad} {product.is_inference()} {made.device} {switches}"


def on_every_worker(f):
    meet = meeting(WORKERS)
    return lambda leaf: f(meet(leaf))


CARRIED = {
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "grad in inference": lambda: nested(torch.inference_mode, torch.enable_grad),
    "autocast": lambda: torch.autocast("cpu"),
    "autocast to half": lambda: nested(torch.no_grad, lambda: torch.autocast("cpu", torch.float16)),
    "device": lambda: torch.device("meta"),
    "no forward grad": lambda: torch.autograd.forward_ad._set_fwd_grad_enabled(False),
    "one backward thread": lambda: torch.autograd.set_multithreading_enabled(False),
}


@pytest.mark.parametrize("setting", CARRIED.values(), ids=CARRIED)
def test_a_setting_reaches_every_worker_and_ends_with_its_block(setting):
    weights = [torch.nn.Parameter(torch.eye(2)) for _ in range(WORKERS)]
    usual = tree_map(describe, weights)
    with TreeExecutor(WORKERS) as executor:
        with setting():
            expected = tree_map(describe, weights)
            assert executor.map(on_every_worker(describe), weights) == expected != usual
            assert executor.submit(describe, weights).result() == expected
            assert asyncio.run(executor.map_async(describe, weights)) == expected
            assert [text for _, text in executor.as_completed(describe, weights)] == expected
            assert tree_map(describe, weights) == expected
        assert executor.map(on_every_worker(describe), weights) == usual


def autocast_dtype():
    with torch.autocast("cpu"):
        return (torch.eye(2) @ torch.eye(2)).dtype


def flushes():
    return (torch.tensor(1e-38) / 1000).item() == 0


def of_core(getter, setter, value):
    return getattr(torch._C, getter, None), getattr(torch._C, setter, None), value


LASTING = {
    "autocast dtype": (autocast_dtype, lambda dtype: torch.set_autocast_dtype("cpu", dtype), torch.float16),
    "autocast cache": (torch.is_autocast_cache_enabled, torch.set_autocast_cache_enabled, False),
    "threads": (torch.get_num_threads, torch.set_num_threads, torch.get_num_threads() + 1),
    "flush": (flushes, torch.set_flush_denormal, True),
    "grad": (torch.is_grad_enabled, torch.set_grad_enabled, False),
    "optimised execution": of_core("_get_graph_executor_optimize", "_set_graph_executor_optimize", False),
    "layout": of_core("_is_grad_layout_enforcement_enabled", "_set_grad_layout_enforcement_enabled", False),
}


@pytest.mark.parametrize("name", LASTING)
def test_warm_workers_follow_a_setting_whoever_has_changed_it(name):
    get, put, value = LASTING[name]
    if get is None or (get is autocast_dtype and not hasattr(torch, "set_autocast_dtype")):
        pytest.skip("this release of torch has no such setting")
    usual, leaves = get(), [0] * WORKERS
    with TreeExecutor(WORKERS) as executor:
        look = on_every_worker(lambda _: get())
        assert executor.map(look, leaves) == [usual] * WORKERS
        try:
            put(value)
            assert executor.map(look, leaves) == [value] * WORKERS
            with ThreadPoolExecutor(1) as later:
                assert name != "threads" or later.submit(get).result() == value
        finally:
            put(usual)
        executor.map(on_every_worker(lambda _: put(value)), leaves)
        put(usual)
        assert executor.map(look, leaves) == [usual] * WORKERS != [value] * WORKERS


def test_a_stream_has_the_settings_of_its_start_and_leaves_its_consumers_alone():
    with TreeExecutor(1) as executor:
        stream = executor.imap(lambda _: torch.is_grad_enabled(), [0])
        with torch.no_grad():
            assert (next(stream), torch.is_grad_enabled()) == (True, False)


def test_autocast_applies_to_every_leaf_whether_or_not_this_release_lets_it_be_carried():
    with TreeExecutor(WORKERS) as executor, torch.autocast("cpu"):
        assert executor.submit(lambda x: (x @ x).dtype, [torch.eye(2)] * 4).result() == [torch.bfloat16] * 4


def test_a_setting_reaches_a_reduction_and_a_nested_map():
    weights = [torch.nn.Parameter(torch.ones(1)) for _ in range(64)]
    seen = set()

    def add(a, b):
        threading.Event().wait(0.001)
        seen.update(parallel_tree_map(lambda _: torch.is_grad_enabled(), [0] * 4, workers=2))
        return a + b

    with TreeExecutor(WORKERS) as executor, torch.no_grad():
        assert executor.reduce(add, weights).item() == 64
    assert seen == {False}


def test_context_is_entered_inside_the_callers_settings():
    with torch.no_grad():
        look = on_every_worker(lambda _: torch.is_grad_enabled())
        assert parallel_tree_map(look, [0] * WORKERS, workers=WORKERS, context=torch.enable_grad) == [True] * WORKERS


def total(x):
    def square(leaf):
        threading.Event().wait(0.01)  # time enough for a worker to take a leaf, if it may
        return leaf * leaf

    return sum(parallel_tree_map(square, [x * i for i in range(4)], workers=4))


class Total(torch.nn.Module):
    def forward(self, x):
        return total(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "trace",
    [
        lambda x: make_fx(total)(x),
        lambda x: make_fx(total, pre_dispatch=True)(x),
        lambda x: torch.jit.trace(total, x),
        lambda x: torch.export.export(Total(), (x,), strict=False).module(),
    ],
    ids=["make_fx", "pre_dispatch", "jit.trace", "export"],
)
def test_a_trace_records_every_leaf(trace):
    assert trace(torch.ones(2))(torch.tensor([2.0, 3.0])).tolist() == [56, 126]


def test_activation_checkpointing_recomputes_every_leaf():
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    checkpoint(total, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [56, 84]


STAYING = {
    "dispatch mode": lambda: FlopCounterMode(display=False),
    "function mode": torch.overrides.BaseTorchFunctionMode,
    "no torch function": torch._C.DisableTorchFunction,
    "saved tensor hooks": torch.autograd.graph.save_on_cpu,
    "profiler": torch.autograd.profiler.profile,
    "below autograd": torch._C._AutoDispatchBelowAutograd,
}


@pytest.mark.parametrize("state", STAYING.values(), ids=STAYING)
def test_state_that_cannot_be_carried_keeps_the_leaves_on_the_caller(state):
    with TreeExecutor(WORKERS) as executor, state():
        assert executor.submit(lambda _: threading.get_ident(), [0, 0]).result() == [threading.get_ident()] * 2
