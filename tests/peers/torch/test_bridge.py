import dataclasses
import threading

import pytest
import torch
import torch.utils._pytree as pytree
from torch.fx.immutable_collections import immutable_dict

import freetree
from freetree import Registry, bridge, parallel_tree_map
from tests.peers.bridge_laws import BridgeLaws, new_box, register
from tests.support import run_script


class TestTorch(BridgeLaws):
    name = "torch"
    util = pytree
    keys = (
        (pytree.SequenceKey(3), freetree.SequenceKey(3)),
        (pytree.MappingKey("k"), freetree.DictKey("k")),
        (pytree.GetAttrKey("n"), freetree.GetAttrKey("n")),
    )

    def register_there(self, cls, keys=None):
        # As torch allows: lists for pairs, a list of children to rebuild from, and a keyed context that is wrong.
        keyed = keys and (lambda box: (list(zip(keys, [box.a, box.b], strict=True)), "ignored"))
        pytree.register_pytree_node(
            cls, lambda box: [[box.a, box.b], None], lambda xs, _: cls(xs.pop(0), *xs), flatten_with_keys_fn=keyed
        )
        return cls


@pytest.fixture(scope="module")
def registry():
    registry = Registry()
    bridge("torch", registry=registry)
    return registry


@pytest.fixture(scope="module")
def layer(registry):
    @dataclasses.dataclass
    class Layer:
        weight: object
        power: int = dataclasses.field(metadata={"static": True})

    return freetree.register_dataclass(Layer, registry=registry)


def test_a_parallel_map_keeps_a_return_type(registry):
    result = parallel_tree_map(torch.neg, torch.tensor([[1, 5], [7, 2]]).max(1), workers=2, registry=registry)
    assert type(result) is torch.return_types.max
    assert (result.values.tolist(), result.indices.tolist()) == ([-5, -7], [-1, 0])


def test_every_return_type_round_trips(registry):
    classes = [cls for cls in torch.return_types.all_return_types if cls in pytree.SUPPORTED_NODES]
    assert classes
    for cls in classes:
        value = cls(range(cls.n_fields))
        leaves, treedef = freetree.tree_flatten(value, registry=registry)
        assert (leaves, type(treedef.unflatten(leaves))) == (pytree.tree_leaves(value), cls)


def test_each_of_torchs_ways_to_register_is_understood(registry):
    box, constant = new_box(), dataclasses.make_dataclass("Mode", ["name"], frozen=True)
    pytree.register_dataclass(box)
    pytree.register_constant(constant)
    tree = [box(-1, None), constant("fast"), immutable_dict(z=-2, y=-3)]
    result = freetree.tree_map(abs, tree, registry=registry)
    assert result == [box(1, None), constant("fast"), {"z": 2, "y": 3}]
    assert type(result[2]) is immutable_dict
    paths = [freetree.keystr(path) for path, _ in freetree.tree_leaves_with_path(tree, registry=registry)]
    assert paths == ["[0].a", "[2]['z']", "[2]['y']"]


def test_our_class_passes_through_vmap_and_grad(layer):
    value = layer(torch.tensor([1.0, 2.0]), 3)
    result = torch.func.vmap(lambda x: layer(x.weight**x.power, 1), in_dims=(layer(0, 3),))(value)
    assert (type(result), result.weight.tolist(), result.power) == (layer, [1, 8], 1)
    gradient = torch.func.grad(lambda x: (x.weight**x.power).sum())(value)
    assert (type(gradient), gradient.weight.tolist()) == (layer, [3, 12])


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap, torch.func.jacrev])
def test_a_parallel_map_inside_a_transform_runs_on_the_caller(transform):
    threads = set()

    def square(x):
        threads.add(threading.get_ident())
        threading.Event().wait(0.01)  # time enough for a worker to take a leaf, if it may
        return x * x

    def total(x):
        return sum(parallel_tree_map(square, [x * i for i in range(8)], workers=4)).sum()

    x = torch.tensor([1.0, 2.0])
    assert transform(total)(x).tolist() == transform(lambda x: (140 * x * x).sum())(x).tolist()
    assert threads == {threading.get_ident()}


