import dataclasses
import functools
import warnings
from collections import OrderedDict, namedtuple

import pytest

import freetree
import freetree.compat.torch as pytree
from freetree import _native
from freetree.compat.torch import SUPPORTED_NODES
from tests.compat.torch.nodes import Mode
from tests.support import race

pytestmark = pytest.mark.native


@pytest.fixture
def cls():
    return dataclasses.make_dataclass("Made", ["a", ("b", object, 5)])


def register(cls, child="a", register=pytree.register_pytree_node, **options):
    register(cls, lambda x: ([getattr(x, child)], child), lambda values, context: (values, context), **options)


def test_unflatten_gets_a_list_and_then_the_context(cls):
    register(cls)
    assert pytree.tree_map(str, cls(1)) == (["1"], "a")


def test_a_type_is_registered_once(cls):
    for taken in cls, list[cls]:
        register(taken)
    for taken in cls, list[cls], dict, namedtuple:
        with pytest.raises(ValueError, match="already registered"):
            register(taken)


def test_overwriting_warns_and_old_specs_keep_their_rule(cls):
    pytree.register_dataclass(cls)
    spec = pytree.tree_structure(cls(1))
    with pytest.warns(UserWarning, match="already registered") as caught:
        register(cls, "b", pytree._private_register_pytree_node)
    assert caught[0].filename == __file__
    assert pytree.tree_leaves(cls(1)) == [5]
    assert (spec.unflatten([1, 2]), spec.context) == (cls(1, 2), [["a", "b"], []])


def test_the_old_name_warns_and_registers(cls):
    with pytest.warns(FutureWarning, match="_register_pytree_node is deprecated"):
        register(cls, register=pytree._register_pytree_node, serialized_type_name="old.Made")
    assert pytree.SUPPORTED_SERIALIZED_TYPES[cls].serialized_type_name == "old.Made"


def test_a_refused_registration_leaves_nothing_behind(cls):
    with pytest.raises(ValueError, match="Both to_dumpable_context and from_dumpable_context"):
        register(cls, to_dumpable_context=str)
    assert cls not in SUPPORTED_NODES


def test_supported_nodes_is_live_and_read_only(cls):
    classes = cls, type("Other", (cls,), {})
    for made in classes:
        register(made)
        assert SUPPORTED_NODES[made].flatten_fn(cls(1)) == ([1], "a")
        assert made in list(SUPPORTED_NODES)
    with pytest.raises(TypeError, match="call register_pytree_node"):
        SUPPORTED_NODES[set] = SUPPORTED_NODES[list]
    for made in classes:
        pytree._deregister_pytree_node(made)
        assert made not in SUPPORTED_NODES
        assert pytree.tree_is_leaf(made(1))
    with pytest.raises(KeyError, match="was not registered"):
        pytree._deregister_pytree_node(cls)


def test_the_dict_handlers_serve_a_subclass():
    class Output(OrderedDict): ...

    pytree.register_pytree_node(
        Output,
        pytree._dict_flatten,
        lambda values, keys: Output(pytree._dict_unflatten(values, keys)),
        flatten_with_keys_fn=pytree._dict_flatten_with_keys,
    )
    result = pytree.tree_map_with_path(lambda path, _: path, Output(loss=1))
    assert (type(result), result) == (Output, {"loss": (pytree.MappingKey("loss"),)})


def test_a_dataclass_drops_fields_without_being_given_the_others(cls):
    pytree.register_dataclass(cls, drop_field_names=["b"])
    assert pytree.tree_map(str, cls(1, 2)) == cls("1", 5)


def test_field_names_must_fit_the_class(cls):
    with pytest.raises(ValueError, match=r"missing: \['b'\], unexpected: \['c'\]"):
        pytree.register_dataclass(cls, field_names=["a", "c"])
    with pytest.raises(ValueError, match="field_names must be specified"):
        pytree.register_dataclass(type("Plain", (), {}))


def test_a_dataclass_is_rebuilt_as_if_by_keyword(cls):
    class Wrapped(cls):
        @functools.wraps(cls.__init__)
        def __init__(self, **fields):
            super().__init__(**fields)

    class Swapped(cls):
        def __init__(self, b, a):
            super().__init__(a, b)

    class Allocated(cls):
        def __new__(cls, *, a, b):
            return super().__new__(cls)

    for made in Wrapped, Swapped, Allocated:
        pytree.register_dataclass(made)
        assert pytree.tree_map(str, made(a=1, b=2)) == made(a="1", b="2")
        assert pytree.tree_map(str, made(a=None, b=2)) == made(a=None, b="2")


