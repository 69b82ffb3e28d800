"""resolve_models, with the real pydantic and msgspec."""

import argparse
import gc
import json
import pickle
import weakref
from functools import cached_property
from types import SimpleNamespace
from typing import Generic, TypeVar

import msgspec
import pydantic
import pytest

import freetree
from freetree import Registry, StructureError, TreeDef, resolve_models, tree_leaves, tree_map, tree_to_flat
from tests.support import ROOT, run_script, same

pytestmark = pytest.mark.native

T = TypeVar("T")
MODELS = Registry(name="models")
MODELS.add_resolver(resolve_models)


class Adam(pydantic.BaseModel, extra="allow", validate_assignment=True):
    rate: float = pydantic.Field(0.1, gt=0, alias="lr")
    betas: tuple[float, float] = (0.5, 0.25)
    _calls: list = pydantic.PrivateAttr(default_factory=list)

    def model_post_init(self, context):
        self._calls.append("init")

    @cached_property
    def double(self):
        return 2 * self.rate


class Box(pydantic.BaseModel, Generic[T], frozen=True):
    item: T


class Span(msgspec.Struct, frozen=True, cache_hash=True, weakref=True):
    start: int
    stop: int = 9

    def __post_init__(self):
        if self.start < 0:
            raise ValueError("negative")


class Loose(msgspec.Struct, dict=True, kw_only=True, rename="camel"):
    first_item: object


class Untracked(msgspec.Struct, gc=False):
    value: int


class Options(argparse.Namespace):
    def __init__(self, required):
        self.required = required


def mapped(f, *trees):
    return tree_map(f, *trees, registry=MODELS)


SAMPLES = [
    Adam(lr=1, z=2, a=3),
    Box[int](item=1),
    pydantic.RootModel[list[int]]([1, 2]),
    Span(1),
    Loose(first_item=Untracked(1)),
    SimpleNamespace(z=1, a=[SimpleNamespace()]),
    argparse.Namespace(z=1, **{"a-b": 2}),
    Options(1),
]


@pytest.mark.parametrize("model", SAMPLES, ids=lambda model: type(model).__name__)
def test_an_identity_map_gives_an_equal_new_object(model):
    rebuilt = mapped(same, model)
    assert rebuilt is not model
    assert (type(rebuilt), rebuilt, repr(rebuilt)) == (type(model), model, repr(model))
    assert tree_leaves(model) == [model]


def test_the_children_are_the_fields_in_their_order_and_then_the_rest_sorted():
    tree = SimpleNamespace(z=Span(1), a=Adam(z=2, a=3))
    assert list(tree_to_flat(tree, registry=MODELS)) == [
        "a.rate",
        "a.betas.0",
        "a.betas.1",
        "a.a",
        "a.z",
        "z.start",
        "z.stop",
    ]
    assert freetree.keystr(freetree.tree_leaves_with_path(tree, registry=MODELS)[-1][0]) == ".z.stop"
    assert tree_leaves(SimpleNamespace(z=1, a=2), registry=Registry(MODELS, dict_order="insertion")) == [1, 2]


def test_nothing_is_validated_again():
    assert mapped(lambda x: -x, Adam()).rate == -0.1
    assert mapped(str, Box[int](item=1)).item == "1"
    assert mapped(lambda x: -x, Span(1)).start == -1


def test_private_attributes_extras_and_the_fields_given_are_kept_but_not_shared():
    model = Adam(lr=1, warmup=2)
    rebuilt = mapped(lambda x: x * 2, model)
    assert rebuilt.model_dump(exclude_unset=True) == {"rate": 2, "warmup": 4}
    assert rebuilt._calls == ["init"]
    rebuilt.betas, rebuilt.more, rebuilt._calls = (0, 0), 1, []
    assert (model.model_fields_set, model.model_extra, model._calls) == ({"rate", "warmup"}, {"warmup": 2}, ["init"])


def test_a_model_that_lacks_a_field_still_lacks_it():
    assert vars(mapped(same, Box.model_construct())) == {}


def test_models_that_differ_only_in_what_is_kept_are_not_mixed_up():
    plain, marked = Adam(), Adam(lr=0.1)
    marked._calls = ["marked"]
    rebuilt = [mapped(same, plain), mapped(same, marked), *mapped(same, [plain, marked])]
    assert [(m._calls, m.model_fields_set) for m in rebuilt] == [(["init"], set()), (["marked"], {"rate"})] * 2


