"""Each public name of each of optree's modules is here, and takes the same parameters."""

import dataclasses
import inspect
import pkgutil
import re

import optree
import pytest

from freetree.compat import optree as dialect
from tests.peers.optree.modules import check_module, parameters

# tests/peers/torch checks the module that needs torch.
MODULES = ["optree"] + [
    module.name
    for module in pkgutil.walk_packages(optree.__path__, "optree.")
    if "._" not in module.name and module.name != "optree.integrations.torch"
]


def documented_parameters(method):
    """optree's native methods have no signature but the first line of their docstring."""
    text = method.__doc__.splitlines()[0].partition("(")[2].rpartition(") ->")[0]
    return parameters(eval("lambda " + re.sub(r": [^,=]+", "", text) + ": None"))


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
