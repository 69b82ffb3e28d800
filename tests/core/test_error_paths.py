"""Failures that ordinary use does not reach. stress/allocations.py covers running out of memory in general."""

import gc
import sys
from array import array
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, make_dataclass
from functools import partial

import pytest

import freetree
from freetree import (
    CycleError,
    DictKey,
    Registry,
    StructureError,
    TreeExecutor,
    _native,
    parallel_tree_map,
    register_dataclass,
    tree_iter,
    tree_leaves,
    tree_map,
    tree_structure,
    tree_unflatten,
)
from freetree._native import CUSTOM, DATACLASS, NAMEDTUPLE, Job, KeyOrder, Pool, Registration
from freetree.compat import jax, torch
from freetree.parallel._stream import ResultStream
from stress.trees import Box, Leaf, Record, flatten_box, new_registry, unflatten_box
from tests.support import run_script, same

pytestmark = pytest.mark.native

LONG = 1 << 16  # two of the C loops' checks for signals


class Planned(Exception):
    pass


def fail(*args, error=Planned):
    raise error


class Uncomparable:
    def __hash__(self):
        return 0

    __eq__ = __bool__ = fail


def job(columns, weights=None, pool=None):
    return Job(pool or Pool(1, fail), same, columns, weights=weights)


def with_storage(*storage):
    return Registration(Leaf, DATACLASS, fields=("a", "b"), storage=storage)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: _native.flatten(None), TypeError, "takes 3 arguments, got 1"),
        (lambda: _native.map(None, 0, None, [], _native.PLAIN, same), TypeError, "as a tuple"),
        (lambda: _native.any_instance((), int), TypeError, "must be list"),
        (lambda: _native.reraise(0), TypeError, "expected an exception"),
        (lambda: _native.RegistryCore(None, (), 9, True, freetree.TreeDef, 1, 1), TypeError, "known dict order"),
        (lambda: _native.assemble(None, [(_native.TUPLE, 0, None, 1)]), ValueError, "aux data"),
        (lambda: Registry(max_depth="1"), TypeError, "integer"),
        (lambda: DictKey(), TypeError, "missing required argument"),
        (lambda: KeyOrder(["a"]), TypeError, "must be tuple"),
        (lambda: KeyOrder(("a", "b"), (0, 0)), ValueError, "each position once"),
        (lambda: KeyOrder(("a", "b"), (0, 2)), ValueError, "each position once"),
        (lambda: Registration(Leaf, _native.LIST), TypeError, "takes no registration"),
        (lambda: Registration(Leaf, NAMEDTUPLE), TypeError, "not a tuple"),
        (lambda: Registration(Leaf, CUSTOM, bad_result=int), TypeError, "exception class"),
        (lambda: with_storage(("a", 0, None)), TypeError, "differ in length"),
        (lambda: with_storage("a", "b"), TypeError, "storage must be"),
        (lambda: with_storage(("a", 0, None), ("b", 0, None)), TypeError, "position of its own"),
        (lambda: with_storage(("a", 0, None), ("b", 2, None)), TypeError, "position of its own"),
        (lambda: tree_structure([0])._paths([0]), TypeError, "must be tuple"),
        (lambda: tree_structure([0])._paths((1,)), IndexError, "within the treedef"),
        (lambda: tree_structure([0, 0])._paths((1, 0)), IndexError, "ascend"),
        (lambda: tree_structure([0])._child("0"), TypeError, "integer"),
        (lambda: tree_iter([], registry=0), TypeError, "must be a freetree.Registry"),
        (lambda: tree_map(same, [], registry=0), TypeError, "must be a freetree.Registry"),
        (lambda: tree_map(same, [], strict=Uncomparable()), Planned, None),
        (lambda: freetree.tree_leaves_with_path([], None, Uncomparable()), Planned, None),
        (lambda: Pool(0, same), ValueError, "at least 1"),
        (lambda: Pool("1", same), TypeError, "integer"),
        (lambda: Job(None, same, [[0]]), TypeError, "takes a pool"),
        (lambda: Job(Pool(1, same), same, [[0]], colect=True), TypeError, "no option 'colect'"),
        (lambda: Job(Pool(1, same), same, [[0]], timeout="1"), TypeError, "real number"),
        (lambda: job([[0], []]), ValueError, "equally long"),
        (lambda: job([[0]], weights=[1.0]), TypeError, "bytes-like"),
        (lambda: job([[0]], weights=array("d")), ValueError, "one double for each leaf"),
        (lambda: job([[0]]).wait(None), RuntimeError, "not been started"),
        (lambda: job([[0]]).outcome(), RuntimeError, "after it has ended"),
        (lambda: jax.pytree.PyTreeDef.deserialize_using_proto(jax.registry, ""), TypeError, "expected the bytes"),
        (lambda: jax.pytree.PyTreeRegistry().register_dataclass_node(Leaf, "ab", []), TypeError, "field names"),
        (lambda: jax.tree.transpose(jax.tree.structure([]), None, []), ValueError, "pass inner_treedef"),
        (lambda: torch.tree_map_only(0, same, [1]), TypeError, "chosen by a type"),
    ],
)
def test_a_bad_argument_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.fixture(scope="module")
def long_tree():
    tree = [[n] for n in range(LONG)]
    return tree, tree_structure(tree, registry=Registry()), tree_structure(tree, registry=Registry())


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda tree, treedef, twin: treedef.unflatten(tree), id="build"),
        pytest.param(lambda tree, treedef, twin: treedef.flatten_up_to(tree), id="match"),
        pytest.param(lambda tree, treedef, twin: treedef == twin, id="compare"),
        pytest.param(lambda tree, treedef, twin: treedef.paths(), id="paths"),
        pytest.param(lambda tree, treedef, twin: treedef.children(), id="children"),
        pytest.param(lambda tree, treedef, twin: tree_leaves(dict.fromkeys(range(LONG))), id="sort"),
    ],
)
def test_a_long_loop_can_be_interrupted_and_lets_go_of_its_leaves(call, long_tree):
    def interrupt(frame, event, argument):
        if event == "call" and frame.f_code.co_name == "do_nothing":  # where signal handlers get their turn
            raise Planned

    last = long_tree[0][-1]
    before = sys.getrefcount(last)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(Planned):
            call(*long_tree)
    finally:
        sys.setprofile(None)
    assert sys.getrefcount(last) == before


