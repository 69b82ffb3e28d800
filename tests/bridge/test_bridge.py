"""What the bridge promises without JAX or torch. The rest is in tests/peers."""

import sys
import types

import pytest

from freetree import Registry, bridge, default_registry, tree_leaves
from tests.support import run_script

pytestmark = pytest.mark.native

MODULES = {"jax": "jax._src.tree_util", "torch": "torch.utils._pytree"}


@pytest.fixture(params=MODULES)
def library(request):
    return request.param


@pytest.mark.parametrize("name", ["JAX", "optree", None, ["jax"], sys])
def test_an_unknown_library_is_refused(name):
    with pytest.raises(ValueError, match='bridge takes "jax" or "torch", got'):
        bridge(name)


def test_a_registry_must_be_one(library):
    with pytest.raises(TypeError, match=r"registry must be a freetree\.Registry"):
        bridge(library, registry="default")


def test_a_missing_library_is_named_and_nothing_changes(library):
    script = f"""
        import sys, freetree
        sys.modules[{library!r}] = None
        try:
            freetree.bridge({library!r})
        except ModuleNotFoundError as error:
            print(error, error.name, freetree.default_registry._resolvers, freetree._core.foreign.libraries.listeners)
    """
    message = f'bridge("{library}") needs {library}, which is not installed; run: pip install {library}'
    assert run_script(script) == f"{message} {library} [] []"


def test_a_broken_library_is_not_called_missing(library, tmp_path):
    (tmp_path / f"{library}.py").write_text("import its_dependency")
    script = f"""
        import sys, freetree
        sys.path.insert(0, {str(tmp_path)!r})
        try:
            freetree.bridge({library!r})
        except ModuleNotFoundError as error:
            print(error)
    """
    assert run_script(script) == "No module named 'its_dependency'"


def test_only_the_call_imports_anything():
    script = """
        import sys, freetree
        freetree.tree_leaves([object()])
        print(sorted({"freetree._bridge", "jax", "torch"} & set(sys.modules)))
        freetree.bridge
        print(sorted({"jax", "torch"} & set(sys.modules)))
    """
    assert run_script(script).split() == ["[]", "[]"]


def stand_in(library, version):
    """Code that defines `install(*classes)`, which imports a library that has these nodes."""
    return f"""
        import sys, types, freetree
        nodes = {{}}
        def install(*classes):
            nodes.update(dict.fromkeys(classes))
            sys.modules[{library!r}] = types.SimpleNamespace(__version__={version!r}, __spec__=None)
            sys.modules[{MODULES[library]!r}] = types.SimpleNamespace(SUPPORTED_NODES=nodes, _registry=nodes)
        class Model: ...
    """


@pytest.mark.parametrize(("library", "found", "wanted"), [("jax", "0.4.38", "0.8"), ("torch", "2.2.1+cpu", "2.3")])
def test_a_node_of_a_library_that_is_too_old_is_refused_and_nothing_else_is(library, found, wanted):
    script = f"""{stand_in(library, found)}
        tree = {{"m": [Model()]}}
        print(len(freetree.tree_leaves(tree)))
        install(Model)
        try:
            freetree.tree_leaves(tree)
        except ImportError as error:
            print(error, *error.__notes__, sep="\\n")
        print(len(freetree.tree_leaves([tree, range(2)], is_leaf=lambda x: isinstance(x, Model))))
    """
    assert run_script(script).splitlines() == [
        "1",
        f"Model is a node in {library}, and taking it apart needs {library} {wanted} or later, but "
        f"{found.partition('+')[0]} is installed; run: pip install '{library}>={wanted}', or pass is_leaf",
        "while flattening the node at ['m'][0]",
        "2",
    ]


def test_asking_a_library_again_about_a_leafs_class_runs_no_python(library):
    script = f"""{stand_in(library, "9.0")}
        def calls():
            tree, seen = [1.0, Model(), {{"a": Model()}}, range(2)], []
            freetree.tree_leaves(tree)
            sys.setprofile(lambda frame, event, _: event == "call" and seen.append(frame.f_code.co_name))
            freetree.tree_leaves(tree)
            sys.setprofile(None)
            return seen
        before = calls()
        install()
        print(before, calls())
    """
    assert run_script(script) == "[] []"


def test_an_unhashable_class_is_a_leaf(library, monkeypatch):
    class Meta(type):
        __hash__ = None

    monkeypatch.setitem(sys.modules, MODULES[library], types.SimpleNamespace(SUPPORTED_NODES={}, _registry={}))
    leaf = Meta("Odd", (), {})()
    assert tree_leaves(leaf) == tree_leaves(leaf) == [leaf]


def test_a_half_imported_library_is_not_touched(library, monkeypatch):
    module = types.ModuleType(MODULES[library])
    module.__getattr__ = lambda name: pytest.fail(f"asked for {name}")
    leaf = type("Fresh", (), {})()
    with monkeypatch.context() as patch:
        for entry in (module, None):
            patch.setitem(sys.modules, module.__name__, entry)
            assert tree_leaves(leaf, registry=Registry(default_registry)) == [leaf]
