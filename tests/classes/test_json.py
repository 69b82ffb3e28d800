"""to_dict, from_dict, to_json and from_json."""

import dataclasses
import enum
import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import InitVar
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar

import attrs
import numpy as np
import pytest

from freetree import PyTree, field, tree_map
from tests.classes.samples import Access, Color, Gated, Holder, Layer, Model, Size, exactly, holder, model
from tests.support import run_script

T = TypeVar("T")
STORED = Path(__file__).with_name("stored-1.json")  # never change this file: users have ones like it


def comes_back(instance):
    text = instance.to_json(allow_nan=False)
    assert json.loads(text) == instance.to_dict()
    assert exactly(type(instance).from_json(text)) == exactly(instance)
    return json.loads(text)


def refusal(error, function, *args):
    with pytest.raises(error) as caught:
        function(*args)
    return str(caught.value)


def test_the_stored_sample_still_opens():
    assert exactly(Model.from_json(STORED.read_bytes())) == exactly(model())


def test_the_stored_sample_is_what_is_written():
    assert comes_back(model()) == json.loads(STORED.read_bytes())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_saved_by_an_editor_gives_the_same_object(encoding):
    text = model().to_json(indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    assert exactly(Model.from_json(text.encode(encoding))) == exactly(model())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\ufeff{"weight": 1}', "BOM"),
        ('{"weight": 1, "name": "é"}'.encode("cp1252"), "save the file as UTF-8"),
        ('{"weight": 1\n"name": ""}', "line 2 column 1"),
        ('{"weight": 1, "weight": 2}', "the key 'weight' comes twice"),
        ('{"weight": ' + "9" * 5000 + "}", "digits"),
        ("[]", "expected an object"),
        ("", "the text is empty"),
        ('{"weight": ', "the text ends too soon"),
        ('// a note\n{"weight": 1}', "not JSON at '// a note"),
    ],
    ids=range(9),
)
def test_damaged_text_gets_a_message_that_names_the_cause(text, cause):
    assert re.match(f"cannot load Layer: .*{cause}", refusal(ValueError, Layer.from_json, text))


def test_defect_nothing_global_is_patched():
    script = """
        import json
        before = dict(vars(json.JSONEncoder))
        from freetree import PyTree
        class Config(PyTree):
            v: int
        Config(1).to_json()
        try:
            json.dumps(Config(1))
        except TypeError:
            print(before == dict(vars(json.JSONEncoder)))
    """
    assert run_script(script) == "True"


def test_defect_nothing_falls_back_to_str():
    comes_back(Holder([np.arange(2), Color.RED, (np.arange(2),)]))
    assert refusal(TypeError, Holder({"a": [0, object()]}).to_json) == (
        "cannot save Holder: at .value['a'][1], the object cannot be encoded: store a name or a number instead, or "
        "give its class to_dict and from_dict"
    )


class Settings(TypedDict):
    rate: float


@pytest.mark.parametrize(
    ("hint", "value", "written"),
    [
        (Layer, Layer(1.0), {"weight": 1.0, "name": "dense"}),
        (tuple, (1, "a"), [1, "a"]),
        (tuple[int, ...] | None, (1,), [1]),
        (tuple[int, ...] | None, None, None),
        (list[tuple[int, tuple[str, ...]]], [(1, ("a",))], [[1, ["a"]]]),
        (dict[int, Color], {1: Color.RED}, {"1": "red"}),
        (dict[Access, int], {Access.READ: 1}, {"1": 1}),
        (dict[str, int], {"1": 1}, {"1": 1}),
        (Mapping[str, Sequence[set[int]]], {"a": [{1}]}, {"a": [[1]]}),
        (Size, Size(1, Color.RED), [1, "red"]),
        (Literal["a", Color.RED], Color.RED, "red"),
        (Settings, {"rate": 0.5}, {"rate": 0.5}),
        (float, 1, 1),
    ],
)
def test_defect_values_are_decoded_by_their_hints(hint, value, written):
    assert comes_back(holder(hint)(value)) == {"value": written}


