import re

import pytest

from tests.support import ROOT


def test_the_guides_node_type_fails_and_then_passes_with_the_fix():
    racy, fix = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text("utf-8"), re.DOTALL)
    exec(racy.replace("registry)", "registry, seed=3)"), names := {})
    with pytest.raises(AssertionError, match=r'(?s)^Interval breaks the law "many threads".*in flatten.*seed=3\.$'):
        names["test_interval"]()
    exec(fix, names)
    names["test_interval"]()
