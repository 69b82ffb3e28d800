"""The torch dialect gives what torch gives: results, reprs, paths, serialised text and kinds of exception."""

import copy
import dataclasses
import inspect
import json
import pickle
import re
import time
import warnings
from collections import OrderedDict, defaultdict, deque, namedtuple
from unittest import mock

import pytest
import torch
import torch.utils._pytree as real
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.fx.immutable_collections import immutable_dict, immutable_list

import freetree
import freetree.compat.torch as ours
from tests.compat.torch import nodes
from tests.compat.torch.nodes import Box, Color, Layer, Level, Point, Size, trees
from tests.support import examples, run_script, same

nodes.register(real)

TORCH_NODES = st.sampled_from(
    [torch.Size([2, 3]), torch.return_types.max((1, 2)), immutable_list([1, (2,)]), immutable_dict(b=1, a=[2])]
)
TREES = trees(leaves=nodes.LEAVES | TORCH_NODES)
IS_LEAF = st.sampled_from([None, None, lambda x: isinstance(x, tuple), lambda x: isinstance(x, dict) and len(x)])
many = settings(max_examples=examples(400))


@pytest.fixture(autouse=True, scope="module")
def torch_alone():
    """Where optree is installed, torch passes each registration on to it, and with it optree's errors and warnings."""
    with mock.patch.object(real, "_cxx_pytree_exists", False, create=True):
        yield