def test_a_resolver_cannot_answer_for_another_class():
    registry = Registry()
    registry.add_resolver(lambda cls: new_registry().snapshot()[Record])
    with pytest.raises(TypeError, match="another class's registration"):
        tree_leaves(Leaf(), registry=registry)


def test_a_slot_of_another_class_is_not_trusted():
    stranger = make_dataclass("Stranger", ["number"], slots=True)
    registry = Registry()
    storage = (("number", 0, stranger.number),)
    registry._add(Registration(Leaf, DATACLASS, fields=("number",), storage=storage, direct=True))
    assert vars(tree_map(abs, Leaf(-1), registry=registry)) == {"number": 1}


def test_a_failing_keyed_flatten_hides_neither_a_cycle_nor_a_leafs_error():
    registry = Registry()
    registry.register(Box, flatten_box, unflatten_box, flatten_with_keys=fail)
    loop = Box([])
    loop.items.append(loop)
    with pytest.raises(CycleError, match="flat index 0"):
        tree_leaves(loop, registry=registry)
    with pytest.raises(ZeroDivisionError, match="flat index 0"):
        tree_map(lambda x: 1 / x, Box([0]), registry=registry)


def test_a_field_that_cannot_be_set_fails_the_rebuild():
    class Fixed:
        value = property(lambda self: 1, fail)

    registry = Registry()
    register_dataclass(Fixed, ["value"], [], registry=registry)
    with pytest.raises(Planned):
        tree_map(same, [Fixed()], registry=registry)


def test_an_attribute_error_from_unflatten_is_not_taken_for_a_bad_argument():
    registry = Registry()
    registry.register(Box, flatten_box, partial(fail, error=AttributeError("the user's")))
    with pytest.raises(AttributeError, match="the user's"):
        tree_unflatten(tree_structure(Box([]), registry=registry), [])


@pytest.mark.parametrize("mapping", [dict, OrderedDict])
@pytest.mark.parametrize("map_", [tree_map, jax.tree.map])
def test_an_error_from_comparing_keys_comes_through(map_, mapping):
    with pytest.raises(Planned):
        map_(max, mapping({Uncomparable(): 0}), mapping({Uncomparable(): 0}))


def test_running_out_of_memory_is_not_taken_for_unsortable_keys_or_a_damaged_record():
    class Starved(str):
        __lt__ = __index__ = lambda *args: fail(error=MemoryError)

    with pytest.raises(MemoryError):
        Registry()._order_keys((Starved("a"), Starved("b")))
    with pytest.raises(MemoryError):
        _native.assemble(None, [(Starved(), 0, None, None)])


