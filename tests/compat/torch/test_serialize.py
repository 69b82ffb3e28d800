import contextlib
import enum
import functools
import json
import sys
import types
from collections import defaultdict, deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import freetree.compat.torch as pytree
from freetree.compat.torch import tree_structure, treespec_dumps, treespec_loads
from tests.compat.torch.nodes import PLAIN_KEYS, Bag, Box, Color, Layer, Level, Mode, Point, Sealed, Size, trees
from tests.support import examples, run_script


def text_of(type, context, children=()):
    return json.dumps([1, {"type": type, "context": context, "children_spec": list(children)}])


def factory_context(module, name):
    return {"default_factory_module": module, "default_factory_name": name, "dict_context": []}


def enum_text(fqn, name="A"):
    return text_of("nodes.Box", json.dumps({"__enum__": True, "fqn": fqn, "name": name}))


@pytest.mark.parametrize(
    ("tree", "name", "context"),
    [
        ((0,), "builtins.tuple", "null"),
        ({"b": 0}, "builtins.dict", '["b"]'),
        (Point(0, 0), "collections.namedtuple", "nodes.Point"),
        (defaultdict(list), "collections.defaultdict", factory_context("builtins", "list")),
        (deque([0], 3), "collections.deque", "3"),
        ({Color.RED: 0}, "builtins.dict", f'[{{"__enum__": true, "fqn": "{Color.__module__}:Color", "name": "RED"}}]'),
        (Layer(0, scale=None), "nodes.Layer", '[["weight"], ["bias", "scale"]]'),
        (Sealed(0, b"a"), "nodes.Sealed", {"hex": "61"}),
    ],
)
def test_the_text_is_torchs(tree, name, context):
    spec, leaf = tree_structure(tree), {"type": None, "context": None, "children_spec": []}
    assert treespec_dumps(spec) == text_of(name, context, [leaf] * spec.num_leaves)


@given(trees(dumpable=True, keys=PLAIN_KEYS | st.sampled_from([(1, ("a", Level.LOW)), (), Level.LOW, Color.RED])))
def test_a_spec_comes_back_exactly(tree):
    spec = tree_structure(tree)
    loaded = treespec_loads(treespec_dumps(spec))
    assert (loaded, repr(loaded)) == (spec, repr(spec))


def test_a_defaultdict_may_have_no_factory():
    assert treespec_loads(treespec_dumps(tree_structure(defaultdict(None)))).context == [None, []]


def test_a_key_of_a_local_int_enum_is_written_as_its_value():
    class Local(enum.IntEnum):
        A = 4

    assert repr(treespec_loads(treespec_dumps(tree_structure({Local.A: 0}))).context) == "[4]"


@pytest.mark.parametrize(
    ("tree", "error", "message"),
    [
        (Bag([]), NotImplementedError, "name for Bag; pass serialized_type_name"),
        (Mode("a"), NotImplementedError, "name for Mode"),
        (Size(0, 0), NotImplementedError, "to _register_namedtuple"),
        (Box([], 1j), TypeError, "context of Box.*to_dumpable_context"),
        ({b"a": 0}, TypeError, "context of dict"),
        (defaultdict(functools.partial(int)), TypeError, "has no name"),
    ],
)
def test_what_cannot_be_written_says_why(tree, error, message):
    with pytest.raises(error, match=message):
        treespec_dumps(tree_structure(tree))


def test_only_specs_and_protocol_1_are_written():
    with pytest.raises(TypeError, match="PyTreeSpec"):
        treespec_dumps([0])
    with pytest.raises(ValueError, match="Unknown protocol 2"):
        treespec_dumps(tree_structure(0), 2)


@pytest.mark.parametrize(
    "text", [enum_text("uuid:SafeUUID", "safe"), text_of("collections.defaultdict", factory_context("uuid", "uuid4"))]
)
def test_loading_says_what_to_import_and_does_not_import_it(text):
    script = f"""
        import sys
        from freetree.compat.torch import register_pytree_node, treespec_loads
        register_pytree_node(set, None, None, serialized_type_name="nodes.Box")
        try:
            treespec_loads({text!r})
        except ValueError as error:
            print(str(error).endswith("import 'uuid' first"), "uuid" in sys.modules)
        import uuid
        print(treespec_loads({text!r}).num_nodes)
    """
    assert run_script(script).split() == ["True", "False", "1"]


