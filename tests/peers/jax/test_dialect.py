"""The dialect and JAX give the same results, reprs, paths, bytes and exception types."""

import dataclasses
import functools
import inspect
import itertools
import pickle
import re
import time
import warnings
from collections import OrderedDict, defaultdict, deque
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax._src.lib import pytree as jax_pytree
from jax._src.tree_util import prefix_errors as jax_prefix_errors

from freetree.compat.jax import pytree, tree, tree_util
from tests.compat.jax import corpus
from tests.compat.jax.corpus import damaged_protos, near_pairs, predicates, proto_trees, trees
from tests.support import examples, run_script

corpus.register(jax.tree_util)

OURS = SimpleNamespace(**vars(tree_util), pytree=pytree, tree=tree)
THEIRS = SimpleNamespace(**vars(jax.tree_util), pytree=jax_pytree, tree=jax.tree, prefix_errors=jax_prefix_errors)


def outcome(action, library, wording):
    try:
        return repr(action(library))
    except Exception as error:
        return type(error).__name__, wording(str(error))


def agree(action, wording=lambda message: None):
    """Reprs show types and dict order, which `==` would not."""
    ours = outcome(action, OURS, wording)
    assert ours == outcome(action, THEIRS, wording)
    return ours


def succeed(action):
    assert isinstance(agree(action), str)


def lines(count):
    return lambda message: message.splitlines()[:count]


def parameters(function):
    def default(value):
        return "unset" if type(value).__name__ in ("object", "Unspecified") else value

    return [(p.name, p.kind, default(p.default)) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize(("ours", "theirs"), [(tree, jax.tree), (tree_util, jax.tree_util), (pytree, jax_pytree)])
def test_every_name_exists_with_the_same_signature(ours, theirs):
    names = {name for name in vars(theirs) if not name.startswith("_")}
    assert set(ours.__all__) - {"prefix_errors"} == names
    for name in names:
        if inspect.isfunction(getattr(theirs, name)):
            assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name)), name


@pytest.mark.parametrize("name", ["PyTreeDef", "PyTreeRegistry"])
def test_classes_have_every_method(name):
    assert {member for member in dir(getattr(jax_pytree, name)) if member[0] != "_"} <= set(dir(getattr(pytree, name)))
    assert pytree.version == jax_pytree.version


@given(trees, predicates)
def test_flattening_and_rebuilding(x, is_leaf):
    for name in "flatten", "leaves", "structure", "flatten_with_path", "leaves_with_path":
        succeed(lambda lib, name=name: getattr(lib, f"tree_{name}")(x, is_leaf))
        succeed(lambda lib, name=name: getattr(lib.tree, name)(x, is_leaf))
    succeed(lambda lib: lib.tree_unflatten(*lib.tree_flatten(x, is_leaf)[::-1]))
    for extra in -1, 1:
        agree(
            lambda lib, extra=extra: lib.tree.unflatten(
                treedef := lib.tree_structure(x), iter(range(treedef.num_leaves + extra))
            ),
            lambda message: message.split()[:3],
        )


@given(trees, st.integers(0, 3))
def test_is_leaf_is_asked_about_the_same_nodes_in_the_same_order(x, depth):
    def run(lib):
        asked = []

        def is_leaf(path, node):
            asked.append((path, node))
            return len(path) == depth

        mapped = lib.tree_map_with_path(lambda *args: args, x, x, is_leaf=is_leaf, is_leaf_takes_path=True)
        return (
            mapped,
            lib.tree_flatten_with_path(x, is_leaf, True),
            lib.default_registry.flatten_with_path(x, is_leaf),
            asked,
        )

    succeed(run)


@given(trees, st.booleans(), st.sampled_from(["", "/"]))
def test_keystr(x, simple, separator):
    succeed(lambda lib: [lib.keystr(p, simple=simple, separator=separator) for p, _ in lib.tree_leaves_with_path(x)])


@given(trees, predicates)
def test_reductions(x, is_leaf):
    def pair(a, b):
        return a, b

    succeed(lambda lib: lib.tree_all(x, is_leaf=is_leaf))
    succeed(lambda lib: lib.tree_reduce(pair, x, None, is_leaf))
    succeed(lambda lib: lib.tree_reduce_associative(pair, x, identity="none", is_leaf=is_leaf))
    agree(lambda lib: lib.tree_reduce(pair, x, is_leaf=is_leaf))
    agree(lambda lib: lib.tree_reduce_associative(pair, x, is_leaf=is_leaf))