def test_a_strict_map_names_a_class_whose_fields_changed_meanwhile():
    registry = new_registry()

    def change(x):
        register_dataclass(Record, ["a", "b", "c", "label"], [], registry=registry, replace=True)
        return Leaf()

    registry.register(Box, lambda box: ([change(box)], None), unflatten_box, replace=True)
    tree = [Record(0, 0, 0), Box([])]
    with pytest.raises(StructureError, match="different registrations of Record"):
        tree_map(max, tree, tree, strict=True, registry=registry)


def test_merging_names_aux_data_that_cannot_be_compared():
    class Vague:
        __eq__ = partial(fail, error=TypeError)

    with pytest.raises(ValueError, match=r"\[0\]"):
        freetree.tree_merge([Box([], Vague())], [Box([], Vague())], registry=new_registry())


def test_a_mapping_whose_constructor_changes_the_keys_is_refused():
    class Prefixed(Mapping):
        def __init__(self, items):
            self._items = {f"_{key}": value for key, value in items.items()}

        def __getitem__(self, key):
            return self._items[key]

        def __iter__(self):
            return iter(self._items)

        def __len__(self):
            return len(self._items)

    registry = Registry()
    registry.add_resolver(freetree.resolve_mappings)
    with pytest.raises(TypeError, match="gave other keys"):
        tree_leaves(Prefixed({"a": 1}), registry=registry)


def test_a_tagged_container_of_the_wrong_kind_is_refused_with_its_path():
    class Config(freetree.PyTree):
        size: int

    with pytest.raises(ValueError, match=r"at \.size, expected int"):
        Config.from_json('{"size": {"$tuple": [1]}}')


def test_a_to_dict_that_gives_no_dict_is_refused():
    @dataclass
    class Odd:
        to_dict = from_dict = staticmethod(list)

    class Config(freetree.PyTree):
        odd: Odd

    with pytest.raises(TypeError, match="must give a dict of field names"):
        Config(Odd()).to_json()


def test_a_running_iterator_survives_a_collection():
    assert list(tree_iter([[1], [2]], is_leaf=lambda _: gc.collect() < 0)) == [1, 2]


@pytest.mark.parametrize("options", [{"context": fail}, {"context": nullcontext, "progress": fail}])
def test_a_failure_around_the_leaves_ends_the_map(options):
    with pytest.raises(Planned):
        parallel_tree_map(same, [0, 1], workers=2, **options)


def test_a_failure_at_a_jobs_end_reaches_whoever_ended_it():
    # This pool's thread never comes, so the job is still waiting when the pool closes.
    pool = Pool(1, same)
    job([[0]], pool=pool).start(fail)
    with pytest.raises(Planned):
        pool.close(True)


def test_a_worker_outlives_a_failure_at_a_jobs_end(monkeypatch):
    strays = []
    monkeypatch.setattr(sys, "unraisablehook", lambda stray: strays.append(stray.exc_type))
    with TreeExecutor(1) as executor:
        pool = executor._settings.pool
        job([[0]], pool=pool).start(fail)
        assert executor.submit(abs, [-1]).result() == [1]
    assert strays == [Planned]


def test_hashing_deeply_nested_keys_raises_recursion_error():
    script = """
        from freetree import DictKey

        key = 0
        for _ in range(1_000_000):
            key = DictKey(key)
        try:
            hash(key)
        except RecursionError:
            print("refused")
    """
    assert run_script(script) == "refused"


def test_a_large_list_that_cannot_be_allocated_raises_memory_error(monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # which fills fresh memory with rubbish
    script = """
        import _testcapi, gc
        from freetree import _native

        tree, refusals = [0] * 5000, 0
        for spared in range(6):
            _native.leaves(None, tree, None)
            gc.collect()  # leaves no list to be recycled
            _testcapi.set_nomemory(spared, spared + 1)
            try:
                _native.leaves(None, tree, None)
            except MemoryError:
                refusals += 1
            finally:
                _testcapi.remove_mem_hooks()
        print(refusals >= 2)
    """
    assert run_script(script) == "True"


def test_a_stream_whose_construction_was_cut_short_is_dropped_quietly():
    assert ResultStream.__new__(ResultStream).__del__() is None
