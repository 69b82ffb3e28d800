"""Pools of worker threads. The scheduling is native; this module gives it threads."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType
from typing import Any

from freetree._base.forks import unlock_after_fork
from freetree._native import Pool
from freetree.parallel._cpus import usable_cpus
from freetree.parallel._settings import Settings, check_workers

WORKER_NAME = "freetree-worker"

_shared: dict[int, Pool] = {}
unlock_after_fork(sys.modules[__name__], "_shared")


def threads_are_green() -> bool:
    """Whether gevent or eventlet has put greenlets in the place of threads. A worker must be a real one."""
    return not isinstance(_thread.get_ident, BuiltinFunctionType)


def unpatched_thread_module() -> Any:
    from importlib.machinery import BuiltinImporter
    from importlib.util import module_from_spec

    module = module_from_spec(BuiltinImporter.find_spec("_thread"))  # type: ignore[arg-type]
    BuiltinImporter.exec_module(module)
    return module


_start_thread = (unpatched_thread_module() if threads_are_green() else _thread).start_new_thread


def _launcher(workers: int, threads: set[threading.Thread]) -> Callable[..., object]:
    unlock_after_fork(threads)
    return partial(_start_thread, partial(_start_worker, threads, workers))


def new_pool(workers: int, threads: set[threading.Thread], owner: object) -> Pool:
    """Make a pool that records its threads in `threads`.

    It starts none until a job wants them, and keeps none idle once `owner` has gone.
    """
    return Pool(workers, _launcher(workers, threads), owner=owner)


def shared_pool(workers: int) -> Pool:
    """Return the process's pool of this size.

    With a pool for each size, maps that wait for I/O on many threads neither hold up those that compute on a
    few, nor lend them more threads than they asked for. Idle threads pass between these pools.
    """
    return _shared.get(workers) or _shared.setdefault(workers, Pool(workers, _launcher(workers, set()), shared=True))


def shared_settings(workers: Any = None, max_bytes: Any = None, weight: Any = None, context: Any = None) -> Settings:
    """Those of a map on a shared pool, from the arguments that `parallel_tree_map` takes."""
    workers = usable_cpus() if workers is None else check_workers(workers)
    return Settings(shared_pool(workers), workers, max_bytes, weight, context, None)


def join_workers(threads: set[threading.Thread]) -> None:
    """Wait for the last steps of the threads that a closed pool has let go."""
    alive = [thread for thread in threads.copy() if thread.is_alive()]
    if all(thread.ident != _thread.get_ident() for thread in alive):  # Workers can be here too, in finalizers.
        for thread in alive:
            thread.join()


def _start_worker(threads: set[threading.Thread], workers: int, life: Callable[[], None]) -> None:
    # This runs on a bare thread of its own. There no Ctrl-C can cut Thread.start() in two, the caller does
    # not wait for it, and the worker has no context variables or warning filters to inherit.
    if threads_are_green():
        return life()
    with suppress(Exception):
        thread = threading.Thread(target=life, name=WORKER_NAME, daemon=True)
        if len(threads) >= 2 * workers:
            threads -= {old for old in threads.copy() if old.ident and not old.is_alive()}
        threads.add(thread)
        try:
            return thread.start()
        except Exception:
            threads.discard(thread)
    # The pool has counted on a thread, and this is the last one to be had. Inside a handler, it would give each
    # leaf's exception a false __context__.
    life()
