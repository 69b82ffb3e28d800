"""The stress runner can fail, and says why."""

import itertools
import json
import os
import shlex
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stress.linearizability import Call, first_violation
from tests.support import ROOT, examples


@pytest.fixture
def stress(tmp_path):
    def run(scenario, *flags, allow_gil=True, **variables):
        report = tmp_path / "report.json"
        command = [sys.executable, "-m", "stress", f"tests.faulty_scenarios:{scenario}", "--seconds=0", "--threads=2"]
        command += [f"--json={report}", *flags, *["--allow-gil"] * allow_gil]
        # Without Python's own allocator there are no blocks to count.
        environment = os.environ | {"PYTHONMALLOC": "default"} | variables
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        done.results = json.loads(report.read_text("utf-8"))["results"]
        done.verdict = done.results[0]["verdict"]
        assert done.verdict in done.stdout.splitlines()[-1]
        assert (done.returncode == 0) == (done.verdict == "ok")
        return done

    return run


def test_a_sound_scenario_passes_with_each_thread_count(stress):
    done = stress("sound", "--threads=1,3")
    assert [(result["threads"], result["verdict"]) for result in done.results] == [(1, "ok"), (3, "ok")]
    assert all(result["operations"] >= result["rounds"] * result["threads"] > 0 for result in done.results)


def test_a_hang_dumps_the_stack_of_every_thread(stress):
    done = stress("hang", "--patience=8")
    assert done.verdict == "hang"
    assert done.stderr.count("in stuck_in_a_thread") == 2


def test_a_crash_names_its_signal(stress):
    assert stress("crash").verdict == "crash (SIGABRT)"


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("wrong_result", "the wrong answer"),
        ("failing_finalizer", "from a finalizer"),
        ("kept_alive", "never freed: {'Thing': 1}"),
        ("quiet_exit", ""),
    ],
)
def test_a_scenario_that_goes_wrong_fails(stress, scenario, message):
    done = stress(scenario)
    assert done.verdict == "failed"
    assert message in done.stderr


def test_a_failure_prints_a_command_that_repeats_it(stress):
    first = stress("wrong_result")
    command = first.results[0]["command"]
    assert command in first.stdout
    again = subprocess.run(shlex.split(command), cwd=ROOT, capture_output=True, text=True)
    assert (again.returncode, again.stdout) == (1, first.stdout)


@pytest.mark.parametrize("scenario", ["python_growth", "native_growth"])
def test_growth_fails(stress, scenario):
    assert stress(scenario).verdict == "growth"


def test_a_scenario_is_stopped_at_the_memory_cap(stress):
    assert stress("glutton", "--memory=400").verdict == "over the memory cap"


@pytest.mark.parametrize(("scenario", "variables"), [("sound", {"PYTHON_GIL": "1"}), ("turns_gil_on", {})])
def test_there_is_no_verdict_with_the_gil_on(stress, scenario, variables):
    done = stress(scenario, allow_gil=False, **variables)
    assert done.verdict == "none: the GIL is on"
    assert "--allow-gil" in done.stdout


@pytest.mark.parametrize(
    "history",
    [
        pytest.param([Call(0, 2, "register", 1), Call(1, 3, "register", 2)], id="two winners"),
        pytest.param([Call(0, 1, "register", 1, False)], id="no winner"),
        pytest.param([Call(0, 1, "register", 1), Call(2, 3, "lookup", None)], id="stale lookup"),
        pytest.param([Call(2, 3, "register", 1), Call(0, 1, "lookup", 1)], id="lookup from the future"),
        pytest.param(
            [Call(0, 1, "register", 1), Call(2, 5, "replace", 2), Call(3, 4, "is_node", None, False)],
            id="gap in a replace",
        ),
        pytest.param(
            [Call(0, 9, "register", 1), Call(1, 2, "lookup", 1), Call(3, 4, "lookup", None)], id="seen, then unseen"
        ),
        pytest.param(
            [Call(0, 1, "register", 1), Call(2, 4, "unregister", None), Call(3, 5, "unregister", None)],
            id="removed twice",
        ),
    ],
)
def test_the_checker_rejects_a_bad_history(history):
    assert first_violation(history) == history[-1]
    assert first_violation(history[:-1]) is None


@st.composite
def histories(draw):
    times = draw(st.permutations(range(2 * draw(st.integers(1, 5)))))
    calls = []
    for span in zip(times[::2], times[1::2], strict=True):
        action = draw(st.sampled_from(["register", "replace", "unregister", "lookup", "is_node"]))
        version = draw(
            st.sampled_from({"lookup": [None, 1, 2], "register": [1, 2], "replace": [1, 2]}.get(action, [None]))
        )
        calls.append(Call(*sorted(span), action, version, action in ("lookup", "replace") or draw(st.booleans())))
    return calls


def explains(order):
    state = None
    for call in order:
        if not call.fits(state):
            return False
        state = call.version if call.writes else state
    return all(earlier.start < later.end for earlier, later in itertools.combinations(order, 2))


@settings(max_examples=examples(500))
@given(histories())
def test_the_checker_agrees_with_trying_every_order(history):
    assert (first_violation(history) is None) == any(map(explains, itertools.permutations(history)))
