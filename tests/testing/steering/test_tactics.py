"""check_parallel has one chance at code that runs once, however that is written."""

import itertools
import time

import numpy as np
import pytest

from freetree.testing import check_parallel

pytestmark = pytest.mark.python315  # the steering reads bytecode

FILL = "for n in range(50): table[n] = n"
NAMES = ", ".join(f"name{n}" for n in range(300))  # so that later instructions need a prefix
FIRST_USES = {
    "a global": ("table = None", f"global table\nif table is None:\n table = {{}}\n {FILL}"),
    "an empty dict": ("table = {}", f"if not table:\n {FILL}"),
    "a list": ("table = []", "if len(table) == 0:\n for n in range(50): table.append(n)"),
    "a generator": ("table = []", "if not table:\n table.extend(n for n in range(50))"),
    "an array": ("table = np.zeros(50)", f"if not table.any():\n table[0] = 1\n {FILL}\n table[0] = 1"),
    "hasattr": ("", f"if not hasattr(f, 'known'):\n f.known = table = {{}}\n {FILL}\ntable = f.known"),
    "setattr": ("", "if not hasattr(f, 'known'):\n setattr(f, 'known', [])\n f.known += range(50)\ntable = f.known"),
    "an exception": ("", f"try: table = f.known\nexcept AttributeError:\n table = f.known = {{}}\n {FILL}"),
    "named items": (
        "state = {}",
        "if 'ready' not in state:\n state['a'] = 1\n state['b'] = 1\n state['c'] = 1\n state['ready'] = True\n"
        " state['table'] = range(50)\ntable = state['table']",
    ),
    "many names": (
        "table = None",
        f"global table\nif x < 0: {NAMES}\nif table is None:\n table = {{}}\n {FILL}",
    ),
    "a slow start": ("table = {}", f"if not table:\n time.sleep(0.02)\n {FILL}"),
    "after an import": ("table = {}", f"if not table:\n import colorsys, json\n json.dumps([1], indent=1)\n {FILL}"),
    "after a sound one": ("table, size = {}, None", f"global size\nif size is None: size = 50\nif not table:\n {FILL}"),
}


def function_of(start, body):
    names = {"np": np, "time": time}
    exec(f"{start}\ndef f(x):\n" + "".join(f" {line}\n" for line in body.split("\n")) + " return table[x]", names)
    return names["f"]


@pytest.mark.parametrize("form", FIRST_USES)
def test_what_is_published_half_made_is_caught_in_the_first_run(form):
    f = function_of(*FIRST_USES[form])
    assert len({f(n) for n in range(10, 26)}) == 16
    with pytest.raises(AssertionError, match="not thread-safe: parallel run 1 "):
        check_parallel(function_of(*FIRST_USES[form]), list(range(10, 26)), seed=1)


@pytest.mark.parametrize("leaves", [2, 3])
def test_fewer_leaves_than_workers_are_enough(leaves):
    with pytest.raises(AssertionError, match="parallel run 1 raised KeyError"):
        check_parallel(function_of(*FIRST_USES["a global"]), list(range(leaves)), seed=1)


def test_a_serial_failure_says_that_threads_came_first_only_if_they_set_something_up():
    made, numbers = [], itertools.count()

    def spoiled(_):
        if not made:
            made.append(next(numbers))
        (only,) = made
        return only

    with pytest.raises(ValueError, match=r"(?s)too many values.*Several threads made the first use of f.*seed=1\."):
        check_parallel(spoiled, list(range(8)), seed=1)
    with pytest.raises(ZeroDivisionError) as caught:
        check_parallel(lambda x: 1 / x, list(range(8)))
    assert not hasattr(caught.value, "__notes__")