@given(trees, predicates)
def test_mapping_and_broadcasting_over_a_prefix(x, is_leaf):
    full = tree_util.tree_map(lambda leaf: [leaf, {"k": leaf}], x, is_leaf=is_leaf)
    succeed(lambda lib: lib.tree_map(lambda *args: args, x, full, x, is_leaf=is_leaf))
    succeed(lambda lib: lib.tree_map_with_path(lambda *args: args, x, full, is_leaf=is_leaf))
    succeed(lambda lib: lib.tree_broadcast(x, full, is_leaf))


@settings(max_examples=examples(600))
@given(near_pairs())
def test_mismatches_are_found_and_worded_alike(pair):
    a, b = pair
    agree(lambda lib: lib.tree_structure(a).flatten_up_to(b), lines(1))
    agree(lambda lib: lib.tree_map(lambda *args: args, a, a, b), lines(2))
    agree(lambda lib: lib.tree_map_with_path(lambda *args: args, a, b), lines(2))
    agree(lambda lib: lib.tree_broadcast(a, b), lines(2))
    succeed(lambda lib: [lines(2)(str(make("axes"))) for make in lib.prefix_errors(a, b)])
    succeed(
        lambda lib: (lib.tree_structure(a) == lib.tree_structure(b), lib.tree_structure(a) != lib.tree_structure(b))
    )
    succeed(lambda lib: len({lib.tree_structure(a), lib.tree_structure(b)}))


@given(trees, trees, trees)
def test_transposing_and_composing(outer, inner, other):
    nested = tree_util.tree_map(lambda a: tree_util.tree_map(lambda b: f"{a}{b}", inner), outer)
    succeed(lambda lib: lib.tree_structure(outer).compose(lib.tree_structure(inner)))
    agree(lambda lib: lib.tree_transpose(lib.tree_structure(outer), None, nested))
    for x in nested, other:
        agree(
            lambda lib, x=x: lib.tree_transpose(lib.tree_structure(outer), lib.tree_structure(inner), x),
            lambda message: message.startswith("Mismatch") and message,
        )


@given(trees)
def test_one_level_at_a_time(x):
    agree(lambda lib: lib.flatten_one_level(x), str)
    agree(lambda lib: lib.flatten_one_level_with_keys(x), str)
    succeed(
        lambda lib: (lib.is_tree_node(type(x)), lib.all_leaves([1, x]), lib.all_leaves(iter([x]), lambda y: y is None))
    )


@given(trees.filter(lambda x: type(x) is not corpus.Swapped))  # JAX puts that together as a plain namedtuple
def test_treedef_methods(x):
    def run(lib):
        leaves, treedef = lib.tree_flatten(x)
        children, data = lib.treedef_children(treedef), treedef.node_data()
        rebuilt = lib.PyTreeDef.from_node_data_and_children(lib.default_registry, data, children)
        loaded = pickle.loads(pickle.dumps(treedef))
        return (
            (treedef.num_leaves, treedef.num_nodes, lib.treedef_is_leaf(treedef), children, data),
            (rebuilt, rebuilt == treedef, hash(rebuilt) == hash(treedef), rebuilt.unflatten(leaves)),
            (loaded, loaded == treedef, loaded.unflatten(leaves), treedef.__getstate__()[1]),
            lib.treedef_tuple(iter(children)),
            treedef.walk(lambda *args: args, repr, leaves),
            treedef.from_iterable_tree(treedef.walk(lambda below, _: list(below), repr, leaves)),
        )

    succeed(run)


@given(proto_trees, proto_trees.filter(lambda xs: xs is not None))
def test_from_iterable_tree_refuses_the_same_shapes(x, xs):
    ours, theirs = (
        outcome(lambda lib: lib.tree_structure(x).from_iterable_tree(xs), lib, len) for lib in (OURS, THEIRS)
    )
    # Of two faults in one input, each may meet a different one first.
    assert ours == theirs or {ours[0], theirs[0]} <= {"TypeError", "ValueError"}


@given(trees, st.fixed_dictionaries({f"enable_{name}": st.booleans() for name in ("none", "tuple", "list", "dict")}))
def test_new_registries(x, flags):
    def run(lib):
        registry = lib.pytree.PyTreeRegistry(**flags)
        registry.register_node(corpus.Bag, lambda bag: (bag.items, bag.label), lambda aux, xs: corpus.Bag(xs, aux))
        registry.register_dataclass_node(corpus.Layer, ["bias"], ["weight", "name"])
        leaves, treedef = registry.flatten(x)
        return (
            (leaves, treedef, treedef.unflatten(leaves), registry.flatten_with_path(x)),
            (registry.flatten_one_level(x), registry.flatten_one_level_with_keys(x), registry.is_node(type(x))),
            (lib.pytree.all_leaves(registry, [x]), lib.pytree.treedef_tuple(registry, [treedef])),
        )

    succeed(run)


