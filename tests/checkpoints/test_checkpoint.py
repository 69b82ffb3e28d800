"""tree_save and tree_load on sound files. Damage, shards, templates and atomic writes have files of their own."""

import enum
import gc
import os
import re
import sched
import sys
import tracemalloc
import weakref
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import psutil
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import freetree
from freetree import HOLE, PyTree, tree_load, tree_map, tree_save, tree_to_flat
from tests.checkpoints.files import refusal
from tests.support import run_script

Moments = namedtuple("Moments", "mean count")
A, B = np.arange(6, dtype="f4").reshape(2, 3), np.arange(3)


class Phase(enum.Enum):
    WARM = 1


class Layer(PyTree):
    weight: np.ndarray
    name: str = "dense"


@dataclass
class Unregistered:
    weight: np.ndarray


class Scale:
    def __call__(self, x):
        return 2 * x


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tree.safetensors"


def again(path, tree, **options):
    tree_save(path, tree)
    return tree_load(path, **options)


@pytest.mark.parametrize(
    "tree",
    [
        A,
        None,
        {},
        {"w": A, "b": [B, (None, [])], 0: HOLE},
        [Layer(A), Moments(B, 3), deque([A], 2), OrderedDict(z=1, a=B), defaultdict(list, {(0, Phase.WARM): A})],
        [1, 2**70, -0.0, float("nan"), True, "é\ud800", b"\0", 1j, ..., Phase.WARM, {1, 2}, frozenset({(3,)})],
        [Path("runs"), timedelta(1), np.float32(0.5), np.float64(2), np.str_("a"), np.dtype("i2"), np.int8, range(3)],
        [
            Counter({30: 1, 10: 2}),
            datetime(2025, 11, 2, 1, fold=1),
            time(1, tzinfo=timezone(timedelta(hours=1), "CET")),
        ],
    ],
    ids=range(8),
)
def test_a_tree_comes_back_without_a_template(path, tree):
    assert repr(again(path, tree)) == repr(tree)


def test_the_attributes_of_a_state_dict_come_back(path):
    state = OrderedDict(w=A)
    state._metadata = OrderedDict([("", {"version": 1}), ("norm", {"version": [2]})])
    assert repr(again(path, state)._metadata) == repr(state._metadata)


def test_a_registered_class_needs_no_name_even_if_it_is_local(path):
    @freetree.register_dataclass
    @dataclass
    class Local:
        weight: object

    assert type(again(path, Local(A))) is Local
    freetree.unregister_pytree_node(Local)
    assert "nothing is named" in refusal(path)
    assert tree_load(path, like={"weight": A})["weight"].tolist() == A.tolist()


@pytest.mark.parametrize("lazy", [False, True])
def test_every_layout_and_dtype_keeps_its_elements(path, lazy):
    arrays = [A.T, A[:, ::2], A[::-1], np.broadcast_to(B, (2, 3)), np.array(2.5), np.zeros((0, 3)), A.astype(">f8")]
    arrays += [A.astype(dtype) for dtype in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "c8"]]
    arrays += [A.astype(dtype) for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)]
    for loaded, array in zip(again(path, arrays, lazy=lazy), arrays, strict=True):
        assert (loaded.dtype.name, loaded.shape, loaded.tolist()) == (array.dtype.name, array.shape, array.tolist())
        assert loaded.flags.writeable is not lazy


def test_tensors_are_whole_wherever_pieces_and_batches_end(path, monkeypatch):
    monkeypatch.setattr("freetree._checkpoints.checkpoint._TINY", 1)
    monkeypatch.setattr("freetree._checkpoints.checkpoint._PIECE", 7)
    monkeypatch.setattr("freetree._checkpoints.checkpoint._BATCH", 40)
    arrays = [np.arange(size, dtype="u1") + size for size in (0, 6, 7, 8, 100, 0, 39, 1, 14, 0)]
    assert repr(again(path, arrays)) == repr(arrays)


