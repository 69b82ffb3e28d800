"""Kinds of race that libraries have had, each with a mended twin.

Each class restates the mistake in the report that it links to, around one small job: `square(n)` returns `n * n`. Every
one does that job right on a single thread. `check(calls)` raises if that many calls have left the object wrong.
"""

import io
import threading
from collections import OrderedDict
from contextlib import contextmanager
from functools import partial

from freetree import Registry
from freetree.testing import check_node, check_parallel, hammer

THREADS = 8
SIZE = 16


class Case:
    in_results = True  # or else only `check` sees the race, so check_parallel cannot
    deadlocks = False

    def __init__(self):
        self.lock = threading.Lock()

    def check(self, calls):
        pass


class TablePublishedEmpty(Case):
    """https://github.com/skypilot-org/skypilot/issues/6220, without its lock"""

    table = None

    def square(self, n):
        if self.table is None:
            self.build()
        return self.table[n]

    def build(self):
        self.table = {}
        for n in range(SIZE):
            self.table[n] = n * n


class TablePublishedWhole(TablePublishedEmpty):
    def build(self):
        self.table = {n: n * n for n in range(SIZE)}


class DoubleCheckedLocking(TablePublishedEmpty):
    """https://github.com/skypilot-org/skypilot/issues/6220"""

    def square(self, n):
        if self.table is None:
            with self.lock:
                if self.table is None:
                    self.build()
        return self.table[n]


class DoubleCheckedWhole(DoubleCheckedLocking):
    build = TablePublishedWhole.build


