"""Functions that must be fused, and the corpus of those that must not be, or not wrongly.

It needs only NumPy, of any release: before 2.0 nothing is fused, which must give the same.
"""

import enum
import gc
import math
import operator
import pickle
import threading
import weakref
from collections import namedtuple
from dataclasses import dataclass
from functools import partial, wraps
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from freetree import explain_map, parallel_tree_map, tree_map
from tests.fusion.corpus import IMPURE, PREAMBLE, PRYING
from tests.fusion.support import Outcome, assert_same, check, numbers, reason, ways

pytestmark = pytest.mark.native

FUSES = int(np.__version__.split(".")[0]) >= 2
FUSED = "fused" if FUSES else "whole"
RATE = 0.5


def leaves():
    return [numbers(6), numbers((2, 3), seed=2), numbers(6, seed=4)]


def helper(x, by=2, *, plus=1):
    return x * by + plus


def twice(function):
    return lambda *arguments, **keywords: function(function(*arguments, **keywords))


@dataclass
class Optimiser:
    rate: float = 0.1
    betas: tuple = (0.9, 0.99)
    eps = 1e-8

    def step(self, x):
        first, _ = self.betas
        return x - self.rate * self.scaled(x, first) / (self.root(x * x) + Optimiser.eps)

    __call__ = step

    @staticmethod
    def scaled(x, by):
        return x * by

    @classmethod
    def root(cls, x):
        return np.sqrt(x + cls.eps)


class Slotted:
    __slots__ = ("rate",)


SLOTTED = Slotted()
SLOTTED.rate = 0.25
CONFIG = {"lr": 0.1, "dtype": np.float16, "sizes": [1, 2], "adam": SimpleNamespace(b=np.float32(0.9)), "debug": False}
BETAS = namedtuple("Betas", "first second")(0.9, 0.99)
UNSET, WEIGHTS = object(), [0.25, 0.75]
Mode, Rounding = enum.Enum("Mode", "FAST EXACT"), enum.StrEnum("Rounding", "UP DOWN")
OPTIONS = SimpleNamespace(mode=Mode.FAST, rounding=Rounding.UP, decay=UNSET)


@wraps(helper)
def annotated(x: np.ndarray, by: float | None = None) -> np.ndarray:
    def inner(y: np.ndarray, by: float = 2.0) -> np.ndarray:
        """With a docstring."""
        return y * by

    return inner(x)


def safe_ratio(x):
    for _ in range(2):
        with np.errstate(divide="ignore", invalid="ignore"):
            x = x / (x - x)
    return np.where(np.isfinite(x), x, 0)


def quantise(x):
    low, high = float(x.min()), float(x.max())
    scale = (high - low) / 255
    zero = round(-low / scale)
    return np.clip(np.round(x / scale) + zero, 0, 255).astype(np.uint8), scale, zero


def quantise_rows(x):
    scale = np.abs(x).max(axis=-1, keepdims=True) / 127
    scale[scale == 0] = 1
    return np.rint(x / scale).astype(np.int8), scale


PURE = [
    np.tanh,
    abs,
    operator.neg,
    np.max,
    helper,
    twice(helper),
    partial(helper, by=3, plus=0.5),
    partial(np.multiply, 3),
    Optimiser().step,
    Optimiser(),
    lambda x: helper(x, RATE, plus=SLOTTED.rate),
    lambda x: (x * CONFIG["lr"] * CONFIG["adam"].b * CONFIG["sizes"][1]).astype(CONFIG["dtype"]),
    lambda x: x * CONFIG.get("momentum", 0.9) * sum(CONFIG["sizes"]) * BETAS.second,
    lambda x: print(x) if CONFIG["debug"] or "verbose" in CONFIG else -x,
    lambda x: x * math.sqrt(2 / math.pi) * max(RATE, 0.1) * float(min(1, 2)) * np.sqrt(2.0),
    lambda x: x * 0.99 if x.ndim > 1 else x + 0,
    lambda x: x / x.shape[-1] / x.size / len(x),
    lambda x: x * 2 if isinstance(x, np.ndarray) and np.issubdtype(x.dtype, np.floating) else x,
    lambda x: x * np.finfo(x.dtype).eps if x.dtype == np.float32 else None,
    lambda x, mask=None: -x if mask is None else x * mask,
    lambda x: [x * k for k in range(3)],
    lambda x: {"same": x, "twice": [(y := x * 2), y], "none": None, "number": 3, "empty": ()},
    lambda x: np.float32(2) * x,
    lambda x: x.astype(float),
    annotated,
    safe_ratio,
    quantise,
    quantise_rows,
    lambda x: x * OPTIONS.mode.value if OPTIONS.mode is Mode.FAST and OPTIONS.decay is UNSET else x,
    lambda x: -x if OPTIONS.mode in (Mode.EXACT, Mode.FAST) and OPTIONS.rounding == "up" else x,
    lambda x: x * getattr(OPTIONS, "momentum", 0.9) if hasattr(x, "dtype") and not hasattr(x, "detach") else x,
    lambda x: -x if x.dtype.type is np.float32 and x.dtype not in {np.dtype("int8"), np.dtype(int)} else x,
    lambda x: -x if x.dtype != bool and "float" in str(x.dtype) and x.dtype.name == "float32" else x,
    lambda x: sum(w * y for w, y in zip(WEIGHTS, (x, -x), strict=True)) / len(WEIGHTS),
    lambda x: tuple(x / n for n in x.shape) if all(n > 1 for n in x.shape) else x,
    lambda x: x / max(x.shape) / math.prod(x.shape) / np.ndim(x),
    lambda x: (int((x > 0).sum()), bool(np.isnan(x).any())),
    lambda x: x * np.clip(1 / abs(x).max(), None, 1),
    lambda x: np.array(x, dtype=np.result_type(x, np.float64)),
]


