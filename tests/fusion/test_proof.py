"""Functions that must be fused, and a corpus of those that must not be, or not wrongly.

It needs only NumPy, of any release: before 2.0 nothing is fused, which must give the same.
"""

import gc
import math
import operator
import threading
import weakref
from collections import namedtuple
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from freetree import explain_map, parallel_tree_map, tree_map
from tests.fusion.support import Outcome, assert_same, numbers, reason, ways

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

PURE = [
    np.tanh,
    abs,
    operator.neg,
    np.sum,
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
]


@pytest.mark.parametrize("f", PURE)
def test_a_pure_function_is_fused(f):
    assert ways(f, leaves()) == [FUSED] * 3
    Outcome(parallel_tree_map, f, lambda: [leaves()]).assert_matches(Outcome(tree_map, f, lambda: [leaves()]))


PREAMBLE = """
import collections, functools, itertools, math, operator, random, sys, threading, types, warnings
import numpy as np

log = []
count = itertools.count(1)
rng = np.random.default_rng(0)
state = {"n": 0}
table = collections.defaultdict(count.__next__)
total = np.zeros(6, "float32")
calls = 0

def tick(*_):
    log.append(len(log))
    return len(log)

class Noisy:
    n = 0
    rate = property(tick)
    cached = functools.cached_property(tick)
    __getitem__ = __float__ = __index__ = __len__ = __mul__ = __rmul__ = __contains__ = __hash__ = __eq__ = tick
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return tick()
    def __bool__(self): return tick() % 2 == 0
    def __call__(self, x):
        self.n += 1
        return x * self.n
    def __iter__(self): yield tick()
    def __enter__(self): tick()
    def __exit__(self, *_): pass
    def __str__(self): return str(tick())

class Sly:
    rate = 1
    def __getattribute__(self, name): return tick()

class Described:
    class Descriptor:
        def __get__(self, *_): return tick()
    rate = Descriptor()

class Meta(type):
    rate = property(tick)
    def __instancecheck__(cls, x): return tick() % 2 == 0
class Classy(metaclass=Meta):
    rate = 1

class Counting(dict):
    def __getitem__(self, key): return tick()
class Rate(float):
    def __mul__(self, other): return other * tick()
class Pair(tuple):
    def __iter__(self): return iter([tick(), 1])
class Lazy(types.ModuleType):
    def __getattr__(self, name): return tick()

noisy, sly, described, counting, lazy = Noisy(), Sly(), Described(), Counting(lr=1), Lazy("lazy")
rate, pair, ticking = Rate(1), Pair((1, 2)), np.frompyfunc(lambda x: x + tick(), 1, 1)
cached = functools.lru_cache(tick)
tagged = np.dtype("float32", metadata={"log": log})
def counter():
    n = 0
    def step():
        nonlocal n
        n += 1
        return n
    return step
step = counter()
def remembering(x, seen=[]):
    seen.append(1)
    return x * len(seen)
def remembering_by_keyword(x, *, seen={}):
    seen[len(seen)] = 1
    return x * len(seen)
def generate():
    while True:
        yield tick()
generator = generate()
"""