def test_a_dtype_that_an_old_library_lacks_is_named(path, monkeypatch):
    tree_save(path, {"w": A.astype(ml_dtypes.float8_e5m2)})
    monkeypatch.delattr(ml_dtypes, "float8_e5m2")
    assert refusal(path).endswith(f"ml_dtypes {ml_dtypes.__version__} has no float8_e5m2; upgrade it")


def test_the_library_alone_reads_every_array_and_the_metadata(path):
    tree_save(path, {"h": [Layer(A.T)], "b": B, "step": 1}, metadata={"format": "pt"})
    assert {name: array.tolist() for name, array in load_file(path).items()} == {
        "h.0.weight": A.T.tolist(),
        "b": B.tolist(),
    }
    assert safe_open(path, "numpy").metadata()["format"] == "pt"


def test_a_name_that_is_taken_gets_a_suffix(path):
    tree = {"a": {"b": B + 1}, "a.b": B + 2, "a.b#2": B + 3, "__metadata__": B + 4, "\ud800": B + 5, "c": {"d": 0}}
    tree["c.d"] = B + 6
    assert repr(again(path, tree)) == repr(tree) == repr(tree_load(path, like=tree_map(np.zeros_like, tree)))
    firsts = {name: array[0] for name, array in load_file(path).items()}
    assert firsts == {"a.b": 1, "a.b#3": 2, "a.b#2": 3, "__metadata__#2": 4, "\\ud800": 5, "c.d": 6}


@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"like": [A, A, A, A.T]}])
def test_tied_arrays_are_stored_once_and_come_back_tied(path, options):
    same, view, copy, transposed = again(path, [A, A[:], A.copy(), A.T], **options)
    assert same is view
    assert not np.shares_memory(same, copy)
    assert transposed.tolist() == A.T.tolist()
    assert sorted(load_file(path)) == ["0", "2", "3"]


@pytest.mark.parametrize(
    ("leaf", "cause"),
    [
        (object(), "it holds the object"),
        (Unregistered(B), "register its class"),
        (Scale(), "more to it than a function; register its class"),
        (partial(np.add, A), "more to it than a function"),
        (np.str_("a\0"), "would drop the NULs"),
        (np.array(["a"]), "the dtype str32 is not one that safetensors has"),
        (np.array([None]), "the dtype object"),
        (A.astype("c16"), "the dtype complex128"),
        (np.ma.array([1], mask=[True]), "MaskedArray is not a plain array.*its data and its mask"),
        pytest.param("x" * 2**25, "longer than the limit", id="long"),
    ],
)
def test_what_cannot_be_stored_is_named_by_its_path_and_the_old_file_stays(path, leaf, cause):
    tree_save(path, "old")
    with pytest.raises(TypeError, match=rf"cannot save '.*tree\.safetensors': .*at \['k'\]\[1\], .*{cause}"):
        tree_save(path, {"k": [A, leaf]})
    assert (tree_load(path), os.listdir(path.parent)) == ("old", [path.name])


@pytest.mark.parametrize("large", [[{"loss": 0.1}] * 100, b"x" * 1500])
def test_a_record_that_is_too_long_names_what_takes_the_most(path, monkeypatch, large):
    monkeypatch.setattr("freetree._checkpoints.values.RecordCodec.max_length", 3000)
    with pytest.raises(TypeError, match=r"longer than the limit of 3,000 .* in arrays\. 'run\.log' takes [\d,]+ char"):
        tree_save(path, {"run": {"log": large, "name": "x" * 500}, "w": A})


def test_bad_arguments_are_explained(path):
    with pytest.raises(TypeError, match="takes the file's path first, got dict"):
        tree_save({"w": A}, path)
    with pytest.raises(TypeError, match="metadata must map str to str"):
        tree_save(path, A, metadata={"step": 1})
    with pytest.raises(ValueError, match="'freetree' is tree_save's own"):
        tree_save(path, A, metadata={"freetree": ""})
    with pytest.raises(ValueError, match=r"tree\.safetensors': the metadata 'source' has a lone surrogate"):
        tree_save(path, A, metadata={"source": "caf\udce9.csv"})
    with pytest.raises(ValueError, match="shard index"):
        tree_save(path.with_suffix(".json"), A)
    with pytest.raises(TypeError, match="not a TreeDef"):
        again(path, A, like=freetree.tree_structure(A))