def load_proto(lib, data):
    return lib.PyTreeDef.deserialize_using_proto(lib.default_registry, data)


@given(proto_trees)
def test_equality_ignores_the_registry(x):
    succeed(lambda lib: lib.pytree.PyTreeRegistry().flatten(x)[1] == lib.tree_structure(x))


@given(proto_trees)
def test_protobuf_bytes_are_the_same_and_load_both_ways(x):
    ours, theirs = (lib.tree_structure(x).serialize_using_proto() for lib in (OURS, THEIRS))
    assert ours == theirs
    assert load_proto(OURS, theirs) == OURS.tree_structure(x)
    assert load_proto(THEIRS, ours) == THEIRS.tree_structure(x)


@given(trees)
def test_protobuf_refuses_the_same_trees(x):
    agree(lambda lib: lib.tree_structure(x).serialize_using_proto())


@settings(max_examples=examples(500))
@given(damaged_protos())
def test_damaged_protobuf_never_loads_as_anything_but_what_jax_reads(data):
    ours, theirs = (outcome(lambda lib: load_proto(lib, data), lib, str) for lib in (OURS, THEIRS))
    if isinstance(ours, str):
        assert ours == theirs
    elif isinstance(theirs, str):  # what JAX accepts and then cannot rebuild
        assert re.search("keys must differ|children that its kind cannot have", ours[1])
    else:
        assert ours[0] in ("ValueError", "JaxRuntimeError")


@given(st.integers(0, 2**40), st.text("abc_é"), st.integers() | st.text() | st.tuples(st.integers()))
def test_keys(index, name, key):
    def run(lib):
        keys = [lib.SequenceKey(idx=index % 2**30), lib.FlattenedIndexKey(key=index % 2**30)]
        keys += [lib.GetAttrKey(name=name), lib.DictKey(key=key)]
        equal = [a == b for a, b in itertools.product(keys, pickle.loads(pickle.dumps(keys)))]
        return [(one, str(one), hash(one), one.__match_args__) for one in keys], equal

    succeed(run)


@given(st.lists(trees, max_size=2), st.dictionaries(st.sampled_from(["p", "cls"]), trees), st.booleans())
def test_partial(args, keywords, nested):
    def collect(*args, **keywords):
        return args, keywords

    func = functools.partial(collect, 1, z=2) if nested else collect

    def run(lib):
        made = lib.Partial(func, *args, **keywords)
        same = made.func == func, hash(made.func) == hash(func), made.args, made.keywords
        return same, lib.tree_flatten_with_path(made), lib.tree_map(repr, made)(0)

    succeed(run)


field_lists = st.none() | st.lists(st.sampled_from("abcdz"), unique=True, max_size=3)


@settings(max_examples=examples(400))
@given(field_lists, field_lists, st.sampled_from([(), ["d"], "d", ["c", "d"]]), st.booleans())
def test_register_dataclass(data, meta, drop, is_dataclass):
    def run(lib):
        class Node:
            a: int = 1
            b: int = lib.tree.static(default=2) if is_dataclass else 2
            c: int = 3
            d: int = dataclasses.field(default=4, init=False) if is_dataclass else 4
            z = 5

        cls = dataclasses.dataclass(Node) if is_dataclass else Node
        assert lib.register_dataclass(cls, data, meta, drop) is cls
        return lib.tree_flatten_with_path(cls()), is_dataclass and lib.tree_map(str, cls())

    fragments = r"must both be specified|are required|(?:Missing|Unexpected|Overlapping) fields: \{.*?\}"
    agree(run, lambda message: [sorted(found) for found in re.findall(fragments, message)])


@pytest.mark.parametrize(
    "leaf",
    [
        *(iter(x) for x in ([], (), set(), {}, {}.values(), {}.items(), "", b"", range(1), deque(), OrderedDict())),
        *(reversed(x) for x in ([], (), {})),
        *({}.values(), {}.keys(), {}.items(), OrderedDict().values(), range(1), itertools.chain(), time.gmtime(0)),
        *((x for x in ()), zip(strict=True), map(abs, ()), filter(abs, ()), enumerate(()), type("Zip", (zip,), {})()),
    ],
    ids=lambda leaf: type(leaf).__name__,
)
def test_the_same_leaves_warn(leaf):
    def run(lib):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = lib.tree_flatten([leaf, leaf]), lib.tree_leaves(leaf, lambda _: True), lib.all_leaves([leaf])
        return results, [(warning.category, str(warning.message).split(".")[0]) for warning in caught]

    succeed(run)