def test_whatever_a_dataclasss_constructor_does_is_done_again(cls):
    @dataclasses.dataclass
    class Doubled(cls):
        def __post_init__(self):
            self.twice = self.a * 2

    @dataclasses.dataclass
    class Logged(cls):
        log: list = dataclasses.field(default_factory=list, init=False)

    class Stamping(type):
        def __call__(cls, **fields):
            made = super().__call__(**fields)
            made.stamp = made.a
            return made

    @dataclasses.dataclass
    class Failure(Exception):
        a: int

    for made in Doubled, Logged, Stamping("Stamped", (cls,), {}), Failure:
        pytree.register_dataclass(made)
        assert vars(pytree.tree_map(abs, made(a=-1))) == vars(made(a=1))


def test_a_field_that_is_mapped_to_none_or_missing_is_noticed(cls):
    pytree.register_dataclass(cls)
    emptied = pytree.tree_map(lambda x: None if x == 1 else x, cls(1))
    assert pytree.tree_flatten(emptied)[1].context == [["b"], ["a"]]
    del emptied.a
    with pytest.raises(AttributeError, match="'a'"):
        pytree.tree_leaves(emptied)


def test_a_pickled_spec_knows_its_fields_by_name(cls):
    pytree.register_dataclass(cls)
    load, state = pytree.tree_structure(cls(0)).__reduce__()
    with pytest.warns(UserWarning, match="overwriting"):
        pytree.register_dataclass(cls, field_names=["b", "a"])
    assert load(*state).unflatten([1, 2]) == cls(a=1, b=2)


def test_the_engine_refuses_a_shortcut_that_does_not_fit(cls):
    pytree.register_dataclass(cls)
    registration = pytree.registry.snapshot()[cls]
    for owner, shortcut in (complex, registration.shortcut), (cls, registration), (cls, 3):
        with pytest.raises(TypeError, match="a shortcut must"):
            _native.Registration(owner, _native.CUSTOM, shortcut=shortcut)
    with pytest.raises(ValueError, match="shorter"):
        _native.assemble(pytree.registry, [(_native.CUSTOM, 0, registration, registration.shortcut_aux)]).unflatten([])


def test_a_dataclass_may_have_no_fields():
    Empty = dataclasses.make_dataclass("Empty", [])
    pytree.register_dataclass(Empty)
    assert pytree.tree_unflatten(*pytree.tree_flatten(Empty())) == Empty()


def test_a_constant_lives_in_the_spec(cls):
    leaves, spec = pytree.tree_flatten(Mode("a"))
    assert (leaves, pytree._retrieve_constant(spec), pytree.is_constant_class(Mode)) == ([], Mode("a"), True)
    assert spec != pytree.tree_structure(Mode("b"))
    for bad, method in (type("Plain", (), {}), "__eq__"), (cls, "__hash__"):
        with pytest.raises(TypeError, match=method):
            pytree.register_constant(bad)


def test_a_class_registered_the_native_way_works_in_the_dialect(cls):
    freetree.register_dataclass(cls, ["a"], ["b"], registry=pytree.registry)
    spec, node = pytree.tree_structure(cls([1])), SUPPORTED_NODES[cls]
    assert pytree.TreeSpec(cls, spec.context, spec.children()) == spec
    assert node.flatten_with_keys_fn(cls([1])) == ([(pytree.GetAttrKey("a"), [1])], (5,))
    assert node.unflatten_fn(*node.flatten_fn(cls([1], 2))) == cls([1], 2)


def test_the_dialect_leaves_the_default_registry_alone(cls):
    register(cls)
    assert not freetree.default_registry.is_node(cls)


def test_of_racing_registrations_one_wins_whole():
    classes = [type("Raced", (), {}) for _ in range(100)]

    def compete(index):
        won = []
        for cls in classes:
            try:
                pytree.register_pytree_node(cls, lambda _: ([index], None), max, serialized_type_name=f"raced.{index}")
                won.append((cls, index))
            except ValueError:
                assert cls in SUPPORTED_NODES
        return won

    winners = [pair for won in race(8, compete) for pair in won]
    assert len(winners) == len(classes)
    for cls, index in winners:
        assert pytree.tree_leaves(cls()) == [index]
        assert pytree.SUPPORTED_SERIALIZED_TYPES[cls].serialized_type_name == f"raced.{index}"


def test_no_lock_is_held_while_user_code_runs(cls):
    made = []

    def register_on_another_thread(*_):
        made.append(type("Inner", (cls,), {}))
        race(1, lambda _: register(made[-1]))
        return [], None

    pytree.register_pytree_node(cls, register_on_another_thread, max)
    pytree.tree_leaves(cls(1))
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = register_on_another_thread
        pytree.register_dataclass(cls)
    assert [pytree.tree_leaves(inner(1)) for inner in made] == [[1], [1]]


def test_keyed_children_are_read_no_further_than_the_limit(cls):
    pairs = iter([(pytree.GetAttrKey("a"), 0)] * 1000)
    register(cls, flatten_with_keys_fn=lambda _: (pairs, None))
    with pytest.raises(ValueError, match="max_nodes=10"):
        freetree.tree_leaves_with_path(cls(1), registry=freetree.Registry(pytree.registry, max_nodes=10))
    assert len(list(pairs)) > 980