def test_another_writers_file_opens_as_nested_dicts_with_the_same_flat_names(path):
    flat = {"h.10.w": A, "h.2.w": B, "q": A, "q.absmax": B, "q.state.nf4": B, "q-k.x": B, "": B, "a..b": B}
    save_file(flat, path, {"format": "pt"})
    tree = tree_load(path)
    assert tree_map(np.ndim, tree) == {
        "h": {"10": {"w": 2}, "2": {"w": 1}},
        "q": 2,
        "q.absmax": 1,
        "q.state.nf4": 1,
        "q-k": {"x": 1},
        "": 1,
        "a": {"": {"b": 1}},
    }
    assert tree_map(np.ndarray.tolist, tree_to_flat(tree)) == tree_map(np.ndarray.tolist, flat)


def test_like_gives_the_structure_and_the_file_gives_the_values(path):
    save_file({"h.0.weight": A, "h.1.weight": B, "scale": np.array(2.0)}, path)
    loaded = tree_load(path, like={"h": (Layer(np.zeros((2, 3), "f2"), "first"), Layer(0)), "scale": np.float32(0)})
    assert repr(loaded) == repr({"h": (Layer(A, "first"), Layer(B)), "scale": np.float64(2)})
    assert loaded["h"][0].weight.dtype == A.dtype


def test_a_shape_that_differs_is_an_error_by_path(path):
    tree_save(path, {"h": [Layer(A)], "step": 1})
    assert refusal(path, like={"h": [Layer(A.T)], "step": 0}) == (
        "at ['h'][0].weight, like has the shape (3, 2), but the file's 'h.0.weight' has (2, 3)"
    )
    assert refusal(path, like={"h": [Layer(A)], "step": B}).startswith("at ['step'], like has an array of shape (3,)")


def test_names_must_match_unless_strict_is_off(path):
    tree_save(path, {"model": {"w": A}, "step": 1})
    like = {"w": A * 0, "head": B}
    assert "missing: 'head', 'w'\n  extra: 'model.w', 'step'" in refusal(path, like=like)
    loaded = tree_load(path, like=like, strict=False, rename={"model.**": "**"})
    assert loaded["head"] is B
    assert loaded["w"].tolist() == A.tolist()
    assert refusal(path, like=like, strict=False).startswith("no tensor matches the template's")


def test_renaming_without_a_template_gives_nested_dicts(path):
    assert again(path, {"h": [Layer(1)], "step": 2}, rename={"h.{n}.*": "w.{n}", "step": None}) == {"w": {"0": 1}}


def test_a_tied_name_that_save_model_left_out_fills_a_template_that_has_it(path):
    save_file({"embed": A}, path, {"head": "embed"})
    loaded = tree_load(path, like={"embed": 0, "head": 0})
    assert loaded["head"] is loaded["embed"]
    assert list(tree_load(path)) == list(tree_load(path, like={"embed": 0})) == ["embed"]


def test_a_lazy_load_reads_no_data_and_outlives_its_file(path):
    tree_save(path, {"w": np.ones(2**22, "u1")})
    tracemalloc.start()
    try:
        lazy = tree_load(path, lazy=True)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
    assert isinstance(lazy["w"], np.memmap)
    if sys.platform == "win32":  # which cannot replace a file that is mapped
        with pytest.raises(PermissionError, match="lazy=True maps it"):
            tree_save(path, [lazy["w"][:2]])
        assert tree_load(path)["w"].size == 2**22
    else:
        tree_save(path, [lazy["w"][:2]])
        assert tree_load(path)[0].tolist() == [1, 1]
    assert lazy["w"].sum() == 2**22


def test_loading_imports_no_module_that_the_file_names(path, monkeypatch):
    tree_save(path, sched.Event(*range(6)))
    assert tree_load(path).priority == 1
    monkeypatch.delitem(sys.modules, "sched")
    assert "import the module that defines" in refusal(path)
    assert "sched" not in sys.modules


