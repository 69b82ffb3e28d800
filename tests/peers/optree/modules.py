"""Checking that one of the dialect's modules has the names and signatures of optree's."""

import inspect
import pkgutil
from importlib import import_module

import optree

# Public by their documentation or their use, though no `__all__` lists them.
UNLISTED = {
    "optree": ["__version__", *(each.name for each in pkgutil.iter_modules(optree.__path__) if each.name[0] != "_")],
    "optree.integrations": ["SUBMODULES", "attrs", "jax", "numpy"],
    "optree.integrations.jax": ["ravel_pytree"],
    "optree.integrations.numpy": ["ravel_pytree"],
    "optree.integrations.torch": ["ravel_pytree"],
    "optree.ops": ["FlattenOneLevelOutput", "FlattenOneLevelOutputEx"],
    "optree.pytree": ["dataclasses", "functools", "__version__"],
    "optree.registry": ["DictMetaData", "PyTreeNodeRegistryEntry", "__GLOBAL_NAMESPACE"],
    "optree.utils": ["safe_zip", "total_order_sorted", "unzip2"],
    "optree.version": ["__version__"],
}


def parameters(function):
    """Names, kinds and defaults; not annotations."""
    found = inspect.signature(function).parameters.values()
    defaults = [each.default.__name__ if callable(each.default) else repr(each.default) for each in found]
    return [(each.name, each.kind, default) for each, default in zip(found, defaults, strict=True)]


def check_members(ours, theirs):
    for name in dir(theirs):
        if name.startswith("_") or name in dir(tuple) + dir(int):
            continue
        member = getattr(theirs, name)
        assert hasattr(ours, name), name
        if inspect.isfunction(member):
            assert parameters(getattr(ours, name)) == parameters(member), name


def check_module(name):
    ours, theirs = import_module(f"freetree.compat.{name}"), import_module(name)
    listed = getattr(theirs, "__all__", [])
    assert set(listed) <= set(getattr(ours, "__all__", []))
    assert listed or UNLISTED[name]
    for each in [*listed, *UNLISTED.get(name, [])]:
        mine, original = getattr(ours, each), getattr(theirs, each)
        home = getattr(original, "__module__", None) or ""
        if isinstance(original, bool | str | frozenset):
            assert mine == original, each
        elif not home.startswith("optree"):
            assert mine is original or type(mine) is type(original), each
        elif inspect.isfunction(original):
            assert parameters(mine) == parameters(original), each
        elif isinstance(original, type):
            check_members(mine, original)
            if original is not optree.PyTreeSpec:
                assert parameters(mine) == parameters(original), each
