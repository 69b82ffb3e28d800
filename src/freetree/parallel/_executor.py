"""The public face of the executor. Whatever a plain map does not need is imported when first used."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypeVar, Unpack, overload

from freetree._base.forks import unlock_after_fork
from freetree._base.shutdown import allow_imports
from freetree._core.registry import Registry
from freetree._native import count_affinity
from freetree.parallel import _types
from freetree.parallel._call import Call
from freetree.parallel._cpus import usable_cpus
from freetree.parallel._pool import join_workers, new_pool, shared_settings
from freetree.parallel._settings import Hook, Options, Settings, check_workers

if TYPE_CHECKING:
    from threading import Thread

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
R = TypeVar("R")
_Progress: TypeAlias = Callable[[int, int | None], object]
_Errors: TypeAlias = Literal["raise", "collect"]


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"


_UNSET = _Unset()

# The settings of maps that give at most `workers`. The key is that number, or else minus the CPUs that decide it.
_plain: dict[int, Settings] = {}
unlock_after_fork(sys.modules[__name__], "_plain")


def parallel_tree_map(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    workers: int | None = None,
    max_bytes: float | None = None,
    weight: Callable[..., float] | None = None,
    context: Hook | None = None,
    **options: Unpack[Options],
) -> Any:
    """Return what `tree_map` would, with the leaves shared between this thread and a pool that stays warm.

    `TreeExecutor` describes `workers`, `max_bytes`, `weight` and `context`, and its `map` the options.

    >>> parallel_tree_map(pow, {"a": 2, "b": [3, 4]}, {"a": 10, "b": [2, 3]})
    {'a': 1024, 'b': [9, 64]}
    """
    if max_bytes is None and weight is None and context is None:
        key = -count_affinity() if workers is None else check_workers(workers)
        settings = _plain.get(key) or _plain.setdefault(key, shared_settings(workers))
    else:
        settings = shared_settings(workers, max_bytes, weight, context)
    return Call(settings, f, tree, rest, options).run()


def explain_map(
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    workers: int | None = None,
    max_bytes: float | None = None,
    weight: Callable[..., float] | None = None,
    context: Hook | None = None,
    **options: Unpack[Options],
) -> _types.Explanation:
    """Say how `parallel_tree_map` would run each leaf, without running any.

    Returns a list of records, one for each leaf, which prints as a table. A record has the fields `path`, `way` and
    `reason`. The way is "fused", "blocks", "whole", or "passed" for a leaf that `where` passes by. The reason names the
    first obstacle to fusing the leaf, and any leaf that it must wait for.

    >>> import numpy as np
    >>> for record in explain_map(lambda x: 2 * x, {"w": np.ones(8), "step": 1}):
    ...     print(record.path[0], record.way, record.reason)
    ['step'] whole it has no array that the engine can read
    ['w'] fused
    """
    settings = shared_settings(workers, max_bytes, weight, context)
    allow_imports()
    from freetree.parallel._explain import explain

    return explain(settings, f, tree, rest, options)


class TreeExecutor:
    """A pool of threads for maps and reductions over trees. Any number of threads may share one.

    Args:
        workers: How many threads work on a call, the caller included; by default, the usable CPUs. With a
            backend, how many batches are in flight; by default, twice that.
        max_bytes: A limit on the total weight of each call's leaves in flight.
        weight: Gives a leaf's weight; by default, its size in bytes. Heavy leaves start first.
        context: Returns a context manager, which each thread enters while it runs a call's leaves.
        backend: A `concurrent.futures.Executor` that runs the leaves, in batches. It is not closed here.

    >>> with TreeExecutor(workers=4) as executor:
    ...     executor.map(str.upper, {"a": "x", "b": ["y"]})
    {'a': 'X', 'b': ['Y']}
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        max_bytes: float | None = None,
        weight: Callable[..., float] | None = None,
        context: Hook | None = None,
        backend: _types.Executor | None = None,
    ) -> None:
        workers = usable_cpus() * (1 if backend is None else 2) if workers is None else check_workers(workers)
        # Not left to the methods: a finalizer that calls one may run in the middle of that very import.
        allow_imports()
        from freetree.parallel import _failures, _future, _imap, _reduce, _stream  # noqa: F401

        self._threads: set[Thread] = set()
        self._settings = Settings(new_pool(workers, self._threads, self), workers, max_bytes, weight, context, backend)

    def map(self, f: Callable[..., Any], tree: Any, *rest: Any, **options: Unpack[Options]) -> Any:
        """Call `f` on each leaf of `tree`, and the matching parts of `rest`, and return the tree of results.

        After a failure no new leaf starts. The call waits for running ones, and then raises the exception of
        the earliest leaf that failed, with a note that gives its path.

        Options, besides `tree_map`'s `is_leaf`, `registry`, `strict` and `where`:
            with_path: Pass the leaf's path first, to `f` and to `weight`.
            progress: True for a tqdm bar, or a function of `(done, total)`.
            timeout: After this many seconds, start no more leaves and raise `TimeoutError`.
            errors: "collect" runs every leaf and raises a `LeafErrors` group, whose `partial` is the tree of
                results and exceptions, and whose `failures` maps paths to exceptions.
            dedupe: Leaves that are the same object, or the same view of one memory, share one call and one result.
            split: "elements" or "rows" promises that each element, or each row, of `f`'s result depends only on
                the same one of its arguments. Large NumPy arrays are then mapped in blocks.
            combine: With `split`, a function of two results that folds those of a leaf's blocks into one.
            fuse: False calls `f` on every leaf. By default, one that is proved only to compute on its arrays is
                compiled instead, and gives the same result sooner. `explain_map` tells which.

        >>> with TreeExecutor() as executor:
        ...     try:
        ...         executor.map(int, {"a": "1", "b": "two"}, errors="collect")
        ...     except ExceptionGroup as group:
        ...         print(group.partial["a"], type(group.partial["b"]).__name__)
        1 ValueError
        """
        return Call(self._settings, f, tree, rest, options).run()

    def submit(self, f: Callable[..., Any], tree: Any, *rest: Any, **options: Unpack[Options]) -> _types.Future[Any]:
        """Flatten the trees, start `map` on the pool's threads, and return a future of its result.

        >>> with TreeExecutor() as executor:
        ...     executor.submit(abs, [-1, (-2,)]).result()
        [1, (2,)]
        """
        allow_imports()
        from freetree.parallel._future import TreeFuture

        return TreeFuture(Call(self._settings, f, tree, rest, options))

    def map_async(
        self, f: Callable[..., Any], tree: Any, *rest: Any, **options: Unpack[Options]
    ) -> Coroutine[Any, Any, Any]:
        """Like `submit`, but return a coroutine for asyncio. Cancelling or dropping it cancels the job.

        >>> import asyncio
        >>> with TreeExecutor() as executor:
        ...     asyncio.run(executor.map_async(abs, {"a": -1}))
        {'a': 1}
        """
        allow_imports()
        from freetree.parallel._awaiting import TreeCoroutine

        return TreeCoroutine(Call(self._settings, f, tree, rest, options))

    def as_completed(
        self, f: Callable[..., Any], tree: Any, *rest: Any, **options: Unpack[Options]
    ) -> _types.ResultStream:
        """Start `map` on the pool's threads, and return an iterator of `(path, result)` in order of arrival.

        Results count against `max_bytes` until taken. Closing or dropping the iterator cancels the job.

        >>> from freetree import keystr
        >>> with TreeExecutor() as executor:
        ...     sorted((keystr(path), n) for path, n in executor.as_completed(len, {"a": "x", "b": "yz"}))
        [("['a']", 1), ("['b']", 2)]
        """
        allow_imports()
        from freetree.parallel import _stream

        return _stream.ResultStream(Call(self._settings, f, tree, rest, options, stream=True))

    @overload
    def imap(
        self,
        f: Callable[[A], R],
        items: Iterable[A],
        *,
        ahead: int | None = None,
        ordered: bool = True,
        progress: bool | _Progress = False,
        errors: _Errors = "raise",
    ) -> _types.ItemStream[R]: ...
    @overload
    def imap(
        self,
        f: Callable[[A, B], R],
        items: Iterable[A],
        second: Iterable[B],
        /,
        *,
        ahead: int | None = None,
        ordered: bool = True,
        progress: bool | _Progress = False,
        errors: _Errors = "raise",
    ) -> _types.ItemStream[R]: ...
    @overload
    def imap(
        self,
        f: Callable[[A, B, C], R],
        items: Iterable[A],
        second: Iterable[B],
        third: Iterable[C],
        /,
        *,
        ahead: int | None = None,
        ordered: bool = True,
        progress: bool | _Progress = False,
        errors: _Errors = "raise",
    ) -> _types.ItemStream[R]: ...
    @overload
    def imap(
        self,
        f: Callable[..., R],
        items: Iterable[Any],
        second: Iterable[Any],
        third: Iterable[Any],
        fourth: Iterable[Any],
        /,
        *more_items: Iterable[Any],
        ahead: int | None = None,
        ordered: bool = True,
        progress: bool | _Progress = False,
        errors: _Errors = "raise",
    ) -> _types.ItemStream[R]: ...
    def imap(
        self,
        f: Callable[..., R],
        items: Iterable[Any],
        *more_items: Iterable[Any],
        ahead: int | None = None,
        ordered: bool = True,
        progress: bool | _Progress = False,
        errors: _Errors = "raise",
    ) -> _types.ItemStream[R]:
        """Like the built-in `map`, but in parallel. The iterables may be endless, or larger than memory.

        `f` gets each item whole. Only the thread that iterates over the results advances the iterables. A failure
        is raised at its item's place, with a note that gives the index. Closing or dropping the iterator stops new
        items. Under `max_bytes`, the items in flight and the results that wait are weighed as trees.

        Args:
            ahead: How many items may have been taken and not yet yielded. By default 4 for each worker, rising to
                512 for each while that many take only a few milliseconds.
            ordered: False yields each result as it finishes.
            progress: True for a tqdm bar, or a function of `(done, total)`; `total` is None if a length is unknown.
            errors: "collect" yields the successes, and then raises a `LeafErrors` group whose `failures` maps
                indices to exceptions.

        >>> from itertools import count, islice
        >>> with TreeExecutor() as executor:
        ...     list(islice(executor.imap(pow, count(), count()), 5))
        [1, 1, 4, 27, 256]
        """
        allow_imports()
        from freetree.parallel import _imap

        return _imap.imap(self._settings, f, (items, *more_items), ahead, ordered, progress, errors)

    def reduce(
        self,
        op: Callable[[Any, Any], Any],
        tree: Any,
        *,
        identity: Any = _UNSET,
        is_leaf: Callable[[Any], object] | None = None,
        registry: Registry | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Combine the leaves with the associative `op`, halving them recursively whatever `workers` is.

        `identity` is the result for a tree with no leaves, and is not used otherwise.

        >>> with TreeExecutor() as executor:
        ...     executor.reduce("({}+{})".format, ["a", "b", "c", "d", "e"])
        '((a+b)+(c+(d+e)))'
        """
        allow_imports()
        from freetree.parallel._reduce import reduce

        return reduce(self._settings, op, tree, () if identity is _UNSET else (identity,), is_leaf, registry, timeout)

    def close(self, *, cancel: bool = False) -> None:
        """Refuse new calls, and wait for the jobs under way. `cancel`, or Ctrl-C, stops their new leaves.

        >>> executor = TreeExecutor()
        >>> future = executor.submit(abs, [-1])
        >>> executor.close()
        >>> future.done()
        True
        """
        try:
            if self._settings.pool.close(cancel):
                join_workers(self._threads)
        except KeyboardInterrupt:
            if not cancel:
                self.close(cancel=True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(cancel=kind is not None and not issubclass(kind, Exception))
