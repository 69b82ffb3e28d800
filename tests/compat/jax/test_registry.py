import dataclasses
import functools
import pickle
import sys
from collections import OrderedDict, defaultdict
from types import ModuleType

import pytest

import freetree
from freetree.compat.jax import pytree, registry, tree, tree_util
from freetree.compat.jax.pytree import PyTreeRegistry
from tests.compat.jax.corpus import Bag, Layer, Point
from tests.support import race


def no_children(_):
    return (), None


def test_the_dialect_has_one_registry_apart_from_freetrees():
    assert registry is tree_util.default_registry is pytree.default_registry() is pickle.loads(pickle.dumps(registry))
    assert registry.is_node(Bag)
    assert not freetree.default_registry.is_node(Bag)


@pytest.mark.parametrize(
    ("flag", "x"), [("none", None), ("tuple", ()), ("namedtuple", Point(1, 2)), ("list", []), ("dict", {})]
)
def test_a_type_that_is_not_enabled_is_a_leaf(flag, x):
    without = PyTreeRegistry(**{f"enable_{flag}": False})
    assert (without.flatten(x)[0], without.flatten_one_level(x), without.is_node(type(x))) == ([x], None, False)
    assert PyTreeRegistry().is_node(type(x))


def test_a_new_registry_leaves_the_other_dicts_to_its_owner():
    new = PyTreeRegistry()
    assert pytree.all_leaves(new, [OrderedDict(), defaultdict()])
    new.register_node(OrderedDict, lambda x: ([*x.values()][::-1], None), max)
    assert new.flatten(OrderedDict(a=1, b=2))[0] == [2, 1]


@pytest.mark.parametrize(
    ("x", "parts"),
    [
        (None, ((), None)),
        ([1], ([1], None)),
        ({"b": 1, "a": 2}, ((2, 1), ("a", "b"))),
        (OrderedDict(b=1, a=2), ([1, 2], ("b", "a"))),
        (Point(1, 2), ([1, 2], Point)),
        (Layer(1, "n", 2), ([1, 2], ("n",))),
        (Bag((1,), "z"), ((1,), "z")),
    ],
)
def test_one_level_has_jaxs_forms(x, parts):
    assert tree_util.flatten_one_level(x) == parts
    pairs, aux = tree_util.flatten_one_level_with_keys(x)
    assert ([child for _, child in pairs], aux) == ([*parts[0]], parts[1])


def test_a_leaf_has_no_level():
    with pytest.raises(ValueError, match="can't tree-flatten type: <class 'int'>"):
        tree_util.flatten_one_level(1)


def test_a_registry_pickles_by_its_global_name(monkeypatch):
    module = ModuleType("home")
    module.mine = PyTreeRegistry(enable_none=False)
    with pytest.raises(TypeError, match="__module__ and __name__"):
        pickle.dumps(module.mine.flatten(0)[1])
    monkeypatch.setitem(sys.modules, "home", module)
    module.mine.__module__, module.mine.__name__ = "home", "mine"
    assert pickle.loads(pickle.dumps(module.mine.flatten([None])[1])).__getstate__()[0] is module.mine


@pytest.mark.parametrize("cls", [list, dict, type(None), set, 3])
def test_even_an_equal_registration_is_a_duplicate(cls):
    new = PyTreeRegistry()
    if not new.is_node(cls):
        new.register_node(cls, no_children, max)
    with pytest.raises(ValueError, match="Duplicate custom"):
        new.register_node(cls, no_children, max)


def test_one_of_racing_registrations_wins():
    new, classes = PyTreeRegistry(), [type("Racer", (), {}) for _ in range(200)]

    def wins(cls):
        try:
            new.register_node(cls, no_children, max)
        except ValueError:
            return 0
        return 1

    assert [*map(sum, zip(*race(4, lambda _: [*map(wins, classes)]), strict=True))] == [1] * len(classes)


@pytest.mark.parametrize("base", [object, tuple])
@pytest.mark.parametrize("result", [None, [(), None], (3, None), ((), None, None)])
def test_a_bad_result_of_flatten_is_a_value_error(base, result):
    new, cls = PyTreeRegistry(), type("Odd", (base,), {})
    new.register_node(cls, lambda _: result, max)
    for method in new.flatten, new.flatten_with_path, new.flatten_one_level, new.flatten_one_level_with_keys:
        with pytest.raises(ValueError, match="function of Odd must return"):
            method(cls())


def new_dataclass():
    @dataclasses.dataclass
    class Scaled:
        value: int
        factor: int = tree.static(default=2)
        result: int = dataclasses.field(init=False)

        def __post_init__(self):
            self.result = self.value * self.factor

    return Scaled


def test_a_dataclass_is_rebuilt_by_its_constructor():
    cls = tree_util.register_dataclass(new_dataclass(), drop_fields="result")
    assert tree.map(lambda x: x + 1, cls(1, 3)).result == 6


@pytest.mark.parametrize(
    ("arguments", "error", "fragment"),
    [
        ((), ValueError, "Unexpected fields: {'result'}"),
        ((["value"],), TypeError, "must both be specified"),
        ((["value"], []), ValueError, "Missing fields: {'factor'}"),
        ((["value", "factor"], ["factor"]), ValueError, "Overlapping fields: {'factor'}"),
        ((["value", "value"], ["factor"]), ValueError, "only once"),
    ],
)
def test_wrong_field_lists_register_nothing(arguments, error, fragment):
    cls = new_dataclass()
    with pytest.raises(error) as caught:
        tree_util.register_dataclass(cls, *arguments)
    assert fragment in str(caught.value)
    assert not tree_util.is_tree_node(cls)


def test_a_plain_class_needs_both_lists():
    class Plain:
        def __init__(self, *, a, b):
            self.a, self.b = a, b

    with pytest.raises(TypeError, match="are required"):
        tree_util.register_dataclass(Plain)
    tree_util.register_dataclass(Plain, ["b"], ["a"])
    assert vars(tree.map(str, Plain(a=1, b=2))) == {"a": 1, "b": "2"}


def test_partial_keeps_an_inner_partial_whole():
    inner = functools.partial(max, 5)
    outer = tree_util.Partial(inner, -7, key=abs)
    assert (tree.leaves(outer), outer.func, hash(outer.func), outer.func.args) == ([-7, abs], inner, hash(inner), (5,))
    assert tree.structure(outer) == tree.structure(tree_util.Partial(inner, 0, key=0))
    assert tree.map(lambda x: x, outer)(1) == pickle.loads(pickle.dumps(outer))(1) == -7


@pytest.mark.parametrize("walk", [freetree.tree_leaves, freetree.tree_leaves_with_path])
def test_keyed_children_are_read_no_further_than_the_limit(walk):
    cls, pairs = type("Endless", (), {}), iter([("key", 0)] * 1000)
    tree_util.register_pytree_with_keys(cls, lambda _: (pairs, None), max)
    with pytest.raises(ValueError, match="max_nodes=10"):
        walk(cls(), registry=freetree.Registry(registry, max_nodes=10))
    assert len(list(pairs)) > 980


def test_one_level_of_a_class_with_only_a_keyed_function_is_a_list():
    cls = type("Keyed", (), {})
    tree_util.register_pytree_with_keys(cls, lambda _: (iter([("a", [1]), ("b", None)]), "aux"), max)
    assert tree_util.flatten_one_level(cls()) == ([[1], None], "aux")
