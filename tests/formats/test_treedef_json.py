import json
import sys
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import make_dataclass
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freetree import Registry, TreeDef, register_dataclass, tree_structure
from freetree._formats.values import MAX_LENGTH
from tests.stored.sample import REGISTRY, TREE, Box, Color, Point
from tests.support import examples, race, run_script

ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(st.characters()) | st.binary()
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)
TREES = st.recursive(
    st.sampled_from([0, None]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.dictionaries(VALUES, inner, max_size=4),
        st.dictionaries(VALUES, inner, max_size=4).map(OrderedDict),
        st.builds(Box, st.tuples(inner), VALUES),
    ),
    max_leaves=8,
)
SAMPLE = tree_structure(TREE, registry=REGISTRY).to_json()


def dump(tree, registry=REGISTRY):
    return tree_structure(tree, registry=registry).to_json()


def reload(tree, registry=REGISTRY):
    treedef = TreeDef.from_json(dump(tree, registry), registry)
    assert treedef == tree_structure(tree, registry=registry)
    return treedef.unflatten([0] * treedef.num_leaves)


def document(*nodes, **changes):
    return json.dumps({"format": "freetree.TreeDef", "version": 1, "nodes": nodes, **changes})


def with_key(key):
    return document({"kind": "dict", "keys": [key]}, None)


@given(TREES)
def test_structure_keys_and_aux_data_come_back_exactly(tree):
    assert repr(reload(tree)) == repr(tree)


@pytest.mark.parametrize("key", [(0, 1), 0, "0", 1.0, True, -0.0, -(2**64), "\ud83d\ude00", Color.RED, Point(1, ())])
def test_keys_keep_their_types(key):
    (loaded,) = reload({key: 0})
    assert (type(loaded), ascii(loaded), loaded) == (type(key), ascii(key), key)


def test_numbers_that_json_lacks_survive_as_strict_json():
    text = dump(Box((), (float("nan"), float("-inf"), 10**5000)))
    json.loads(text, parse_constant=pytest.fail)
    nan, *rest = TreeDef.from_json(text, REGISTRY).unflatten([]).tag
    assert nan != nan
    assert rest == [float("-inf"), 10**5000]


@pytest.mark.parametrize("factory", [None, list, dict, int, set, float, str, Counter])
def test_common_default_factories_need_no_name(factory):
    assert reload(defaultdict(factory, a=0), None).default_factory is factory


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_reformatted_file_loads(encoding):
    text = json.dumps(json.loads(dump({"é": [0]})), indent=2, ensure_ascii=False, sort_keys=True)
    assert TreeDef.from_json(text.replace("\n", "\r\n").encode(encoding)) == tree_structure({"é": [0]})


def test_an_ordered_dicts_attributes_come_back_or_are_refused():
    state = OrderedDict(w=0)
    state._metadata = {"": {"version": 1}}
    assert vars(reload(state)) == {"_metadata": {"": {"version": 1}}}
    state.hook = object()
    with pytest.raises(ValueError, match=r"at \[0\], it holds the object"):
        dump([state])


def test_a_registry_that_would_move_the_leaves_is_refused():
    ordered = Registry(dict_order="insertion")
    assert list(reload({"b": 0, "a": 0}, ordered)) == ["b", "a"]
    for writer, reader in ((ordered, None), (None, ordered)):
        with pytest.raises(ValueError, match="dict_order"):
            TreeDef.from_json(dump({"b": 0, "a": 0}, writer), reader)
    with pytest.raises(ValueError, match="None is not a built-in node"):
        TreeDef.from_json(dump(None), Registry(none_is_leaf=True))


@pytest.mark.parametrize(
    ("node", "advice"),
    [
        (namedtuple("Anonymous", "x")(0), r"registry\.register_name\(Anonymous, "),
        (defaultdict(lambda: 0), r"<lambda> has no name .*register_name"),
        (defaultdict(partial(int)), r"functools\.partial.* has no name"),
        (Box((), [1]), r"holds the list \[1\]; make it of None, bool"),
        ({frozenset(): 0}, "holds the frozenset"),
        ({type("Text", (str,), {})("a"): 0}, "holds the Text"),
    ],
)
def test_what_cannot_be_written_is_named_with_its_path(node, advice):
    with pytest.raises(ValueError, match=rf"cannot write the treedef as JSON: at \['k'\]\[1\], .*{advice}"):
        dump({"k": [0, node]})


def test_children_see_their_parents_names_but_not_the_reverse():
    child, cls = Registry(REGISTRY), namedtuple("Local", "x")
    child.register_name(cls, "Local")
    assert reload(Point(cls(0), 0), child) == Point(cls(0), 0)
    with pytest.raises(ValueError, match="nothing is named 'Local'"):
        TreeDef.from_json(dump(cls(0), child), REGISTRY)


def define_namedtuple(registry, name="Pair", fields="a"):
    cls = namedtuple(name, fields)
    registry.register_name(cls, "pair")
    return cls


def define_dataclass(registry, name="Pair", fields="a"):
    return register_dataclass(make_dataclass(name, fields), registry=registry, serialized_name="pair")


