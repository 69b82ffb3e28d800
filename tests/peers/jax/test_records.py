"""Records cross the bridge without a call into Python, and still come out exactly as the other side builds them."""

import dataclasses
import functools
import gc
import pickle
import sys
from dataclasses import dataclass, field

import equinox as eqx
import jax
import optax
import pytest
from jax import tree_util

import freetree
from freetree import Registry, bridge
from tests.support import run_script

registry = Registry(name="records")
bridge("jax", registry=registry)

STATIC = {"static": True}


def python_calls(function, *arguments):
    """The names of the Python functions that a second call enters."""
    function(*arguments)
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return names


def calls_per_object(function, node):
    return len(python_calls(function, [node] * 2)) - len(python_calls(function, [node]))


def ours(tree):
    return freetree.tree_map(abs, tree, registry=registry)


def state(node):
    slots = [(name, getattr(node, name)) for name in getattr(node, "__slots__", ())]
    return type(node), [*getattr(node, "__dict__", {}).items(), *slots]


def assert_as_jax(node):
    theirs = tree_util.tree_structure(node)
    pairs, treedef = freetree.tree_flatten_with_path(node, registry=registry)
    assert [(freetree.keystr(path), leaf) for path, leaf in pairs] == [
        (tree_util.keystr(path), leaf) for path, leaf in tree_util.tree_leaves_with_path(node)
    ]
    assert treedef.node_data() == theirs.node_data()
    assert treedef == freetree.tree_structure(node, registry=registry)
    assert state(ours(node)) == state(jax.tree.map(abs, node))
    assert state(freetree.tree_map(min, node, node, registry=registry)) == state(jax.tree.map(min, node, node))


def new_class(*extra, bases=(), namespace=None, **options):
    fields = [("name", str, field(metadata=STATIC)), "w", "b", *extra]
    return dataclasses.make_dataclass("Layer", fields, bases=bases, namespace=namespace, **options)


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}, {"frozen": True, "slots": True}])
@pytest.mark.parametrize("lists", [(), (["b", "w"], ["name"]), (["name", "w", "b"], []), ([], ["b", "name", "w"])])
def test_a_plain_jax_dataclass_needs_no_python(options, lists):
    node = tree_util.register_dataclass(new_class(**options), *lists)(-3, -1, None)
    assert_as_jax(node)
    assert calls_per_object(ours, node) == 0


def double(self, *_):
    self.w *= 2


def set_doubled(self, name, value):
    object.__setattr__(self, name, value * 2)


def set_keywords(self, **keywords):
    vars(self).update(keywords)


class Counting(type):
    def __call__(cls, **keywords):
        return super().__call__(**keywords | {"w": keywords["w"] + 1})


class Doubling:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return 0 if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, 2 * value)


def get_negated(self, name):
    value = object.__getattribute__(self, name)
    return value - 1 if name == "w" else value


@pytest.mark.parametrize(
    ("cls", "lists"),
    [
        (new_class(namespace={"__post_init__": double}), ()),
        (new_class(namespace={"__setattr__": set_doubled}), ()),
        (new_class(namespace={"__init__": set_keywords}, init=False), ()),
        (new_class(namespace={"__getattribute__": get_negated}), ()),
        (new_class(bases=(Counting("Base", (), {}),)), ()),
        (new_class(("c", int, Doubling())), ()),
        (new_class(("cache", list, field(init=False, default_factory=list))), (["w", "b"], ["name"])),
        (new_class(("dropped", int, 7)), (["w", "b"], ["name"], ["dropped"])),
        (new_class(("scale", dataclasses.InitVar[int], 1), namespace={"__post_init__": double}), ()),
    ],
)
def test_a_jax_dataclass_with_hooks_is_built_by_them(cls, lists):
    assert_as_jax(tree_util.register_dataclass(cls, *lists)(name="dense", w=-1, b=-2))


