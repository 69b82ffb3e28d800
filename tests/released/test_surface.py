"""A program that follows a release's docs keeps working, or CHANGELOG.md says how to upgrade it.

Add a list for each release; never rewrite one.
"""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.released.surface import breaches, is_announced, public_modules, upgrade_steps
from tests.support import ROOT

RELEASES = {path.stem: path.read_text("utf-8").splitlines() for path in Path(__file__).parent.glob("*.txt")}
CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")


@pytest.mark.parametrize("release", sorted(RELEASES))
def test_no_name_is_removed_and_no_signature_narrowed_without_an_upgrade_step(release):
    assert len(RELEASES[release]) > 400
    steps = list(upgrade_steps(CHANGELOG, release))
    found = [(line, breach) for line in RELEASES[release] for breach in breaches(line)]
    assert [pair for pair in found if not is_announced(*pair, steps)] == [], (
        "keep these, or give a step under Upgrading in CHANGELOG.md, with the full name and any parameter in backticks"
    )


def test_every_release_in_the_changelog_has_its_list_and_its_stored_samples():
    _, *released = [
        line[3:] for line in CHANGELOG.splitlines() if line.startswith("## ")
    ]  # the first may be unfinished
    assert released
    assert set(released) <= RELEASES.keys() & {path.name for path in (ROOT / "tests/stored").iterdir()}


def test_a_star_import_still_gives_every_released_name_that_remains():
    paths = [line.partition("(")[0].rpartition(".") for lines in RELEASES.values() for line in lines if "<" not in line]
    for module in public_modules():
        released = {name for parent, _, name in paths if parent == module.__name__ and hasattr(module, name)}
        assert released <= set(module.__all__)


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


def test_the_check_finds_a_lost_option():
    assert breaches("freetree.parallel_tree_map(f, tree, *rest, where=..., **options)") == []
    assert breaches("freetree.parallel_tree_map(f, tree, *rest, when=..., **options)") == [
        "when is gone, renamed or moved"
    ]


NOTES = """
## 0.10.0

### New

- `freetree.tree_new` is mentioned.

### Upgrading

- `freetree.Old` has gone. Use `freetree.TreeDef`.
- `freetree.tree_map` no longer takes
  `loose`, and `freetree.CycleError` is no `ValueError`.

### Fixed

- `freetree.tree_fixed` is mentioned.

## 0.9.0

### Upgrading

- `freetree.tree_back` has gone.
"""


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("freetree.Old", True),
        ("freetree.Old.method(self)", True),
        ("freetree.tree_map(f, tree, *rest, loose=False)", True),
        ("freetree.CycleError < builtins.ValueError", True),
        ("freetree.Ol", False),
        ("freetree.TreeDef.unfatten", False),
        ("freetree.tree_map(f, tree, *rest, strict=False, tight=False)", False),
        ("freetree.CycleError < builtins.KeyError", False),
        ("freetree.tree_new", False),
        ("freetree.tree_fixed", False),
        ("freetree.tree_back", False),
    ],
)
def test_only_a_later_upgrade_step_that_names_a_change_allows_it(line, allowed):
    steps = list(upgrade_steps(NOTES, "0.9.0"))
    assert {is_announced(line, breach, steps) for breach in breaches(line)} == {allowed}
