"""The stand-ins, with the signatures of `_native.pyi`. Every dialect's functions are traced down to these."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import cache
from types import FunctionType
from typing import Any

from freetree import _native
from freetree._base.tracing import at_trace_time, computed, traced_as
from freetree._compile import treedefs, walker
from freetree._compile.facts import KEY_CLASSES, classify, give_up, path_key
from freetree._compile.treedefs import traced, traced_class
from freetree._core import trees, where
from freetree._core.paths import key_value, keystr
from freetree._core.records import Record
from freetree._core.registry import Registry, default_registry
from freetree._core.rules import subclasses
from freetree._core.selector import PathPattern
from freetree._core.treedef import TreeDefBase
from freetree.parallel import TreeExecutor, parallel_tree_map


def _or_default(registry: Registry | None) -> Registry:
    return default_registry if registry is None else registry


def flatten(registry: Any, tree: Any, is_leaf: Any) -> tuple[list[Any], Any]:
    flat = walker.flatten(_or_default(registry), tree, is_leaf)
    return flat.leaves, traced(_or_default(registry), flat.records)


def leaves(registry: Any, tree: Any, is_leaf: Any) -> list[Any]:
    return walker.flatten(_or_default(registry), tree, is_leaf).leaves


def structure(registry: Any, tree: Any, is_leaf: Any) -> Any:
    return flatten(registry, tree, is_leaf)[1]


def iterate(registry: Any, tree: Any, is_leaf: Any) -> Iterator[Any]:
    return iter(leaves(registry, tree, is_leaf))


def opens(registry: Any, tree: Any) -> bool:
    return classify(_or_default(registry), type(tree))[0] != _native.LEAF


def flatten_with_path(registry: Any, tree: Any, is_leaf: Any, takes_path: Any) -> tuple[list[Any], Any]:
    treedef, (found,), paths = align(
        registry, tree, is_leaf, (), trees.alignment(with_path=True, is_leaf_takes_path=takes_path)
    )
    return list(zip(paths, found, strict=True)), treedef


def align(registry: Any, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int) -> tuple[Any, list[Any], Any]:
    registry = _or_default(registry)
    if mode & _native.KEEP_HOLES:
        give_up("this function cannot be traced")
    flat = walker.flatten(registry, tree, is_leaf, mode)
    columns = [flat.leaves]
    for other in rest:
        if not mode & _native.STRICT:
            columns.append(walker.match(registry, flat.records, other))
            continue
        theirs = walker.flatten(registry, other, is_leaf, mode)
        if not treedefs.same_records(flat.records, theirs.records):
            give_up("the trees differ in structure")
        columns.append(theirs.leaves)
    keyed = mode & (_native.WITH_PATH | _native.KEYS_ONLY)
    return traced(registry, flat.records), columns, tuple(flat.paths) if keyed else None


def map_(registry: Any, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int, f: Any) -> Any:
    return map_where(registry, tree, is_leaf, rest, mode, f, None)


def assemble(registry: Any, parts: Iterable[Any]) -> Any:
    records = [record for part in parts for record in ([part] if type(part) is Record else treedefs.records_of(part))]
    return traced(_or_default(registry), records)


def _key_maker(cls: type) -> Callable[..., Any]:
    return lambda *value, **named: path_key(cls, *value, *named.values())


@at_trace_time
def _path_text(simple: bool, separator: str, *path: Any) -> str:
    return keystr(path, simple=simple, separator=separator)


def path_text(path: Iterable[Any], *, simple: bool = False, separator: str = "") -> str:
    return separator.join([_key_text(key, simple) for key in path])


def _key_text(key: Any, simple: bool) -> str:
    if isinstance(key, KEY_CLASSES):
        return str(_path_text(simple, "", key))
    return str(key_value(key) if simple else key)


@at_trace_time
def _matches(patterns: tuple[str, ...], separator: str, required: bool, *names: str) -> tuple[int, ...] | None:
    selector = PathPattern(*patterns, separator=separator, required=required)
    try:
        taken = set(trees.tree_leaves(dict(zip(names, names, strict=True)), where=selector))
    except ValueError:
        return None
    return tuple(index for index, name in enumerate(names) if name in taken)


def align_where(registry: Any, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int, selector: Any) -> Any:
    patterns = None if selector is None else where._as_patterns(selector)
    treedef, columns, paths = align(registry, tree, is_leaf, rest, mode | _native.KEYS_ONLY if patterns else mode)
    indices: Any = range(len(columns[0]))
    if patterns:
        names = [path_text(path, simple=True, separator=patterns[1]) for path in paths]
        if (indices := _matches(*patterns, *names)) is None:
            give_up("a pattern matches no leaf")
    elif selector is not None and (types := where._as_types(selector)) is not None:
        indices = [index for index in indices if isinstance(columns[0][index], types)]
    elif selector is not None:
        arguments = [paths, columns[0]] if mode & _native.WITH_PATH else columns[:1]
        indices = [index for index in indices if selector(*[column[index] for column in arguments])]
    return where.Chosen(treedef, columns, paths, indices)


def map_where(registry: Any, tree: Any, is_leaf: Any, rest: tuple[Any, ...], mode: int, f: Any, selector: Any) -> Any:
    treedef, columns, paths, indices = align_where(registry, tree, is_leaf, rest, mode, selector)
    results, arguments = list(columns[0]), [paths, *columns] if mode & _native.WITH_PATH else columns
    for index in indices:
        results[index] = f(*[column[index] for column in arguments])
    return treedef.unflatten(results)


# The options of a parallel map that say only how the work is shared out, and those that `tree_map` has too.
_SCHEDULING = "workers", "max_bytes", "weight", "timeout", "split", "combine", "fuse"
_SHARED = "is_leaf", "registry", "strict", "where"


def serial_map(f: Any, tree: Any, *rest: Any, context: Any = None, with_path: bool = False, **options: Any) -> Any:
    for name, value in options.items():
        is_off = name in ("dedupe", "progress", "errors") and value in (False, "raise")
        if name not in _SCHEDULING and name not in _SHARED and not is_off:
            give_up(f"a parallel map with {name}= cannot be traced")
    shared = {name: value for name, value in options.items() if name in _SHARED}
    with nullcontext() if context is None else context():
        return (trees.tree_map_with_path if with_path else trees.tree_map)(f, tree, *rest, **shared)


def executor_map(executor: Any, f: Any, tree: Any, *rest: Any, **options: Any) -> Any:
    return serial_map(f, tree, *rest, context=executor._settings.context, **options)


@cache
def install() -> None:
    import torch  # type: ignore[import-not-found,unused-ignore]

    core: Any = _native.TreeDefCore
    stand_ins: dict[Any, Callable[..., Any]] = {
        _native.flatten: flatten,
        _native.leaves: leaves,
        _native.structure: structure,
        _native.iterate: iterate,
        _native.opens: opens,
        _native.flatten_with_path: flatten_with_path,
        _native.align: align,
        _native.map: map_,
        _native.assemble: assemble,
        core.unflatten: treedefs.unflatten,
        core.flatten_up_to: treedefs.flatten_up_to,
        core.children: treedefs.children,
        core._records: treedefs.some_records,
        core._paths: treedefs.leaf_paths,
        trees._where: lambda: where,
        where.align_where: align_where,
        where.map_where: map_where,
        keystr: path_text,
        parallel_tree_map: serial_map,
    }
    for original, stand_in in stand_ins.items():
        torch.compiler.substitute_in_graph(original, skip_signature_check=True)(stand_in)
    # A method written in Python is not looked up among the substitutes.
    traced_as(TreeExecutor.map, executor_map)
    traced_as(subclasses.Whole.flatten, walker.flatten_subclass)
    # Where a parallel map breaks the graph, the compiler would go on to trace the executor, frame by frame.
    frames = torch._dynamo.eval_frame
    skip = frames.FrameExecStrategy(frames.FrameAction.SKIP, frames.FrameAction.SKIP)
    for function in parallel_tree_map, *vars(TreeExecutor).values():
        if isinstance(function, FunctionType):
            frames.set_code_exec_strategy(function.__code__, skip)
    for cls in KEY_CLASSES:
        torch._dynamo.substitute_in_graph(cls, skip_signature_check=True, is_embedded_type=True)(_key_maker(cls))
    TreeDefBase._traced_records = computed(core._records)  # type: ignore[attr-defined]
    Registry._traced_class = computed(traced_class)  # type: ignore[attr-defined]
