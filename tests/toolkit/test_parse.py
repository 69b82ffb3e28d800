import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freetree import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey, keystr, parse_keystr
from tests.support import examples

ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.binary()
LITERALS = st.recursive(ATOMS | st.text(st.characters()), lambda inner: st.lists(inner, max_size=3).map(tuple))
KEYS = st.one_of(
    LITERALS.filter(lambda value: type(value) is not int or value < 0).map(DictKey),
    st.integers(min_value=0).map(SequenceKey),
    st.integers(min_value=0).map(FlattenedIndexKey),
    st.sampled_from(["w", "_b2", "größe", "class"]).map(GetAttrKey),
)
PIECES = [*"[]().,'\"\\ -+ejbx019\n\0\ud800é", "['a']", "None", "inf", "<flat index ", ">", "\\x", "\\U", "\\N{"]


@settings(max_examples=examples(400))
@given(st.lists(KEYS, max_size=4).map(tuple))
def test_parse_inverts_keystr(path):
    assert repr(parse_keystr(keystr(path))) == repr(path)  # reprs tell 1 from True, and match for NaN


@settings(max_examples=examples(1000))
@given(st.lists(KEYS, max_size=3).map(keystr), st.integers(0, 40), st.integers(0, 3), st.lists(st.sampled_from(PIECES)))
def test_damaged_text_is_parsed_or_refused(text, start, cut, pieces):
    try:
        path = parse_keystr(text[:start] + "".join(pieces) + text[start + cut :])
    except ValueError as error:
        assert str(error).startswith("cannot read a key at character")
    else:
        assert repr(parse_keystr(keystr(path))) == repr(path)


def test_paths_as_people_type_them_are_read():
    assert parse_keystr("") == ()
    assert parse_keystr('["a"][ (1,2) ][(3)]') == (DictKey("a"), DictKey((1, 2)), SequenceKey(3))


@pytest.mark.parametrize(
    "text",
    ["a", ".", ".0", "[", "[]", "[1", "[1 2]", "[(1]", "[(,)]", "[1,]", "['a'b']", r"['\q']", "[1+1]", "[f'{1}']"],
)
def test_what_is_not_a_literal_path_is_refused(text):
    with pytest.raises(ValueError, match="at character 3 of the path"):
        parse_keystr("[0]" + text)


def test_no_code_is_evaluated(capsys):
    with pytest.raises(ValueError, match="cannot read a key"):
        parse_keystr("[print('ran')]")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("unit", ["(", "-", "9", "'\\", " ", "(1,", "[", "1e"])
def test_long_damage_gets_a_short_error(unit):
    with pytest.raises(ValueError, match="cannot read a key") as caught:
        parse_keystr("[" + unit * 200_000 + "]")
    assert len(str(caught.value)) < 300


def test_long_paths_work():
    assert len(parse_keystr("[0].a['b']" * 5000)) == 15_000


def test_only_text_is_parsed():
    with pytest.raises(TypeError, match="takes a str, got bytes"):
        parse_keystr(b"[0]")
