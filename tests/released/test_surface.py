"""A program written against a release keeps working. Add a list for each release; never rewrite one."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.released.surface import breaches, public_modules

LINES = [line for path in Path(__file__).parent.glob("*.txt") for line in path.read_text("utf-8").splitlines()]


def test_no_released_name_is_removed_and_no_signature_narrowed():
    assert len(LINES) > 400
    assert {line: found for line in LINES if (found := breaches(line))} == {}


def test_a_star_import_still_gives_every_released_name():
    paths = [line.partition("(")[0].partition(" < ")[0].rpartition(".") for line in LINES]
    for module in public_modules():
        assert {name for parent, _, name in paths if parent == module.__name__} <= set(module.__all__)


def judge(line, **names):
    return breaches(line, SimpleNamespace(**names).__getattribute__)


RELEASED = "f(a, /, b, c=1, *rest, d, e=None, **more)"


@pytest.mark.parametrize(
    "f",
    [
        lambda a, /, b, c=1, *rest, d, e=None, **more: 0,
        lambda renamed, b=0, c=1, *others, e=None, d=0, added=0, **options: 0,
    ],
)
def test_the_check_allows_additions_and_widening(f):
    assert judge(RELEASED, f=f) == []
    assert judge("g(a, *, b=1)", g=lambda a, b=1, c=2: 0) == []


@pytest.mark.parametrize(
    ("f", "breach"),
    [
        (lambda a, /, x, c=1, *rest, d, e=None, **more: 0, "b is gone, renamed or moved"),
        (lambda a, b, /, c=1, *rest, d, e=None, **more: 0, "b is gone, renamed or moved"),
        (lambda a, /, b, *rest, c=1, d, e=None, **more: 0, "c is gone, renamed or moved"),
        (lambda a, /, b, c=1, *rest, d, **more: 0, "e is gone, renamed or moved"),
        (lambda a, /, b, c=2, *rest, d, e=None, **more: 0, "the default of c has changed"),
        (lambda a, /, b, c=1, *rest, d, e, **more: 0, "the default of e has changed"),
        (lambda a, /, b, c=1, *, d, e=None, **more: 0, "*rest no longer takes all that it did"),
        (lambda a, /, b, c=1, x=0, *rest, d, e=None, **more: 0, "*rest no longer takes all that it did"),
        (lambda a, /, b, c=1, *rest, d, e=None: 0, "**more no longer takes all that it did"),
        (lambda a, /, b, c=1, *rest, d, e=None, x, **more: 0, "x is new and required"),
        (3, "it has no signature now"),
    ],
)
def test_the_check_finds_each_kind_of_narrowing(f, breach):
    assert breach in judge(RELEASED, f=f)


def test_the_check_finds_a_lost_name_and_a_lost_base():
    assert breaches("freetree.tree_nap(f)") == breaches("freetree.TreeDef.unfatten") == ["it is gone"]
    assert breaches("freetree.CycleError < builtins.ValueError") == ["it no longer extends builtins.ValueError"]