def flatten_returning(lib, result, call="tree_flatten"):
    cls = type("Odd", (), {})
    lib.register_pytree_node(cls, lambda _: result, lambda *_: None, lambda _: result)
    return getattr(lib, call)(cls())


def with_aux(lib, aux):
    return lib.tree_structure(corpus.Bag([], aux))


def other_registry(lib):
    return lib.pytree.PyTreeRegistry().flatten(0)[1]


@pytest.mark.parametrize(
    "action",
    [
        lambda lib: lib.tree_leaves({1: 0, "a": 0}),
        lambda lib: lib.tree_leaves(defaultdict(None, {1: 0, "a": 0})),
        lambda lib: lib.tree_structure({1: 0, 2: 0}).flatten_up_to({1: 0, "a": 0}),
        lambda lib: lib.tree_leaves(0, lambda _: 1),
        lambda lib: lib.tree_leaves_with_path(0, lambda _: np.True_),
        lambda lib: lib.tree_leaves(0, 3),
        lambda lib: lib.tree_unflatten([0], lib.tree_structure(0)),
        lambda lib: lib.tree_structure(0).unflatten(3),
        lambda lib: len(lib.tree_structure(0)),
        lambda lib: lib.PyTreeDef(),
        lambda lib: lib.tree_structure([0]).compose(3),
        lambda lib: lib.tree_structure([0]).compose(other_registry(lib)),
        lambda lib: lib.treedef_tuple([other_registry(lib)]),
        lambda lib: lib.tree_structure([0]).walk(max, abs, []),
        lambda lib: lib.tree_structure([0]).walk(lambda *_: 0, abs, [1, 2]),
        lambda lib: lib.tree_structure([0, 0]).from_iterable_tree([1]),
        lambda lib: lib.tree_structure([None]).from_iterable_tree([None]),
        lambda lib: with_aux(lib, np.arange(3)) == with_aux(lib, np.arange(3)),
        lambda lib: lib.tree_map(max, corpus.Bag([], np.arange(3)), corpus.Bag([], np.arange(3))),
        lambda lib: lib.register_pytree_node(type("New", (), {}), 3, max),
        lambda lib: lib.register_pytree_node_class(type("New", (), {})),
        lambda lib: lib.register_dataclass(corpus.Layer),
        lambda lib: lib.register_static(corpus.Mode),
        *(lambda lib, cls=cls: lib.register_static(cls) for cls in (list, type(None), OrderedDict, defaultdict)),
        *(
            functools.partial(flatten_returning, result=result, call=call)
            for result in ([[], None], (3, None), ([], None, None))
            for call in ("tree_flatten", "tree_flatten_with_path", "flatten_one_level", "flatten_one_level_with_keys")
        ),
        lambda lib: flatten_returning(lib, ([[0, 0]], None), "tree_flatten_with_path"),
        lambda lib: load_proto(lib, "text"),
        *(
            lambda lib, text=text: load_proto(lib, bytes.fromhex(text))
            for text in ("ff", "0a021009", "0a0408011002", "0a0210010a09080110051a030a0101120161", "0a0210011201ff")
        ),
    ],
)
def test_bad_input_raises_the_same_type(action):
    assert isinstance(agree(action), tuple)


@pytest.mark.parametrize("lib", [OURS, THEIRS], ids=["ours", "theirs"])
def test_node_data_of_an_unknown_type_is_a_value_error(lib):
    with pytest.raises(ValueError, match="Could not find type"):
        lib.PyTreeDef.from_node_data_and_children(lib.default_registry, (int, None), [])


def test_classes_of_jaxs_own_are_nodes_and_the_bridge_sends_the_dialects():
    assert run_script("""
        import collections, warnings
        import equinox, jax, freetree
        from freetree.compat.jax import registry, tree, tree_util
        warnings.simplefilter("error")
        model = equinox.nn.Linear(2, 3, key=jax.random.key(0))
        x = [model, collections.defaultdict(list, a=1.0)]
        print(repr(tree.leaves_with_path(x)) == repr(jax.tree.leaves_with_path(x)))
        freetree.bridge("jax", registry=registry)
        print(jax.jit(lambda f: f(2.0))(tree_util.Partial(jax.numpy.add, 1.0)))
    """).split() == ["True", "3.0"]  # fmt: skip
