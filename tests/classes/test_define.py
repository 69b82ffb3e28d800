"""auto_pytree, PyTree and FrozenPyTree: options, members and rebuilding."""

import abc
import copy
import dataclasses
import gc
import pickle
import sys
import weakref
from dataclasses import InitVar, dataclass
from typing import Generic, Protocol, TypeVar

import attrs
import pytest

from freetree import (
    FrozenPyTree,
    PyTree,
    StructureError,
    TreeDef,
    auto_pytree,
    default_registry,
    field,
    tree_leaves,
    tree_map,
    tree_structure,
)
from tests.support import race, run_script, same

T = TypeVar("T")


@auto_pytree
class Layer:
    weight: float
    name: str = "dense"


class Point(FrozenPyTree, slots=True):
    x: int


def test_the_arguments_go_by_position_too():
    class Plain:
        a: int
        b: int

    assert auto_pytree(Plain, ["b"], False, True) is Plain
    assert Plain.__pytree_meta__ == {"data_fields": ("a",), "meta_fields": ("b",), "frozen": True}
    assert not hasattr(Plain, "to_json")


def test_a_map_makes_no_python_call_per_node():
    def calls(count):
        layers, seen = [Layer(-1.0) for _ in range(count)], []
        gc.collect()
        tree_map(abs, layers)
        sys.setprofile(lambda frame, event, arg: seen.append(event))
        try:
            tree_map(abs, layers)
        finally:
            sys.setprofile(None)
        return seen.count("call")

    assert calls(50) == calls(1)


def test_a_class_is_registered_under_its_full_name():
    assert default_registry.snapshot()[Layer].serialized_name == f"{__name__}.Layer"
    treedef = tree_structure([Layer(1.0), Point(1)])
    assert TreeDef.from_json(treedef.to_json()) == treedef


def test_replace_makes_a_changed_copy_or_returns_the_object():
    layer = Layer(1.0)
    assert layer.replace() is layer
    assert (layer.replace(name="out"), layer) == (Layer(1.0, "out"), Layer(1.0))


def test_only_frozen_classes_hash():
    assert Point(1) in {Point(1)}
    with pytest.raises(TypeError, match="unhashable"):
        hash(Layer(1.0))
    with pytest.raises(dataclasses.FrozenInstanceError):
        Point(1).x = 2


def test_frozen_pytree_takes_no_frozen_keyword():
    assert not issubclass(FrozenPyTree, PyTree)
    with pytest.raises(TypeError, match="always frozen"):

        class Thawed(FrozenPyTree, frozen=True): ...


def test_the_repr_has_a_line_for_each_public_field():
    class Broken:
        def __str__(self):
            raise TypeError

    class Shown(PyTree):
        inner: Layer
        long: list
        broken: object
        _private: int = 0
        hidden: int = field(default=0, repr=False)
        late: int = field(init=False)

    shown = Shown(Layer(1.0), [0] * 100, Broken())
    lines = ["inner : Layer(", "  weight : 1.0", "  name : dense", ")", "long : list(...)"]
    lines += "broken : <unrepresentable>", "late : <unset>"
    assert repr(shown) == str(shown) == "Shown(\n" + "".join(f"  {line}\n" for line in lines) + ")"
    shown.inner = shown
    assert "inner : ...\n" in repr(shown)


@pytest.mark.parametrize("frozen", [False, True])
def test_defect_slots_work_and_print(frozen):
    class Base(PyTree, slots=True, frozen=frozen):
        a: int

        def total(self):
            return self.a

    class Child(Base, slots=True):
        b: int = 2

        def total(self):
            return super().total() + self.b

    @auto_pytree(slots=True, frozen=frozen)
    class Decorated(Generic[T]):
        a: T

        @property
        def size(self):
            return super().__sizeof__()

    assert tree_map(abs, Child(-1)).total() == 3
    assert Decorated[int](1).size > 0
    assert (repr(Child(1)), repr(Decorated(1))) == ("Child(\n  a : 1\n  b : 2\n)", "Decorated(\n  a : 1\n)")
    assert not hasattr(Child(1), "__dict__")
    assert not hasattr(Decorated(1), "__dict__")


