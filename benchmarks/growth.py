"""Costs that must grow no faster than the job, each at two sizes ten times apart."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import freetree
import freetree.compat.torch as pytree
from benchmarks.timing import duration, print_table, verdict

Job: TypeAlias = Callable[[], object]
LINEAR, FLAT = 20, 2  # the most that ten times the size may cost; a square would cost 100


def seconds(prepare: Callable[[int], Job], size: int) -> float:
    best = float("inf")
    for _ in range(5):
        job = prepare(size)
        gc.disable()  # its passes follow the whole heap, not the job
        start = time.perf_counter()
        job()
        best = min(best, time.perf_counter() - start)
        gc.enable()
    return best


def peak_bytes(prepare: Callable[[int], Job], size: int) -> float:
    prepare(size)()
    job = prepare(size)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def chain(depth: int, leaves: int) -> Any:
    """Nested lists, with a leaf at each of the outer `leaves` levels."""
    tree: Any = []
    for level in reversed(range(depth)):
        tree = [0, tree] if level < leaves else [tree]
    return tree


def deep_paths(depth: int) -> Job:
    return partial(freetree.tree_map_with_path, lambda path, leaf: leaf, chain(depth, depth))


def naming(count: int) -> Job:
    registry, classes = freetree.Registry(), [type(f"Class{n}", (), {}) for n in range(count)]
    return lambda: [registry.register_name(cls, cls.__name__) for cls in classes]


def wide_class(count: int) -> tuple[type, list[str]]:
    return type("Wide", (), {}), [sys.intern(f"field{n}") for n in range(count)]


def many_fields(count: int) -> Job:
    return partial(freetree.register_dataclass, *wide_class(count), [], registry=freetree.Registry())


def attributes_out_of_order(count: int) -> Job:
    (cls, names), registry = wide_class(count), freetree.Registry()
    freetree.register_dataclass(cls, names, [], registry=registry)
    instance = cls()
    for name in reversed(names):
        setattr(instance, name, 0)
    return partial(freetree.tree_leaves, [instance] * 10, registry=registry)


def each_child(count: int) -> Job:
    spec = pytree.tree_structure([[0, 0]] * count)
    return lambda: [spec.child(index) for index in range(count)]


def one_exception(count: int) -> Job:
    error, tree = LookupError(), [0] * count

    def fail(leaf: object) -> None:
        raise error

    def job() -> None:
        with suppress(ExceptionGroup):
            freetree.parallel_tree_map(fail, tree, workers=1, errors="collect")

    return job


def streaming(tree: Any) -> Job:
    def job() -> None:
        with freetree.TreeExecutor(2) as executor:
            for _ in executor.as_completed(abs, tree):
                pass

    return job


def iterating(count: int) -> Job:
    registry = freetree.Registry()
    registry.register(range, lambda node: ([*node], bytes(1000)), max)
    side = round(count**0.5)
    tree = [[range(1)] * side] * side
    return lambda: sum(freetree.tree_iter(tree, registry=registry))


def doubled(times: int) -> Job:
    tree: Any = [0]
    for _ in range(times):
        tree = [tree, tree]

    def job() -> None:
        with suppress(ValueError):
            freetree.tree_leaves(tree)

    return job


# Threads are counted in a process that has no others.
PRELUDE = """
import time, psutil, freetree
count = psutil.Process().num_threads
size, before = {}, count()
"""
EVERY_POOL_SIZE = """
for workers in range(2, size + 1):
    freetree.parallel_tree_map(time.sleep, [0.002] * 2 * workers, workers=workers)
"""
THREADS = EVERY_POOL_SIZE + "print(count() - before + 1)"
IDLE = EVERY_POOL_SIZE + "time.sleep(0.3); used = time.process_time(); time.sleep(1); print(time.process_time() - used)"
DROPPED = """
executors = [freetree.TreeExecutor(2) for _ in range(size)]
[executor.map(time.sleep, [0.002] * 2) for executor in executors]
start = time.perf_counter()
del executors
while count() > before:
    time.sleep(0.001)
print(time.perf_counter() - start)
"""


def printed(script: str, size: int) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PRELUDE.format(size) + script]))


def kilobytes(count: float) -> str:
    return f"{count / 1000:,.0f} kB"


def main() -> None:
    ratios = [
        ("`tree_map_with_path`, nested lists: memory", peak_bytes, deep_paths, 500, LINEAR),
        ("`register_name`, classes", seconds, naming, 500, LINEAR),
        ("`register_dataclass`, fields", seconds, many_fields, 500, LINEAR),
        ("Flatten, attributes set out of order", seconds, attributes_out_of_order, 500, LINEAR),
        ("torch's `spec.child(i)`, children", seconds, each_child, 500, LINEAR),
        ("One exception object, failing leaves", seconds, one_exception, 500, LINEAR),
        # The paths of a leaf at every level are themselves quadratic, but need not be kept.
        ("`as_completed`, nested lists: memory", peak_bytes, lambda n: streaming(chain(n, n)), 300, LINEAR),
        ("`as_completed`, nested lists with 100 leaves", seconds, lambda n: streaming(chain(n, 100)), 5000, LINEAR),
        ("`tree_iter`, nodes with aux data: memory", peak_bytes, iterating, 1000, FLAT),
        ("Refusing `t = [t, t]`, doublings", seconds, doubled, 60, FLAT),
    ]
    rows = []
    for title, measure, prepare, size, most in ratios:
        small, large = measure(prepare, size), measure(prepare, 10 * size)
        costs = " / ".join(map(duration if measure is seconds else kilobytes, (small, large)))
        target = f"{most}x, {verdict(large <= most * small)}"
        rows.append([title, f"{size:,} / {10 * size:,}", costs, f"{large / small:.1f}", target])
    for title, script, show, most in [
        ("Threads after default maps with 2, 3, ... workers", THREADS, "{:.0f}".format, 55),
        ("The share of a core that they use while idle", IDLE, "{:.2%}".format, 0.01),
        ("Until dropped executors' threads have ended", DROPPED, duration, 0.5),
    ]:
        small, large = printed(script, 5), printed(script, 50)
        target = f"{show(most)}, {verdict(large <= most)}"
        rows.append([title, "5 / 50", f"{show(small)} / {show(large)}", f"{large / max(small, 1e-9):.1f}", target])
    print_table("Growth", ["Cost", "Sizes", "At each", "Ratio", "At most"], rows)
