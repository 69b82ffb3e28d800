import os

import pytest

from freetree import TreeExecutor
from freetree.parallel import _cpus
from tests.parallel.support import run_script

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        pytest.param("0::/\n", {"cpu.max": "200000 100000\n"}, 2, id="a container"),
        pytest.param("0::/\n", {"cpu.max": "150000 100000\n"}, 2, id="rounded up"),
        pytest.param("0::/\n", {"cpu.max": "5000 100000\n"}, 1, id="less than one"),
        pytest.param("0::/\n", {"cpu.max": "max 100000\n"}, None, id="unlimited"),
        pytest.param(
            "0::/pod/box\n", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "800000 100000"}, 3, id="an ancestor"
        ),
        pytest.param("0::/a:b\n", {"a:b/cpu.max": "400000 100000"}, 4, id="a colon in the path"),
        pytest.param(
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n", V1 | {"cpu/cpu.cfs_quota_us": "400000\n"}, 4, id="version 1"
        ),
        pytest.param(
            "2:cpu,cpuacct:/docker/1f/job\n",
            {"cpu/job/cpu.cfs_period_us": "100000", "cpu/job/cpu.cfs_quota_us": "200000"},
            2,
            id="a subgroup, with no namespace",
        ),
        pytest.param("0::/docker/1f/job\n", {"job/cpu.max": "1 1", "cpu.max": "3 1"}, 1, id="the same in version 2"),
        pytest.param("0::/a/job\n", {"a/job/cpu.max": "5 1", "job/cpu.max": "1 1"}, 5, id="a namesake"),
        pytest.param(
            "2:cpu,cpuacct:/\n",
            {"cpu,cpuacct/cpu.cfs_period_us": "1", "cpu,cpuacct/cpu.cfs_quota_us": "3"},
            3,
            id="no link named cpu",
        ),
        pytest.param("2:cpu:/\n0::/\n", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, None, id="version 1, unlimited"),
        pytest.param("nonsense\n", {"cpu.max": "1 0"}, None, id="damaged"),
        pytest.param(None, {}, None, id="no cgroups"),
    ],
)
def test_the_quota_is_the_least_of_the_cgroups_around_the_process(tmp_path, memberships, files, expected):
    for name, text in (files if memberships is None else files | {"memberships": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _cpus.cgroup_quota(str(tmp_path / "memberships"), str(tmp_path)) == expected


@pytest.mark.parametrize(("quota", "chosen", "workers"), [(3, "", 3), (100, "", 64), (None, "", 64), (3, "64", 64)])
def test_the_default_workers_keep_to_the_quota_unless_python_was_told_the_count(monkeypatch, quota, chosen, workers):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64, raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", chosen)
    monkeypatch.setattr(_cpus, "cgroup_quota", lambda *_: quota)
    monkeypatch.setattr(_cpus, "_quota", _cpus._quota.__wrapped__)
    assert TreeExecutor()._settings.workers == workers


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_a_default_map_follows_a_change_of_affinity():
    script = """
        parallel_tree_map(abs, [1])
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(parallel_tree_map(lambda _: time.sleep(0.01) or on_main(), [0] * 4))
    """
    assert run_script(script) == str([True] * 4)