@pytest.mark.parametrize("f", PURE)
def test_a_pure_function_is_fused(f):
    assert ways(f, leaves()) == [FUSED] * 3
    Outcome(parallel_tree_map, f, lambda: [leaves()]).assert_matches(Outcome(tree_map, f, lambda: [leaves()]))


def _bodies(corpus):
    return corpus.replace("\n    ", "\0    ").strip().splitlines()


def _observe(mapper, body, capsys, **options):
    names = {}
    exec(compile(f"{PREAMBLE}\ndef f(x):\n    {body}".replace("\0", "\n"), "corpus.py", "exec"), names)
    if mapper is parallel_tree_map:
        explain_map(names["f"], leaves(), **options)  # which traces, and must have no effect either
    with np.errstate():
        outcomes = [Outcome(mapper, names["f"], lambda: [leaves()], **options) for _ in range(2)]
    effects = [names[name] for name in ("log", "calls", "state", "table")] + [names["total"].tolist()]
    return outcomes, (*effects, next(names["count"]), capsys.readouterr().out)


@pytest.mark.parametrize("body", _bodies(IMPURE) + _bodies(PRYING))
def test_no_function_can_tell_that_it_might_have_been_fused(body, capsys):
    wanted, wanted_effects = _observe(tree_map, body, capsys)
    got, effects = _observe(parallel_tree_map, body, capsys, workers=1)
    assert effects == wanted_effects
    for ours, theirs in zip(got, wanted, strict=True):
        ours.assert_matches(theirs)


def test_what_is_captured_is_read_at_each_map():
    global RATE
    optimiser, config, scale, sizes = Optimiser(), {"lr": 1.0}, 1.0, [1]

    def inner(x):
        return x + 1

    def f(x, by=1.0):
        return optimiser.step(inner(x)) * RATE * config["lr"] * scale * by * sum(sizes)

    tree = [numbers(300_000)]
    changes = [
        lambda: setattr(optimiser, "rate", 0.3),
        lambda: setattr(optimiser, "betas", (0.5, 0.5)),
        lambda: setattr(optimiser, "scaled", lambda x, by: x / by),
        lambda: config.update(lr=0.0),
        lambda: config.update(lr=-0.0),
        lambda: config.update(lr=np.float64(2)),
        lambda: config.update(lr=2),
        lambda: sizes.append(2),
        lambda: setattr(f, "__defaults__", (3.0,)),
        lambda: setattr(inner, "__code__", (lambda x: x - 1).__code__),
        lambda: setattr(f.__closure__[f.__code__.co_freevars.index("scale")], "cell_contents", 5.0),
        lambda: globals().update(RATE=7.0),
        lambda: setattr(optimiser, "__class__", type("Odd", (Optimiser,), {"eps": 0.5})),
    ]
    try:
        for change in changes:
            change()
            assert_same(parallel_tree_map(f, tree)[0], f(tree[0]))
            assert ways(f, tree) == [FUSED]
    finally:
        RATE = 0.5
    optimiser.__class__ = type("Changing", (Optimiser,), {"rate": property(lambda self: 9.0)})
    assert_same(parallel_tree_map(f, tree)[0], f(tree[0]))
    assert ways(f, tree) == ["whole"]


def test_what_is_compared_by_identity_is_read_at_each_map():
    def f(x):
        return x * (1 + (options.mode is Mode.FAST) + 2 * (options.mode == options.other))

    options = SimpleNamespace()
    for options.mode in *Mode, Rounding.UP, UNSET, Mode.FAST:
        for options.other in *Mode, UNSET:
            check(f, lambda: [leaves()], FUSED)