def test_an_unset_field_has_no_leaves():
    assert mapped(lambda x: x + 1, Span(1, msgspec.UNSET)) == Span(2, msgspec.UNSET)


def test_caches_are_dropped_and_other_attributes_are_kept():
    model, span, loose = Adam(), Span(1), Loose(first_item=1)
    assert (model.double, hash(span)) == (0.2, hash(Span(1)))
    loose.note = "kept"
    model, span, loose = mapped(lambda x: x * 2, [model, span, loose])
    assert (model.double, hash(span), loose.note) == (0.4, hash(Span(2, 18)), "kept")


def test_models_pair_by_their_names_alone():
    assert mapped(max, Adam(lr=3, a=1, b=4), Adam(betas=(1, 0), b=2, a=5)).model_dump() == {
        "rate": 3,
        "betas": (1, 0.25),
        "a": 5,
        "b": 4,
    }
    with pytest.raises(StructureError, match=r"\['a'\].*\['b'\]"):
        mapped(max, SimpleNamespace(a=1), SimpleNamespace(b=1))


def test_a_rebuilt_struct_is_freed_even_in_a_cycle():
    span = mapped(lambda _: [], Span(1))
    span.start.append(span)
    watch = weakref.ref(span)
    del span
    gc.collect()
    assert watch() is None


def test_a_treedef_pickles_and_goes_to_json():
    leaves, treedef = freetree.tree_flatten(tree := [Adam(a=1), Span(1)], registry=MODELS)
    assert pickle.loads(pickle.dumps(treedef, 0)).unflatten(leaves) == tree
    registry = Registry(MODELS)
    registry.register_name(SimpleNamespace, "namespace")
    text = freetree.tree_structure(SimpleNamespace(z=1, a=2), registry=registry).to_json()
    assert json.loads(text)["nodes"][0]["aux"] == {  # users' files hold this
        "namedtuple": "freetree.ModelState",
        "fields": ["fields", "extras", "order", "declared", "hidden", "given", "private", "takes_extras"],
        "items": [["a", "z"], [], ["z", "a"], [], [], None, None, False],
    }
    assert repr(TreeDef.from_json(text, registry).unflatten([2, 1])) == "namespace(z=1, a=2)"


def test_a_checkpoint_keeps_models_whole_and_notices_a_changed_class(tmp_path):
    script = f"""
        import datetime, sys, types, msgspec, pydantic, freetree
        sys.path.insert(0, {str(ROOT)!r})
        from tests.core.rules.test_models import Adam, Span
        freetree.default_registry.add_resolver(freetree.resolve_models)
        class Run(pydantic.BaseModel):
            parts: object
        when = pydantic.TypeAdapter(datetime.datetime).validate_python("2025-01-31T08:30:00+02:00")
        parts = types.SimpleNamespace(z=Adam(a=when), a=Span(1, msgspec.UNSET))
        path, tree = {str(tmp_path / "run")!r}, Run(parts=parts)
        freetree.tree_save(path, tree)
        print(freetree.tree_load(path) == tree)
        class Run(pydantic.BaseModel):
            pieces: object
        try:
            freetree.tree_load(path)
        except ValueError as error:
            print(str(error).partition("Run ")[2])
    """
    assert run_script(script) == "True\nwas saved with the fields ('parts',), but now has ('pieces',)"


def test_resolving_imports_neither_library():
    script = """
        import sys, freetree
        print(freetree.resolve_models(int), {"pydantic", "msgspec", "argparse"} & set(sys.modules))
    """
    assert run_script(script) == "None set()"


def test_a_root_model_keeps_its_private_attributes():
    class Sizes(pydantic.RootModel[list[int]]):
        _unit: str = "ms"

    class Bare(pydantic.RootModel[int]): ...

    sizes = Sizes([1, 2])
    sizes._unit = "s"
    negated = mapped(lambda x: -x, sizes)
    assert (negated.root, negated._unit, mapped(abs, negated) == sizes) == ([-1, -2], "s", True)
    assert vars(mapped(abs, Bare(-1))) == vars(Bare(1))


@pytest.mark.skipif(not hasattr(pydantic, "MISSING"), reason="this release of pydantic has none")
def test_a_missing_field_has_no_leaves():
    class Patch(pydantic.BaseModel):
        rate: object = pydantic.MISSING
        steps: int = 1

    result = mapped(lambda x: x + 1, Patch())
    assert (result.rate, result.model_dump()) == (pydantic.MISSING, {"steps": 2})