@pytest.mark.parametrize(
    ("hint", "values"),
    [
        (Color | str, [Color.RED, "red"]),
        (Access | int | bool, [Access.READ, 1, True]),
        (dict[int | str, int], [{1: 1, "1": 2}, {"1": 1}]),
        (Holder | Layer | dict, [Holder(1), Layer(1.0), Gated(1.0), {"value": 1}]),
        (tuple[int] | tuple[str, str] | list[int] | Size, [(1,), ("a", "b"), [1], (1, 2, 3), Size(1, Color.RED)]),
    ],
)
def test_each_member_of_a_union_comes_back_as_itself(hint, values):
    for value in values:
        comes_back(holder(hint)(value))


def test_an_untagged_value_goes_to_the_first_member_that_accepts_it():
    assert holder(Holder | Layer).from_dict({"value": {"weight": 1}}).value == Layer(1)
    assert holder(list[int] | list[Color]).from_dict({"value": ["red"]}).value == [Color.RED]


def test_a_mapped_object_comes_back_though_its_hints_no_longer_fit():
    comes_back(tree_map(np.atleast_1d, Gated(1.0)))
    comes_back(tree_map(str, Gated(1.0)))


def test_generic_and_recursive_hints_are_followed():
    class Box(PyTree, Generic[T]):
        item: T
        next: Self | None = None

    class Colors(Box[list[Color]]):
        shapes: "Box[tuple[int, ...]] | None" = None

    written = comes_back(Colors([Color.RED], shapes=Box((1,))))
    assert written == {"item": ["red"], "next": None, "shapes": {"item": [1], "next": None}}
    comes_back(Box(1, Box((2,))))


def test_a_class_defined_after_its_use_in_a_hint_comes_back():
    class First(PyTree):
        second: "Second"

    class Second(PyTree):
        shape: tuple

    comes_back(First(Second((1,))))


def test_plain_dataclasses_and_attrs_classes_nest():
    @attrs.frozen(cache_hash=True)
    class Key:
        _parts: tuple[int, ...]
        made: tuple = attrs.Factory(tuple)

    @dataclasses.dataclass
    class Plain:
        key: Key

    cls = holder(Plain)
    comes_back(cls(Plain(Key((1,)))))
    for data in {"_parts": [1]}, {"_parts": [1], "made": []}:
        assert cls.from_dict({"value": {"key": data}}).value.key in {Key((1,))}
    assert "._parts, the field is missing" in refusal(ValueError, cls.from_dict, {"value": {"key": {}}})


def test_own_to_dict_and_from_dict_are_used_when_nested():
    class Foreign:
        def __init__(self, text):
            self.text = text

        def to_dict(self):
            return {"text": self.text}

        @classmethod
        def from_dict(cls, data):
            return cls(data["text"])

    class Versioned(PyTree):
        foreign: Foreign

        def to_dict(self):
            return {"body": super().to_dict()}

        @classmethod
        def from_dict(cls, data):
            return super().from_dict(data["body"])

    cls = holder(Versioned)
    text = cls(Versioned(Foreign("a"))).to_json()
    assert text == '{"value": {"body": {"foreign": {"text": "a"}}}}'
    assert cls.from_json(text).value.foreign.text == "a"
    assert "at .value, making the" in refusal(ValueError, cls.from_dict, {"value": {}})
    assert "at .foreign, the" in refusal(TypeError, Versioned(Foreign(b"a")).to_dict)


def test_stored_fields_come_back_as_stored_and_the_constructor_supplies_the_rest():
    class Hooked(PyTree):
        v: list[int]
        size: int | None = None
        total: int = field(init=False)

        def __post_init__(self):
            self.size, self.total = self.size or len(self.v), sum(self.v)
            self.v.append(0)

    comes_back(Hooked([1, 2]))
    assert vars(Hooked.from_dict({"v": [1, 2], "unknown": 0})) == {"v": [1, 2], "size": 2, "total": 3}


def test_a_class_with_a_required_init_var_loads():
    class Seeded(PyTree):
        seed: InitVar[int]
        tags: list = field(default_factory=list)
        key: int = field(init=False)

        def __post_init__(self, seed):
            self.key = seed

    comes_back(Seeded(3))
    assert vars(Seeded.from_dict({"key": 3})) == {"key": 3, "tags": []}
    assert "its field 'key' is missing" in refusal(ValueError, Seeded.from_dict, {})


def test_from_dict_takes_values_that_are_already_objects():
    value = Layer(1.0), {1: np.arange(2)}, (1,)
    cls = holder(tuple[Layer, dict[int, np.ndarray], Any])
    assert exactly(cls.from_dict({"value": value})) == exactly(cls(value))