def test_defect_rebuilding_runs_no_constructor():
    class Scaled(PyTree):
        v: int
        factor: InitVar[int]

        def __post_init__(self, factor):
            self.v *= factor

    assert tree_map(same, Scaled(1, 2)).v == 2


def test_rebuild_init_opts_into_the_constructor():
    class Square(PyTree, rebuild="init"):
        side: int
        area: int = field(init=False)

        def __post_init__(self):
            self.area = self.side**2

    class Tile(Square): ...

    assert tree_map(lambda x: x + 1, Tile(2)).area == 9
    assert Tile.from_dict({"side": 3, "area": 0}).area == 9


def test_defect_init_false_fields_survive_maps_and_json():
    class Counted(PyTree):
        count: int = field(init=False, default=0)
        label: str = field(init=False, default="")

    counted = Counted()
    counted.count, counted.label = 9, "nine"
    assert tree_leaves(counted) == [9]
    assert tree_map(same, counted) == Counted.from_json(counted.to_json()) == counted


def test_defect_user_members_are_kept():
    @auto_pytree
    class Own:
        v: int

        def __repr__(self):
            return "mine"

        def replace(self):
            return "replaced"

        def to_dict(self):
            return {"mine": self.v}

    @auto_pytree
    class Heir(Own): ...

    @auto_pytree(repr=False)
    class Silent: ...

    @auto_pytree
    @dataclass(repr=False)
    class AlsoSilent: ...

    for cls in Own, Heir:
        assert (repr(cls(1)), cls(1).replace(), cls(1).to_json()) == ("mine", "replaced", '{"mine": 1}')
    assert Silent.__repr__ is AlsoSilent.__repr__ is object.__repr__


def test_a_field_may_have_the_name_of_a_member():
    class Sampler(PyTree):
        replace: bool
        register: int
        count: int

    assert Sampler.from_json(Sampler(True, 1, 2).to_json()).replace is True


def test_defect_a_dataclass_is_reused():
    @auto_pytree(frozen=True)
    @dataclass(frozen=True)
    class Twice:
        items: list = dataclasses.field(default_factory=list)

    @auto_pytree
    @dataclass(frozen=True)
    class Already: ...

    @auto_pytree(meta_fields=["b"])
    class Both(PyTree):
        a: int
        b: int = field(default_factory=int)

    assert repr(Twice()) == "Twice(\n  items : []\n)"
    assert Already.__pytree_meta__["frozen"] is True
    assert tree_leaves(Both(1)) == [1]
    with pytest.raises(TypeError, match="already a dataclass, made without frozen=True"):
        auto_pytree(Both, frozen=True)


@pytest.mark.parametrize("base", [PyTree, FrozenPyTree])
def test_a_needless_dataclass_decorator_changes_nothing(base):
    @dataclass(frozen=base is FrozenPyTree)
    class Again(base):
        size: int = field(pytree_node=False, default=1)
        items: tuple = field(default_factory=lambda: (2,))

    class Child(Again): ...

    assert tree_leaves(Again()) == tree_leaves(Child()) == [2]
    assert Again.from_dict({}) == Again()
    assert (Again.__setattr__ is object.__setattr__) == (base is PyTree)
    with pytest.raises(TypeError, match="remove @dataclass, and give its options as class keywords"):
        dataclass(Child, order=True)


def test_defect_options_are_inherited():
    class Parent(PyTree, frozen=True, meta_fields=["step"], json_serializable=False):
        step: int

    class Child(Parent, meta_fields=["size"]):
        size: int
        value: int

    class Saved(Child, json_serializable=True):
        step: int

    @auto_pytree(frozen=True, meta_fields=["step"])
    class Base:
        step: int

    @auto_pytree
    class Derived(Base):
        value: int

    expected = {"data_fields": ("value",), "meta_fields": ("step", "size"), "frozen": True}
    assert Child.__pytree_meta__ == Saved.__pytree_meta__ == expected
    assert Derived.__pytree_meta__ == expected | {"meta_fields": ("step",)}
    assert not hasattr(Child, "from_json")
    assert Saved(1, 2, 3).to_dict() == {"step": 1, "size": 2, "value": 3}


