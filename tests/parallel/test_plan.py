import asyncio
import typing
from concurrent.futures import Future

import numpy as np
import pytest

from freetree import DictKey, LeafErrors, TreeExecutor, keystr, parallel_tree_map
from freetree.parallel._failures import explain
from freetree.parallel._plan import Plan

pytestmark = pytest.mark.native


def test_a_plan_needs_no_job():
    tied = [1]
    plan = Plan(len, {"a": tied, "b": "xyz", "c": tied}, (), is_leaf=lambda x: x is tied, dedupe=True)
    values = list(map(plan.function, *plan.columns))
    assert values == [1, 3]
    assert plan.finished(0, 1) == [((DictKey("a"),), 1), ((DictKey("c"),), 1)]
    assert plan.tree(values) == {"a": 1, "b": 3, "c": 1}


def test_failures_are_explained_from_the_plan_alone():
    plan, failure = Plan(int, {"a": "1", "b": "x"}, (), errors="collect"), ValueError()
    group = explain(plan, [1, failure], [1], None, 0)
    assert type(group) is LeafErrors
    assert group.partial == {"a": 1, "b": failure}


def test_dedupe_joins_arrays_that_are_the_same_view():
    base = np.arange(16.0).reshape(4, 4)
    tree = {"embed": base, "head": base[:], "turned": base.T, "copy": base.copy()}
    result = parallel_tree_map(np.negative, tree, dedupe=True)
    assert result["embed"] is result["head"]
    assert len(set(map(id, result.values()))) == 3
    assert np.array_equal(result["turned"], -base.T)


@pytest.mark.parametrize("name", [name for name in vars(TreeExecutor) if callable(getattr(TreeExecutor, name))])
def test_the_executors_annotations_can_be_read(name):
    assert "return" in typing.get_type_hints(getattr(TreeExecutor, name))


def test_annotations_name_the_real_classes():
    assert typing.get_type_hints(TreeExecutor.submit)["return"] == Future[typing.Any]
    (options,) = typing.get_args(typing.get_type_hints(parallel_tree_map)["options"])
    assert typing.get_type_hints(options)["dedupe"] is bool


MIXED = {"name": "net", "layers": [{"w": -1, "b": -2}, {"w": -3, "b": -4}]}


@pytest.mark.parametrize("where", ["**.w", ["layers.**", "!**.b"], lambda x: x in (-1, -3)])
def test_leaves_that_are_not_chosen_pass_through(executor, where):
    expected = {"name": "net", "layers": [{"w": 1, "b": -2}, {"w": 3, "b": -4}]}
    assert parallel_tree_map(abs, MIXED, where=where) == expected
    assert executor.submit(abs, MIXED, where=where).result() == expected
    assert asyncio.run(executor.map_async(abs, MIXED, where=where)) == expected
    arrived = sorted((keystr(path), value) for path, value in executor.as_completed(abs, MIXED, where=where))
    assert arrived == [("['layers'][0]['w']", 1), ("['layers'][1]['w']", 3)]


def test_a_selector_gets_the_path_where_f_does():
    result = parallel_tree_map(lambda path, x: keystr(path), [1, 2], with_path=True, where=lambda path, x: path[0].idx)
    assert result == [1, "[1]"]


def test_only_chosen_leaves_are_weighed_counted_and_blamed():
    reports, tree = [], ["text", 0, "more", 2]
    options = {"where": int, "weight": abs, "errors": "collect", "progress": lambda *counts: reports.append(counts)}
    with pytest.raises(LeafErrors) as caught:
        parallel_tree_map(lambda x: 1 / x, tree, **options)
    assert caught.value.partial == ["text", *caught.value.exceptions, "more", 0.5]
    assert list(map(keystr, caught.value.failures)) == ["[1]"]
    assert reports == [(1, 2), (2, 2)]


def test_choosing_no_leaf_gives_the_tree_back():
    assert parallel_tree_map(pytest.fail, MIXED, where=float, dedupe=True, max_bytes=1, split="rows") == MIXED
