import asyncio
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from freetree import Registry, TreeExecutor, keystr, parallel_tree_map, tree_map
from tests.parallel.support import Box, Straggler, meeting, wait_until_stopped

pytestmark = pytest.mark.native


def invert(x):
    return 1 / x


def throw(error):
    raise error


def test_a_failure_is_raised_itself_with_one_note_that_names_its_leaf():
    with pytest.raises(ZeroDivisionError) as caught:
        parallel_tree_map(invert, {"enc": [1, 0]})
    [note] = caught.value.__notes__
    assert "['enc'][1]" in note
    assert traceback.extract_tb(caught.tb)[-1].name == "invert"


def test_stop_iteration_is_a_failure_like_any_other():
    error = StopIteration()
    with pytest.raises(StopIteration) as caught:
        parallel_tree_map(throw, [error])
    assert caught.value is error


def test_a_failure_keeps_its_context_when_the_caller_is_handling_another():
    def work(_):
        try:
            raise KeyError("inner")
        except KeyError:
            throw(ValueError())

    try:
        raise OSError("outer")
    except OSError:
        with pytest.raises(ValueError) as caught:
            parallel_tree_map(work, [0, 0])
    assert isinstance(caught.value.__context__, KeyError)


def test_after_a_failure_no_leaf_starts_and_running_ones_are_waited_for():
    meet, slow = meeting(4), Straggler()

    def work(leaf):
        meet(leaf)
        return invert(leaf) if leaf == 0 else slow(leaf)

    with pytest.raises(ZeroDivisionError):
        parallel_tree_map(work, list(range(40)), workers=4)
    assert len(slow.begun) == len(slow.ended) == 3


def test_the_earliest_failure_in_leaf_order_is_raised():
    meet = meeting(3)

    def work(leaf):
        if meet(leaf) != 2:
            wait_until_stopped()
        raise ValueError(leaf)

    with pytest.raises(ValueError) as caught:
        parallel_tree_map(work, [0, 1, 2], workers=3)
    assert caught.value.args == (0,)


@pytest.mark.parametrize("errors", ["raise", "collect"])
def test_a_base_exception_outranks_failures_and_is_never_collected(errors):
    meet = meeting(2)
    with pytest.raises(SystemExit):
        parallel_tree_map(lambda e: throw(meet(e)), [ValueError(), SystemExit()], workers=2, errors=errors)


def test_a_base_exception_stops_a_collecting_job():
    with pytest.raises(SystemExit):
        parallel_tree_map(lambda f: f(), [lambda: throw(SystemExit()), pytest.fail], workers=1, errors="collect")


def test_collect_runs_every_leaf_and_keeps_the_partial_results():
    with pytest.raises(ExceptionGroup, match="2 of 4 leaves failed") as caught:
        parallel_tree_map(invert, {"b": [0, 2], "a": ("x", 4)}, errors="collect")
    group = caught.value
    wrong_type, zero = group.exceptions
    assert (type(wrong_type), type(zero)) == (TypeError, ZeroDivisionError)
    assert group.partial == {"b": [zero, 0.5], "a": (wrong_type, 0.25)}
    assert {keystr(path): e for path, e in group.failures.items()} == {
        "['a'][0]": wrong_type,
        "['b'][0]": zero,
    }
    assert "['b'][0]" in zero.__notes__[0]


def test_collect_returns_the_tree_if_nothing_fails_even_if_results_are_exceptions():
    error = ValueError()
    assert parallel_tree_map(lambda _: error, [1], errors="collect") == [error]


def test_the_partial_results_survive_except_star():
    try:
        parallel_tree_map(invert, [0, "x", 1], errors="collect")
    except* ZeroDivisionError as group:
        first = group.partial
    except* TypeError as group:
        second = group.partial
    assert first is second
    assert first[2] == 1


def test_tied_leaves_share_a_collected_failure():
    tied = Box()
    with pytest.raises(ExceptionGroup) as caught:
        parallel_tree_map(invert, [tied, 1, tied], errors="collect", dedupe=True)
    [error] = caught.value.exceptions
    assert caught.value.partial == [error, 1, error]
    assert list(map(keystr, caught.value.failures)) == ["[0]", "[2]"]
    assert len(error.__notes__) == 1


def test_results_are_kept_when_a_node_refuses_to_hold_an_exception():
    registry = Registry()
    registry.register(Box, lambda box: ([box.nbytes], None), lambda _, children: Box(float(*children)))
    with pytest.raises(ExceptionGroup) as caught:
        parallel_tree_map(invert, [Box(0), 2], errors="collect", registry=registry)
    assert list(caught.value.partial.values()) == [*caught.value.exceptions, 0.5]


