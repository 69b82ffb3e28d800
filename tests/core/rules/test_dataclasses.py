"""register_dataclass and resolve_dataclasses."""

import dataclasses
import gc
import pickle
import weakref
from collections import namedtuple
from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import attrs
import pytest

from freetree import (
    GetAttrKey,
    Registry,
    StructureError,
    _native,
    register_dataclass,
    resolve_dataclasses,
    tree_flatten_with_path,
    tree_leaves,
    tree_map,
    tree_structure,
)
from tests.support import same

pytestmark = pytest.mark.native

T = TypeVar("T")
both = pytest.mark.parametrize("slots", [False, True])


def increment(x):
    return x + 1


@both
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(("define", "make_field"), [(dataclass, field), (attrs.define, attrs.field)])
def test_fields_are_children_unless_marked_static(define, make_field, frozen, slots):
    @register_dataclass
    @define(frozen=frozen, slots=slots)
    class Layer:
        z: int
        name: str = make_field(metadata={"static": True})
        a: list
        mode: int = make_field(metadata={"pytree_node": False})
        count: ClassVar[int] = 0

    layer = Layer(1, "n", [2], 7)
    assert tree_leaves(layer) == [1, 2]
    assert tree_flatten_with_path(layer)[0][0] == ((GetAttrKey("z"),), 1)
    assert tree_map(increment, layer) == Layer(2, "n", [3], 7)
    with pytest.raises(StructureError, match="static field 'name' set to 'n', the second has 'm'"):
        tree_map(max, layer, Layer(1, "m", [2], 7))


def test_a_class_with_its_own_init_is_rebuilt_equal():
    @register_dataclass
    @dataclass
    class Parsed:
        v: int

        def __init__(self, text):
            self.v = int(text)

    assert tree_map(same, Parsed("3")) == Parsed("3")


@both
def test_post_init_does_not_run_again(slots):
    @register_dataclass
    @dataclass(slots=slots)
    class Doubled:
        v: int
        factor: InitVar[int]

        def __post_init__(self, factor):
            self.v *= factor

    assert tree_map(same, Doubled(1, 2)).v == 2


@both
def test_a_field_outside_the_constructor_survives(slots):
    @register_dataclass
    @dataclass(slots=slots)
    class Counted:
        count: int = field(init=False, default=0)

    counted = Counted()
    assert tree_leaves(counted) == [0]
    counted.count = 9
    assert tree_map(same, counted).count == 9


def test_new_and_setattr_do_not_run_again():
    calls = []

    @register_dataclass
    @dataclass
    class Watched:
        v: int

        def __new__(cls, v):
            calls.append("new")
            return super().__new__(cls)

        def __setattr__(self, name, value):
            calls.append("set")
            super().__setattr__(name, value)

    assert tree_map(increment, Watched(1)).v == 2
    assert calls == ["new", "set"]


def test_rebuild_init_calls_the_constructor():
    @dataclass
    class Square:
        side: int = field(kw_only=True)
        area: int = field(init=False)

        def __post_init__(self):
            self.area, self.note = self.side**2, "made"

    register_dataclass(Square, rebuild="init")
    assert tree_leaves(Square(side=2)) == [2]
    assert vars(tree_map(increment, Square(side=2))) == {"side": 3, "area": 9, "note": "made"}


def test_rebuild_init_refuses_a_constructor_that_needs_more():
    @dataclass
    class Seeded:
        v: int
        seed: InitVar[int]

    with pytest.raises(TypeError, match="missing a required argument: 'seed'"):
        register_dataclass(Seeded, rebuild="init")


@pytest.mark.parametrize("hook", ["__post_init__", "__init__", "__new__", "__setattr__"])
@pytest.mark.parametrize("in_slot", [False, True])
def test_state_that_a_hook_may_have_made_is_refused(hook, in_slot):
    hooks = {
        "__post_init__": lambda self: None,
        "__init__": lambda self, v: setattr(self, "v", v),
        "__new__": lambda cls, v: object.__new__(cls),
        "__setattr__": lambda self, name, value: object.__setattr__(self, name, value),
    }
    namespace = {hook: hooks[hook], "__slots__": ("v", "extra") if in_slot else ("__dict__",)}
    cls = register_dataclass(dataclasses.make_dataclass("Hooked", ["v"], namespace=namespace))
    clean, loaded = cls(1), cls(1)
    loaded.extra = 2
    assert tree_leaves(clean) == [1]
    for trees in [loaded], [clean, loaded]:
        with pytest.raises(ValueError, match=f"attribute 'extra' is not a field.* run {hook}.*rebuild=\"init\""):
            tree_map(lambda *xs: 0, *trees)