def test_torch_can_follow_the_paths_of_our_classes(registry, layer):
    ((path, leaf),) = pytree.tree_leaves_with_path([layer("w", 1)])
    assert pytree.key_get([layer("w", 1)], path) == leaf == "w"
    paths = [path for path, _ in pytree.tree_leaves_with_path(register(registry, new_box())(1, 2))]
    assert paths == [(pytree.SequenceKey(0),), (pytree.SequenceKey(1),)]


def test_a_class_that_torch_refuses_is_registered_here_with_a_warning(registry):
    from torch._library import opaque_object

    if hasattr(opaque_object, "register_custom_class"):  # the names from torch 2.14 on
        base, make_opaque = torch._custom_class_base.CustomClassBase, opaque_object.register_custom_class
    else:
        base, make_opaque = torch._opaque_base.OpaqueBase, opaque_object.register_opaque_type

    class Handle(base): ...

    make_opaque(Handle, typ="reference" if base.__name__ == "OpaqueBase" else "symbolic")
    with pytest.warns(UserWarning, match="Handle stays a leaf in torch, which refused it: .*opaque") as caught:
        freetree.register_static(Handle, registry=registry)
    assert caught[0].filename == __file__
    assert registry.is_node(Handle)


def test_no_grad_reaches_every_thread():
    meeting = threading.Barrier(3)
    tree = [torch.ones(1, requires_grad=True) for _ in range(3)]

    def is_recorded(x):
        meeting.wait(60)
        return (x * 2).requires_grad

    with torch.no_grad():
        assert parallel_tree_map(is_recorded, tree, workers=3) == [False] * 3
    assert parallel_tree_map(is_recorded, tree, workers=3, context=torch.no_grad) == [False] * 3
    assert parallel_tree_map(is_recorded, tree, workers=3) == [True] * 3


def test_auto_pytree_and_dialect_classes_pass_through_vmap():
    script = """
        import dataclasses, warnings, freetree, torch
        import freetree.compat.torch as pytree
        from freetree.classes import auto_pytree

        warnings.simplefilter("error")

        @auto_pytree
        class Early:
            weight: torch.Tensor
            name: str

        freetree.bridge("torch")
        freetree.bridge("torch", registry=pytree.registry)
        Late = dataclasses.make_dataclass("Late", ["inner"])
        pytree.register_dataclass(Late)
        result = torch.func.vmap(lambda x: pytree.tree_map(torch.neg, x))(Late(Early(torch.ones(2), "dense")))
        ((path, _),) = torch.utils._pytree.tree_leaves_with_path(result)
        print(type(result).__name__, result.inner.name, torch.utils._pytree.key_get(result, path).tolist())
    """
    assert run_script(script) == "Late dense [-1.0, -1.0]"


def test_a_mapped_state_dict_still_tells_modules_their_versions():
    state = torch.nn.BatchNorm1d(2).state_dict()
    del state["num_batches_tracked"]  # which a module supplies only to a state_dict that seems to be of version 1
    mapped = parallel_tree_map(torch.clone, state)
    assert torch.nn.BatchNorm1d(2).load_state_dict(mapped, strict=False).missing_keys == ["num_batches_tracked"]


def test_objects_that_hold_tensors_compare():
    class Layer(freetree.PyTree):
        weight: torch.Tensor

    layer = Layer(torch.ones(2, requires_grad=True))
    assert [layer == Layer(other) for other in (torch.ones(2), torch.zeros(2), torch.ones(1))] == [True, False, False]


def test_keyed_children_are_read_no_further_than_the_limit():
    cls, pairs, registry = new_box(), iter([(pytree.GetAttrKey("a"), 0)] * 1000), Registry(max_nodes=10)
    pytree.register_pytree_node(cls, lambda _: ([], None), max, flatten_with_keys_fn=lambda _: (pairs, None))
    bridge("torch", registry=registry)
    with pytest.raises(ValueError, match="max_nodes=10"):
        freetree.tree_leaves_with_path(cls(1, 2), registry=registry)
    assert len(list(pairs)) > 980


def test_a_size_is_a_node_and_stays_a_size_while_it_holds_integers():
    doubled = freetree.tree_map(lambda n: 2 * n, {"shape": torch.Size([2, 3])})["shape"]
    assert (type(doubled), doubled) == (torch.Size, (4, 6))
    assert freetree.tree_map(str, torch.Size([2])) == ("2",)
    for where in torch.Tensor, int:
        assert repr(freetree.tree_merge(*freetree.tree_partition(where, [doubled]))) == repr([doubled])