@pytest.mark.parametrize("options", [{}, {"frozen": True}])
def test_only_a_post_init_runs_in_python_and_its_errors_pass(options):
    def post_init(self):
        vars(self)["total"] = 6 // self.w + self.b

    node = tree_util.register_dataclass(new_class(namespace={"__post_init__": post_init}, **options))("dense", -1, -2)
    assert_as_jax(node)
    assert (ours(node).total, calls_per_object(ours, node)) == (8, 1)
    with pytest.raises(ZeroDivisionError):
        freetree.tree_map(lambda _: 0, node, registry=registry)


def test_a_hook_that_comes_later_is_honoured():
    cls = tree_util.register_dataclass(new_class())
    node, init = cls("dense", -1, -2), cls.__init__
    ours(node)
    cls.__init__ = lambda self, name, w, b: init(self, name, w * 10, b)
    assert ours(node).w == 10


def test_a_collection_does_not_make_the_bridge_study_a_class_again():
    node = tree_util.register_dataclass(new_class())("dense", -1, -2)
    assert python_calls(lambda: (gc.collect(), ours(node))).count("find_shortcut") == 0
    assert python_calls(lambda: (setattr(type(node), "note", 1), ours(node))).count("find_shortcut") == 1


def test_a_dataclass_that_jax_knows_by_functions_keeps_them():
    cls = new_class()

    def keyed(x):
        return [(tree_util.GetAttrKey("w"), x.w), (tree_util.GetAttrKey("b"), x.b)], (x.name,)

    tree_util.register_pytree_with_keys(cls, keyed, lambda aux, children: cls(aux[0].upper(), *children))
    assert ours(cls("dense", -1, -2)) == cls("DENSE", 1, 2)


class Dense(eqx.Module):
    size: int = eqx.field(static=True)
    weight: float = eqx.field(converter=lambda x: x * 2)
    bias: float | None = None

    @functools.cached_property
    def summary(self):
        return "dense"


class Empty(eqx.Module): ...


@pytest.mark.parametrize("node", [Dense(3, -1.0), Dense(3, -1.0, -2.0), Empty()], ids=repr)
def test_an_equinox_module_needs_no_python(node):
    assert_as_jax(node)
    assert calls_per_object(ours, node) == 0


def test_an_equinox_module_with_more_or_less_than_its_fields_is_left_to_equinox():
    wrapper, unset, static_unset, empty = Dense(3, -1.0), Dense(3, -1.0), Dense(3, -1.0), Empty()
    vars(wrapper)["__name__"] = vars(empty)["__name__"] = "wrapped"
    del vars(unset)["bias"], vars(static_unset)["size"]
    swapped = Dense(3, -1.0)
    vars(swapped)["other"] = vars(swapped).pop("size")
    for node in wrapper, unset, static_unset, empty, swapped:
        assert_as_jax(node)
    assert ours(wrapper).__name__ == "wrapped"


def test_an_equinox_that_does_more_on_rebuilding_is_left_to_do_it(monkeypatch):
    register = tree_util.register_pytree_with_keys

    def register_noting(cls, *, unflatten_func, **functions):
        def unflatten(aux, children):
            vars(module := unflatten_func(aux, children))["note"] = "rebuilt"
            return module

        register(cls, unflatten_func=unflatten, **functions)

    monkeypatch.setattr(tree_util, "register_pytree_with_keys", register_noting)

    class Noted(eqx.Module):
        w: int

    assert vars(ours(Noted(-1))) == {"w": 1, "note": "rebuilt"}


def test_real_models_and_optimiser_states_come_out_as_in_jax():
    key = jax.random.key(0)
    norm, statistics = eqx.nn.make_with_state(eqx.nn.BatchNorm)(2, "batch", mode="batch")
    model = [eqx.nn.MultiheadAttention(1, 2, key=key), eqx.filter_jit(eqx.nn.MLP(2, 2, 2, 1, key=key)), norm]
    chain = optax.chain(optax.clip_by_global_norm(1.0), optax.inject_hyperparams(optax.adamw)(0.1))
    tree = model, statistics, optax.MultiSteps(chain, 2).init(eqx.filter(model[0], eqx.is_array))
    named = freetree.tree_map_with_path(lambda path, _: freetree.keystr(path), tree, registry=registry)
    assert jax.tree.flatten(named) == jax.tree.flatten(jax.tree.map_with_path(lambda p, _: tree_util.keystr(p), tree))


