import dataclasses
import threading

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import tree_util

import freetree
from freetree import Registry, TreeExecutor, bridge, parallel_tree_map
from tests.peers.bridge_laws import BridgeLaws, new_box, register, register_only_a
from tests.support import run_script


class TestJax(BridgeLaws):
    name = "jax"
    util = tree_util
    keys = (
        (tree_util.SequenceKey(3), freetree.SequenceKey(3)),
        (tree_util.DictKey("k"), freetree.DictKey("k")),
        (tree_util.GetAttrKey("n"), freetree.GetAttrKey("n")),
        (tree_util.FlattenedIndexKey(3), freetree.FlattenedIndexKey(3)),
    )

    def register_there(self, cls, keys=None):
        keyed = keys and (lambda box: (list(zip(keys, [box.a, box.b], strict=True)), None))
        tree_util.register_pytree_node(cls, lambda box: ([box.a, box.b], None), lambda _, xs: cls(*xs), keyed)
        return cls


@pytest.fixture(scope="module")
def registry():
    registry = Registry()
    bridge("jax", registry=registry)
    return registry


@pytest.fixture(scope="module")
def model():
    return eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(0))


@pytest.fixture(scope="module")
def layer(registry):
    @dataclasses.dataclass
    class Layer:
        weight: object
        power: int = dataclasses.field(metadata={"static": True})

    return freetree.register_dataclass(Layer, registry=registry)


def halve(x):
    return x / 2 if eqx.is_inexact_array(x) else x


def named_leaves(module, tree, **options):
    return [(module.keystr(path), id(leaf)) for path, leaf in module.tree_leaves_with_path(tree, **options)]


def test_a_parallel_map_over_an_equinox_model_is_jaxs(registry, model):
    halved = parallel_tree_map(halve, model, workers=4, registry=registry)
    assert eqx.tree_equal(halved, jax.tree.map(halve, model))
    assert not eqx.tree_equal(halved, model)
    assert named_leaves(freetree, model, registry=registry) == named_leaves(tree_util, model)


def test_an_optax_state_is_mapped_and_still_updates(registry, model):
    weights = eqx.filter(model, eqx.is_array)
    optimizer = optax.chain(optax.clip(1.0), optax.inject_hyperparams(optax.adam)(0.1))
    _, state = optimizer.update(weights, optimizer.init(weights))
    halved = parallel_tree_map(halve, state, workers=4, registry=registry)
    assert eqx.tree_equal(optimizer.update(weights, halved), optimizer.update(weights, jax.tree.map(halve, state)))
    assert sorted(named_leaves(freetree, state, registry=registry)) == sorted(named_leaves(tree_util, state))


def test_static_fields_that_differ_are_a_mismatch(registry):
    first, second = (eqx.nn.Linear(size, 1, key=jax.random.key(0)) for size in (1, 2))
    with pytest.raises(freetree.StructureError) as caught:
        freetree.tree_map(max, [first], [second], registry=registry)
    assert (caught.value.kind, caught.value.path) == ("aux", (freetree.SequenceKey(0),))


def test_each_of_jaxs_ways_to_register_is_understood(registry):
    dataclass = tree_util.register_dataclass(new_box(), ["b"], ["a"])
    static = tree_util.register_static(type("Mode", (str,), {}))
    tree = [dataclass("meta", -1), static("fast"), tree_util.Partial(max, -2, key=None)]
    first, second, third = freetree.tree_map(abs, tree, registry=registry)
    assert (first, type(first), second is tree[1]) == (dataclass("meta", 1), dataclass, True)
    assert (type(third), third.func, third.args) == (tree_util.Partial, max, (2,))
    assert named_leaves(freetree, tree, registry=registry) == named_leaves(tree_util, tree)


def test_our_class_passes_through_jit_grad_and_vmap(layer):
    def loss(x):
        return jnp.sum(x.weight**x.power)

    value = layer(jnp.array([1.0, 2.0]), 3)
    assert jax.jit(loss)(value) == 9
    gradient = jax.jit(jax.grad(loss))(value)
    assert (type(gradient), gradient.weight.tolist(), gradient.power) == (layer, [3, 12], 3)
    assert jax.vmap(loss, in_axes=(layer(0, 3),))(value).tolist() == [1, 8]


def test_jit_traces_once_for_each_static_value(layer):
    traced = []
    function = jax.jit(lambda x: traced.append(x.power) or x.weight)
    for power in (1, 1, 2, 1, 2):
        function(layer(1.0, power))
    assert traced == [1, 2]


def test_jit_traces_again_after_replace(registry):
    box = register(registry, new_box())
    first = jax.jit(lambda x: x.a)
    assert first(box(1, 2)) == 1
    registry.register(box, lambda x: ([x.b, x.a], None), lambda _, xs: box(*reversed(xs)), replace=True)
    assert first(box(1, 2)) == 1


def test_an_array_as_aux_data_gets_our_explanation(registry):
    box = register_only_a(registry, new_box())
    with pytest.raises(ValueError) as caught:
        jax.tree.map(max, box(1, np.arange(3)), box(1, np.arange(3)))
    assert "Box" in str(caught.value)


def test_classes_of_both_sides_nest(registry, layer, model):
    tree = eqx.nn.Lambda(layer(model, 2))
    assert named_leaves(freetree, tree, registry=registry) == named_leaves(tree_util, tree)
    assert eqx.tree_equal(eqx.filter_jit(lambda x: x)(tree), tree)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.vmap, lambda f: jax.jit(jax.grad(f))])
