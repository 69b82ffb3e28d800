"""Seeded fuzzing: any value comes back under any hint, and any input loads or raises ValueError."""

import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from freetree.classes._format import TAGS
from tests.classes.samples import Access, Color, Gated, Holder, Layer, Model, Size, exactly, holder, model
from tests.support import examples

runs = settings(max_examples=examples(300))
TEXT = model().to_json()

words = st.sampled_from([*sorted(TAGS), "$class", "value", "dtype", "shape", "data", "1", "red", "<f4", "nan", "AAAA"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | words
members = st.sampled_from([*Color, Access(0), Access(1), Access(3)])
keys = st.recursive(scalars | members | st.binary(max_size=3), lambda inner: st.tuples(inner, inner), max_leaves=3)
keys = keys.filter(lambda key: "nan" not in repr(key))
values = st.recursive(
    keys | st.floats() | st.complex_numbers() | st.just(...) | arrays.arrays(arrays.scalar_dtypes(), (2,)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.sets(keys, max_size=3),
        st.dictionaries(keys, inner, max_size=3),
        st.dictionaries(keys, inner, max_size=3).map(OrderedDict),
        *(st.builds(cls, inner, inner) for cls in (Layer, Gated, Size)),
    ),
    max_leaves=6,
)
PLAIN_HINTS = [Any, int, float, bool, str, bytes, tuple, dict, Color, Access, Layer, Holder, Size, np.ndarray]
hints = st.recursive(
    st.sampled_from([*PLAIN_HINTS, type(None), Literal["red", 1]]),
    lambda inner: st.tuples(inner, inner).flatmap(
        lambda pair: st.sampled_from(
            [
                *(generic[pair[0]] for generic in (list, set, Sequence)),
                *(generic[pair] for generic in (tuple, dict, Mapping, OrderedDict)),
                tuple[pair[0], ...],
                pair[0] | pair[1],
            ]
        )
    ),
    max_leaves=4,
)
documents = st.recursive(
    scalars | st.sampled_from([f"{cls.__module__}.{cls.__name__}" for cls in (Color, Access, Size, Gated)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


def loads_or_refuses(load, data):
    """What does load must also come back from being saved."""
    try:
        loaded = load(data)
    except ValueError as error:
        assert str(error).startswith("cannot load")
        assert len(str(error)) < 1000
    else:
        assert exactly(type(loaded).from_json(loaded.to_json())) == exactly(loaded)


@runs
@given(hints, values)
def test_any_value_comes_back_under_any_hint(hint, value):
    cls = holder(hint)
    assert exactly(cls.from_json(cls(value).to_json(allow_nan=False))) == exactly(cls(value))


@runs
@given(hints, documents)
def test_any_document_loads_or_is_refused(hint, document):
    loads_or_refuses(holder(hint).from_dict, {"value": document})


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@runs
@given(st.integers(0, len([*places(json.loads(TEXT))]) - 1), documents, st.booleans())
def test_a_file_with_one_value_changed_loads_or_is_refused(index, replacement, remove):
    data = json.loads(TEXT)
    parent, key = [*places(data)][index]
    parent[key] = replacement
    if remove:
        del parent[key]
    loads_or_refuses(Model.from_dict, data)


@runs
@given(st.integers(0, len(TEXT)), st.integers(0, 8), st.binary(max_size=4))
def test_a_file_with_damaged_bytes_loads_or_is_refused(start, length, noise):
    data = bytearray(TEXT.encode())
    data[start : start + length] = noise
    loads_or_refuses(Model.from_json, data)
