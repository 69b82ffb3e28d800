"""`tree_load`."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Literal, TypeAlias, TypeVar, overload

from freetree._arrays.libraries import ADAPTERS
from freetree._arrays.numpy_arrays import NUMPY
from freetree._base.errors import show
from freetree._checkpoints.checkpoint import Checkpoint, in_library
from freetree._checkpoints.errors import FilePath, checked_path, naming
from freetree._checkpoints.template import Template
from freetree._toolkit.flat import tree_from_flat
from freetree._toolkit.rename import Rename, renamed

T = TypeVar("T")
Library: TypeAlias = Literal["numpy", "torch", "jax", "saved"]

# Each part of a name can become a dict, which is a hundred times its size.
_MOST_PARTS, _MOST_PARTS_IN_ALL = 100, 2_000_000


def check_nestable(names: Iterable[str]) -> None:
    dots = [name.count(".") for name in names]
    if max(dots, default=0) >= _MOST_PARTS or sum(dots) + len(dots) > _MOST_PARTS_IN_ALL:
        raise ValueError(
            f"its names have more than {_MOST_PARTS} parts each or {_MOST_PARTS_IN_ALL:,} in all, which is too many "
            "to nest; pass like="
        )


def _load_alone(checkpoint: Checkpoint, rename: Rename | None, library: str, lazy: bool) -> Any:
    def load(names: Iterable[str]) -> list[Any]:
        return checkpoint.load([in_library(checkpoint.leaves[name], library) for name in names], lazy)

    if rename is None:
        checkpoint.check_unchanged()
        if checkpoint.record is not None:
            return checkpoint.record.builder()(load(checkpoint.leaves))
    sources = dict(sorted(renamed(checkpoint.leaves, rename).items()))
    check_nestable(sources)
    return tree_from_flat(dict(zip(sources, load(sources.values()), strict=True)))


def _load_like(checkpoint: Checkpoint, template: Template, strict: bool, library: str, lazy: bool) -> Any:
    template.check_names(strict)
    wanted = template.wanted(library, lazy)
    if strict:
        template.check_static_data()
    leaves = template.leaves
    for index, leaf in zip(wanted, checkpoint.load(list(wanted.values()), lazy), strict=True):
        is_scalar = not getattr(leaf, "ndim", 1) and NUMPY.is_scalar(leaves[index]) and NUMPY.is_exact(leaf)
        leaves[index] = leaf[()] if is_scalar else leaf
    return template.treedef.unflatten(leaves)


@overload
def tree_load(
    path: FilePath,
    *,
    like: None = None,
    rename: Rename | None = None,
    strict: bool = True,
    lazy: bool = False,
    library: Library = "numpy",
) -> Any: ...
@overload
def tree_load(
    path: FilePath,
    *,
    like: T,
    rename: Rename | None = None,
    strict: bool = True,
    lazy: bool = False,
    library: Library = "numpy",
) -> T: ...
def tree_load(
    path: FilePath,
    *,
    like: Any = None,
    rename: Rename | None = None,
    strict: bool = True,
    lazy: bool = False,
    library: Library = "numpy",
) -> Any:
    """Read the tree that `tree_save` wrote, or as nested dicts any safetensors file, shard index or model's folder.

    With `like`, the result has its structure, and each array is of the library and on the device of its leaf there.
    Other arrays are of `library`, where "saved" means what each one was. `rename` and `strict` are `tree_from_flat`'s.
    With `lazy`, every array is a memory map of the file. Nothing is unpickled, and a bad file raises ValueError.

    >>> import numpy, tempfile
    >>> from freetree import tree_save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree_save(f"{folder}/run.safetensors", {"layers": [numpy.ones(2)], "step": 7})
    ...     tree_load(f"{folder}/run.safetensors")
    ...     tree_load(f"{folder}/run.safetensors", like={"w": numpy.zeros(2)}, rename={"layers.0": "w", "step": None})
    {'layers': [array([1., 1.])], 'step': 7}
    {'w': array([1., 1.])}
    """
    name = checked_path("tree_load", path)
    with naming("load", name), ExitStack() as stack:
        if library not in (*ADAPTERS, "saved"):
            raise ValueError(f"library must be {', '.join(map(repr, ADAPTERS))} or 'saved', not {show(library)}")
        checkpoint = Checkpoint(name, stack)
        if like is None:
            return _load_alone(checkpoint, rename, library, lazy)
        return _load_like(checkpoint, Template(like, checkpoint, rename), strict, library, lazy)