# Each is the body of `f(x)`.
IMPURE = """
log.append(1); return x * len(log)
global calls; calls += 1; return x * calls
state["n"] += 1; return x * state["n"]
state.update(n=state["n"] + 1); return x * state["n"]
state.setdefault(len(state), 0); return x * len(state)
s = state; s |= {len(state): 0}; return x * 2
items = log; items += [1]; return x * 2
log[:] = [1, *log]; return x * 2
del state["n"]; return x * 2
f.calls = getattr(f, "calls", 0) + 1; return x * f.calls
setattr(noisy, "n", noisy.n + 1); return x * noisy.n
return x * next(count)
return x * step()
return x * next(generator)
for n in generator:\n        return x * n
return x * table[len(table)]
return x * table["a"] * 2
return x + rng.random(x.shape)
return x + rng.random()
random.seed(len(log)); tick(); return x + random.random()
print("leaf"); return x * 2
sys.stdout.write("leaf"); return x * 2
warnings.warn("leaf"); return x * 2
import os; tick(); return x * 2
return remembering(x)
return remembering_by_keyword(x)
return x * cached(len(log))
return ticking(x).astype("float32")
return x * noisy.rate
return x * noisy.cached * len(log)
return x * noisy.anything
return x * noisy[0]
return x * len(noisy)
return noisy * x
return x * (2 * noisy)
return x * (3 in noisy)
return x * (noisy == 1)
return x * (1 in (noisy,))
return x * {noisy: 1}.get(0, 2)
return x * 2 if noisy else x * 3
return x * (not noisy)
return x * [1, 2, 3, 4][noisy]
return x * len(f"{noisy}")
return x * len("%s" % noisy)
return x * len("{0.rate}".format(noisy))
return x * sum(noisy)
return x * max(*noisy, 0)
return noisy(x)
with noisy:\n        return x * 2
return x * sly.rate
return x * described.rate
return x * Described.rate
return x * Classy.rate
return x * 2 if isinstance(x, Classy) else x * 3
return x * counting["lr"]
return x * lazy.rate
return rate * x
a, b = pair; return x * a
x.astype(tagged).dtype.metadata["log"].append(1); return x * 2
tagged.metadata["log"].append(1); return x * 2
np.add(total, x.ravel(), out=total); return x * 2
t = total; t += x.sum(); return x * 2
total[0] += 1; return x * total[0]
return x * total[0] + tick()
np.seterr(divide="ignore"); tick(); return x * 2
eval("tick()"); return x * 2
globals()["calls"] += 1; return x * 2
return x * [tick() for _ in range(2)][1]
return x * sum(tick() for _ in range(2))
return x * (lambda: tick())()
return x * list(map(tick, [1]))[0]
return x * max([1, 2], key=tick) * len(log)
a = [2, 1]; a.sort(key=tick); return x * len(log)
return x * operator.call(tick)
return x * operator.getitem(noisy, 0)
return x * functools.partial(tick, 1)()
tick.__globals__["log"].append(1); return x * 2
(lambda: 0).__globals__["log"].append(1); return x * 2
class Local:\n        n = tick()\n    return x * Local.n
try:\n        tick()\n    except Exception:\n        pass\n    return x * 2
try:\n        return x * 2\n    finally:\n        tick()
if x.ndim == 2:\n        tick()\n    return x * 2
if x.ndim == 2:\n        state["n"] = 5\n    return x * state["n"]
"""