def test_attrs_post_init_counts_as_a_hook():
    @register_dataclass
    @attrs.define(slots=False)
    class Hooked:
        v: int

        def __attrs_post_init__(self):
            self.extra = 1

    with pytest.raises(ValueError, match="'extra' is not a field"):
        tree_leaves(Hooked(1))


@pytest.mark.parametrize(
    "define", [dataclass, dataclass(frozen=True), attrs.define(slots=False), attrs.frozen(slots=False)]
)
def test_a_further_attribute_is_refused_unless_it_is_a_cache(define):
    @register_dataclass
    @define
    class Plain:
        v: int

    plain = Plain(1)
    vars(plain)["_shape_cache"] = ()
    assert vars(tree_map(same, plain)) == {"v": 1}
    vars(plain)["run_dir"] = "x"
    with pytest.raises(ValueError, match=r"(?s)'run_dir' is not a field, and would be lost\. .* at \['runs'\]\[0\]"):
        tree_map(same, {"runs": [plain]})


def test_a_further_attribute_of_a_namedtuple_or_in_a_slot_is_refused():
    class Tagged(NamedTuple("Base", [("v", int)])): ...

    slotted = register_dataclass(dataclasses.make_dataclass("Slotted", ["v"], namespace={"__slots__": ("v", "tag")}))
    for node in Tagged(1), slotted(1):
        assert tree_map(same, node) == node
        node.tag = "x"
        with pytest.raises(ValueError, match="'tag' is not a field"):
            tree_map(same, node)


@pytest.mark.parametrize("define", [dataclass, attrs.define(slots=False), attrs.define, attrs.frozen])
def test_cached_properties_and_orig_class_are_dropped(define):
    @register_dataclass
    @define
    class Box(Generic[T]):
        v: T

        def __post_init__(self): ...

        @cached_property
        def twice(self):
            return 2 * self.v

    box = Box[int](1)
    assert box.twice == 2
    mapped = tree_map(increment, box)
    assert mapped.twice == 4
    assert not hasattr(mapped, "__orig_class__")


@pytest.mark.parametrize("rebuild", ["fields", "init"])
def test_attrs_private_names_and_aliases(rebuild):
    @attrs.define
    class Private:
        _secret: int
        shown: int = attrs.field(alias="given")

    register_dataclass(Private, rebuild=rebuild)
    assert tree_map(increment, Private(secret=1, given=2)) == Private(2, 3)
    assert tree_structure(Private(1, 2)).paths()[0] == (GetAttrKey("_secret"),)


def test_attrs_takes_a_private_name_without_its_underscore():
    private = register_dataclass(attrs.make_class("Private", ["_secret"]), rebuild="init")
    assert tree_map(increment, private(secret=1)) == private(2)


def test_attrs_converters_and_validators_do_not_run_again():
    @register_dataclass
    @attrs.define
    class Checked:
        v: int = attrs.field(converter=increment, validator=attrs.validators.instance_of(int))

    assert tree_map(str, Checked(1)).v == "2"


@both
def test_attrs_cached_hash_starts_afresh(slots):
    @attrs.frozen(cache_hash=True, slots=slots)
    class Key:
        v: int
        name: str = attrs.field(default="k", metadata={"static": True})

        def __attrs_post_init__(self): ...

    register_dataclass(register_dataclass(Key))
    key = Key(1)
    hash(key)
    assert tree_map(increment, key) in {Key(2)}
    assert tree_flatten_with_path(key)[0] == [((GetAttrKey("v"),), 1)]
    assert tree_structure(key) != tree_structure(Key(1, "other"))


class Stored:
    """A descriptor that keeps its value under another name."""

    def __set_name__(self, owner, name):
        self.name = f"kept_{name}"

    def __get__(self, instance, owner):
        return 0 if instance is None else getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, value)


def test_a_descriptor_field_is_read_and_set_through_its_descriptor():
    @register_dataclass
    @dataclass
    class Described:
        v: int = Stored()

        def __post_init__(self): ...

    described = Described(1)
    assert vars(tree_map(increment, described)) == {"kept_v": 2}
    described.extra = 1
    with pytest.raises(ValueError, match="'extra' is not a field"):
        tree_leaves(described)


