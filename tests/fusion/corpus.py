"""Functions that must not be fused, or not wrongly, as source code."""

PREAMBLE = """
import collections, enum, functools, itertools, math, operator, random, sys, threading, types, warnings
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

class Fickle(enum.Enum):
    A = 1
    __eq__ = lambda self, other: tick() % 2 == 0
    __hash__ = lambda self: 0
    value = property(tick)
class Mode(enum.StrEnum):
    A = "a"
class Other(enum.Enum):
    A = "a"
mode, half, another_half, unset = Mode.A, 0.5, float("0.5"), object()
last = functools.partial(lambda *numbers: numbers[-1], getattr(functools, "Placeholder", 1), 2)
def bound():
    return "tick"
bound.__code__ = bound.__code__.replace(co_consts=tuple(tick if c == "tick" else c for c in bound.__code__.co_consts))
doubled = ()
for _ in range(60):
    doubled = doubled, doubled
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
return x * bound()()
return x * Fickle.A.value
return x * (Fickle.A == 1)
return x * (Fickle.A != Fickle.A)
return x * getattr(noisy, "rate", 2)
return x * getattr(noisy, "anything", 2)
return x * hasattr(sly, "rate")
getattr(lambda: 0, "__globals__")["log"].append(1); return x * 2
(a for a in ()).gi_frame.f_globals["log"].append(1); return x * 2
getattr((a for a in ()), "gi_frame").f_globals["log"].append(1); return x * 2
with np.errstate(all="ignore"), noisy:\n        return x * 2
with np.errstate(call=tick, all="call"):\n        return x / 0
return x * len({noisy, 1})
return x * len(str(noisy))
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
return x * (x.sum == x.sum)
return x * (state.get == state.get)
return x * (half is another_half), x * (half is half)
return x * (mode is Mode.A), x * (mode is Other.A), x * (mode is unset), x * (float is float)
return x * (mode == Other.A), x * (mode == "a"), x * (Other.A == "a"), x * (Other.A == None), x * (mode != Mode.A)
return x * (mode is (Mode.A if x.ndim > 5 else Other.A))
return x * (half is (another_half if x.ndim < 5 else Mode).real)
return x * (x.dtype == int), x * (x.dtype == list), x * (x.dtype != float)
return x * hasattr(x, "mT")
return x * hasattr(x.sum(), "dtype")
return x * last(3)
return x * len(doubled)
return x * sum([1e16, x.max().item(), -1e16])
return x * sum([0.1, 1e16, -1e16], x.max().item())
return x * min(1.0, abs(x).sum()).item()
return np.where(x, min(abs(x).sum(), 1.0), min(abs(x).sum(), 0.9))
return x * ~True
return x * operator.invert(True)
return x * np.float32(np.complex64(1))
return x * int(np.complex64(1))
x.fill(np.complex64(1j))
return np.maximum(x, 1, x)
return np.add(x, 1, (x,))
return np.astype(x, dtype="float64")
return x.clip()
return x.clip(a_min=0)
return x.clip(0, min=1)
return np.clip(x, 0)
return np.clip(x, min=0)
return np.clip(x, 0, 1, min=5)
return x.astype("int8").clip(-300, 300)
return x.astype("int8") ** 2.0
with np.errstate(divide="ignore"):\n        y = x / 0\n    return y - y
with np.errstate(divide="raise"):\n        return x / 0
with np.errstate(under="warn"):\n        return x * 1e-30 * 1e-30
return (a * 2 for a in (x,)).send(None)
return sum(np.add(x, 1, out=x) for _ in range(3))
m = x.max(-1, keepdims=True); x[m > 0] = 0
"""