def outcome(library, call):
    """The repr of the result or the kind of exception, and the kinds of warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(call(library))
        except freetree.StructureError:
            result = ValueError
        except Exception as error:
            result = type(error)
    return result, [warning.category for warning in caught]


def agree(call, raises=()):
    """`raises` lists what torch may raise, so that a mistake in a test does not pass as agreement."""
    expected = outcome(real, call)
    assert isinstance(expected[0], str) or expected[0] in raises, expected
    assert outcome(ours, call) == expected


def test_every_public_name_is_there_with_the_same_parameters():
    assert set(real.__all__) <= set(ours.__all__)
    assert [name for name in ours.__all__ if not hasattr(real, name)] == ["registry"]

    def parameters(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    for name in ours.__all__:
        if inspect.isfunction(getattr(ours, name)) and not name.startswith("_"):
            assert parameters(getattr(ours, name)) == parameters(getattr(real, name)), name


def test_constants_agree():
    for name in ours.__all__:
        if name.isupper() and not name.startswith(("SUPPORTED", "_")):
            assert getattr(ours, name) == getattr(real, name)


@many
@given(TREES, IS_LEAF)
def test_flattening_agrees(tree, is_leaf):
    for name in "tree_flatten", "tree_leaves", "tree_structure", "tree_is_leaf":
        agree(lambda lib, name=name: getattr(lib, name)(tree, is_leaf))
    agree(lambda lib: list(lib.tree_iter(tree, is_leaf)))
    agree(lambda lib: lib._is_leaf(tree, is_leaf))
    agree(lambda lib: lib.arg_tree_leaves(tree, 1, z=tree, a=[2]))
    agree(lambda lib: lib.tree_unflatten(*lib.tree_flatten(tree, is_leaf)))
    agree(lambda lib: lib.tree_unflatten(*reversed(lib.tree_flatten(tree, is_leaf))))
    agree(lambda lib: lib.treespec_pprint(lib.tree_structure(tree, is_leaf)), [TypeError])  # torch.Size takes ints


@given(TREES, st.integers(0, 6))
def test_a_wrong_number_of_leaves_agrees(tree, count):
    agree(lambda lib: lib.tree_unflatten(iter(range(count)), lib.tree_structure(tree)), [ValueError])
    agree(lambda lib: lib.tree_unflatten(range(count), [tree]), [TypeError])


def describe(lib, spec):
    counts = spec.num_nodes, spec.num_leaves, spec.num_children
    flags = spec.is_leaf(), spec is lib.treespec_leaf(), isinstance(spec, lib.LeafSpec), lib._is_constant_holder(spec)
    rebuilt = spec.is_leaf() or lib.TreeSpec(spec.type, spec.context, spec.children()) == spec
    children = [describe(lib, spec.child(index)) for index in range(spec.num_children)]
    return spec.type, spec.context, spec._context, counts, flags, rebuilt, spec.children_specs, spec._children, children


@many
@given(TREES)
def test_specs_agree(tree):
    agree(lambda lib: describe(lib, lib.tree_structure(tree)))
    agree(lambda lib: lib.tree_structure(tree).child(-2), [IndexError])
    agree(lambda lib: lib.treespec_tuple([lib.tree_structure(tree), lib.LeafSpec()]))
    agree(lambda lib: lib.treespec_dict({2: lib._LEAF_SPEC}, a=lib.tree_structure(tree)))
    agree(lambda lib: lib.treespec_tuple([tree]), [ValueError])
    agree(lambda lib: lib.treespec_dict(a=tree), [ValueError])
    agree(lambda lib: lib._retrieve_constant(lib.tree_structure(tree)), [AssertionError])
    agree(lambda lib: len(lib.tree_structure(tree)), [TypeError])
    agree(lambda lib: setattr(lib.tree_structure(tree), "type", 1), [dataclasses.FrozenInstanceError])
    spec = ours.tree_structure(tree)
    assert repr(pickle.loads(pickle.dumps(spec))) == repr(copy.deepcopy(spec)) == repr(real.tree_structure(tree))


def variations(node):
    """Nodes that differ from `node` in one way, or nearly do."""
    if isinstance(node, dict):
        backwards = list(node.items())[::-1]
        renamed = [("new", value) for _, value in backwards[:1]] + backwards[1:]
        return [dict(backwards), OrderedDict(backwards), defaultdict(set, node), dict(renamed), dict(backwards[1:])]
    if isinstance(node, Box):
        return [Box(node.items, "other"), Box([*node.items, 0], node.tag), node.items]
    if isinstance(node, Layer):
        return [Layer(node.bias, node.weight, node.scale), Layer(node.weight)]
    if isinstance(node, Point | Size):
        return [Point(*node), Size(*node), tuple(node), namedtuple("One", "x")(0)]
    if type(node) in (list, tuple, deque):
        return [list(node), tuple(node), deque(node, 9), type(node)([*node, 0])]
    return [[node], None, 7]


@st.composite
def near_pairs(draw, firsts):
    tree = draw(firsts)

    def vary(node):
        if not real.tree_is_leaf(node) and draw(st.booleans()):
            node = real.tree_map(vary, node, is_leaf=lambda x: x is not node)
        return draw(st.sampled_from(variations(node))) if draw(st.integers(0, 2)) == 2 else node

    return tree, vary(tree)


def flatten_up_to(lib, a, b):
    try:
        return lib.tree_structure(a).flatten_up_to(b)
    except ValueError as error:
        return re.match(r"[\w ]+ mismatch", str(error))[0]


@settings(max_examples=examples(1000))
@given(near_pairs(trees()), IS_LEAF)
def test_several_trees_agree(pair, is_leaf):
    a, b = pair
    agree(lambda lib: flatten_up_to(lib, a, b))
    agree(lambda lib: (lib.tree_structure(a) == lib.tree_structure(b), lib.tree_structure(a) != 3))
    agree(lambda lib: len({lib.tree_structure(a), lib.tree_structure(b)}))
    agree(lambda lib: lib.tree_map(lambda *xs: xs, a, b, a, is_leaf=is_leaf), [ValueError])
    agree(lambda lib: lib.tree_map_with_path(lambda *xs: xs, a, b, is_leaf=is_leaf), [ValueError])
    agree(lambda lib: lib._broadcast_to_and_flatten(a, lib.tree_structure(b), is_leaf))


def calls_of(name, lib, *, before=(), tree, is_leaf):
    """The result, whether it is the tree itself, and what the function was called with."""
    seen = []
    result = getattr(lib, name)(*before, lambda x: seen.append(x) or (x if x != 1 else 0), tree, is_leaf=is_leaf)
    return result, name.endswith("_") and result is tree, seen


@many
@given(TREES, IS_LEAF, st.sampled_from([int, (str, float), int | None, lambda x: x is None, 3]))
def test_maps_and_predicates_agree(tree, is_leaf, chosen):
    for name in "tree_map", "tree_map_", "tree_all", "tree_any":
        agree(lambda lib, name=name: calls_of(name, lib, tree=tree, is_leaf=is_leaf))
    for name in "tree_map_only", "tree_map_only_", "tree_all_only", "tree_any_only":
        agree(lambda lib, name=name: calls_of(name, lib, before=[chosen], tree=tree, is_leaf=is_leaf), [TypeError])
    agree(lambda lib: lib.tree_map(lib.map_only(chosen)(repr), tree), [TypeError])
    agree(lambda lib: lib.map_only(chosen)(same).__name__, [TypeError])
    agree(lambda lib: lib.tree_map(lambda x: 1 // x, tree), [TypeError, ZeroDivisionError])


@many
@given(TREES, IS_LEAF)
def test_paths_agree(tree, is_leaf):
    def paths(lib):
        return [path for path, _ in lib.tree_leaves_with_path(tree, is_leaf)]

    agree(lambda lib: lib.tree_flatten_with_path(tree, is_leaf), [ValueError])
    agree(lambda lib: lib.tree_leaves_with_path(tree, is_leaf), [ValueError])
    agree(lambda lib: [lib.keystr(path) for path in paths(lib)], [ValueError])
    agree(lambda lib: [lib.key_get(tree, path) for path in paths(lib)], [ValueError, TypeError])
    agree(lambda lib: [type(key) is getattr(lib, type(key).__name__) for p in paths(lib) for key in p], [ValueError])


@many
@given(TREES, st.sampled_from([None, None, 1, 2]))
def test_serialised_text_agrees(tree, protocol):
    errors = [NotImplementedError, TypeError, ValueError]
    expected = outcome(real, lambda lib: lib.treespec_dumps(lib.tree_structure(tree), protocol))
    assert isinstance(expected[0], str) or expected[0] in errors
    assert outcome(ours, lambda lib: lib.treespec_dumps(lib.tree_structure(tree), protocol)) == expected


@many
@given(trees(dumpable=True))
def test_each_library_reads_the_others_text(tree):
    for writer, reader in (real, ours), (ours, real):
        assert reader.treespec_loads(writer.treespec_dumps(writer.tree_structure(tree))) == reader.tree_structure(tree)
    agree(lambda lib: lib.str_to_pytree(lib.pytree_to_str(lib.tree_structure(tree))))


@pytest.mark.parametrize("tree", [defaultdict(None, a=0), {Level.LOW: 0}, defaultdict(list, {Level.LOW: 0})])
def test_torch_reads_what_only_the_dialect_writes(tree):
    assert real.treespec_loads(ours.treespec_dumps(ours.tree_structure(tree))) == real.tree_structure(tree)


@pytest.mark.parametrize("tree", [{(1, ("a",)): 0}, defaultdict(list, {Color.RED: 0})])
def test_the_dialect_reads_what_torch_writes_and_misreads(tree):
    text = real.treespec_dumps(real.tree_structure(tree))
    assert real.treespec_loads(text) != real.tree_structure(tree)
    assert ours.treespec_loads(text) == ours.tree_structure(tree)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '[2, {"type": null, "context": null, "children_spec": []}]',
        '[1, {"type": "no.such", "context": "null", "children_spec": []}]',
        '[1, {"type": "collections.namedtuple", "context": "no.such", "children_spec": []}]',
    ],
)
def test_loading_fails_alike(text):
    with pytest.raises((ValueError, NotImplementedError)) as theirs:
        real.treespec_loads(text)
    with pytest.raises(ValueError if isinstance(theirs.value, ValueError) else NotImplementedError):
        ours.treespec_loads(text)


def test_enum_helpers_agree():
    agree(lambda lib: json.loads(json.dumps([Color.RED, {}], cls=lib.EnumEncoder), object_hook=lib.enum_object_hook))
    agree(lambda lib: json.dumps([Color.RED, Level.LOW], cls=lib.EnumEncoder))


@given(TREES | st.sampled_from([Point, tuple, time.struct_time, torch.return_types.max, nodes.Mode, type]))
def test_class_tests_agree(value):
    for name in ours.__all__:
        if name.startswith("is_") or name in ("_get_node_type", "_is_namedtuple_instance"):
            agree(lambda lib, name=name: getattr(lib, name)(value))


@many
@given(TREES)
def test_supported_nodes_agree(tree):
    def one_level(lib):
        node = lib.SUPPORTED_NODES[lib._get_node_type(tree)]
        children, context = node.flatten_fn(tree)
        keyed = node.flatten_with_keys_fn and node.flatten_with_keys_fn(tree)[0]
        name = lib.SUPPORTED_SERIALIZED_TYPES[node.type].serialized_type_name
        return node.type, list(children), context, keyed, node.unflatten_fn(list(children), context), name

    agree(one_level, [KeyError])


def test_everything_that_torch_registers_is_supported():
    assert set(real.SUPPORTED_NODES) <= set(ours.SUPPORTED_NODES)
    result = ours.tree_map(torch.Tensor.tolist, torch.tensor([[1, 5]]).max(dim=1))
    assert type(result) is torch.return_types.max
    assert (result.values, result.indices) == ([5], [1])


def test_what_other_libraries_register_with_torch_is_a_node():
    class Output(OrderedDict): ...

    Pair = namedtuple("Pair", "a b")
    real.register_pytree_node(
        Output, real._dict_flatten, lambda values, keys: Output(zip(keys, values, strict=True)),
        serialized_type_name="library.Output", flatten_with_keys_fn=real._dict_flatten_with_keys,
    )  # fmt: skip
    real._register_namedtuple(Pair, serialized_type_name="library.Pair")
    tree = Output(loss=Pair(1, 2))
    agree(lambda lib: lib.tree_flatten_with_path(tree))
    agree(lambda lib: lib.treespec_loads(lib.treespec_dumps(lib.tree_structure(tree))).unflatten("ab"))
    assert freetree.tree_to_flat(tree, registry=ours.registry) == {"loss.a": 1, "loss.b": 2}


def test_a_registration_here_wins_over_torchs_and_leaves_it_alone():
    class Both: ...

    real.register_pytree_node(Both, lambda _: (["torch"], None), lambda *_: Both())
    assert ours.tree_leaves(Both()) == ["torch"]
    ours.register_pytree_node(Both, lambda _: (["freetree"], None), lambda *_: Both())
    assert (ours.tree_leaves(Both()), real.tree_leaves(Both())) == (["freetree"], ["torch"])


@given(trees(dumpable=True))
def test_torchs_own_specs_are_accepted(tree):
    leaves, spec = real.tree_flatten(tree)
    assert repr(ours.tree_unflatten(leaves, spec)) == repr(tree)
    assert ours.treespec_dumps(spec) == real.treespec_dumps(spec)
    assert ours.treespec_tuple([spec]) == ours.tree_structure((tree,))


def test_the_bridge_sends_the_dialects_types_to_torch_and_hears_of_late_ones():
    script = """
        import dataclasses, freetree, torch, torch.utils._pytree as real, freetree.compat.torch as ours
        Batch, Late = dataclasses.make_dataclass("Batch", ["x", "mask"]), type("Late", (), {})
        ours.register_dataclass(Batch)
        freetree.bridge("torch", registry=ours.registry)
        print(torch.func.vmap(lambda batch: batch.x.sum())(Batch(torch.ones(2, 3), None)).tolist())
        print(ours.tree_is_leaf(Late()))
        real.register_pytree_node(Late, lambda _: ([7], None), None)
        ours._deregister_pytree_node(Batch)
        print(ours.tree_leaves([Late(), Batch(1, 2)]))
    """
    assert run_script(script).splitlines() == ["[3.0, 3.0]", "True", "[7, Batch(x=1, mask=2)]"]


def registrations(lib):
    """Calls that register, each given a new dataclass."""
    functions = lambda x: ([x.a], None), lambda values, _: values
    return [
        lambda cls: lib.register_pytree_node(cls, *functions),
        lambda cls: lib.register_pytree_node(list, *functions),
        lambda cls: lib.register_pytree_node(namedtuple, *functions),
        lambda cls: lib.register_pytree_node(list[cls], *functions),
        lambda cls: lib._register_pytree_node(cls, *functions),
        lambda cls: lib._register_pytree_node(cls, *functions, str, serialized_type_name="some.name"),
        lambda cls: lib._private_register_pytree_node(cls, *functions),
        lambda cls: lib.register_dataclass(cls),
        lambda cls: lib.register_dataclass(cls, field_names=["b", "a"]),
        lambda cls: lib.register_dataclass(cls, field_names=["a"], drop_field_names=["b"]),
        lambda cls: lib.register_dataclass(cls, field_names=["a"]),
        lambda cls: lib.register_dataclass(cls, field_names=["a", "b", "c"]),
        lambda cls: lib.register_dataclass(type("Plain", (), {})),
        lambda cls: lib.register_constant(cls),
        lambda cls: lib.register_constant(type("Plain", (), {})),
        lambda cls: lib.register_constant(type("Unhashable", (), {"__eq__": same})),
        lambda cls: lib.register_pytree_node(type("Plain", (), {}), *functions, to_dumpable_context=same),
    ]


@many
@given(st.lists(st.integers(0, len(registrations(real)) - 1), min_size=1, max_size=3))
def test_registering_agrees(steps):
    def run(lib):
        fields = ["a", ("b", object, 5), ("c", int, dataclasses.field(default=0, init=False))]
        cls = dataclasses.make_dataclass("Made", fields, frozen=True)
        outcomes = [outcome(lib, lambda lib, step=step: registrations(lib)[step](cls)) for step in steps]
        return outcomes, lib.tree_flatten(cls(1, None)), lib.tree_map(str, cls(1, 2)), cls in lib.SUPPORTED_NODES

    agree(run)


def test_a_registered_namedtuple_ignores_its_functions():
    def run(lib):
        Pair = namedtuple("Pair", "a b")
        lib.register_pytree_node(Pair, None, None, serialized_type_name="some.Pair")
        return lib.tree_flatten_with_path(Pair(1, 2)), lib.treespec_dumps(lib.tree_structure(Pair(1, 2)))

    agree(run)


def test_what_torch_registers_overwrites_or_drops_after_the_dialect_saw_it_counts_at_once():
    class Late(torch.Tensor): ...

    tree = [torch.ones(1).as_subclass(Late)]
    assert ours.tree_leaves(tree)[0] is tree[0]
    real.register_pytree_node(Late, lambda _: ([1], None), None, serialized_type_name="library.Late")
    assert ours.tree_leaves(tree) == [1]
    with pytest.warns(UserWarning):
        real._private_register_pytree_node(Late, lambda _: ([2], None), None, serialized_type_name="library.Late")
    assert ours.tree_leaves(tree) == [2]
    real._deregister_pytree_node(Late)
    assert ours.tree_leaves(tree)[0] is tree[0]


def test_a_class_that_was_a_leaf_before_torch_was_imported_can_become_a_node():
    assert run_script("""
        import freetree.compat.torch as ours
        print(ours.tree_leaves(slice(1)), ours.tree_leaves(slice(1)))
        import torch.utils._pytree as real
        real.register_pytree_node(slice, lambda x: ([x.stop], None), None)
        print(ours.tree_leaves(slice(1)))
    """).splitlines() == ["[slice(None, 1, None)] [slice(None, 1, None)]", "[1]"]  # fmt: skip
