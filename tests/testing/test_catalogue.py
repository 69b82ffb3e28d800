"""Each race of the catalogue is caught, with a seed that replays it, and no mended twin is reported."""

import re

import pytest

from tests.support import ROOT, run_script
from tests.testing.catalogue import RACES, helpers_for

pytestmark = pytest.mark.python315  # the steering reads bytecode

CASES = [(name, helper) for name, (racy, _) in RACES.items() for helper in helpers_for(racy)]
# A race is caught within a few rounds, however long a loaded machine takes over them.
PATIENT = {"hammer": {"seconds": 120}}
BRIEF = {"hammer": {"seconds": 0.05}, "check_parallel": {"repeats": 4}}


def seed_of_failure(name, helper, seed):
    with pytest.raises((AssertionError, ExceptionGroup)) as caught:
        helpers_for(RACES[name][0])[helper](seed=seed, **PATIENT.get(helper, {}))
    report = "\n".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert re.search(r"-\d (paused|waited) at .*catalogue\.py:\d+, in \w*", report), report
    return int(re.search(r"To play them again, pass seed=(\d+)\.", report)[1])


@pytest.mark.parametrize(("name", "helper"), [case for case in CASES if not RACES[case[0]][0].deadlocks])
def test_a_race_is_caught_and_its_seed_fails_again(name, helper):
    seed_of_failure(name, helper, seed_of_failure(name, helper, 1))


def test_a_deadlock_is_caught_and_does_not_hold_up_the_exit():
    script = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.testing.catalogue import RACES, helpers_for

        for racy in [racy for racy, _ in RACES.values() if racy.deadlocks]:
            for helper, test in helpers_for(racy).items():
                try:
                    test(seed=1, **{PATIENT}.get(helper, {{}}))
                except (AssertionError, ExceptionGroup) as error:
                    print("deadlock: no thread is left" in str(getattr(error, "exceptions", [error])[-1]))
    """
    assert run_script(script).split() == ["True"] * 4


@pytest.mark.parametrize(("name", "helper"), CASES)
def test_a_mended_twin_is_not_reported(name, helper):
    helpers_for(RACES[name][1])[helper](seed=1, **BRIEF.get(helper, {}))


@pytest.mark.parametrize("name", [name for name, helper in CASES if helper == "hammer"])
def test_each_race_is_right_on_one_thread(name):
    case = RACES[name][0]()
    assert [case.square(n) for n in range(8)] == [n * n for n in range(8)]
    case.check(8)
