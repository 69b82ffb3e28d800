"""Trees into safetensors files, and out of anyone's."""

import operator
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias, TypeVar, overload

from freetree import _native
from freetree._base.errors import clip, show, show_path
from freetree._base.shutdown import allow_imports
from freetree._core.flat_names import flatten_with_names
from freetree._toolkit.flat import tree_from_flat
from freetree._toolkit.rename import Rename, renamed

T = TypeVar("T")
FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# Each part of a name can become a dict, which is a hundred times its size.
_MOST_PARTS, _MOST_PARTS_IN_ALL = 100, 2_000_000
_KEEP = object()


def _formats() -> Any:
    try:
        allow_imports()
        from freetree._checkpoints import checkpoint
    except ImportError as error:
        raise ImportError(
            f"checkpoint files need NumPy and safetensors>=0.8 ({error}); install freetree's extra `safetensors`"
        ) from error
    return checkpoint


@contextmanager
def _naming(verb: str, path: FilePath) -> Iterator[str]:
    """Gives the path as text, and puts it into what is raised about the file or the tree."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"tree_{verb} takes the file's path first, got {type(path).__name__}")
    text = os.fsdecode(path)
    try:
        yield text
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError):
            error.args = (f"cannot {verb} {clip(text, 300)!r}: {error}",)
        raise


def tree_save(path: FilePath, tree: Any, *, metadata: Mapping[str, str] | None = None) -> None:
    """Write a tree to one safetensors file, which appears whole or not at all.

    Arrays of NumPy, torch and JAX go under their flat names, and tied ones are stored once. The structure and the
    other leaves go in the file's metadata, beside `metadata`. What cannot be stored raises TypeError with its path.

    >>> import numpy, safetensors.numpy, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree_save(f"{folder}/run.safetensors", {"layers": [numpy.ones(2)], "step": 7})
    ...     safetensors.numpy.load_file(f"{folder}/run.safetensors")
    {'layers.0': array([1., 1.])}
    """
    with _naming("save", path) as name:
        metadata = {} if metadata is None else metadata
        if not isinstance(metadata, Mapping) or not all(isinstance(s, str) for s in [*metadata, *metadata.values()]):
            raise TypeError(f"metadata must map str to str, got {show(metadata)}; put other values in the tree")
        if name.lower().endswith(".json"):
            raise ValueError('tree_load would take it for a shard index; end its name in ".safetensors"')
        names, leaves, treedef = flatten_with_names(tree)
        _formats().save(name, tree, treedef, names.texts, leaves, metadata)


def _in_parallel(calls: list[Callable[[], None]]) -> None:
    allow_imports()
    from freetree.parallel import parallel_tree_map

    parallel_tree_map(operator.call, calls)


def _load_plain(file: Any, names: Iterable[str]) -> Any:
    return file.load([(file.leaves[name], None) for name in names], _in_parallel)


def _nest(file: Any, rename: Rename | None) -> dict[str, Any]:
    """As `tree_from_flat`, but a name that continues a leaf's, as "w.scale" does "w", keeps its dot."""
    sources = renamed(file.leaves, rename)
    dots = [name.count(".") for name in sources]
    if max(dots, default=0) >= _MOST_PARTS or sum(dots) + len(dots) > _MOST_PARTS_IN_ALL:
        raise ValueError(
            f"its names have more than {_MOST_PARTS} parts each or {_MOST_PARTS_IN_ALL:,} in all, which is too many "
            "to nest; pass like="
        )
    root: dict[str, Any] = {}
    made = set()
    leaves = dict(zip(sources, _load_plain(file, sources.values()), strict=True))
    for name in sorted(sources):  # so "w" comes before "w.scale"
        node, rest = root, name
        while "." in rest:
            part, _, inner = rest.partition(".")
            if part not in node:
                node[part] = {}
                made.add(id(node[part]))
            elif id(node[part]) not in made:
                break
            node, rest = node[part], inner
        node[rest] = leaves[name]
    return root


def _fill(file: Any, like: Any, rename: Rename | None, strict: bool) -> Any:
    if isinstance(like, _native.TreeDefCore):
        raise TypeError("like must be a tree, not a TreeDef; make one with treedef.unflatten([0] * treedef.num_leaves)")
    names, leaves, treedef = flatten_with_names(like)
    wanted = dict.fromkeys(_formats().distinct(names.texts), _KEEP)
    given = {new: old for new, old in renamed(file.aliases, rename).items() if new in wanted}
    given |= renamed(file.leaves, rename)
    matched = tree_from_flat(given, like=wanted, strict=strict)
    everything = file.aliases | file.leaves
    found = {index: everything[matched[name]] for index, name in enumerate(wanted) if matched[name] is not _KEEP}
    for index, stored in found.items():  # before any data is read
        try:
            file.check(stored, leaves[index])
        except ValueError as error:
            raise ValueError(f"at {show_path(treedef._leaf_paths([index], like)[0])}, {error}") from None
    loaded = iter(file.load([(stored, leaves[index]) for index, stored in found.items()], _in_parallel))
    return treedef.unflatten([next(loaded) if index in found else leaf for index, leaf in enumerate(leaves)])


@overload
def tree_load(
    path: FilePath, *, like: None = None, rename: Rename | None = None, strict: bool = True, lazy: bool = False
) -> Any: ...
@overload
def tree_load(
    path: FilePath, *, like: T, rename: Rename | None = None, strict: bool = True, lazy: bool = False
) -> T: ...
def tree_load(
    path: FilePath, *, like: Any = None, rename: Rename | None = None, strict: bool = True, lazy: bool = False
) -> Any:
    """Read the tree that `tree_save` wrote, or as nested dicts any safetensors file or shard index (".json").

    With `like`, the result has its structure, and each array is of the library and on the device of its leaf there;
    otherwise arrays are NumPy's. `rename` and `strict` are `tree_from_flat`'s. With `lazy`, every array is a read-only
    NumPy memory map. Nothing is unpickled or imported for the file, and a bad one raises ValueError.

    >>> import numpy, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree_save(f"{folder}/run.safetensors", {"layers": [numpy.ones(2)], "step": 7})
    ...     tree_load(f"{folder}/run.safetensors")
    ...     tree_load(f"{folder}/run.safetensors", like={"w": numpy.zeros(2)}, rename={"layers.0": "w", "step": None})
    {'layers': [array([1., 1.])], 'step': 7}
    {'w': array([1., 1.])}
    """
    with _naming("load", path) as name, ExitStack() as stack:
        formats = _formats()
        if stat.S_ISDIR(os.stat(name).st_mode):  # isdir would swallow an alarm's TimeoutError
            raise ValueError('it is a folder; give the ".safetensors" file or the ".index.json" in it')
        file = formats.Checkpoint(name, stack, lazy)
        if like is not None:
            return _fill(file, like, rename, strict)
        if rename is None and (build := file.builder()):
            return build(_load_plain(file, file.leaves))
        return _nest(file, rename)