class FlagSetEarly(Case):
    """https://github.com/CalebBell/chemicals/pull/78"""

    loaded = False

    def square(self, n):
        if not self.loaded:
            self.load()
        return self.odd[n // 2] if n % 2 else self.even[n // 2]

    def load(self):
        self.even = [n * n for n in range(0, SIZE, 2)]
        self.loaded = True
        self.odd = [n * n for n in range(1, SIZE, 2)]


class FlagSetLast(FlagSetEarly):
    def load(self):
        self.even = [n * n for n in range(0, SIZE, 2)]
        self.odd = [n * n for n in range(1, SIZE, 2)]
        self.loaded = True


class BuiltTwice(Case):
    """https://github.com/r-spade/ormah/issues/27"""

    in_results = False
    log = None

    def get_log(self):
        if self.log is None:
            self.log = []
        return self.log

    def square(self, n):
        self.get_log().append(n)
        return n * n

    def check(self, calls):
        assert len(self.log) == calls


class BuiltOnce(BuiltTwice):
    def get_log(self):
        with self.lock:
            return super().get_log()


class CheckThenRegister(Case):
    """https://github.com/fsspec/filesystem_spec/issues/317"""

    def __init__(self):
        super().__init__()
        self.registry = Registry()

    def ensure_registered(self):
        if not self.registry.is_node(complex):
            self.registry.register(complex, lambda z: ([z.real, z.imag], None), lambda _, parts: complex(*parts))

    def square(self, n):
        self.ensure_registered()
        return n * n


class RegisterUnderLock(CheckThenRegister):
    def ensure_registered(self):
        with self.lock:
            super().ensure_registered()


class LostUpdate(Case):
    """https://github.com/forseti-security/forseti-security/pull/3080"""

    in_results = False
    count = 0

    def square(self, n):
        self.count += 1
        return n * n

    def check(self, calls):
        assert self.count == calls


class LockedUpdate(LostUpdate):
    def square(self, n):
        with self.lock:
            return super().square(n)


class SharedBuffer(Case):
    """https://github.com/borgbackup/borg/pull/10047"""

    def __init__(self):
        self.shared, self.local = bytearray(2), threading.local()

    def buffer(self):
        return self.shared

    def square(self, n):
        buffer = self.buffer()
        buffer[:] = n, n
        return buffer[0] * buffer[1]


class BufferForEachThread(SharedBuffer):
    def buffer(self):
        return vars(self.local).setdefault("buffer", bytearray(2))


class KeyAndValueApart(Case):
    """https://github.com/iDiagoValeta/localOllamaRAG/pull/72"""

    key = value = None

    def square(self, n):
        if self.key != n:
            self.value = n * n
            self.key = n
        return self.value


class KeyAndValueTogether(Case):
    entry = None, None

    def square(self, n):
        key, value = self.entry
        if key != n:
            self.entry = _, value = n, n * n
        return value


class DictChangesInLoop(Case):
    """https://github.com/coady/multimethod/issues/73"""

    def __init__(self):
        self.known = {0: 0}

    def keys(self):
        return self.known

    def square(self, n):
        if n not in self.known:
            below = max(key for key in self.keys() if key <= n)
            self.known[n] = self.known[below] + (n - below) * (n + below)
        return self.known[n]


class DictCopiedForLoop(DictChangesInLoop):
    def keys(self):
        return self.known.copy()


class EvictedInBetween(Case):
    """https://github.com/flop-labs/technocore-chat/issues/376"""

    def __init__(self):
        super().__init__()
        self.cache = OrderedDict()

    def square(self, n):
        value = self.cache[n] = self.cache.get(n, n * n)
        self.cache.move_to_end(n)
        while len(self.cache) > 2:
            self.cache.popitem(last=False)
        return value


class EvictedUnderLock(EvictedInBetween):
    def square(self, n):
        with self.lock:
            return super().square(n)


class CacheResetInUse(Case):
    """https://github.com/switchboardpy/switchboard/pull/12"""

    cache = None

    def square(self, n):
        if n % 4 == 0:  # it has expired
            self.cache = None
        if self.cache is None:
            self.cache = [k * k for k in range(SIZE)]
        return self.cache[n]


class CacheHeldInUse(CacheResetInUse):
    def square(self, n):
        cache = None if n % 4 == 0 else self.cache
        if cache is None:
            cache = self.cache = [k * k for k in range(SIZE)]
        return cache[n]


class SettingSavedAndRestored(Case):
    """https://github.com/timlnx/bitmath/issues/83"""

    def __init__(self):
        self.settings = Case()

    @contextmanager
    def factor(self, n):
        before = getattr(self.settings, "factor", 1)
        self.settings.factor = n
        try:
            yield
        finally:
            self.settings.factor = before

    def square(self, n):
        with self.factor(n):
            return n * self.settings.factor


class SettingForEachThread(SettingSavedAndRestored):
    def __init__(self):
        self.settings = threading.local()


class SeekThenRead(Case):
    """https://github.com/openscopeproject/ZipROFS/pull/8"""

    def __init__(self):
        super().__init__()
        self.file = io.BytesIO(bytes(n * n for n in range(SIZE)))

    def square(self, n):
        self.file.seek(n)
        return self.file.read(1)[0]


class SeekUnderLock(SeekThenRead):
    def square(self, n):
        with self.lock:
            return super().square(n)


class ClosedTwice(Case):
    """https://github.com/YueChen-C/py-ios-device/pull/39"""

    def __init__(self):
        self.file = io.BytesIO()

    def square(self, n):
        if self.file is not None:
            self.file.close()
            self.file = None
        return n * n


class ClosedThroughLocal(ClosedTwice):
    def square(self, n):
        if (file := self.file) is not None:
            file.close()
            self.file = None
        return n * n


class LocksInOppositeOrders(Case):
    """https://github.com/ilastik/lazyflow/issues/79"""

    deadlocks = True

    def __init__(self):
        self.locks = threading.Lock(), threading.Lock()

    def order(self, n):
        return self.locks[::-1] if n % 2 else self.locks

    def square(self, n):
        first, second = self.order(n)
        with first, second:
            return n * n


class LocksInOneOrder(LocksInOppositeOrders):
    def order(self, n):
        return self.locks


class LostWakeUp(Case):
    """https://github.com/zeek/zeek/pull/761"""

    deadlocks = True
    loading = loaded = False

    def __init__(self):
        self.condition = threading.Condition()

    def square(self, n):
        with self.condition:
            first, self.loading = not self.loading, True
        if first:
            self.table = [k * k for k in range(SIZE)]
            with self.condition:
                self.loaded = True
                self.condition.notify_all()
        self.wait()
        return self.table[n]

    def wait(self):
        if not self.loaded:
            with self.condition:
                self.condition.wait()


class WaitUnderLock(LostWakeUp):
    def wait(self):
        with self.condition:
            self.condition.wait_for(lambda: self.loaded)


class Pair:
    def __init__(self, left, right):
        self.left, self.right = left, right


class NodeCase:
    """The same mistakes, in the functions that a node type is registered with."""

    deadlocks = False

    def flatten(self, pair):
        return [pair.left, pair.right], None

    def unflatten(self, _, children):
        return Pair(*children)


class FlattenWithSharedBuffer(NodeCase):
    def __init__(self):
        self.buffer, self.lock = [], threading.Lock()

    def flatten(self, pair):
        self.buffer.append(pair.left)
        self.buffer.append(pair.right)
        children = tuple(self.buffer)
        self.buffer.clear()
        return children, None


class FlattenUnderLock(FlattenWithSharedBuffer):
    def flatten(self, pair):
        with self.lock:
            return super().flatten(pair)


class UnflattenWithSharedKeywords(NodeCase):
    def __init__(self):
        self.shared = {}

    def keywords(self):
        return self.shared

    def unflatten(self, _, children):
        keywords = self.keywords()
        keywords["left"], keywords["right"] = children
        pair = Pair(**keywords)
        keywords.update(left=None, right=None)
        return pair


class UnflattenWithOwnKeywords(UnflattenWithSharedKeywords):
    def keywords(self):
        return {}


class FieldsFoundOnFirstUse(NodeCase):
    fields = None

    def find_fields(self, pair):
        self.fields = []
        for name in vars(pair):
            self.fields.append(name)

    def flatten(self, pair):
        if self.fields is None:
            self.find_fields(pair)
        return [getattr(pair, name) for name in self.fields], None


class FieldsPublishedWhole(FieldsFoundOnFirstUse):
    def find_fields(self, pair):
        self.fields = list(vars(pair))


RACES = {
    "A table published before it is filled": (TablePublishedEmpty, TablePublishedWhole),
    "Double-checked locking": (DoubleCheckedLocking, DoubleCheckedWhole),
    "A flag set before the data": (FlagSetEarly, FlagSetLast),
    "An object built twice": (BuiltTwice, BuiltOnce),
    "Check, then register": (CheckThenRegister, RegisterUnderLock),
    "A lost update": (LostUpdate, LockedUpdate),
    "A shared buffer": (SharedBuffer, BufferForEachThread),
    "A cache's key and value set apart": (KeyAndValueApart, KeyAndValueTogether),
    "A dict that changes during a loop": (DictChangesInLoop, DictCopiedForLoop),
    "An entry evicted between two uses": (EvictedInBetween, EvictedUnderLock),
    "A cache reset while in use": (CacheResetInUse, CacheHeldInUse),
    "A setting saved and restored": (SettingSavedAndRestored, SettingForEachThread),
    "Seek, then read": (SeekThenRead, SeekUnderLock),
    "Closed twice": (ClosedTwice, ClosedThroughLocal),
    "Two locks in opposite orders": (LocksInOppositeOrders, LocksInOneOrder),
    "A lost wake-up": (LostWakeUp, WaitUnderLock),
    "flatten with a shared buffer": (FlattenWithSharedBuffer, FlattenUnderLock),
    "unflatten with shared keywords": (UnflattenWithSharedKeywords, UnflattenWithOwnKeywords),
    "flatten with fields found on first use": (FieldsFoundOnFirstUse, FieldsPublishedWhole),
}


def registry_for(case):
    registry = Registry()
    registry.register(Pair, case.flatten, case.unflatten)
    return registry


def by_hammer(cls, **options):
    def use(state):
        case, numbers = state
        n = numbers.pop()
        assert case.square(n) == n * n

    return hammer(
        use, setup=lambda: (cls(), list(range(THREADS))), check=lambda state: state[0].check(THREADS), **options
    )


def by_check_parallel(cls, **options):
    check_parallel(cls().square, list(range(SIZE)), **options)


def by_check_node(cls, **options):
    check_node(Pair(1, 2), registry_for(cls()), **options)


def helpers_for(cls):
    """The helpers that can see a case's race, by name. Each takes that helper's options."""
    ways = [by_check_node] if issubclass(cls, NodeCase) else [by_hammer, by_check_parallel][: 1 + cls.in_results]
    return {way.__name__.removeprefix("by_"): partial(way, cls) for way in ways}
