import weakref
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

from freetree import tree_diff, tree_summary
from tests.support import run_script
from tests.toolkit.nodes import REGISTRY, Keyed, Layer, comb


class Loud:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text


class Page(HTMLParser):
    """The tags of some HTML, and each cell's text with the number of <details> around it."""

    def __init__(self, summary):
        super().__init__()
        self.open, self.tags, self.cells = [], set(), []
        self.feed(summary._repr_html_())
        assert self.open == []

    def handle_starttag(self, tag, attrs):
        self.open.append(tag)
        self.tags.add(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if self.open[-1] == "span":
            self.cells.append((data, self.open.count("details")))


def rows(tree, **options):
    return [" ".join(line.split()) for line in str(tree_summary(tree, **options)).splitlines()[1:]]


def test_the_table_has_shapes_dtypes_sizes_and_totals():
    tree = {"enc": Layer([np.zeros((512, 1024), "f4"), np.zeros(3, "i1")]), "none": None, "step": 7, "名前": "x"}
    assert str(tree_summary(tree, registry=REGISTRY)).splitlines() == [
        "path        type     contents     elements     size",
        "tree        dict     4 leaves      524,291  2.0 MiB",
        "  ['enc']   Layer    2 leaves      524,291  2.0 MiB",
        "    .w      list     2 leaves      524,291  2.0 MiB",
        "      [0]   float32  (512, 1024)   524,288  2.0 MiB",
        "      [1]   int8     (3,)                3      3 B",
        "  ['none']  None     empty",
        "  ['step']  int      7",
        "  ['名前']  str      'x'",
    ]


def test_any_object_with_a_shape_and_dtype_is_an_array():
    described = SimpleNamespace(shape=(2**20, 2**10), dtype=np.dtype("f2"))
    unknown = SimpleNamespace(shape=(None, 3), dtype="torch.int8")
    assert rows([described, unknown])[1:] == ["[0] float16 (1048576, 1024) 1,073,741,824 2.0 GiB", "[1] int8 (None, 3)"]


def test_leaves_that_misbehave_are_still_listed():
    class Attributes(dict):
        __getattr__ = dict.__getitem__

    assert len(rows([Attributes(), Loud(None), np.float32, 10**5000])) == 5
    assert tree_diff(Attributes(a=1), Attributes(a=1)) == []


def test_is_leaf_keeps_a_subtree_on_one_row():
    assert rows([(1, 2)], is_leaf=lambda x: isinstance(x, tuple)) == ["tree list 1 leaf", "[0] tuple (1, 2)"]


def test_a_shortened_table_still_counts_everything():
    assert rows([np.zeros(1, "i1") for _ in range(1000)], max_rows=4) == [
        "tree list 1,000 leaves 1,000 1000 B",
        "[0] int8 (1,) 1 1 B",
        "[1] int8 (1,) 1 1 B",
        "... 998 more 998 leaves 998 998 B",
    ]


@pytest.mark.parametrize("max_rows", [1, 2, 3, 7, 8, 50, 100])
def test_max_rows_holds_for_wide_bushy_and_deep_trees(max_rows):
    for tree in ([0] * 500, [[[0] * 9] * 9] * 9, comb(0)):
        assert max_rows // 2 <= len(rows(tree, max_rows=max_rows)) <= max_rows


def test_a_tree_that_fits_is_shown_whole():
    assert len(rows([0] * 99)) == 100
    assert len(rows([0] * 500, max_rows=None)) == 501
    assert len(rows(comb(0), max_rows=None)) == 81  # down to the greatest depth shown


def test_max_rows_is_checked():
    with pytest.raises(ValueError, match="at least 1"):
        tree_summary([], max_rows=0)
    with pytest.raises(TypeError, match="an int or None"):
        tree_summary([], max_rows=1.5)


@pytest.mark.parametrize("text", ["\x1b[2J", "\x9b31m", "a\nb", "a\rb", "\a\b\t\0", "\u202e", "\u2028", "\ud800"])
def test_control_characters_are_inert(text):
    strange = type("C", (), {})
    strange.__qualname__ = text
    array = SimpleNamespace(shape=(Loud(text),), dtype=text)
    summary = tree_summary(Keyed([(text, Loud(text)), (Loud(text), strange()), ("k", array)]), registry=REGISTRY)
    lines = str(summary).split("\n")
    assert len(lines) == 5
    assert all(line.isprintable() for line in lines)
    assert summary._repr_html_().isprintable()


def test_markup_in_users_text_stays_text():
    text = "</span><img src=x onerror=f()>&lt;\"'"
    strange = type(text, (), {"__repr__": lambda self: text})
    strange.__qualname__ = text
    page = Page(tree_summary(Keyed([(text, strange())]), registry=REGISTRY))
    assert page.tags == {"div", "style", "details", "summary", "span"}
    assert page.cells[-3:] == [(text, 1)] * 3


def test_each_subtree_collapses_by_itself():
    cells = dict(Page(tree_summary({"a": {"b": [1]}, "c": 2})).cells)
    assert [cells[label] for label in ("tree", "['a']", "['b']", "[0]", "['c']")] == [1, 2, 3, 3, 1]


def test_a_summary_keeps_no_leaf_alive():
    leaf = np.zeros(3)
    summary, reference = tree_summary([leaf]), weakref.ref(leaf)
    del leaf
    assert reference() is None
    assert "float64" in str(summary)


def test_the_toolkit_loads_lazily_and_imports_no_array_library():
    script = """
        import sys, freetree
        print([name for name in sys.modules if "_toolkit" in name or "_treedef_json" in name])
        str(freetree.tree_summary([1])), str(freetree.tree_diff([1], [2])), freetree.tree_unzip
        print(sorted({"numpy", "jax", "torch"} & set(sys.modules)))
    """
    assert run_script(script) == "[]\n[]"


def test_tied_arrays_count_once_and_are_marked():
    weight, scalar = np.zeros((2, 3), "i1"), np.int8(0)
    lines = str(tree_summary({"a": [weight], "b": weight.view(), "c": weight[:1], "d": [scalar, scalar]})).splitlines()
    assert lines[1].split()[-3:] == ["11", "11", "B"]
    assert [line.split() for line in lines if "tied" in line] == [["['b']", "int8", "tied", "to", "['a'][0]"]]
