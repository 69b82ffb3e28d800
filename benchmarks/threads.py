"""Flattening on two threads while a third registers types, against two processes that share nothing."""

import multiprocessing
import threading
import time
from statistics import median
from typing import Any

import freetree
from benchmarks.timing import print_table, verdict
from benchmarks.trees import six_trees

SECONDS, ROUNDS = 0.25, 9


def flatten_for_a_while(names: list[str], barrier: Any) -> float:
    """Passes per second over trees of this thread's own."""
    own = six_trees()
    trees, flatten, count = [own[name] for name in names] * 20, freetree.tree_flatten, 0
    barrier.wait()
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        for tree in trees:
            flatten(tree)
        count += 1
    return count / elapsed


def register_until(stop: threading.Event) -> None:
    classes = []
    while not stop.wait(0.001):
        classes.append(freetree.register_static(type("Node", (), {})))
    for cls in classes:
        freetree.unregister_pytree_node(cls)


def serve(requests: Any, results: Any, barrier: Any) -> None:
    while names := requests.get():
        results.put(flatten_for_a_while(names, barrier))


def on_threads(names: list[str]) -> float:
    barrier, stop, rates = threading.Barrier(2), threading.Event(), []
    registrar = threading.Thread(target=register_until, args=(stop,))
    workers = [threading.Thread(target=lambda: rates.append(flatten_for_a_while(names, barrier))) for _ in range(2)]
    for thread in [registrar, *workers]:
        thread.start()
    for thread in workers:
        thread.join()
    stop.set()
    registrar.join()
    return sum(rates)


def measure() -> None:
    context = multiprocessing.get_context("spawn")
    requests, results, barrier = context.SimpleQueue(), context.SimpleQueue(), context.Barrier(2)
    processes = [context.Process(target=serve, args=(requests, results, barrier), daemon=True) for _ in range(2)]
    for process in processes:
        process.start()

    def on_processes(names: list[str]) -> float:
        for _ in processes:
            requests.put(names)
        return sum(results.get() for _ in processes)

    rows = []
    for title, names in [("all six", list(six_trees())), *((name, [name]) for name in six_trees())]:
        share = median(on_threads(names) / on_processes(names) for _ in range(ROUNDS))
        rows.append([title, f"{share:.0%}", f"90%, {verdict(share >= 0.9)}"])
    for _ in processes:
        requests.put(None)
    print_table("Two threads and a registering one, over two processes", ["Trees", "Share", "Target"], rows)


def main() -> None:
    # In a process of its own, so that the threads, like the processes, work without the peers' heaps.
    process = multiprocessing.get_context("spawn").Process(target=measure)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(process.exitcode)
