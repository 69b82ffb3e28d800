"""How many CPUs this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from freetree._base.shutdown import allow_imports


def usable_cpus() -> int:
    """Count the CPUs that this process may run on, or as many as its cgroup's quota can keep busy, if that is fewer."""
    if hasattr(os, "process_cpu_count"):
        count = os.process_cpu_count() or 1
    elif hasattr(os, "sched_getaffinity"):
        count = len(os.sched_getaffinity(0))
    else:
        count = os.cpu_count() or 1
    quota = _quota()
    return count if quota is None or count < quota else quota


@cache
def _quota() -> int | None:
    chosen = sys._xoptions.get("cpu_count") or os.environ.get("PYTHON_CPU_COUNT") or "default"
    if chosen != "default" and hasattr(os, "process_cpu_count"):  # The user has told Python the count.
        return None
    return cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup")


def cgroup_quota(memberships: str, mount: str) -> int | None:
    """Return the least quota of the process's cgroups and their ancestors, in CPUs, rounded up."""
    quotas = []
    for folder, files in _cgroups(memberships, mount):
        with suppress(ValueError):  # The quota is "max", or the group is outside this container.
            quota, period = map(int, " ".join(_read(f"{folder}/{name}") for name in files).split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _cgroups(memberships: str, mount: str) -> Iterator[tuple[str, list[str]]]:
    for line in _read(memberships).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):  # version 1
            root = f"{mount}/cpu" if os.path.isdir(f"{mount}/cpu") else f"{mount}/{controllers}"
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container with no cgroup namespace is told the host's path, but has only a part of that tree mounted.
        parts = [part for part in path.split("/") if part]
        while parts and not os.path.isdir("/".join([root, *parts])):
            del parts[0]
        for depth in range(len(parts) + 1):
            yield "/".join([root, *parts[:depth]]), files


def _read(path: str) -> str:
    """A file that cannot be read is empty."""
    allow_imports()  # which also brings `open` back
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError as error:
        if error.errno is None:  # not the system's, but such as the TimeoutError of an alarm
            raise
        return ""