def test_loading_does_not_wake_a_lazy_module(monkeypatch):
    module = types.ModuleType("lazy")
    module.__getattr__ = pytest.fail
    monkeypatch.setitem(sys.modules, "lazy", module)
    with pytest.raises(ValueError, match="has no 'Color'"):
        treespec_loads(enum_text("lazy:Color"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expecting value"),
        ("[1]", "a protocol and a node"),
        ("[2, {}]", "Unknown protocol 2"),
        ("[1, {}]", "node 0 must have a type"),
        pytest.param("[" * 1_000_000, "nested deeper", id="deep"),
        (text_of("builtins.dict", "null"), "keys must be a list"),
        (text_of("builtins.dict", '["a"]'), "as many distinct keys"),
        (text_of("builtins.list", None), "must be a string"),
        (text_of("collections.namedtuple", "nodes.Box"), "must be its class"),
        (text_of("collections.defaultdict", factory_context("sys", "path")), "must be callable"),
        (enum_text("sys:modules", "sys"), "is not an enum"),
    ],
)
def test_damage_is_a_value_error(text, message):
    with pytest.raises(ValueError, match=f"^cannot load the spec: .*{message}"):
        treespec_loads(text)


def test_depth_is_limited_before_it_can_overflow_a_small_stack():
    script = """
        import json, sys, threading
        from freetree.compat.torch import tree_structure, treespec_dumps, treespec_loads

        def refused(function, argument):
            try:
                function(argument)
            except ValueError as error:
                print("deeper than 500" in str(error))

        def work():
            tree = 0
            for _ in range(500):
                tree = [tree]
            print(treespec_loads(treespec_dumps(tree_structure(tree))) == tree_structure(tree))
            refused(treespec_dumps, tree_structure([tree]))
            refused(treespec_loads, "[" * 10**6)
            node = {"type": "builtins.list", "context": "[" * 10**6, "children_spec": []}
            refused(treespec_loads, json.dumps([1, node]))

        sys.setrecursionlimit(10**7)
        threading.stack_size(256 * 1024)
        threading.Thread(target=work).start()
    """
    assert run_script(script).split() == ["True"] * 4


def test_an_unknown_name_is_not_implemented():
    with pytest.raises(NotImplementedError, match=r"'no\.such' is not registered"):
        treespec_loads(text_of("no.such", "null"))


def test_text_loads_as_editors_save_it():
    spec = tree_structure({"é": [0]})
    saved = json.dumps(json.loads(treespec_dumps(spec)), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert treespec_loads(saved) == spec
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        assert treespec_loads(saved.encode(encoding)) == spec
    with pytest.raises(ValueError, match=r"not valid JSON: .*decode using utf-8-sig"):
        treespec_loads("\ufeff" + saved)


def test_loading_is_cached_until_a_registration_changes():
    text = text_of("cached.Class", "null")
    for _ in range(2):
        cls = type("Class", (), {})
        pytree.register_pytree_node(cls, None, None, serialized_type_name="cached.Class")
        assert treespec_loads(text) is treespec_loads(text)
        assert treespec_loads(text).type is cls
    treespec_loads.cache_clear()
    assert treespec_loads.cache_info().currsize == 0


WORDS = st.sampled_from(
    [
        "type",
        "context",
        "children_spec",
        "enum_keys",
        "__enum__",
        "fqn",
        "name",
        "dict_context",
        "builtins.dict",
        "builtins.list",
        "nodes.Box",
        "nodes.Layer",
        "nodes.Point",
        "collections.deque",
        "collections.namedtuple",
        "collections.defaultdict",
        "null",
        "sys",
        "enum:Enum",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(WORDS, values, max_size=3) | values.map(json.dumps),
    max_leaves=5,
)
# Sealed's own from_dumpable_context may raise anything on rubbish.
TEXTS = trees(dumpable=True).map(tree_structure).map(treespec_dumps).filter(lambda text: "Sealed" not in text)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def check_loading(text):
    try:
        spec = treespec_loads(text)
    except (ValueError, NotImplementedError):
        return
    assert repr(spec).count("*") >= spec.num_leaves
    with contextlib.suppress(TypeError):  # from a dataclass's constructor, given other names
        assert len(pytree.tree_leaves(spec.unflatten(range(spec.num_leaves)))) >= spec.num_leaves


@settings(max_examples=examples(1000))
@given(TEXTS, JSON, st.data())
def test_a_changed_value_gives_a_working_spec_or_a_clear_error(text, value, data):
    document = json.loads(text)
    owner, key = data.draw(st.sampled_from(list(places(document))[::-1]))
    owner[key] = value
    check_loading(json.dumps(document))


@settings(max_examples=examples(300))
@given(TEXTS, st.integers(0, 2000), st.integers(0, 5), st.text('[]{}",:\\01a', max_size=3))
def test_changed_text_gives_a_working_spec_or_a_clear_error(text, start, length, inserted):
    start %= len(text)
    check_loading(text[:start] + inserted + text[start + length :])
