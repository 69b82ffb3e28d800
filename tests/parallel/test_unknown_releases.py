"""A release of torch or JAX whose private names are not the ones that freetree knows."""

import sys
import threading
from types import SimpleNamespace

import pytest

from freetree import TreeExecutor


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_settings_that_cannot_be_read_keep_the_leaves_on_the_caller(monkeypatch, library):
    strange = SimpleNamespace(__version__="99.0.1+cpu", autocast=None, trace_ctx=None, _C=None)
    for name in {"torch": ["torch", "torch._C"], "jax": ["jax", "jax._src.core"]}[library]:
        monkeypatch.setitem(sys.modules, name, strange)
    with TreeExecutor(2) as executor, pytest.warns(RuntimeWarning, match=rf"from {library} 99\.0\.1 \(AttributeError"):
        assert executor.submit(lambda _: threading.get_ident(), [0, 0]).result() == [threading.get_ident()] * 2