@pytest.mark.parametrize("define", [define_namedtuple, define_dataclass])
def test_a_class_defined_again_takes_its_name_over(define):
    registry = Registry()
    old = define(registry)
    text = dump(old(0), registry)
    new = define(registry)
    assert type(TreeDef.from_json(text, registry).unflatten([0])) is type(reload(new(0), registry)) is new
    with pytest.raises(ValueError, match="defined again"):
        dump(old(0), registry)
    define(registry, fields="b")
    with pytest.raises(ValueError, match=r"saved with \{'fields': \['a'\]\}, but now has \{'fields': \['b'\]\}"):
        TreeDef.from_json(text, registry)


def test_register_name_refuses_a_name_in_use():
    for name in ("Point", "Box", "builtins.list"):
        with pytest.raises(ValueError, match="is claimed by both"):
            Registry(REGISTRY).register_name(Color, name)


def test_an_ambiguous_name_is_neither_written_nor_loaded():
    parent = Registry()
    child = Registry(parent)
    first = define_dataclass(child, "First")
    text = dump(first(0), child)
    second = define_dataclass(parent, "Second")
    for call in (lambda: dump(first(0), child), lambda: dump(second(0), child), lambda: TreeDef.from_json(text, child)):
        with pytest.raises(ValueError, match=r"'pair' is claimed by both \S*First and \S*Second"):
            call()
    child.unregister(first)
    assert reload(second(0), child) == second(0)


def test_of_racing_claims_to_a_name_one_wins():
    def claim(registry, index):
        try:
            return define_namedtuple(registry, f"Pair{index}")
        except ValueError:
            return None

    for _ in range(20):
        registry = Registry()
        (winner,) = filter(None, race(4, partial(claim, registry)))
        assert type(reload(winner(0), registry)) is winner


def test_a_name_does_not_lapse_while_its_registration_is_replaced():
    registry = Registry()

    def replace_then_find(cls):
        registry.register(set, lambda x: (x, None), lambda _, items: set(items), replace=True, serialized_name="set")
        return Registry._find(registry, cls)

    replace_then_find(set)
    treedef = tree_structure({1}, registry=registry)
    text = treedef.to_json()
    registry._find = replace_then_find  # as if another thread got in at the worst moment
    assert TreeDef.from_json(text, registry=registry) == treedef


def test_a_renamed_class_opens_old_files_and_writes_its_newest_name():
    registry = Registry()
    cls = define_namedtuple(registry)
    text = dump(cls(0), registry)
    registry.register_name(cls, "couple")
    assert TreeDef.from_json(text, registry).to_json() == text.replace('"pair"', '"couple"')


def test_a_treedef_is_not_written_under_a_registration_that_replaced_its_own():
    registry = Registry(REGISTRY)
    treedef = tree_structure(Box((), None), registry=registry)
    registry.register(Box, lambda box: ([box.tag], box.items), lambda items, tag: Box(items, *tag))
    with pytest.raises(ValueError, match="registered differently"):
        treedef.to_json()
    with pytest.raises(ValueError, match="nothing is named 'Box'"):
        TreeDef.from_json(dump(Box((), None)), registry)


def test_bad_arguments_are_explained():
    with pytest.raises(TypeError, match="a class or function and then its name"):
        Registry().register_name("Point", Point)
    with pytest.raises(TypeError, match="must be a str"):
        Registry().register_name(Point, None)
    with pytest.raises(TypeError, match="str or bytes, got dict"):
        TreeDef.from_json(json.loads(SAMPLE))