# These tell a stand-in from an array, or depend on what a stand-in does not know.
PRYING = """
return x * 2 if type(x) is np.ndarray else x * 3
return x * 2 if type(x) == np.ndarray else x * 3
return x * 2 if x.__class__ == np.ndarray else x * 3
return x * 2 if isinstance(x, collections.abc.Sized) else x * 3
return x * 2 if isinstance(x.sum(), np.floating) else x * 3
return x * 2 if isinstance(min(0.0, x.sum()), float) else x * 3
return x * 2 if isinstance(x.sum().item(), float) else x * 3
return x * 2 if hasattr(x, "flags") else x * 3
return x * getattr(x, "nope", 2)
return x * 2 if callable(x) else x * 3
return x * 2 if callable(math) else x * 3
return x * len(dir(x))
return x * len(repr(x))
return x * len(str(x))
return x * len(f"{x}")
return x * len("%s" % (x,))
return x * sys.getsizeof(x)
return x * x.strides[0]
return x * x.flags.owndata
return x * (x.base is None)
return x * 2 if x.sum() > 0 else x * 3
return x * 2 if (x > 0).all() else x * 3
return x * 2 if (x > -3).all().item() is True else x * 3
return x * 2 if (x > -3).all() is np.True_ else x * 3
return x * 2 if x is x.astype(x.dtype, copy=False) else x * 3
return x * 2 if x is (None if x.ndim > 5 else x) else x * 3
return x * 2 if x in [x] else x * 3
return x * 2 if x.dtype == float else x * 3
return x * 2 if x.dtype.type == np.float32 else x * 3
return x * 2 if np.dtype(x) == np.float32 else x * 3
return x * 2 if np.isscalar(x) else x * 3
return x * (x.dtype == x)
return x * (np.float32(1) == x)
return x * np.float32(x)
return x * np.float32(x.sum())
return x * int(x.sum())
return x * round(float(x.sum()))
return x * math.floor(x.sum())
return x * max(x.sum(), 0)
return x.astype("float16") * max(x.sum(), 0.5)
return x.astype("int8") * max(x.sum().item(), 1)
return x * x.sum().item() ** 0.5
return abs(x) ** x.max()
return x * [1, 2][x.sum() > 0]
return x * x[0]
return x * x.flat[0]
return x[::-1] * 2
return x.T * 2
return x[...]
return x[:] * 2, x[:]
return np.asarray(x), np.asanyarray(x), np.array(x)
return x.cumsum()
return x - x.mean(0)
return x - x.max(-1)
return x.max(-1).sum()
return x.sum(dtype="float64")
return x.sum(keepdims=True)
return x.sum(-1, where=x > 0)
return np.add(x, 1, where=x > 0, out=x)
return np.add.reduce(x)
return np.where(x > 0)
return x[x > 0]
return x @ x.T
return x * [1, 2, 3, 4, 5, 6]
return x * total
return x == "text"
return x == None
return x + None
return [a * 2 for a in x]
return sum(x)
return max(x)
return divmod(x, 2)
return pow(x, 2, 3)
return {x.ndim: x * 2, 3.0: len}
return x * 2, np
return x * 2, state
return x * 2, math.sqrt
return x * 2, [[]] * 2
match x:\n        case [*_]: return x * 2\n        case _: return x * 3
try:\n        return x.reshape(3, 2)\n    except Exception:\n        return x * 3
try:\n        return x * 2 if x.sum() > 0 else x * 4\n    except BaseException:\n        return x * 3
y = x; y += 1; return y
y = x[...]; y += 1; return x * 2
y = x * 2; z = y; z += 1; return y, z
y = x.copy(); x *= 2; return y
y = +x; y += 1; return x, y
s = x.sum(); t = s; t += 1; return s, t
m = x.max(-1); k = m[..., None]; k += 1; return m
x.shape = (-1,); return x * 2
x.sort(); return x * 2
x[0] = 0; return x * 2
x[x > 0] *= 2
x[x > 0] = x.sum()
x += x.sum(); x -= x.mean()
x //= 0
x += 1j
x.astype("int8").__iadd__(0.5)
y = x.astype("int8"); y += 0.5
return x.astype("uint8") + 300
return x.astype("int8") ** -1
return x * 1e300
return x * (np.float32(1e30) * np.float32(1e30))
return x * np.sqrt(-1.0)
return x * math.sqrt(-1)
return x * math.sqrt(x.sum() - 100)
return x * (1 / 0)
unused = 1 / (x - x); return x * 2
unused = np.log(x.min()); return x * 2
assert x.ndim == 1, f"{x.shape}"; return x * 2
raise KeyError(x.ndim)
return undefined * x
return f(x)
return x.astype("complex64").astype("float32")
return (x.astype(object) * 2).astype(float)
return x.astype(">f4")
return x.astype("float32", order="F") * 2
"""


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
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print(x)", "print at train.py:2 may have an effect"),
        ("np.random.rand()", "np.random.rand at train.py:2 may have an effect"),
        ("x.a = 1", "the assignment to a at train.py:2 has an effect"),
        ("return x if x.sum() > 0 else -x", "a leaf's own value at train.py:2 decides a branch"),
        ("return x.T", ".T at train.py:2 cannot be traced"),
        ("return x * np.random", "np.random at train.py:2 is not a number, and may change"),
        ("return x * {}['lr']", "tracing raises KeyError at train.py:2"),
        ("with x: pass", "the with statement at train.py:2 cannot be proved to have no effect"),
    ],
)
def test_the_reason_names_the_first_obstacle_and_its_line(body, expected):
    names = {"np": np}
    exec(compile(f"def f(x):\n    {body}", "/home/train.py", "exec"), names)
    assert reason(names["f"], leaves()) == expected
