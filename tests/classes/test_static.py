"""Which fields are static."""

import collections.abc
import dataclasses
import enum
import sys
import types
import typing

import numpy
import pytest

from freetree import PyTree, auto_pytree, field, tree_leaves
from tests.support import run_script

pytestmark = pytest.mark.native


class Activation:
    def __call__(self): ...


class Block(PyTree):
    weight: float

    def __call__(self): ...


FROM_TYPING = "Annotated", "Any", "Callable", "Final", "Literal", "LiteralString", "Optional", "Union"
NAMES = {
    **{name: getattr(typing, name) for name in FROM_TYPING},
    "__name__": "__main__",
    "abc": collections.abc,
    "types": types,
    "np": numpy,
    "PyTree": PyTree,
    "Activation": Activation,
    "Block": Block,
    "Word": enum.StrEnum("Word", "a"),
    "Color": enum.Enum("Color", "a"),
    "Name": typing.NewType("Name", str),
    "T": typing.TypeVar("T"),
}


def roles(hint, undefined=False):
    """Whether a field is static, with its hint written in each way that this Python has."""
    start = "class C(PyTree):\n    x: "
    sources = [start + repr(hint), f"from __future__ import annotations\n{start}{hint}"]
    if not undefined or sys.version_info >= (3, 14):
        sources.append(start + hint)
    found = set()
    for source in sources:
        exec(source, names := dict(NAMES))
        found.add("static" if names["C"].__pytree_meta__["meta_fields"] else "data")
    return found


STATIC = """str bytes type Word Name types.FunctionType types.MethodType Callable abc.Callable Activation LiteralString
    Annotated[str,1] Final[str] str|bytes Optional['str']"""
DATA = "Any object None int bool Color T np.ndarray list[str] tuple[str,...] Annotated[int,str] int|None"


@pytest.mark.parametrize("hint", STATIC.split())
def test_text_classes_and_functions_are_static(hint):
    assert roles(hint) == {"static"}


@pytest.mark.parametrize("hint", DATA.split())
def test_other_hints_are_data(hint):
    assert roles(hint) == {"data"}


def test_defect_both_spellings_of_optional_agree():
    assert roles("str | None") == roles("Optional[str]") == roles("Union[None, str]") == {"static"}


def test_defect_one_static_member_does_not_taint_a_union():
    assert roles("np.ndarray | str") == roles("Union[str, int, None]") == {"data"}


@pytest.mark.parametrize("hint", ["Callable[[int], int]", "abc.Callable[..., int]", "type[int]", "Literal['a', 'b']"])
def test_defect_subscripted_hints_go_by_their_origin(hint):
    assert roles(hint) == {"static"}


def test_defect_a_callable_pytree_is_data():
    class Chain(PyTree):
        block: Block
        next: "Chain | None" = None

        def __call__(self): ...

    assert roles("Block") == roles("Block | None") == {"data"}
    assert tree_leaves(Chain(Block(1.0), Chain(Block(2.0)))) == [1.0, 2.0]


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ("Later", "data"),
        ("C | None", "data"),
        ("Later | str", "data"),
        ("later.Array[int]", "data"),
        ("list[Later]", "data"),
        ("Callable[[Later], later.Array]", "static"),
        ("type[Later] | None", "static"),
        ("Annotated[str, Later(1)]", "static"),
        ("later.Callable[..., int]", "static"),
    ],
)
def test_defect_forward_references_are_read_as_far_as_they_go(hint, expected):
    assert roles(hint, undefined=True) == {expected}


def test_a_hint_that_makes_no_sense_is_data():
    class Odd(PyTree):
        prose: "a list of names"  # noqa: F722
        number: 3

    assert tree_leaves(Odd(1, 2)) == [1, 2]


def test_string_hints_see_the_names_around_the_class():
    Local = str

    class Scoped(PyTree):
        Inner = bytes
        a: "Local"
        b: "Inner"
        str: "str" = "a default that has the name of its type"

    assert Scoped.__pytree_meta__["meta_fields"] == ("a", "b", "str")


def test_a_child_agrees_with_its_parent_about_a_name_defined_in_between():
    source = "class Parent(PyTree):\n    x: 'Later'\nLater = str\nclass Child(Parent): ..."
    exec(source, names := dict(NAMES))
    assert names["Child"].__pytree_meta__ == names["Parent"].__pytree_meta__


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement is new in 3.12")
def test_type_statements_are_followed():
    source = "type Maybe[V] = V | None\ntype Loop = Loop\nclass C[T](PyTree):\n a: Maybe[str]\n b: Loop\n c: 'T'"
    exec(source, names := dict(NAMES, T=str))
    assert names["C"].__pytree_meta__["meta_fields"] == ("a",)


def test_defect_field_leaves_the_choice_to_the_hint():
    metadata = {"unit": "ms"}

    class Marked(PyTree, meta_fields=["listed", "forced"]):
        text: str = field(default="a", metadata=metadata)
        listed: int = field(default=1)
        number: int = field(default=2)
        forced: str = field(True, default="b")

    assert tree_leaves(Marked()) == [2, "b"]
    assert dataclasses.fields(Marked)[0].metadata == {"unit": "ms", "pytree_node": None}
    assert metadata == {"unit": "ms"}


def test_defect_other_markers_are_honoured():
    @auto_pytree
    class Marked:
        a: int = dataclasses.field(metadata={"static": True})
        b: int = field(pytree_node=0)
        c: int = field(metadata={"pytree_node": False})
        d: str = field(pytree_node=1)
        e: str = dataclasses.field(metadata={"static": False})

    assert Marked.__pytree_meta__["meta_fields"] == ("a", "b", "c")


def test_defect_static_fields_keep_their_order_in_every_process(monkeypatch):
    script = """
        from freetree import PyTree, tree_structure
        class C(PyTree, meta_fields={"a", "q", "z"}):
            z: int; m: str; a: int; k: str; q: int
        print(tree_structure(C(1, "2", 3, "4", 5)).node_data()[1])
    """
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert run_script(script) == "(1, '2', 3, '4', 5)"


@pytest.mark.parametrize("hint", [typing.Callable[[float], float] | None, Activation])
def test_weights_in_a_field_that_is_static_by_its_hint_are_refused(hint):
    class Model(PyTree):
        layer: hint
        name: str = "model"

    assert tree_leaves([Model(abs), Model(Activation()), Model(None), Model(Block(None)), Model(Block(abs))]) == []
    for _ in range(2):
        with pytest.raises(TypeError, match=r"Model: its field 'layer' is static.* of the Block .*pytree_node=True"):
            tree_leaves(Model(Block(1.0)))


def test_a_callable_field_that_is_marked_is_taken_at_its_word():
    class Model(PyTree, meta_fields=["listed"]):
        data: typing.Callable = field(pytree_node=True)
        marked: typing.Callable = field(pytree_node=False)
        listed: typing.Callable
        guessed: typing.Callable = abs

    assert tree_leaves(Model(Block(1.0), Block(2.0), Block(3.0))) == [1.0]


def test_a_callable_field_may_hold_its_own_object():
    class Loop(PyTree):
        step: typing.Callable

        def __call__(self): ...

    loop = Loop(abs)
    loop.step = loop
    assert tree_leaves(loop) == []