def test_loading_imports_nothing(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(ValueError, match=r"nothing is named 'colorsys\.hls_to_rgb'"):
        TreeDef.from_json(with_key({"named": "colorsys.hls_to_rgb"}))
    assert "colorsys" not in sys.modules


DAMAGE = [
    ("", "not valid JSON"),
    (b"\xff\xff\xff", "not valid JSON"),
    (SAMPLE[:-9], "not valid JSON"),
    ("[]", "not written by TreeDef.to_json"),
    (document(None, version=2), "format version is 2, .* upgrade"),
    (document({"children": 0}), '"kind" is missing'),
    (document(None, version=True), '"version" must be of type int'),
    (document(None, extra=1), "no field 'extra'"),
    (document(None).replace("{", '{"nodes": [], ', 1), "'nodes' comes twice"),
    ("[" * 300 + "]" * 300, "nested too deeply"),
    (document(), "too few"),
    (document(None, None), "too many"),
    (document(3), "expected null or an object"),
    (document({"kind": "set"}), "'set' is not a kind"),
    (document({"kind": "None", "children": 0}), "no field 'children'"),
    (document({"kind": "list", "children": 2**31 - 1}), "too few"),
    (document({"kind": "list", "children": 10**30}), "number of children"),
    (document({"kind": "list", "children": -1}), "number of children"),
    (document({"kind": "list", "children": 0, "aux": 1}), "aux data that its kind cannot have"),
    (document({"kind": "deque", "children": 1, "aux": 0}, None), "maxlen"),
    (document({"kind": "defaultdict", "keys": [], "aux": "list"}), "must be callable"),
    (document({"kind": "dict", "keys": [1, 1.0]}, None, None), "comes up twice"),
    (document({"kind": "dict", "keys": [1, 2], "order": [0, 0]}, None, None), "its own place"),
    (document({"kind": "dict", "keys": [n * sys.hash_info.modulus for n in range(300)]}), "the same hash"),
    (document({"kind": "custom", "name": "Point", "children": 0}), "not a custom node"),
    (document({"kind": "custom", "name": "zero", "children": 0}), "not a custom node"),
    (document({"kind": "custom", "name": "struct_time", "children": 0}), "has 9 children, not 0"),
    (document({"kind": "namedtuple", "name": "Point", "fields": ["x", "y"], "children": 0}), "has 2 children"),
    (document({"kind": "custom", "name": "struct_time", "children": 9, "aux": 1}), "not the hidden fields"),
    (with_key(float("nan")), "NaN is not JSON"),
    (with_key({"bytes": "xy"}), "hexadecimal"),
    (with_key({"enum": "Color", "member": "mro"}), "no member 'mro'"),
    (with_key({"flag": "builtins.bytes", "value": 10**12}), "not a subclass of Flag"),
    (with_key({"flag": "Access", "value": 64}), "invalid value"),
    (with_key({"namedtuple": "Point", "fields": ["x", "y"], "items": []}), "not a namedtuple with 0 fields"),
    (with_key({"set": []}), "not a form of key"),
    (with_key(json.loads("[" * 101 + "]" * 101)), "nested more than 100 deep"),
]


@pytest.mark.parametrize(("text", "message"), DAMAGE, ids=[message for _, message in DAMAGE])
def test_damage_is_a_value_error_that_names_it(text, message):
    with pytest.raises(ValueError, match=f"^cannot load the treedef: .*{message}"):
        TreeDef.from_json(text, REGISTRY)


def test_oversized_input_is_refused():
    with pytest.raises(ValueError, match="longer than the limit"):
        TreeDef.from_json(" " * MAX_LENGTH + document(None))
    with pytest.raises(ValueError, match="max_nodes=3"):
        TreeDef.from_json(dump([0, 0, 0]), Registry(max_nodes=3))


def test_what_would_not_load_is_not_written():
    huge, deep = "x" * 1000, ()
    for _ in range(60):
        huge = huge, huge
    for _ in range(99):
        deep = (deep,)
    assert reload(Box((), deep)).tag == deep
    for aux, message in ((huge, "longer than"), ("é" * (MAX_LENGTH // 6), "longer than"), ((deep,), "nested more")):
        with pytest.raises(ValueError, match=message):
            dump(Box((), aux))


def test_the_deepest_key_that_is_written_loads():
    key = b"innermost"
    for _ in range(100):
        key = Point(key, 0)
    assert reload({key: 0}) == {key: 0}


def test_depth_needs_no_stack():
    script = """
        import sys, threading
        from freetree import TreeDef, tree_structure

        def work():
            tree = 0
            for _ in range(20_000):
                tree = {"k": tree}
            print(TreeDef.from_json(tree_structure(tree).to_json()) == tree_structure(tree))
            while tree:
                tree = tree.pop("k")  # CPython 3.13 and later would free it recursively
            for text in ("[" * 10**6, '{"a":' * 10**6):
                try:
                    TreeDef.from_json(text)
                except ValueError as error:
                    print("nested too deeply" in str(error))

        sys.setrecursionlimit(10**7)
        threading.stack_size(256 * 1024)
        threading.Thread(target=work).start()
    """
    assert run_script(script).split() == ["True"] * 3


def places(data):
    """Every (container, key) inside parsed JSON."""
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


def check_loads_or_is_refused(text):
    try:
        treedef = TreeDef.from_json(text, REGISTRY)
    except ValueError as error:
        assert str(error).startswith("cannot load the treedef: ")
        assert len(str(error)) < 1000
    else:
        assert repr(TreeDef.from_json(treedef.to_json(), REGISTRY)) == repr(treedef)
        treedef.unflatten(range(treedef.num_leaves))


PARTS = [container[key] for container, key in places(json.loads(SAMPLE))]


@settings(max_examples=examples(800))
@given(st.lists(st.tuples(st.integers(0, len(PARTS) - 1), st.sampled_from([..., -1, {}, *PARTS])), max_size=2))
def test_any_parts_swapped_or_dropped_load_or_are_refused(edits):
    data = json.loads(SAMPLE)
    for index, part in edits:
        spots = list(places(data))
        container, key = spots[index % len(spots)]
        if part is ...:
            del container[key]
        else:
            container[key] = json.loads(json.dumps(part))
    check_loads_or_is_refused(json.dumps(data))


@settings(max_examples=examples(500))
@given(st.integers(0, len(SAMPLE)), st.integers(0, 4), st.binary(max_size=4))
def test_any_bytes_changed_load_or_are_refused(start, cut, filling):
    data = SAMPLE.encode()
    check_loads_or_is_refused(data[:start] + filling + data[start + cut :])
