"""What editors, debuggers and documentation tools ask of a public object."""

import inspect
import re
import typing
from importlib import import_module

import pytest

from tests.released.surface import is_ours


@pytest.mark.parametrize("name", ["compat.jax.pytree", "compat.jax.tree_util", "compat.torch", "testing"])
def test_every_public_object_shows_its_hints_and_its_own_source(name):
    module = import_module(f"freetree.{name}")
    values = [getattr(module, public) for public in module.__all__]
    ours = [value for value in values if is_ours(value) and value.__module__.startswith(f"freetree.{name[:7]}")]
    written = [value for value in ours if inspect.isfunction(value) or inspect.isclass(value)]
    assert len(written) >= 5
    for value in written:
        assert re.search(rf"^ *(def|class) {value.__name__}\b", inspect.getsource(value), re.MULTILINE)
        methods = [member for member in vars(value).values() if inspect.isfunction(member) and is_ours(member)]
        for annotated in value, *methods:
            typing.get_type_hints(annotated)