@pytest.mark.parametrize(("library", "make"), [(jax, lambda: tree_util.register_dataclass(new_class())), (eqx, None)])
def test_a_release_that_is_not_known_is_asked_about_each_object(library, make, monkeypatch):
    class Fresh(eqx.Module):
        name: str = eqx.field(static=True)
        w: int
        b: int

    monkeypatch.setattr(library, "__version__", "99.0")
    node = (make() if make else Fresh)("dense", -1, -2)
    assert_as_jax(node)
    assert calls_per_object(ours, node) > 0


@dataclass
class Own:
    w: object
    name: object = field(metadata=STATIC)


freetree.register_dataclass(Own, registry=registry)


def test_jax_needs_no_python_for_our_dataclass():
    def round_trip(tree):
        leaves, treedef = tree_util.tree_flatten(tree)
        assert treedef == tree_util.tree_structure(tree)
        return treedef.unflatten(leaves)

    assert round_trip(Own(1, ["unhashable"])) == Own(1, ["unhashable"])
    assert calls_per_object(round_trip, Own(1, "dense")) == 0


def test_jaxs_treedef_of_our_dataclass_is_the_same_by_every_route():
    node = Own((), ["unhashable"])
    treedef = tree_util.tree_structure(node)
    assert treedef == tree_util.tree_flatten_with_path(node)[1] == pickle.loads(pickle.dumps(treedef))
    assert treedef != tree_util.tree_structure(Own((), ["other"]))
    assert hash(treedef.node_data()[1]) == hash(tree_util.tree_structure(node).node_data()[1])
    assert "Own(w=*, name=['unhashable'])" in repr(treedef)


def test_jax_follows_our_dataclass_through_replace_and_unregister():
    cls = freetree.register_dataclass(new_class(), registry=registry)
    node, traced = cls("dense", 1, 2), []
    function, old = jax.jit(lambda x: traced.append(1) or x.w), tree_util.tree_structure(node)
    function(node), function(node)
    freetree.register_dataclass(cls, rebuild="init", registry=registry, replace=True)
    function(node)
    assert len(traced) == 2
    freetree.register_dataclass(cls, ["b"], ["name", "w"], registry=registry, replace=True)
    assert (jax.tree.leaves(node), old.unflatten([3, 4])) == ([2], cls("dense", 3, 4))
    registry.unregister(cls)
    with pytest.raises(ValueError, match="was unregistered from freetree"):
        jax.tree.leaves(node)


def test_our_dataclass_that_holds_itself_is_an_error_in_jax():
    node = Own(1, "dense")
    node.w = node
    with pytest.raises(freetree.CycleError):
        jax.tree.leaves(node)


def test_jax_too_is_refused_weights_in_a_static_field():
    script = """
        import typing, equinox as eqx, freetree, jax, pytest

        def show_refusal(leaves, tree):
            print(str(pytest.raises(TypeError, leaves, tree).value).split(",")[0])

        class Model(freetree.PyTree):
            layer: typing.Callable

        class Early(Model): ...

        linear = eqx.nn.Linear(1, 1, key=jax.random.key(0))
        show_refusal(freetree.tree_leaves, Early(linear))
        freetree.bridge("jax")
        print(jax.tree.leaves(Model(eqx.nn.Lambda(jax.nn.relu))))
        show_refusal(jax.tree.leaves, Model(linear))
    """
    assert run_script(script).splitlines() == [
        "cannot flatten Early: its field 'layer' is static",
        "[]",
        "cannot flatten Model: its field 'layer' is static",
    ]