def test_a_plain_class_takes_both_lists():
    class Span:
        def __init__(self, start, unit):
            self.start, self.unit = start, unit

    with pytest.raises(TypeError, match="Span is not a dataclass or attrs class"):
        register_dataclass(Span)
    register_dataclass(Span, iter(["start"]), ["unit"])
    assert vars(tree_map(increment, Span(1, "ms"))) == {"start": 2, "unit": "ms"}


def test_a_read_only_property_needs_the_constructor():
    class Sealed:
        def __init__(self, v):
            self._v = v

        v = property(lambda self: self._v)

    with pytest.raises(TypeError, match="'v' is a read-only property"):
        register_dataclass(Sealed, ["v"], [])
    register_dataclass(Sealed, ["v"], [], rebuild="init")
    assert tree_map(increment, Sealed(1)).v == 2


def test_a_namedtuple_runs_its_own_new_only_with_rebuild_init():
    class Doubled(namedtuple("Doubled", "v")):
        __slots__ = ()

        def __new__(cls, v):
            return super().__new__(cls, 2 * v)

    assert tree_map(same, Doubled(1)) == (2,)
    register_dataclass(Doubled, rebuild="init")
    assert tree_map(same, Doubled(1)) == (4,)


def test_a_namedtuple_with_state_of_its_own_is_refused():
    class Tagged(NamedTuple("Base", [("v", int)])):
        def __init__(self, v):
            self.tag = "made"

    with pytest.raises(ValueError, match="'tag' is not a field"):
        tree_leaves(Tagged(1))


@dataclass
class Pair:
    a: int
    b: int


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data_fields": ["a"]}, TypeError, "must both be given"),
        ({"data_fields": "ab", "meta_fields": []}, TypeError, "must be a list of field names"),
        ({"data_fields": ["a"], "meta_fields": []}, ValueError, r"missing: \['b'\]"),
        ({"data_fields": ["a", "b"], "meta_fields": ["a"]}, ValueError, r"listed twice: \['a'\]"),
        ({"data_fields": ["a", "b"], "meta_fields": ["c"]}, ValueError, r"unknown: \['c'\]"),
        ({"rebuild": "copy"}, ValueError, "rebuild must be"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        register_dataclass(Pair, **arguments, registry=Registry())


def test_the_lists_give_the_leaf_order_and_only_an_equal_registration_repeats():
    registry = Registry()
    for _ in range(2):
        register_dataclass(Pair, ["b", "a"], [], registry=registry)
    assert tree_leaves(Pair(1, 2), registry=registry) == [2, 1]
    assert list(vars(tree_map(same, Pair(1, 2), registry=registry))) == ["a", "b"]
    with pytest.raises(ValueError, match="already registered differently"):
        register_dataclass(Pair, registry=registry)


def test_a_class_that_extends_a_builtin_needs_the_constructor():
    @dataclass
    class Failure(Exception):
        code: int

    with pytest.raises(TypeError, match="extends a built-in type"):
        register_dataclass(Failure)
    register_dataclass(Failure, rebuild="init")
    assert tree_map(increment, Failure(1)) == Failure(2)


def test_one_line_makes_every_dataclass_a_native_node():
    @attrs.define
    class Outer:
        pair: Pair
        name: str = attrs.field(metadata={"static": True})

    registry, tree = Registry(name="every dataclass"), [Outer(Pair(1, 2), "n"), Pair]
    assert tree_leaves(tree, registry=registry) == tree
    registry.add_resolver(resolve_dataclasses)
    assert tree_leaves(tree, registry=registry) == [1, 2, Pair]
    assert tree_map(increment, tree[0], registry=registry) == Outer(Pair(2, 3), "n")
    treedef = tree_structure(Pair(1, 2), registry=registry)
    assert treedef._records()[0][0] == _native.DATACLASS
    assert pickle.loads(pickle.dumps(treedef)) == treedef


def test_the_resolver_keeps_no_class_alive():
    registry = Registry()
    registry.add_resolver(resolve_dataclasses)
    cls = dataclasses.make_dataclass("Passing", ["v"])
    assert tree_leaves(cls(1), registry=registry) == [1]
    reference = weakref.ref(cls)
    del cls
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("slots", [False, True])
def test_a_field_that_was_never_set_is_named(slots):
    @register_dataclass
    @dataclass(slots=slots)
    class Lazy:
        cache: int = field(init=False)

    with pytest.raises(AttributeError, match="cannot flatten Lazy: its field 'cache' has no value; set it, or give"):
        tree_leaves([Lazy()])