@pytest.mark.parametrize("key", ["repeated", ["unhashable"]])
def test_no_failure_is_lost_to_a_custom_nodes_keys(key):
    registry = Registry()
    registry.register(
        slice,
        lambda s: ([s.start, s.stop, s.step], None),
        lambda _, children: slice(*children),
        flatten_with_keys=lambda s: ([(key, s.start), (key, s.stop), (key, s.step)], None),
    )
    with pytest.raises(ExceptionGroup) as caught:
        parallel_tree_map(invert, slice(0, 2, 0), errors="collect", registry=registry)
    assert [keystr(path) for path in caught.value.failures] == ["[<flat index 0>]", "[<flat index 2>]"]
    assert caught.value.partial.stop == 0.5


@pytest.mark.parametrize("errors", ["raise", "collect"])
def test_a_timeout_stops_new_leaves_and_waits_for_running_ones(errors):
    slow = Straggler()
    with pytest.raises(TimeoutError, match=r"timeout=0\.05 seconds"):
        parallel_tree_map(slow, list(range(40)), workers=2, timeout=0.05, errors=errors)
    assert len(slow.begun) == len(slow.ended) <= 2


def until_late(leaf):
    if leaf == "late":
        wait_until_stopped()
    return 1 / 0 if leaf == "bad" else {"none": None}.get(leaf, leaf.upper())


WAYS = {
    "map": lambda executor, *job, **options: executor.map(*job, **options),
    "submit": lambda executor, *job, **options: executor.submit(*job, **options).result(),
    "map_async": lambda executor, *job, **options: asyncio.run(executor.map_async(*job, **options)),
    "as_completed": lambda executor, *job, **options: list(executor.as_completed(*job, **options)),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_timeout_keeps_what_was_collected(way):
    tree = {"a": ["x", "none", "bad"], "b": "late", "c": ("y", 7, "y")}
    with TreeExecutor(1) as executor, pytest.raises(TimeoutError, match=r"timeout=0\.5 ") as caught:
        WAYS[way](executor, until_late, tree, timeout=0.5, errors="collect", where=str, dedupe=True)
    partial, ((path, failure),) = caught.value.partial, caught.value.failures.items()
    late = partial["c"][0]
    assert partial == {"a": ["X", None, failure], "b": "LATE", "c": (late, 7, late)}
    assert (type(late), type(failure), keystr(path)) == (TimeoutError, ZeroDivisionError, "['a'][2]")
    assert failure.__notes__ == ["while mapping the leaf at ['a'][2]"]


def test_what_a_timeout_left_can_be_tried_again():
    tree = {"a": "late", "b": ["x", "y"]}
    with pytest.raises(TimeoutError) as caught:
        parallel_tree_map(until_late, tree, timeout=0.05, errors="collect", workers=1)
    done = tree_map(lambda _, leaf: leaf.upper(), caught.value.partial, tree, where=Exception)
    assert done == {"a": "LATE", "b": ["X", "Y"]}


def test_a_timeout_keeps_the_batches_that_a_backend_finished():
    def f(leaf):
        time.sleep(0.7 * (leaf == 1))
        return -leaf

    with (
        ThreadPoolExecutor(1) as pool,
        TreeExecutor(1, backend=pool) as executor,
        pytest.raises(TimeoutError) as caught,
    ):
        executor.map(f, [5, 1, 2, 3], timeout=0.5, errors="collect")
    assert caught.value.partial[:2] == [-5, -1]
    assert list(map(type, caught.value.partial[2:])) == [TimeoutError] * 2


def test_a_timeouts_results_are_freed_with_it(no_collector):
    made = weakref.WeakSet()

    def make(_):
        made.add(box := Box())
        wait_until_stopped()
        return box

    try:
        parallel_tree_map(make, [0, 1], timeout=0.2, errors="collect", workers=1)
    except TimeoutError:
        assert len(made) == 1
    assert not made


def test_a_timeout_of_zero_starts_no_leaf():
    with pytest.raises(TimeoutError):
        parallel_tree_map(pytest.fail, ["ran"], timeout=0)


@pytest.mark.parametrize("timeout", [threading.TIMEOUT_MAX * 2, float("inf")])
def test_a_distant_timeout_changes_nothing(timeout):
    assert parallel_tree_map(meeting(2), [1, 2], workers=2, timeout=timeout) == [1, 2]


def test_one_exception_that_many_nested_maps_raise_has_few_of_its_notes_searched():
    class Note(str):
        searches = 0

        def __eq__(self, other):
            Note.searches += 1
            return False

    error = ValueError()
    error.add_note(Note("the oldest"))

    def fail(leaf):
        raise error

    with pytest.raises(ExceptionGroup):
        parallel_tree_map(lambda key: tree_map(fail, {key: 0}), list(range(1000)), workers=1, errors="collect")
    assert Note.searches < 100
    assert error.__notes__[-2:] == ["while mapping the leaf at [999]", "while mapping the leaf at [0]"]