def test_defect_meta_fields_may_be_one_name():
    class One(PyTree, meta_fields="ab"):
        a: int
        ab: int

    assert One.__pytree_meta__["meta_fields"] == ("ab",)
    with pytest.raises(ValueError, match=r"meta_fields names \['b'\], but the fields of .*Typo are \['a'\]"):

        class Typo(PyTree, meta_fields=["b"]):
            a: int


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="no option 'slot'"):
        auto_pytree(slot=True)
    with pytest.raises(TypeError, match="expected a class"):
        auto_pytree(["a"])
    with pytest.raises(TypeError, match="register_dataclass"):
        auto_pytree(attrs.make_class("Other", ["a"]))


def test_kw_only_works_as_an_option_and_as_a_marker():
    class Options(PyTree, kw_only=True):
        a: int = 1
        b: int

    class Marked(PyTree):
        a: int = 1
        _: dataclasses.KW_ONLY
        b: int

    for cls in Options, Marked:
        assert tree_map(abs, cls(b=-2)) == cls.from_dict({"b": 2}) == cls(b=2)
        with pytest.raises(TypeError):
            cls(1, 2)


def test_a_pytree_may_extend_generics_abcs_and_protocols():
    class Runs(Protocol):
        def run(self): ...

    class Tagged:
        def __init_subclass__(cls, tag=None, **keywords):
            super().__init_subclass__(**keywords)
            cls.tag = tag

    class Abstract(PyTree, abc.ABC, Generic[T]):
        v: T

        @abc.abstractmethod
        def run(self): ...

    class Concrete(Abstract[int], Runs, Tagged, tag="mine"):
        def run(self):
            return self.v

    assert (tree_map(abs, Concrete(-1)).run(), Concrete.tag) == (1, "mine")
    assert not isinstance(Layer(1.0), Abstract)
    with pytest.raises(TypeError, match="abstract"):
        Abstract(1)


@pytest.mark.parametrize("value", [Layer(1.0), Point(1)])
def test_objects_and_their_treedefs_pickle_and_copy(value):
    assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == value
    assert pickle.loads(pickle.dumps(tree_structure(value))) == tree_structure(value)


def test_a_class_may_be_defined_again():
    cell = "class Node(PyTree):\n    v: int\n    next: 'Node | None' = None\n    other: object = None"
    notebook = {"__name__": "__main__", "PyTree": PyTree}
    exec(cell, notebook)
    old = notebook["Node"]
    exec(cell, notebook)
    new = notebook["Node"]
    assert tree_map(abs, [old(-1), new(-2)]) == [old(1), new(2)]
    assert new.from_json(old(1, old(2), old(3)).to_json()) == new(1, new(2), new(3))
    assert TreeDef.from_json(tree_structure(new(1)).to_json()).unflatten([2]) == new(2)
    with pytest.raises(StructureError, match="two different classes that share the name Node"):
        tree_map(max, old(1), new(1))


def test_a_class_does_not_keep_the_locals_around_it_alive():
    class Large: ...

    def make(large):
        class Local(PyTree):
            v: "int"

        return Local, weakref.ref(large)

    cls, reference = make(Large())
    gc.collect()
    assert reference() is None
    assert tree_leaves(cls(1)) == [1]


def test_classes_can_be_defined_from_many_threads():
    def work(index):
        for _ in range(10):
            Name = str if index % 2 else int

            class Inner(FrozenPyTree, slots=True):
                name: "Name"

            @auto_pytree
            class Outer:
                inner: "Inner"

            outer = Outer(Inner(Name(index)))
            assert Outer.from_json(outer.to_json()) == tree_map(same, outer) == outer
        return tree_leaves(outer)

    assert race(8, work) == [[] if index % 2 else [index] for index in range(8)]


def test_the_classes_are_imported_on_first_use_and_need_no_numpy():
    script = """
        import sys, freetree
        assert "freetree.classes" not in sys.modules
        class Config(freetree.PyTree):
            shape: tuple
        assert Config.from_json(Config((1, b"x")).to_json()) == Config((1, b"x"))
        print("numpy" in sys.modules)
    """
    assert run_script(script) == "False"
