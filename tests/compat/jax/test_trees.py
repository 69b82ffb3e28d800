import gc
import operator
import weakref
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
from hypothesis import given

import freetree
from freetree.compat.jax import registry, tree, tree_util
from freetree.compat.jax.tree_util import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from tests.compat.jax.corpus import Bag, Layer, Point, Row, Shelf, near_pairs, predicates, trees
from tests.support import run_script, same


def test_neither_jax_nor_protobuf_is_imported():
    assert run_script("""
        import sys
        from freetree.compat.jax import tree
        tree.map(abs, {"a": [1]})
        print([name for name in sys.modules if name.startswith(("jax", "google.protobuf"))])
    """) == "[]"  # fmt: skip


@given(trees, predicates)
def test_a_tree_is_rebuilt_from_its_leaves(x, is_leaf):
    leaves, treedef = tree.flatten(x, is_leaf)
    assert tree.unflatten(treedef, iter(leaves)) == x == tree.map(same, x, is_leaf=is_leaf)
    assert [leaf for _, leaf in tree.leaves_with_path(x, is_leaf)] == leaves == treedef.flatten_up_to(x)


def test_dicts_come_back_sorted_and_ordered_dicts_do_not():
    mapped = tree.map(same, [{"w": 1, "b": 2}, defaultdict(list, w=1, b=2), OrderedDict(w=1, b=2)])
    assert [(type(x), "".join(x)) for x in mapped] == [(dict, "bw"), (defaultdict, "bw"), (OrderedDict, "wb")]
    assert mapped[1].default_factory is list


def test_a_deque_is_a_leaf():
    assert tree.leaves([deque([1]), None]) == [deque([1])]


def test_keys_that_do_not_sort_are_refused():
    with pytest.raises(ValueError, match=r"Comparator raised exception .* \(1, 'a'\)"):
        tree.leaves({1: 0, "a": 0})
    with pytest.raises(TypeError, match="not supported"):
        tree.leaves(defaultdict(None, {1: 0, "a": 0}))


def test_is_leaf_must_answer_with_a_bool_or_none():
    assert tree.leaves([1], lambda _: None) == [1]
    for function in tree.flatten, tree.leaves, tree.structure, tree.leaves_with_path, tree_util.all_leaves:
        with pytest.raises(ValueError, match="non-boolean value 1"):
            function([1], lambda _: 1)


def test_each_kind_of_node_has_its_kind_of_key():
    x = [{"a": 0}, defaultdict(None, b=0), Point(0, None), Layer(0, "n"), Bag([0]), Row([0]), Shelf([0])]
    assert [path for path, _ in tree.leaves_with_path(x)] == [
        (SequenceKey(index), key)
        for index, key in enumerate(
            [DictKey("a"), DictKey("b"), GetAttrKey("x"), GetAttrKey("weight"), *[FlattenedIndexKey(0)] * 2, "/slot0"]
        )
    ]


def test_a_namedtuple_is_rebuilt_by_its_own_constructor():
    class Doubling(namedtuple("Doubling", "x")):
        def __new__(cls, x):
            return super().__new__(cls, 2 * x)

    class Bare(tuple):
        _fields = None

        def __new__(cls, *items):
            return super().__new__(cls, items)

    assert tree.map(same, Doubling(1)) == (4,)
    assert tree.map_with_path(lambda path, _: path, Bare(0)) == ((SequenceKey(0),),)


def test_an_iterator_warns_at_the_callers_line_unless_it_is_claimed():
    leaf = iter([])
    with pytest.warns(DeprecationWarning, match="'list_iterator' is treated as a leaf in PyTree") as caught:
        assert tree.reduce(max, [leaf]) is leaf
    assert [warning.filename for warning in caught] == [__file__]
    assert tree.leaves([leaf], lambda x: x is leaf) == [leaf]
    assert not tree_util.is_tree_node(type(leaf))


@pytest.mark.parametrize(
    ("a", "b", "what", "detail"),
    [
        ([0], (0,), "types", "the first has <class 'list'>, the other has <class 'tuple'>."),
        (None, 0, "types", "pass is_leaf=lambda x: x is None."),
        ({}, OrderedDict(), "types", "<class 'collections.OrderedDict'>."),
        ([0], [], "lengths of list", "of length 1, the other of length 0."),
        ({"a": 0}, {}, "numbers of pytree children", "the first has key 'a', which the other lacks."),
        (Bag([0]), Bag([]), "numbers of pytree children", "of length 1, the other of length 0."),
        ({"a": 0}, {"b": 0}, "pytree metadata", "the first has key 'a', the other has 'b'."),
        (OrderedDict(a=0, b=0), OrderedDict(b=0, a=0), "pytree metadata", "the same keys, but in another order."),
        (defaultdict(list), defaultdict(set), "pytree metadata", "the other with (<class 'set'>, ())."),
        (Layer(0, "a"), Layer(0, "b"), "pytree metadata", "with ('a',), the other with ('b',)."),
    ],
)
def test_a_mismatch_is_named_before_f_runs(a, b, what, detail):
    a, b = Shelf([1, a]), Shelf([1, b])
    for label, action in {
        "tree_map tree": lambda: tree.map(pytest.fail, a, a, b),
        "tree_map_with_path tree": lambda: tree.map_with_path(pytest.fail, a, b),
        "broadcast_prefix prefix_tree": lambda: tree.broadcast(a, b),
    }.items():
        with pytest.raises(ValueError) as caught:
            action()
        assert caught.type is ValueError
        assert str(caught.value).startswith(
            f"pytree structure error: different {what} at key path\n    {label}/slot1\n"
        )
        assert str(caught.value).endswith(detail)


