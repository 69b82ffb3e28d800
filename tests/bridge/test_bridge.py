"""What the bridge promises without JAX or torch. The rest is in tests/peers."""

import contextvars
import gc
import sys
import types
import warnings
import weakref

import pytest

import freetree
from freetree import Registry, bridge, parallel_tree_map, tree_iter, tree_leaves, tree_map
from tests.support import race, run_script, same

MODULES = {"jax": "jax.tree_util", "torch": "torch.utils._pytree"}


@pytest.fixture(params=MODULES)
def library(request):
    return request.param


@pytest.fixture
def theirs(library, monkeypatch):
    """The node classes of a stand-in for the imported library."""
    nodes = weakref.WeakSet()
    module = types.ModuleType(MODULES[library])
    module.SUPPORTED_NODES = nodes
    module.default_registry = types.SimpleNamespace(is_node=nodes.__contains__)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return nodes


@pytest.fixture
def model(theirs):
    class Model: ...

    theirs.add(Model)
    return Model()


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
            print(error, error.name, freetree.default_registry._resolvers, freetree.default_registry._listeners)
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


@pytest.mark.parametrize(
    "walk",
    [
        lambda tree: tree_leaves(tree),
        lambda tree: tree_map(same, tree),
        lambda tree: list(tree_iter(tree)),
        lambda tree: parallel_tree_map(same, tree),
    ],
)
def test_a_forgotten_bridge_warns_once_at_the_users_line(walk, library, model):
    with pytest.warns(UserWarning) as caught:
        assert walk([model, model]) == [model, model]
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, walk.__code__.co_firstlineno)
    assert str(warning.message) == (
        f"model.<locals>.Model is a pytree node in {library}, but freetree is treating it as one leaf. To take it "
        f'apart, first call freetree.bridge("{library}"); to keep it whole, pass is_leaf'
    )
    gc.collect()
    assert walk([model]) == tree_leaves([model], registry=Registry()) == [model]


def test_the_warning_names_another_registry(model):
    with pytest.warns(UserWarning, match=r"\", registry=\.\.\.\) for <unnamed Registry>;"):
        tree_leaves(model, registry=Registry())


def test_racing_threads_warn_once(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        context = contextvars.copy_context()
        race(8, lambda _: context.copy().run(tree_leaves, model))
    assert len(caught) == 1


def test_as_an_error_the_warning_stops_every_try(model):
    for _ in range(3):
        with pytest.raises(UserWarning, match="bridge"):
            tree_leaves(model)


def test_deliberate_leaves_are_quiet(theirs, model):
    theirs.add(type(None))
    assert tree_leaves([None], registry=Registry(none_is_leaf=True)) == [None]
    assert tree_leaves([model], is_leaf=lambda x: x is model) == [model]
    assert not freetree.default_registry.is_node(type(model))
    with pytest.warns(UserWarning, match="bridge"):
        tree_leaves(model)


def test_a_class_registered_here_too_is_quiet(model):
    registry = Registry()
    registry.register(type(model), lambda _: ([1], None), lambda *_: model)
    assert tree_leaves(model, registry=registry) == [1]


def test_an_unhashable_class_is_a_quiet_leaf(theirs):
    class Meta(type):
        __hash__ = None

    leaf = Meta("Odd", (), {})()
    assert tree_leaves(leaf) == [leaf]


def test_a_half_imported_library_is_not_touched(library, monkeypatch):
    module = types.ModuleType(MODULES[library])
    module.__getattr__ = lambda name: pytest.fail(f"asked for {name}")
    leaf = type("Fresh", (), {})()
    with monkeypatch.context() as patch:
        for entry in (module, None):
            patch.setitem(sys.modules, module.__name__, entry)
            assert tree_leaves(leaf, registry=Registry()) == [leaf]


def test_the_warning_keeps_no_class_alive(theirs):
    cls = type("Model", (), {})
    theirs.add(cls)
    with pytest.warns(UserWarning, match="bridge"):
        tree_leaves(cls())
    reference = weakref.ref(cls)
    del cls
    gc.collect()
    assert reference() is None
