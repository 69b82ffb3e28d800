"""`tree_save_map`.

A header needs every result's dtype and shape, so the calls run in two rounds. The first learns the shapes: a fused
call knows them, one that is cut runs its first block, and any other runs whole. What has run is spooled. Then the
headers are written, and the second round writes each block and each spool at its offset.
"""

import operator
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Unpack

from freetree._arrays.libraries import adapter_of
from freetree._checkpoints.contents import Contents
from freetree._checkpoints.destination import Destination
from freetree._checkpoints.errors import FilePath, checked_path, naming
from freetree._checkpoints.record import Record
from freetree._checkpoints.references import Reference, Referrer, check_shared, resolve
from freetree._checkpoints.rounds import Rounds, Task
from freetree._checkpoints.save import tree_save, write_tensors
from freetree._checkpoints.sources import InMemory, source_of
from freetree._checkpoints.spool import Spool, spool_result
from freetree._checkpoints.streams import Function, Started, Stream
from freetree._checkpoints.writer import Draft, Output, Place
from freetree._core.trees import tree_leaves
from freetree.parallel import TreeExecutor
from freetree.parallel._call import Call
from freetree.parallel._plan import Plan, _check_split
from freetree.parallel._pool import shared_settings
from freetree.parallel._settings import Hook, Options, Settings, check_function

_BLOCKS_PER_TASK = 16


class _Options(Options, total=False):
    workers: int | None
    max_bytes: float | None
    weight: Callable[..., float] | None
    context: Hook | None


def tree_save_map(
    path: FilePath,
    f: Callable[..., Any],
    tree: Any,
    *rest: Any,
    metadata: Mapping[str, str] | None = None,
    max_shard_size: int | None = None,
    executor: TreeExecutor | None = None,
    **options: Unpack[_Options],
) -> None:
    """Write what `tree_save(path, parallel_tree_map(f, tree, *rest, dedupe=True))` would, but never hold the result.

    With `tree_load(lazy=True)` for its inputs, it goes from file to file, and `path` may be one of them. The options
    are `parallel_tree_map`'s. If `executor` has a backend, its workers read the inputs and write the output.

    >>> import numpy, tempfile
    >>> from freetree import tree_load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree_save_map(f"{folder}/mean", lambda a, b: (a + b) / 2, {"w": numpy.ones(2)}, {"w": numpy.zeros(2)})
    ...     tree_load(f"{folder}/mean")
    {'w': array([0.5, 0.5])}
    """
    name = checked_path("tree_save_map", path)
    with naming("save", name):
        destination = Destination(name, metadata, max_shard_size)
    given: dict[str, Any] = {"dedupe": True, **options}
    if executor is None:
        settings = shared_settings(*(given.pop(key, None) for key in ("workers", "max_bytes", "weight", "context")))
    elif isinstance(executor, TreeExecutor):
        settings = executor._settings
    else:
        raise TypeError(
            f"executor must be a TreeExecutor, not {type(executor).__name__}; write TreeExecutor(backend=...)"
        )
    if given.get("combine") is not None:  # whose results are reductions
        tree_save(name, Call(settings, f, tree, rest, given).run(), metadata=metadata, max_shard_size=max_shard_size)
    else:
        SavingMap(destination, settings, f, tree, rest, given).run()


