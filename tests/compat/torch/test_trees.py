import inspect
import pickle
import time
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
from hypothesis import given

import freetree
import freetree.compat.torch as pytree
from freetree.compat.torch import GetAttrKey, MappingKey, SequenceKey
from tests.compat.torch.nodes import Bag, Box, Layer, Mode, Point, Sealed, Size, Stack, trees
from tests.support import run_script, same

pytestmark = pytest.mark.native


def test_the_dialect_never_imports_torch():
    script = """
        import sys
        asked = []
        class Watch:
            find_spec = staticmethod(lambda name, *_: asked.append(name))
        sys.meta_path.insert(0, Watch)
        import freetree.compat.torch as pytree
        pytree.treespec_loads(pytree.treespec_dumps(pytree.tree_structure([object()])))
        print(len(pytree.SUPPORTED_NODES), "freetree.compat.torch" in asked, "torch" in asked)
    """
    assert run_script(script) == "7 True False"


def test_none_structseqs_and_subclasses_are_leaves():
    leaves = [None, time.gmtime(0), Stack([1]), {1}, iter(())]
    assert pytree.tree_leaves(leaves) == leaves
    assert all(map(pytree.tree_is_leaf, leaves))


def test_dicts_keep_their_order_whatever_the_keys():
    assert pytree.tree_leaves({"b": 1, 2j: 2, None: 3, "a": 4}) == [1, 2, 3, 4]


@given(trees())
def test_a_tree_comes_back_as_it_was(tree):
    leaves, spec = pytree.tree_flatten(tree)
    assert repr(pytree.tree_unflatten(leaves, spec)) == repr(pytree.tree_map(same, tree)) == repr(tree)
    assert repr(pytree.tree_unflatten(spec, iter(leaves))) == repr(tree)
    assert list(pytree.tree_iter(tree)) == pytree.tree_leaves(tree) == leaves


def test_unflatten_needs_a_spec_of_this_dialect():
    for spec in [0], freetree.tree_structure([0]):
        with pytest.raises(TypeError, match="instance of PyTreeSpec"):
            pytree.tree_unflatten([1], spec)


def test_a_namedtuples_own_constructor_runs_on_rebuilding():
    class Sorted(namedtuple("Sorted", "low high")):
        def __new__(cls, a, b):
            return super().__new__(cls, *sorted([a, b]))

    assert pytree.tree_map(lambda x: -x, Sorted(1, 2)) == (-2, -1)


def test_iteration_and_predicates_read_no_further_than_they_must():
    tree = [1, Box(items=None)]  # whose children are not iterable
    assert inspect.isgenerator(pytree.tree_iter(tree))
    assert next(pytree.tree_iter(tree)) == 1
    assert pytree.tree_any(bool, tree)
    assert not pytree.tree_all_only(int, lambda x: x > 1, tree)
    assert not pytree.tree_is_leaf(tree[1])


def test_mapping_for_effect_returns_the_tree_and_rebuilds_nothing():
    seen, tree = [], Layer(1, [2])
    assert pytree.tree_map_(lambda *xs: seen.append(xs), tree, Layer(3, [[4]])) is tree
    assert seen == [(1, 3), (2, [4]), (1, 1)]


@pytest.mark.parametrize("mapper", [pytree.tree_map, pytree.tree_map_, pytree.tree_map_with_path])
def test_an_exception_comes_through_and_names_its_leaf(mapper):
    with pytest.raises(StopIteration) as caught:
        mapper(lambda *_: next(iter(())), {"a": Layer(1)})
    assert caught.value.__notes__ == ["while mapping the leaf at ['a'].weight"]


def test_map_only_refuses_what_chooses_nothing():
    with pytest.raises(TypeError, match="or a predicate; got 3"):
        pytree.map_only(3)