def test_a_parallel_map_of_tracers_runs_on_the_caller(transform):
    threads = set()

    def square(x):
        threads.add(threading.get_ident())
        threading.Event().wait(0.01)  # time enough for a worker to take a leaf, if it may
        return x * x

    def total(x):
        return jnp.sum(sum(parallel_tree_map(square, [x * i for i in range(8)], workers=4)))

    result = transform(total)(jnp.array([1.0, 0.0]))
    assert result.tolist() == transform(lambda x: jnp.sum(140 * x * x))(jnp.array([1.0, 0.0])).tolist()
    assert threads == {threading.get_ident()}


def test_tracers_in_a_later_tree_or_a_reduction_count_too():
    def add(x, y):
        threading.Event().wait(0.01)
        assert threading.current_thread() is caller
        return x + y

    caller = threading.current_thread()
    with TreeExecutor(4) as executor:
        assert jax.grad(lambda x: sum(executor.map(add, [1.0] * 8, [x] * 8)))(1.0) == 8
        assert jax.grad(lambda x: executor.reduce(add, [x] * 8))(1.0) == 8


def test_context_carries_enable_x64_to_every_thread():
    meeting = threading.Barrier(3)

    def dtype(x):
        meeting.wait(60)
        return jnp.asarray(x).dtype.name

    with jax.enable_x64():
        assert parallel_tree_map(dtype, [1.0] * 3, workers=3) == ["float64"] * 3
    assert parallel_tree_map(dtype, [1.0] * 3, workers=3, context=jax.enable_x64) == ["float64"] * 3
    assert parallel_tree_map(dtype, [1.0] * 3, workers=3) == ["float32"] * 3


def test_a_model_and_its_optimizer_are_restored_in_a_fresh_process(registry, model, tmp_path):
    weights = eqx.filter(model, eqx.is_array)
    _, state = optax.adam(0.1).update(weights, optax.adam(0.1).init(weights))
    flat = freetree.tree_to_flat({"model": weights, "state": state}, registry=registry)
    assert {"model.layers.0.weight", "state.0.mu.layers.1.bias", "state.0.count"} < set(flat)
    np.savez(tmp_path / "saved.npz", **flat)
    script = f"""
        import equinox as eqx, freetree, jax, numpy as np, optax
        freetree.bridge("jax")
        weights, rest = eqx.partition(eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(1)), eqx.is_array)
        like = dict(model=weights, state=optax.adam(0.1).init(weights))
        saved = freetree.tree_from_flat(dict(np.load({str(tmp_path / "saved.npz")!r})), like=like)
        model = eqx.combine(freetree.tree_map(jax.numpy.asarray, saved["model"]), rest)
        print(type(model).__name__, model(jax.numpy.ones(2)).tolist(), saved["state"][0].count)
    """
    assert run_script(script) == f"MLP {model(jnp.ones(2)).tolist()} 1"


def test_auto_pytree_classes_pass_through_jit_before_and_after_the_call():
    script = """
        import freetree, jax
        from freetree.classes import FrozenPyTree, auto_pytree

        @auto_pytree
        class Early:
            weight: jax.Array
            name: str

        freetree.bridge("jax")

        class Late(FrozenPyTree):
            inner: Early

        gradient = jax.jit(jax.grad(lambda x: x.inner.weight**2))(Late(Early(3.0, "dense")))
        ((path, _),) = jax.tree.leaves_with_path(gradient)
        print(type(gradient).__name__, gradient.inner.name, gradient.inner.weight, jax.tree_util.keystr(path))
    """
    assert run_script(script) == "Late dense 6.0 .inner.weight"


def test_the_dialect_sees_jaxs_classes_and_once_it_is_bridged_jax_sees_its():
    script = """
        import dataclasses, warnings, equinox as eqx, freetree, jax, pytest
        from freetree.compat.jax import registry, tree, tree_util

        warnings.simplefilter("error")
        model = eqx.nn.Linear(1, 1, key=jax.random.key(0))
        assert str(tree.structure(model)) == str(jax.tree.structure(model))
        doubled = freetree.tree_map(lambda x: 2 * x, {"m": model}, where=jax.Array)
        assert doubled["m"].weight == 2 * model.weight
        freetree.bridge("jax", registry=registry)
        with pytest.warns(DeprecationWarning, match="is treated as a leaf"):
            tree.leaves(iter([]))
        Box = tree_util.register_dataclass(dataclasses.make_dataclass("Box", ["a", "b"]), ["a"], ["b"])
        box, partial = jax.jit(lambda x: x)((Box(1, "meta"), tree_util.Partial(max, 2)))
        print([tree_util.keystr(path) for path, _ in tree.leaves_with_path(model)], box.a, box.b, partial(0))
    """
    assert run_script(script) == "['.weight', '.bias'] 1 meta 2"


def test_jaxs_own_keys_have_bare_names():
    ((path, _),) = jax.tree.leaves_with_path({"layers": [eqx.nn.Lambda(abs)]})
    path += (jax.tree_util.FlattenedIndexKey(2),)
    assert freetree.keystr(path, simple=True, separator="/") == "layers/0/fn/2"


def test_objects_that_hold_jaxs_arrays_compare():
    class Layer(freetree.PyTree):
        weight: jax.Array

    others = jnp.ones(2), jnp.zeros(2), jnp.ones(1), jax.random.key(0)
    assert [Layer(jnp.ones(2)) == Layer(other) for other in others] == [True, False, False, False]
    assert [Layer(jax.random.key(0)) == Layer(jax.random.key(seed)) for seed in (0, 1)] == [True, False]