def test_without_the_library_the_names_import_and_a_call_says_what_to_install():
    script = """
        import sys
        sys.modules["safetensors"] = sys.modules["numpy"] = None
        from freetree import tree_load
        try:
            tree_load("x")
        except ImportError as error:
            print(error)
    """
    assert run_script(script).endswith("install freetree's extra `safetensors`")


@pytest.mark.parametrize(
    ("leaf", "loaded"),
    [
        (ml_dtypes.bfloat16(1.5), "leaf.dtype == 'bfloat16' and leaf == 1.5"),
        (np.dtype(ml_dtypes.bfloat16), "leaf.name == 'bfloat16'"),
    ],
)
def test_a_new_process_loads_bfloat16_that_is_no_tensor(path, leaf, loaded):
    tree_save(path, leaf)
    assert run_script(f"import freetree; leaf = freetree.tree_load({str(path)!r}); print({loaded})") == "True"


@pytest.mark.parametrize("leaf", [ml_dtypes.bfloat16(1), A.astype(ml_dtypes.bfloat16)])
def test_without_ml_dtypes_the_error_names_the_leaf_and_what_to_install(path, monkeypatch, leaf):
    tree_save(path, {"w": leaf})
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert re.fullmatch("the .* 'w' cannot be .*: NumPy has no bfloat16 .*; pip install ml_dtypes", refusal(path))


def test_the_format_is_pt_unless_it_is_given(path):
    for given, found in (None, "pt"), ({"note": ""}, "pt"), ({"format": "flax"}, "flax"):
        tree_save(path, A, metadata=given)
        assert safe_open(path, "numpy").metadata()["format"] == found


def test_a_tie_is_stored_under_the_name_that_was_inserted_first(path):
    tree_save(path, {"wte": A, "h": [{"z": B, "a": B}], "lm_head": A})
    assert sorted(load_file(path)) == ["h.0.z", "wte"]


def test_every_tensor_is_aligned(path):
    tree_save(path, [np.ones(3, dtype) for dtype in ("u1", "f2", "f8", "?", "f4")])
    assert all(array.flags.aligned for array in tree_load(path, lazy=True))


def test_an_array_that_is_not_contiguous_is_not_copied_whole(path):
    array = np.arange(2**22, dtype="f8").reshape(2**11, -1).T
    tracemalloc.start()
    try:
        tree_save(path, array)
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 4
    finally:
        tracemalloc.stop()
    assert np.array_equal(tree_load(path), array)


def test_4_bit_floats_are_packed_with_the_first_in_the_low_bits(path):
    array = np.array([[0.5, 6], [-1, 0]], ml_dtypes.float4_e2m1fn)
    assert repr(again(path, array)) == repr(array)
    assert path.read_bytes().endswith(b"\x71\x0a")
    assert "only torch can map" in refusal(path, lazy=True)
    with pytest.raises(TypeError, match="4-bit floats in pairs"):
        tree_save(path, array.ravel()[:3])


def test_an_unknown_library_is_refused(path):
    tree_save(path, A)
    assert refusal(path, library="pt") == "library must be 'numpy', 'torch', 'jax' or 'saved', not 'pt'"


@pytest.mark.parametrize("shard_size", [None, 1])
def test_without_the_collector_nothing_outlives_its_last_array(path, shard_size):
    process, tree = psutil.Process(), {"w": A.copy(), "b": B, "step": 1}
    count = getattr(process, "num_fds", None) or process.num_handles
    gc.collect()
    gc.disable()
    try:
        before, saved = count(), weakref.ref(tree["w"])
        tree_save(path, tree, max_shard_size=shard_size)
        kept = tree_load(path, lazy=True)["w"]
        loaded = weakref.ref(tree_load(path, like=tree)["w"])
        assert count() == before + 1
        del kept, tree
        assert (count(), saved(), loaded()) == (before, None, None)
    finally:
        gc.enable()