def test_kinds_of_dict_pair_by_key_and_deques_ignore_maxlen():
    spec = pytree.tree_structure({"a": 0, "b": deque([0], 1)})
    for other in OrderedDict(b=deque([2]), a=1), defaultdict(list, b=deque([2], 7), a=1):
        assert spec.flatten_up_to(other) == [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "headline"),
    [
        ([0], (0,), "Node type"),
        (Point(0, 0), (0, 0), "Node type"),
        ([0], [0, 0], "Node arity"),
        ({"a": 0}, {}, "Node arity"),
        ({"a": 0}, {"b": 0}, "Node keys"),
        (Point(0, 0), Size(0, 0), "Node context"),
        (Box([], 1), Box([], 2), "Node context"),
        (Layer(0, None, 0), Layer(0, 0, None), "Node context"),
        (Box([]), [], "Type"),
    ],
)
def test_a_mismatch_has_torchs_headline_and_a_path(first, second, headline):
    with pytest.raises(freetree.StructureError, match=rf"^{headline} mismatch; the trees differ at \['at'\]: "):
        pytree.tree_map(max, {"at": first}, {"at": second})
    with pytest.raises(freetree.StructureError, match=rf"^{headline} mismatch"):
        freetree.tree_map(max, first, second, strict=True, registry=pytree.registry)


def test_paths_have_torchs_keys_and_the_plain_functions_spec():
    tree = {"a": [Point(1, Sealed(Layer(2, scale=None), b""))]}
    pairs, spec = pytree.tree_flatten_with_path(tree)
    assert pairs[0] == ((MappingKey("a"), SequenceKey(0), GetAttrKey("x")), 1)
    assert pytree.keystr(pairs[1][0]) == "['a'][0].y.item.weight"
    assert [pytree.key_get(tree, path) for path, _ in pairs] == [1, 2]
    assert pickle.loads(pickle.dumps(pairs)) == pairs
    assert spec == pytree.tree_structure(tree)
    assert pytree.tree_flatten_with_path(Box([1], "tag"))[1].context == "tag"


def test_paths_need_a_keyed_function():
    with pytest.raises(ValueError, match=r"flatten_with_keys_fn for the Bag at \[1\]"):
        pytree.tree_map_with_path(pytest.fail, [0, Bag([])])


def test_a_partitioned_tree_has_paths():
    tree = {"a": Layer(1, 2), "b": 2}
    twos, _ = freetree.tree_partition(lambda x: x == 2, tree, registry=pytree.registry)
    paths = [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(twos)]
    assert paths == ["['a'].bias", "['b']"]
    assert [freetree.tree_get(tree, path, registry=pytree.registry) for path in paths] == [2, 2]


def test_broadcasting_gives_a_value_for_each_leaf_or_none():
    spec = pytree.tree_structure([(0, 0), {"a": 0}])
    assert pytree._broadcast_to_and_flatten([None, 1], spec) == [None, None, 1]
    assert pytree._broadcast_to_and_flatten([1], spec) is None


def test_a_cycle_is_a_recursion_error():
    loop = Box([])
    loop.items.append(loop)
    with pytest.raises(RecursionError, match="contains itself"):
        pytree.tree_leaves(loop)


@given(trees())
def test_freetrees_own_functions_take_the_registry(tree):
    options = {"registry": pytree.registry}
    assert freetree.tree_flatten(tree, **options) == pytree.tree_flatten(tree)
    assert freetree.tree_flatten_with_path(tree, **options)[1] == pytree.tree_structure(tree)
    assert repr(freetree.parallel_tree_map(str, tree, workers=2, **options)) == repr(pytree.tree_map(str, tree))
    assert freetree.tree_diff(tree, tree, **options) == []


def test_freetrees_own_functions_see_freetrees_keys():
    tree = {"a": Box([Layer(1)]), "b": Bag([None]), "c": Mode("x")}
    flat = freetree.tree_to_flat(tree, registry=pytree.registry)
    assert flat == {"a.0.weight": 1, "a.0.scale": 1, "b.0": None}
    assert freetree.tree_from_flat(flat, like=tree, registry=pytree.registry) == tree


def test_the_toolkit_follows_the_dialects_paths():
    tree = {"w": [1, {"b": 2}]}
    path, _ = pytree.tree_leaves_with_path(tree)[1]
    assert freetree.tree_get(tree, path, registry=pytree.registry) == 2
    assert freetree.tree_set(tree, path, 3, registry=pytree.registry) == {"w": [1, {"b": 3}]}
