import gc
from collections import OrderedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freetree.compat.jax import registry, tree
from freetree.compat.jax.pytree import PyTreeDef
from tests.compat.jax.corpus import Bag, Point, damaged_protos, proto_trees
from tests.support import examples, run_script


def load(data):
    return PyTreeDef.deserialize_using_proto(registry, data)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (0, "0a021001"),
        ({}, "0a021005"),
        ([0, (0, None)], "0a021001 0a021001 0a021003 0a0408021004 0a0408021002"),
        ({"b": 0, "a": {"b": 0}}, "0a021001 0a09080110051a030a0100 0a021001 0a0a080210051a040a020100 120162 120161"),
    ],
)
def test_the_bytes_are_jaxs(x, text):
    assert tree.structure(x).serialize_using_proto() == bytes.fromhex(text)
    assert load(bytes.fromhex(text)) == tree.structure(x)


@given(proto_trees)
def test_round_trip(x):
    leaves, treedef = tree.flatten(x)
    loaded = load(treedef.serialize_using_proto())
    assert (loaded, hash(loaded), loaded.unflatten(leaves)) == (treedef, hash(treedef), x)


@pytest.mark.parametrize("x", [{1: 0}, OrderedDict(), Point(0, 0), Bag([])])
def test_what_the_format_cannot_hold_is_refused_with_its_path(x):
    with pytest.raises(ValueError, match=r"protobuf format.* at \['w'\]\[1\]"):
        tree.structure({"w": [0, x]}).serialize_using_proto()


def test_a_collection_between_two_messages_does_no_harm():
    treedef = tree.structure({"a": [0]})
    for _ in range(3):
        assert PyTreeDef.deserialize_using_proto(registry, treedef.serialize_using_proto()) == treedef
        gc.collect()


def test_a_key_that_is_not_unicode_text_is_refused():
    with pytest.raises(ValueError):
        tree.structure({"\ud800": 0}).serialize_using_proto()


@pytest.mark.parametrize("text", ["ff", "0a05", "0a021001 1201ff", "1b" * 5000])
def test_bytes_that_do_not_parse_are_a_runtime_error(text):
    with pytest.raises(RuntimeError, match="Could not deserialize"):
        load(bytes.fromhex(text))


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("", "0 trees"),
        ("0a021001 0a021001", "2 trees"),
        ("0a021009", "invalid node type 9"),
        ("0a0808ffffffff0f1002", "arity 4294967295"),
        ("0a021001 0a0408011003", "children that its kind cannot have"),
        ("0a021001 0a0408011005", "one key for each child"),
        ("0a021001 0a09080110051a030a0101 120161", "out of range"),
        ("0a021001 0a021001 0a0a080210051a040a020001 120161 120161", "keys must differ"),
    ],
)
def test_a_message_that_is_no_tree_is_a_value_error(text, fragment):
    with pytest.raises(ValueError, match=f"^Malformed pytree proto: .*{fragment}"):
        load(bytes.fromhex(text))


@settings(max_examples=examples(1000))
@given(damaged_protos() | st.binary(max_size=30))
def test_any_bytes_give_a_value_error_or_a_sound_treedef(data):
    try:
        treedef = load(data)
    except ValueError:
        return
    leaves = list(range(treedef.num_leaves))
    assert treedef.flatten_up_to(treedef.unflatten(leaves)) == leaves
    assert load(treedef.serialize_using_proto()) == treedef


def test_without_protobuf_the_error_names_the_extra():
    assert "freetree[protobuf]" in run_script("""
        import sys
        sys.modules["google.protobuf"] = None
        from freetree.compat.jax import tree
        try:
            tree.structure(0).serialize_using_proto()
        except ImportError as error:
            print(error)
    """)


def test_a_protobuf_that_is_too_old_is_named_as_the_cause():
    assert "protobuf package, 4.22 or later" in run_script("""
        from google.protobuf import message_factory
        del message_factory.GetMessageClass
        from freetree.compat.jax import tree
        try:
            tree.structure(0).serialize_using_proto()
        except ImportError as error:
            print(error)
    """)