@pytest.mark.parametrize("loop", ["while not done: pass", "for _ in range(10**18):\n            if done: break"])
def test_a_function_that_waits_for_another_thread_is_not_traced_for_ever(loop):
    source = f"""def make(done=False):
    def finish():
        nonlocal done
        done = True
    def f(x):
        {loop}
        return x * 2
    return f, finish"""
    exec(source, names := {})
    f, finish = names["make"]()
    assert ways(f, leaves()) == ["whole"] * 3
    (timer := threading.Timer(0.05, finish)).start()
    assert_same(parallel_tree_map(f, leaves())[0], leaves()[0] * 2)
    timer.join()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[...].astype("float64"),
        lambda x: np.zeros_like(x[:]),
        lambda x: (np.copy(x, "C"), np.copy(x), x.copy("K"), x.copy()),
        lambda x: (x.round(), np.round(x, 1), x.clip(0, 1), x.astype("float16")),
        lambda x: (np.asarray(x, np.float32), x * 2),
        lambda x: x * (2 if isinstance(x, np.memmap) else 3) / (x - 1),
    ],
)
def test_arrays_that_only_look_alike(f, tmp_path):
    np.save(tmp_path / "x.npy", x := np.append(numbers(5000), np.float32(1)))
    check(f, lambda: [[x.view(np.memmap), np.load(tmp_path / "x.npy", "r"), x, pickle.loads(pickle.dumps(x))]])


def test_a_refusal_is_not_for_ever():
    flags = {"log": True}

    def f(x):
        return print(end="") if flags["log"] else x * 2

    assert ways(f, leaves()) == ["whole"] * 3
    flags["log"] = False
    assert ways(f, leaves()) == [FUSED] * 3


def test_state_that_each_thread_has_for_itself_is_not_captured():
    local = threading.local()
    local.rate = 2
    assert ways(lambda x: x * local.rate, leaves()) == ["whole"] * 3


def test_closures_of_one_code_keep_their_own_values():
    def scaler(by):
        return lambda x: x * by

    tree = [numbers(4)]
    for by in [*range(40), 0.5, 0.5, True, np.float64(0.5), 1j]:
        assert_same(parallel_tree_map(scaler(by), tree)[0], tree[0] * by)


@pytest.mark.parametrize("body", ["x * self.rate", "x * self.weights[0]", "x.nope", "x + None", "x - x.mean()"])
def test_a_trace_keeps_none_of_the_users_objects(body):
    names = {}
    exec(f"def step(self, x): return {body}", names)
    owner = type("Owner", (), {"step": names["step"], "rate": 2})()
    owner.weights, tree = numbers(9), [numbers(9)]
    references = [weakref.ref(each) for each in (owner, owner.weights, tree[0])]
    gc.disable()
    try:
        Outcome(parallel_tree_map, owner.step, lambda tree=tree: [tree], workers=1)
        del owner, tree
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.skipif(not FUSES, reason="with this NumPy no function is looked at")
def test_a_collection_in_the_middle_of_a_trace_does_no_harm(monkeypatch):
    from freetree._fusion import reads

    def read_global(*arguments, read=reads.read_global):
        gc.collect()
        return read(*arguments)

    monkeypatch.setattr(reads, "read_global", read_global)
    exec("def f(x): return x * a + b", names := {"a": 2, "b": 3})
    check(names["f"], lambda: [leaves()[:1]], "fused")


def test_a_trace_keeps_no_module_that_was_not_imported():
    config = ModuleType("config")
    config.rate, reference = 2, weakref.ref(config)
    assert ways(lambda x, config=config: x * config.rate, leaves()) == [FUSED] * 3
    del config
    gc.collect()
    assert reference() is None


@pytest.mark.skipif(not FUSES, reason="with this NumPy no function is looked at")
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print(x)", "print at train.py:2 may have an effect"),
        ("np.random.rand()", "np.random.rand at train.py:2 may have an effect"),
        ("x.a = 1", "the assignment to a at train.py:2 has an effect"),
        ("return x if x.sum() > 0 else -x", "a number that differs by leaf at train.py:2 decides a branch"),
        ("return x.T", ".T at train.py:2 cannot be traced"),
        ("return x * np.random", "np.random at train.py:2 is used as a value, but is not a plain number"),
        ("return x * {}['lr']", "tracing raises KeyError at train.py:2"),
        ("import os", "the import at train.py:2 cannot be proved to have no effect"),
        ("return x / np.linalg.norm(x)", "np.linalg.norm at train.py:2 cannot be traced"),
        ("return np.isscalar(x)", "np.isscalar at train.py:2 cannot be traced"),
        ("return x.sum(dtype=float)", ".sum at train.py:2 cannot be traced with these arguments"),
        ("return table * 2 * x", "table at train.py:2 is a captured array, and only arguments can be traced"),
        ("return x @ x", "an array at train.py:2 is used with @ or divmod"),
        ("return x.astype(complex).astype(float)", ".astype at train.py:2 gives a warning"),
    ],
)
def test_the_reason_names_the_first_obstacle_and_its_line(body, expected):
    names = {"np": np, "table": numbers(6)}
    exec(compile(f"def f(x):\n    {body}", "/home/train.py", "exec"), names)
    assert reason(names["f"], leaves()) == expected