@given(near_pairs())
def test_prefix_errors_are_empty_exactly_for_a_prefix(pair):
    treedef = tree.structure(pair[0])
    try:
        fits = treedef.flatten_up_to(pair[1]) is not None
    except ValueError:
        fits = False
    assert fits == (not tree_util.prefix_errors(*pair)) == treedef.is_prefix(tree.structure(pair[1]))


def test_prefix_errors_lists_every_place_and_obeys_is_leaf_throughout():
    errors = tree_util.prefix_errors([(0,), None, [None]], [[0], 1, [1, 2]], lambda x: x is None)
    assert [str(make("axes")).splitlines()[1] for make in errors] == ["    axes[0]", "    axes[2]"]


def test_a_mismatch_is_named_when_is_leaf_takes_the_path():
    with pytest.raises(ValueError, match=r"different types at key path\n    tree_map_with_path tree\[1\]"):
        tree.map_with_path(
            max, [[0], [0]], [0, 0], is_leaf=lambda p, _: p == (SequenceKey(0),), is_leaf_takes_path=True
        )


@pytest.mark.parametrize("error", [freetree.StructureError("inner"), StopIteration()])
def test_an_error_from_f_is_raised_as_it_is_with_the_path(error):
    def fail(*_):
        raise error

    with pytest.raises(type(error)) as caught:
        tree.map(fail, {"w": 1}, {"w": 2})
    assert caught.value is error
    assert error.__notes__ == ["while mapping the leaf at ['w']"]


def test_a_dropped_mismatch_frees_the_leaves_without_the_collector():
    leaf = {1}
    reference = weakref.ref(leaf)
    gc.disable()
    try:
        with pytest.raises(ValueError):
            tree.map(max, [leaf], (leaf,))
        with pytest.raises(ValueError):
            tree.structure([0]).flatten_up_to((leaf,))
        del leaf
        assert reference() is None
    finally:
        gc.enable()


def test_a_cycle_is_a_recursion_error():
    loop = []
    loop.append(loop)
    with pytest.raises(RecursionError, match="contains itself"):
        tree.leaves(loop)
    with pytest.raises(RecursionError, match="contains itself"):
        tree_util.prefix_errors(loop, loop)
    assert tree_util.flatten_one_level_with_keys(loop)[0][0][1] is loop


def test_depth_needs_no_recursion():
    assert run_script("""
        import pickle
        from freetree.compat.jax import registry, tree, tree_util
        def nest(x):
            for _ in range(20_000):
                x = [x]
            return x
        treedef = tree.structure(nest(()))
        assert pickle.loads(pickle.dumps(treedef)) == treedef
        assert treedef.deserialize_using_proto(registry, treedef.serialize_using_proto()) == treedef
        assert tree.structure(treedef.from_iterable_tree(nest([]))) == treedef
        print(len(repr(treedef)), len(tree_util.prefix_errors(nest(()), nest([]))))
    """) == "40013 1"  # fmt: skip


def test_reductions_of_nothing_need_a_start():
    assert tree.reduce(max, [], None) is None
    assert tree.reduce_associative(operator.add, [1], identity=5) == 1
    assert tree.reduce_associative(operator.add, [], identity=5) == 5
    for function in tree.reduce, tree.reduce_associative:
        with pytest.raises(TypeError):
            function(max, [])


def test_transpose_checks_only_the_number_of_leaves():
    outer, inner = tree.structure([0, 0]), tree.structure({"a": 0})
    assert tree.transpose(outer, inner, (1, 2)) == {"a": [1, 2]}
    assert tree.transpose(tree.structure([]), inner, []) == {"a": []}
    with pytest.raises(TypeError, match="Mismatch"):
        tree.transpose(outer, inner, [1])


def test_all_leaves_asks_is_leaf_only_about_the_items():
    assert tree_util.all_leaves([[1], 2], lambda x: isinstance(x, list))


@given(trees)
def test_freetrees_own_functions_accept_the_registry(x):
    expected = repr(tree.map_with_path(lambda *args: args, x, x))
    assert freetree.tree_flatten(x, registry=registry) == tree.flatten(x)
    assert repr(freetree.tree_map_with_path(lambda *args: args, x, x, strict=True, registry=registry)) == expected
    assert (
        repr(freetree.parallel_tree_map(lambda *a: a, x, x, with_path=True, workers=2, registry=registry)) == expected
    )
    assert freetree.tree_diff(x, x, registry=registry) == []


def test_freetrees_own_functions_keep_their_own_errors_but_take_the_registrys_rules():
    with freetree.TreeExecutor(2) as executor, pytest.raises(freetree.StructureError, match="in another order"):
        executor.map(max, OrderedDict(a=0, b=0), OrderedDict(b=0, a=0), registry=registry)


def test_a_tree_goes_through_flat_names():
    x = {"layer": Layer(1, "dense", 2), "counts": defaultdict(int, a=3)}
    flat = freetree.tree_to_flat(x, registry=registry)
    assert flat == {"counts.a": 3, "layer.weight": 1, "layer.bias": 2}
    assert freetree.tree_from_flat(flat, like=x, registry=registry) == x


def test_a_tree_goes_through_json_and_partitions():
    x = [OrderedDict(b=1, a=2), defaultdict(list, a=3), {"w": None}]
    assert freetree.TreeDef.from_json(tree.structure(x).to_json(), registry).unflatten([1, 2, 3]) == x
    odd, even = freetree.tree_partition(lambda leaf: leaf % 2, x, registry=registry)
    assert (tree.leaves(odd), freetree.tree_merge(odd, even, registry=registry)) == ([1, 3], x)
