"""What each release wrote with `tests.stored.write` opens whole. Never rewrite one of these files."""

import pickle
import pkgutil
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import freetree
from freetree import TreeDef, tree_load
from freetree.compat import optree
from tests.stored import references, results, values
from tests.stored.objects import PICKLES, Adam, Dense, Norm
from tests.stored.test_objects import essence

FOLDER = Path(__file__).parent


def each(pattern):
    paths = sorted(FOLDER.glob(f"*.*.*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def load(path):
    return pickle.loads(path.read_bytes())


def test_every_path_that_a_release_wrote_into_a_pickle_resolves():
    lines = {line for path in FOLDER.glob("*/references.txt") for line in path.read_text("ascii").splitlines()}
    assert len(lines) > 400
    lost = []
    for name, module, qualname in map(str.split, sorted(lines)):
        try:
            found = references.load(module, qualname)
        except (ImportError, AttributeError):
            lost.append(f"{module}:{qualname}")
        else:
            # A method may since have been overridden, and a name withdrawn.
            if name != "-" and "." not in qualname:
                owner, _, attribute = name.partition(":")
                assert found is getattr(pkgutil.resolve_name(owner), attribute, found), name
    assert lost == [], "say in src/freetree/_moved.py where these are now"


@pytest.mark.parametrize("group", PICKLES)
@each("core.*.pickle")
def test_the_pickles_of_objects_open_whole(path, group):
    fresh = PICKLES[group]()
    for name, stored in load(path.with_name(path.name.replace("core", group))).items():
        assert essence(stored) == essence(fresh[name]), name


@each("treedefs.*.pickle")
def test_pickled_treedefs_rebuild_their_trees(path):
    stored = load(path)
    assert stored == results.treedefs()
    assert repr(stored["resolved"].unflatten(range(9))) == repr(results.RESOLVED)
    chain, attributes, _, batch, state = rebuilt = stored["mappings"].unflatten(range(7))
    assert repr(rebuilt) == repr(results.mappings())
    assert [*map(type, rebuilt)] == [*map(type, results.mappings())]
    assert (chain.maps[1], attributes.z, batch.source, state._metadata) == ({"a": "hidden"}, 1, "train", {"version": 1})
    assert stored["own JAX registry"].unflatten([0]) == {"w": 0}
    assert [*stored["ordered namespace"].unflatten([0, 1]).items()] == [("z", results.Scale(0)), ("a", Norm(1))]


@each("treedef.json")
def test_the_json_of_resolved_classes_rebuilds_them(path):
    treedef = TreeDef.from_json(path.read_bytes(), results.RESOLVING)
    assert treedef == results.treedefs()["resolved"]
    assert repr(treedef.unflatten(range(9))) == repr(results.RESOLVED)


@each("functions.*.pickle")
def test_pickled_unravel_functions_restore_shapes_and_dtypes(path):
    stored = load(path)
    tree = stored["unravel"](np.arange(3, dtype="f4"))
    assert repr(tree) == repr({"w": np.array([[1], [2]], "f4"), "b": np.zeros(1, "f4")})
    tree = stored["unravel of several dtypes"](np.array([1, 2, 3, 0.5]))
    assert repr(tree) == repr([np.array([1, 2], "f4"), np.array(3, "i1"), np.array(0.5)])
    assert stored["unravel of nothing"](np.zeros(0)) == {"w": None}
    assert repr(stored["used unravel"](np.arange(2.0))) == repr([np.arange(2.0)])


@each("functions.*.pickle")
def test_pickled_partials_methods_and_patterns_work(path):
    stored = load(path)
    for function in stored["map"], stored["parallel map"], *stored["dialects' maps"]:
        assert function({"w": [-1]}) == {"w": [1]}
    assert (stored["load"].func, stored["load"].keywords) == (tree_load, {"strict": False})
    assert stored["unflatten"]([1]) == {"w": 1}
    assert stored["from_json"](stored["to_json"](Adam(0.5))) == Adam(0.5)
    tree = {"a": {"w": -1, "b": -2}}  # the pattern "head" matches nothing, and need not
    assert freetree.tree_map(abs, tree, where=stored["pattern"]) == {"a": {"w": 1, "b": -2}}


@each("reports.*.pickle")
def test_pickled_differences_and_summaries_print_what_they_found(path):
    stored, fresh = load(path), results.reports()
    assert repr(stored["differences"]) == repr(fresh["differences"])
    assert "1 of 2" in repr(stored["differences"])  # the tolerance is kept
    assert isinstance(stored["differences"][0], freetree.Difference)
    assert repr(stored["summary"]).splitlines()[-2].split() == ["[0]", "float32", "(2,", "3)", "6", "24", "B"]
    assert "layers" in stored["summary"]._repr_html_()


def test_the_first_releases_summary_still_prints():
    assert "[0]       float32  (2, 3)" in repr(load(FOLDER / "0.1.0/summary.protocol5.pickle"))


@each("reports.*.pickle")
def test_pickles_of_what_the_dialects_return_open_whole(path):
    stored, fresh = load(path), results.reports()
    assert type(stored["JAX error"]) is type(fresh["JAX error"])
    assert stored["JAX keys"] == [((freetree.SequenceKey(0), freetree.GetAttrKey("weight")), 0)]
    assert stored["torch flatten"](OrderedDict(w=1)) == ([1], ["w"])
    level = stored["optree level"]
    assert level.unflatten_func(level.metadata, level.children)(0) == 1
    assert (level.type, level.kind) == (optree.functools.partial, optree.PyTreeKind.CUSTOM)
    assert (stored["optree metadata"], stored["optree metadata"].original_keys) == (["a", "z"], {"z": None, "a": None})
    assert stored["optree registration"].type is optree.functools.partial
    assert [accessor(results.Scale(Dense)) for accessor in stored["optree accessors"]] == [Dense]


@each("class.json")
def test_class_json_gives_back_every_kind_of_value(path):
    assert repr(values.Config.from_json(path.read_bytes())) == repr(values.config())


@pytest.mark.parametrize("options", [{}, {"like": values.checkpoint()}], ids=["alone", "like"])
@each("values.safetensors")
def test_a_checkpoint_gives_back_every_kind_of_value(path, options):
    tree = tree_load(path, **options)
    assert repr(tree) == repr(values.checkpoint())
    assert tree["tied"]["wte"] is tree["tied"]["lm_head"]
    assert tree["nodes"][0]._metadata == {"": {"version": 1}}
    assert tree["classes"][-1].tm_zone == "UTC"


@pytest.mark.parametrize("lazy", [False, True])
@each("tensors.safetensors")
def test_a_checkpoint_gives_back_every_dtype(path, lazy):
    def contents(tree):
        return [(name, array.dtype, array.shape, array.tobytes()) for name, array in tree.items()]

    assert contents(tree_load(path, lazy=lazy)) == contents(values.tensors())
