"""Each public name of each of optree's modules is here, and takes the same parameters."""

import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module

import optree
import pytest

from freetree.compat import optree as dialect

# tests/peers/torch checks the module that needs torch.
MODULES = ["optree"] + [
    module.name
    for module in pkgutil.walk_packages(optree.__path__, "optree.")
    if "._" not in module.name and module.name != "optree.integrations.torch"
]
# Public by their documentation or their use, though no `__all__` lists them.
UNLISTED = {
    "optree": ["__version__", *(name.split(".")[1] for name in MODULES[1:])],
    "optree.integrations": ["SUBMODULES", "attrs", "jax", "numpy"],
    "optree.integrations.jax": ["ravel_pytree"],
    "optree.integrations.numpy": ["ravel_pytree"],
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


def documented_parameters(method):
    """optree's native methods have no signature but the first line of their docstring."""
    text = method.__doc__.splitlines()[0].partition("(")[2].rpartition(") ->")[0]
    return parameters(eval("lambda " + re.sub(r": [^,=]+", "", text) + ": None"))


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


@pytest.mark.parametrize("name", MODULES)
def test_a_module_has_optree_s_names_and_signatures(name):
    check_module(name)


def test_the_registry_s_get_has_optree_s_signature():
    assert parameters(dialect.register_pytree_node.get) == parameters(optree.register_pytree_node.get)


def test_a_treespec_s_methods_have_optree_s_signatures():
    methods = [name for name, member in vars(optree.PyTreeSpec).items() if name[0] != "_" and callable(member)]
    assert len(methods) == 18
    for name in methods:
        ours, theirs = (
            parameters(getattr(dialect.PyTreeSpec, name)),
            documented_parameters(vars(optree.PyTreeSpec)[name]),
        )
        if name in ("unflatten", "flatten_up_to"):  # the engine's own, which take their argument by keyword too
            ours = [(each, inspect.Parameter.POSITIONAL_ONLY, default) for each, _, default in ours]
        assert ours == theirs, name


def test_the_kinds_and_the_fields_of_records_are_optree_s():
    assert {kind.name: kind for kind in dialect.PyTreeKind} == {kind.name: kind for kind in optree.PyTreeKind}
    assert dialect.PyTreeKind.NUM_KINDS == optree.PyTreeKind.NUM_KINDS
    ours, theirs = (dataclasses.fields(each.registry.PyTreeNodeRegistryEntry) for each in (dialect, optree))
    assert [field.name for field in ours] == [field.name for field in theirs]