@pytest.mark.parametrize(
    ("hint", "data", "message"),
    [
        (list[Layer], [{}], "[0].weight, the field is missing; expected float"),
        (dict[str, int], {"a": "1"}, "['a'], expected int, got '1'"),
        (dict[int, int], {"one": 1}, "['one'], expected int, got 'one'"),
        (int, True, ", expected int, got True"),
        (int, 1.5, ", expected int, got 1.5"),
        (int, {"$bytes": ""}, ", expected int, got b''"),
        (str | None, [], ", expected str or None, got []"),
        (Layer, None, ", expected Layer, got None"),
        (np.ndarray, [1], ", expected ndarray, got [1]"),
        (Literal["a", 1], True, ", expected 'a' or 1, got True"),
        (tuple[int, int], [1], ", expected 2 items, got 1"),
        (Color, "blue", ", expected Color, one of ['red', (1, 2)], got 'blue'"),
        (Access, True, ", expected Access, one of [1, 2], got True"),
        (Any, {"$bytes": 1}, ", the $bytes is damaged: got 1"),
        (Any, {"$dict": [[1, 1], [1.0, 2]]}, ", two of the keys are equal; remove one"),
        (Any, {"$set": [], "a": 1}, ", a tag must be the only key of its object, got the keys ['$set', 'a']"),
    ],
)
def test_a_missing_or_ill_typed_field_is_named_by_its_path(hint, data, message):
    assert refusal(ValueError, holder(hint).from_dict, {"value": data}) == f"cannot load Typed: at .value{message}"


@pytest.mark.parametrize("name", ["this.Zen", "argparse.Namespace", "builtins.dict", "os.getcwd", "", 1])
def test_a_file_cannot_name_just_any_class(name):
    assert "there is no class" in refusal(ValueError, Holder.from_dict, {"value": {"$class": name}})
    assert "this" not in sys.modules


def test_an_enum_that_chokes_on_a_value_gives_the_usual_error():
    class Lenient(enum.Enum):
        A = "a"

        @classmethod
        def _missing_(cls, value):
            return cls._value2member_map_.get(value.lower())

    assert holder(Lenient).from_dict({"value": "A"}).value is Lenient.A
    assert "one of ['a'], got 1" in refusal(ValueError, holder(Lenient).from_dict, {"value": 1})


def test_a_named_class_must_fit_the_hint():
    assert "that is a Layer" in refusal(ValueError, holder(Layer).from_dict, Holder(Holder(1)).to_dict())


class Text(str): ...


@dataclasses.dataclass
class Unregistered: ...


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (abs, "cannot be encoded"),
        (Text("a"), "cannot be encoded"),
        (10**5000, "more digits"),
        (np.array([None]), "the dtype '|O'"),
        (np.ma.array([1]), "numpy.asarray"),
        (enum.Enum("Unreachable", "a").a, "could not find"),
        (Unregistered(), "could not find"),
    ],
    ids=range(7),
)
def test_what_could_not_come_back_is_not_saved(value, cause):
    message = refusal(TypeError, Holder([value]).to_dict)
    assert message.startswith("cannot save Holder: at .value[0], ")
    assert cause in message


def test_state_that_is_not_a_field_is_not_lost_silently():
    class Hooked(PyTree):
        def __post_init__(self):
            self.extra = 1

    @dataclasses.dataclass
    class Items(list): ...

    assert "its attribute 'extra' is not a field" in refusal(TypeError, Hooked().to_json)
    assert "extends a built-in type" in refusal(TypeError, holder(Items)(Items()).to_json)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(6, dtype=">u4")[::2],
        np.array(True),
        np.zeros((0, 3), "c8"),
        np.array(["2020-01-01", "NaT"], "M8[10s]"),
        np.array([b"a", b"bc"]),
        np.zeros(2, np.dtype([("a", "u1"), ("b", [("c", "f8", (2, 2))])], align=True)),
    ],
    ids=range(7),
)
def test_arrays_keep_their_dtype_and_shape_and_can_be_written_to(array):
    loaded = Holder.from_json(Holder(array).to_json()).value
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable


@pytest.mark.parametrize(
    "damage",
    [
        *({"dtype": dtype} for dtype in ["O", "|O8", [["a", "|O"]], "(9999999999,)f8", "<U0", "<M8[0s]", "<i3", {}]),
        {"dtype": [["a", "<f8", [2**40, 2**40]]]},
        {"dtype": [["a", "<f8", [0]]], "shape": [2**50], "data": ""},
        {"dtype": "<U2", "data": "//////////8="},
        *({"shape": shape} for shape in [[2**40], [-1], [1.0], [True], [1] * 1000, [10**4000], 1]),
        {"shape": [0, 2**61, 2**61], "data": ""},
        {"data": "not base64"},
        {"data": None},
    ],
    ids=lambda damage: str(damage)[:40],
)
def test_a_damaged_array_is_refused_before_it_is_allocated(damage):
    array = {"dtype": "<f8", "shape": [1], "data": "AAAAAAAAAAA="}
    assert Holder.from_dict({"value": {"$array": array}}).value == [0]
    message = refusal(ValueError, Holder.from_dict, {"value": {"$array": array | damage}})
    assert message.startswith("cannot load Holder: at .value, the $array is damaged")


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {0: x}, Holder, Layer])
def test_what_is_shallow_enough_to_save_loads(wrap):
    value = None
    for _ in range(99):
        value = wrap(value)
    text = Holder(value).to_json()
    assert Holder.from_json(text).to_json() == text
    assert "more than 100 levels deep" in refusal(ValueError, Holder(wrap(value)).to_json)


def test_a_cycle_is_refused_in_both_directions():
    loop = []
    loop += loop, loop
    assert "contains itself" in refusal(ValueError, Holder(loop).to_dict)
    assert "contains itself" in refusal(ValueError, Holder.from_dict, {"value": loop})


Nested = list["Nested"] | tuple["Nested", ...]


def test_unions_inside_unions_do_not_take_exponential_time():
    class Deep(PyTree):
        value: Nested

    assert "expected list or tuple" in refusal(ValueError, Deep.from_json, f'{{"value": {"[" * 90}1{"]" * 90}}}')


def test_deep_text_cannot_overflow_a_small_stack():
    script = """
        import sys, threading
        from freetree import PyTree
        class Holder(PyTree):
            value: object
        def load():
            for opening, closing in "[]", ('{"$any":', "}"):
                for depth in 400, 10**6:
                    try:
                        Holder.from_json('{"value":' + opening * depth + "0" + closing * depth + "}")
                    except ValueError:
                        print("refused")
        sys.setrecursionlimit(10**7)
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=load)
        thread.start()
        thread.join()
    """
    assert run_script(script).split() == ["refused"] * 4


def test_brackets_inside_text_are_not_nesting():
    comes_back(Holder('\\"' + "[" * 1000))


def test_a_class_tag_at_the_root_is_obeyed():
    class Base(PyTree):
        size: int

    class Derived(Base):
        extra: int

    part = holder(Base)(Derived(1, 2)).to_dict()["value"]
    assert Base.from_dict(part) == Derived.from_json(json.dumps(part)) == Derived(1, 2)
    assert "at the root, there is no class" in refusal(ValueError, Layer.from_dict, part)


class Training(PyTree):
    learning_rate: float = 0.1
    seed: int = 0


@pytest.mark.parametrize(
    ("key", "name"),
    [
        *[(key, "learning_rate") for key in ("learning_rte", "learningRate", "LEARNING-RATE", "learning_rate ")],
        *[(key, "seed") for key in ("sede", "seeds", "Seed")],
    ],
)
def test_a_key_that_resembles_an_absent_field_is_refused(key, name):
    assert refusal(ValueError, holder(Training).from_dict, {"value": {key: 1}}) == (
        f"cannot load Typed: at .value, the key {key!r} is unknown, and the field {name!r} is absent; correct the key, "
        "or remove it"
    )
    assert getattr(Training.from_dict({key: 1, name: 2}), name) == 2


def test_a_key_that_resembles_no_absent_field_is_ignored():
    assert Training.from_dict({"comment": "", "lr_schedule": 1, "speed_limit": 2, 3: 4, "x" * 10**6: 5}) == Training()


def test_a_further_attribute_is_kept_by_replace_and_refused_by_json():
    training = Training()
    training.run_dir = "x"
    assert vars(training.replace(seed=1)) == {"learning_rate": 0.1, "seed": 1, "run_dir": "x"}
    assert "'run_dir' is not a field" in refusal(TypeError, training.to_dict)
