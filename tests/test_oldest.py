"""The oldest releases that are declared, documented and tested are the same ones."""

import re
import tomllib

from tests.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def releases(pattern, texts):
    """Where a library comes twice, the first counts. Trailing zeros do not."""
    found = [match.groups() for text in texts if (match := re.match(pattern, str(text)))]
    return {name: re.sub(r"(\.0)+$", "", release) for name, release in reversed(found)}


def test_every_lower_bound_is_in_the_docs_and_is_pinned_for_a_test():
    project, groups = PYPROJECT["project"], PYPROJECT["dependency-groups"]
    needs = [*project["dependencies"], *(need for extra in project["optional-dependencies"].values() for need in extra)]
    declared = releases(r"(\w+)(?:\[\w+\])?>=([\d.]+)", needs)
    pins = groups["oldest-jax"] + groups["oldest-torch"] + groups["oldest-base"]
    assert declared.items() <= releases(r"(\w+)(?:\[\w+\])?==([\d.]+)", pins).items()
    table = (ROOT / "docs/platforms.md").read_text("utf-8").partition("## Other libraries")[2]
    assert declared == releases(r"\| (\w+) \| ([\d.]+) \|", table.splitlines())
    assert declared.keys() >= project["optional-dependencies"].keys()
