import copy
import pickle
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
from hypothesis import given

import freetree.compat.torch as pytree
from freetree.compat.torch import LeafSpec, TreeSpec, tree_structure
from tests.compat.torch.nodes import Box, Layer, Mode, Point, Stack, trees
from tests.support import run_script

LEAF = pytree.treespec_leaf()


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (None, "*"),
        ((0, [0, 0]), "TreeSpec(tuple, None, [*,\n  TreeSpec(list, None, [*,\n    *])])"),
        (OrderedDict(a=0), "TreeSpec(OrderedDict, ['a'], [*])"),
        (defaultdict(list, a=0), "TreeSpec(defaultdict, [<class 'list'>, ['a']], [*])"),
        (deque([0], 3), "TreeSpec(deque, 3, [*])"),
        (Point(0, ()), f"TreeSpec(namedtuple, {Point}, [*,\n  TreeSpec(tuple, None, [])])"),
        (Box([0], "z"), "TreeSpec(Box, z, [*])"),
        (Layer(0, scale=None), "TreeSpec(Layer, [['weight'], ['bias', 'scale']], [*])"),
        (Mode("a"), "TreeSpec(Mode, ConstantNode(value=Mode(name='a')), [])"),
    ],
)
def test_a_spec_prints_as_in_torch(tree, text):
    assert repr(tree_structure(tree)) == text


@given(trees())
def test_a_spec_can_be_made_from_its_parts_copied_and_pickled(tree):
    spec = tree_structure(tree)
    children = [spec.child(index) for index in range(spec.num_children)]
    assert children == spec.children()
    for again in TreeSpec(spec.type, spec.context, children), copy.deepcopy(spec), pickle.loads(pickle.dumps(spec)):
        assert (again, hash(again)) == (spec, hash(spec))
        assert repr(again.unflatten(pytree.tree_leaves(tree))) == repr(tree)


def test_order_kind_and_class_count_in_equality():
    twin = namedtuple("Point", "x y", module=Point.__module__)
    different = [
        {"a": 0, "b": 0},
        {"b": 0, "a": 0},
        OrderedDict(a=0, b=0),
        deque(),
        deque(maxlen=1),
        Point(0, 0),
        twin(0, 0),
    ]
    assert len(set(map(tree_structure, different))) == len(different)
    assert tree_structure({1: 0}) == tree_structure({1.0: 0})


def test_there_is_one_leaf_spec():
    with pytest.warns(FutureWarning) as caught:
        leaves = [LeafSpec(), tree_structure([0]).children_specs[0]]
    assert {warning.filename for warning in caught} == {__file__}
    leaves += (
        tree_structure(1),
        pytree.tree_flatten(1)[1],
        pytree.tree_flatten_with_path(1)[1],
        TreeSpec(None, None, []),
    )
    leaves += tree_structure([0]).child(0), pickle.loads(pickle.dumps(LEAF)), copy.copy(LEAF), pytree._LEAF_SPEC
    assert all(leaf is LEAF for leaf in leaves)


def test_a_spec_cannot_be_changed():
    spec = tree_structure(Layer({"a": 0}))
    spec.context[0].clear()
    spec.child(0).context.clear()
    spec.children().clear()
    with pytest.raises(AttributeError, match="immutable"):
        spec.type = list
    assert spec.unflatten([1, 2]) == Layer({"a": 1}, None, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, None, [LEAF]), "a leaf has neither"),
        ((list, None, [0]), "must be TreeSpec values"),
        ((list, 3, []), "aux data that its kind cannot have"),
        ((dict, ["a"], []), "as many distinct keys"),
        ((dict, ["a", "a"], [LEAF, LEAF]), "as many distinct keys"),
        ((defaultdict, None, []), "default factory, keys"),
        ((deque, 0, [LEAF]), "maxlen"),
        ((namedtuple, Point, [LEAF]), "a field for each child"),
        ((Layer, [["weight"], []], []), "a name for each of its 0 children"),
        ((Stack, None, []), "Stack is not a node type"),
    ],
)
def test_an_impossible_spec_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        TreeSpec(*arguments)


def test_deep_trees_need_no_recursion():
    tree = 0
    for _ in range(20_000):
        tree = [tree]
    spec = tree_structure(tree)
    assert repr(spec) == "TreeSpec(list, None, [" * 20_000 + "*" + "])" * 20_000
    assert len(pytree.tree_leaves_with_path(tree)[0][0]) == 20_000


@pytest.mark.parametrize(
    ("value", "text"),
    [(tree_structure([0]), "TreeSpec(list, None, [*])"), (pytree.registry, "<Registry 'freetree.compat.torch'>")],
)
def test_a_pickle_loads_before_the_dialect_is_imported(value, text):
    assert run_script(f"import pickle; print(pickle.loads({pickle.dumps(value)!r}))") == text
