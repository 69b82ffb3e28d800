"""Editors, `help` and documentation tools can read every public object."""

import importlib
import inspect
import pkgutil
import re
import typing

import pytest

import freetree

NAMES = ["freetree", *(module.name for module in pkgutil.walk_packages(freetree.__path__, "freetree."))]
# The optree dialect's integrations need the libraries that they are named for.
PUBLIC_MODULES = [name for name in NAMES if "._" not in name and ".integrations." not in name]


def written_here(name):
    """The public functions and classes of a module that are ours and in Python, and those classes' methods."""
    module = importlib.import_module(name)
    for value in (getattr(module, public) for public in getattr(module, "__all__", ())):
        value = inspect.unwrap(value) if callable(value) and not inspect.isclass(value) else value
        ours = str(getattr(value, "__module__", "")).startswith("freetree")
        if inspect.isfunction(value) and ours:
            yield value
        elif inspect.isclass(value) and ours and not value.__flags__ & 1 << 8:  # the C types are immutable
            yield value
            methods = [method for key, method in inspect.getmembers(value, inspect.isfunction) if key[0] != "_"]
            yield from (method for method in methods if method.__module__.startswith("freetree"))


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_type_hints_resolve_and_the_source_is_the_objects_own(name):
    for value in written_here(name):
        typing.get_type_hints(value)
        if inspect.isclass(value):
            for method in filter(inspect.isfunction, vars(value).values()):  # the constructor and private ones too
                if str(method.__module__).startswith("freetree"):
                    typing.get_type_hints(method)
            # inspect seeks a class only in the file of its `__module__`, and a public module may just import it.
            if re.search(rf"^class {value.__name__}\b", inspect.getsource(inspect.getmodule(value)), re.MULTILINE):
                assert f"class {value.__name__}" in inspect.getsource(value), value
            else:
                with pytest.raises(OSError):
                    inspect.getsource(value)
        else:
            assert f"def {value.__code__.co_name}(" in inspect.getsource(value), value


def test_the_wrappers_that_go_straight_to_c_are_read_as_their_functions():
    assert {"tree_map", "TreeDef", "map"} <= {value.__name__ for value in written_here("freetree")}
    assert "def tree_map(" in inspect.getsource(freetree.tree_map)
    assert typing.get_type_hints(freetree.tree_map)["strict"] is bool
