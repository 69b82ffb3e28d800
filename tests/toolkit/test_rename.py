import pytest

from freetree import tree_from_flat
from freetree._toolkit.rename import renamed


@pytest.mark.parametrize(
    ("rules", "old", "new"),
    [
        ({"h.{n}.attn.**": "layers.{n}.attention.**"}, "h.3.attn.q.w", "layers.3.attention.q.w"),
        ({"h.{n}.attn.**": "layers.{n}.attention.**"}, "h.3.attn", "layers.3.attention"),
        ({"h.{n}.attn.**": "layers.{n}.attention.**"}, "wte", "wte"),
        ({"model.**": "**"}, "model.a.b", "a.b"),
        ({"**": "model.**"}, "a.b", "model.a.b"),
        ({"**.gamma": "**.weight"}, "gamma", "weight"),
        ({"**.ln_*.*": "**.norm*.*"}, "h.0.ln_2.bias", "h.0.norm2.bias"),
        ({"{a}_{b}.**.x.**": "{b}.{a}{a}.**.**"}, "p_q_r.1.x.2.x", "q_r.pp.1.2.x"),
        ({"a.*": "first.*", "a.b": "second"}, "a.b", "first.b"),
        ({"a.b": "first", "a.*": "second.*"}, "a.b", "first"),
        ({"a": "b", "b": "c"}, "a", "b"),
        ({"**.mask": None}, "h.mask", None),
        (str.upper, "a.b", "A.B"),
        (lambda name: None, "a", None),
    ],
)
def test_the_first_matching_rule_gives_the_new_name(rules, old, new):
    assert renamed([old], rules) == ({} if new is None else {new: old})


def test_rules_use_the_calls_separator():
    assert tree_from_flat({"a.b/c": 1}, rename={"*/c": "c/*"}, separator="/") == {"c": {"a.b": 1}}


def test_names_are_changed_before_they_meet_the_template_and_dropped_values_are_not_read():
    class File(dict):
        def __getitem__(self, name):
            assert name != "big"
            return super().__getitem__(name)

    flat, rules = File(a=1, b=2, big=3), {"a": "b", "b": "a", "big": None}
    assert tree_from_flat(flat, rename=rules, like={"a": 0, "b": 0}) == {"a": 2, "b": 1}
    assert tree_from_flat(flat, rename=rules) == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("rename", "error", "message"),
    [
        ({"a": "b"}, ValueError, "'a' and 'b' would both be renamed to 'b'"),
        ({"{n}": "{m}"}, ValueError, "has a {m} that '{n}' does not supply"),
        ({"*": "*.*"}, ValueError, r"has a \* that"),
        ({"a": "**"}, ValueError, r"has a \*\* that"),
        ({"a": 1}, TypeError, "maps a pattern to a str or None"),
        (len, TypeError, "gave 1 for 'a'"),
        ("a", TypeError, "rename is a function"),
    ],
)
def test_a_bad_renaming_is_explained(rename, error, message):
    with pytest.raises(error, match=message):
        tree_from_flat({"a": 1, "b": 2}, rename=rename)


def test_a_table_of_every_name_takes_one_look_up_each():
    table = {f"old.{index}": f"new.{index}" for index in range(50_000)}  # rule by rule, over 10**9 matches
    assert list(renamed(table, table)) == list(table.values())


def test_a_rule_cannot_exclude():
    with pytest.raises(ValueError, match="cannot exclude"):
        tree_from_flat({"a.b": 1}, rename={"!a.**": None})