class SavingMap:
    """If the result has the flat names of the record `original`, it gets that structure."""

    def __init__(
        self,
        destination: Destination,
        settings: Settings,
        f: Function,
        tree: Any,
        rest: tuple[Any, ...],
        options: dict[str, Any],
        original: Record | None = None,
    ) -> None:
        check_function("f", f)
        if (split := options.pop("split", None)) is not None:
            _check_split(split, None)
        self._destination, self._settings, self._original = destination, settings, original
        self._plan = Plan(f, tree, rest, settings.weight, settings.max_bytes, **options)
        from freetree._checkpoints.ways import choose_streams  # which imports NumPy

        fuse = options.get("fuse", True) and not options.get("with_path")
        self._streams = choose_streams(self._plan, settings, split, fuse, options.get("registry"))

    def run(self) -> None:
        with ExitStack() as stack:
            progress = self._plan.progress
            if progress is True:
                from freetree.parallel._progress import Bar

                stack.callback((progress := Bar(self._plan.total)).close)
            self._destination.write(partial(self._fill, Rounds(self._settings, self._plan, progress or None)))

    def _fill(self, rounds: Rounds) -> Draft:
        plan, scratch = self._plan, self._destination.scratch
        f, columns, function, referrer = plan.function, plan.columns, operator.call, None
        if rounds.is_remote:
            function, referrer = partial(_on_backend, scratch), Referrer()
            columns = [list(map(referrer.refer_within, column)) for column in columns]
        streams = self._streams
        if referrer is not None:  # or each of a stream's tasks would carry the whole of an array that is in memory
            streams = {call: streams[call] for call in streams if not _has_arrays([each[call] for each in columns])}
        whole = partial(_run_whole, f, scratch, not rounds.is_remote)
        calls = range(plan.total)
        tasks = [(call, partial(_start, streams[call], scratch) if call in streams else whole) for call in calls]
        started = rounds.run(function, tasks, columns, set(calls) - streams.keys(), ordered=True)

        places: dict[int, Place] | None = None  # by the source's id. A failure that is collected leaves none
        if not rounds.failures:
            with naming("save", self._destination.path):
                contents = Contents(plan.tree([each.result for each in started]), self._original)
                draft = self._destination.draft(contents)
            places = {id(source): draft.places[name] for name, source in contents.tensors.items()}
        tasks = []
        for call, each in enumerate(started):
            if each is not None and (stream := each.stream) is not None:
                own = None if places is None else [places[id(source)] for source in each.sources]
                blocks, step = stream.blocks, stream.blocks_per_task
                starts = range(0, len(blocks), step)
                tasks += [(call, partial(_write_blocks, stream, blocks[at : at + step], own)) for at in starts]
        rounds.run(function, tasks, columns, {call for call, _ in tasks}, ordered=False)
        rounds.report_the_rest()
        rounds.raise_failures()

        tensors = contents.tensors.copy()
        if referrer is not None:
            self._copy_on_backend(rounds, referrer, draft, tensors)
        with naming("save", self._destination.path):
            write_tensors(draft, contents, tensors)
        return draft

    def _copy_on_backend(self, rounds: Rounds, referrer: Referrer, draft: Draft, tensors: dict[str, Any]) -> None:
        """Have the workers write those of the tensors that are in files, and leave the rest in `tensors`."""
        tasks = []
        for name, source in list(tensors.items()):
            if source.spool is not None and source.spool.path is not None:
                tasks.append(partial(_copy, tensors.pop(name).spool, draft.places[name]))
            elif isinstance(source, InMemory) and isinstance(reference := referrer.refer(source.array), Reference):
                tasks.append(partial(_copy, reference, draft.places[name]))
                del tensors[name]
        rounds.run_chores(partial(_on_backend, self._destination.scratch), tasks)


def _has_arrays(arguments: list[Any]) -> bool:
    return any(map(adapter_of, tree_leaves(arguments)))


def _on_backend(scratch: str, task: Task, *arguments: Any) -> Any:
    check_shared(scratch)
    return task(*map(resolve, arguments))


def _run_whole(f: Function, scratch: str, is_local: bool, *arguments: Any) -> Started:
    return Started(spool_result(f(*arguments), scratch, arguments if is_local else ()))


def _start(stream: Stream, scratch: str, *arguments: Any) -> Started:
    return stream.start(list(arguments), scratch)


def _write_blocks(stream: Stream, blocks: range, places: list[Place] | None, *arguments: Any) -> Any:
    return stream.write(list(arguments), blocks, places)


def _copy(source: Spool | Reference, place: Place) -> None:
    with Output(place.path) as output:
        output.write(place.offset, (source if isinstance(source, Spool) else source_of(source.array())).chunks())
    if isinstance(source, Spool):
        source.release()  # only now, when a worker that dies can lose none of it
