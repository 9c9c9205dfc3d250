"""How many cores this process may use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from bgpath.runtime.blas import threadpoolctl_limit

_PROCESS = Path("/proc/self")


def available_cores() -> int:
    """The least of the cores that the process may run on, its CPU quota, and the limits that schedulers set."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = cores, _cpu_quota(), _openmp_limit(), threadpoolctl_limit(below=cores)
    return min([limit for limit in limits if limit is not None])


def _openmp_limit() -> int | None:
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(setting), 1) if setting.isdecimal() else None


@cache
def _cpu_quota() -> int | None:
    """The tightest quota of this process's control groups on Linux, rounded up to whole cores.

    joblib has a function for this, but it takes 80 ms to import, which would count in every start-up.
    """
    try:
        quotas = [_quota_of(folder) for folder in _control_groups()]
    except (OSError, ValueError):  # not Linux, or files in some other format
        return None
    return min((quota for quota in quotas if quota is not None), default=None)


def _control_groups() -> Iterator[Path]:
    """The folders of the groups that can limit this process's CPU time: its own, and those above them."""
    own_groups = {}  # by the type of file system, which is "cgroup" for version 1
    for line in os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            own_groups["cgroup2"] = PurePosixPath(name)
        elif "cpu" in controllers.split(","):
            own_groups["cgroup"] = PurePosixPath(name)

    for line in os.fsdecode((_PROCESS / "mountinfo").read_bytes()).splitlines():
        mount, _, file_system = line.partition(" - ")
        group = own_groups.get(file_system.partition(" ")[0])
        if group is None:
            continue
        mounted_group, mount_point = mount.split()[3:5]
        # A container often sees only its own group, mounted under a name other than the one listed for it.
        below = group.relative_to(mounted_group) if group.is_relative_to(mounted_group) else PurePosixPath()
        for relative in (below, *below.parents):
            yield Path(mount_point, relative)


def _quota_of(folder: Path) -> int | None:
    try:
        if (folder / "cpu.max").exists():  # version 2
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota = (folder / "cpu.cfs_quota_us").read_text()
            period = (folder / "cpu.cfs_period_us").read_text()
        cores = int(quota) / int(period)
    except (OSError, ValueError, ZeroDivisionError):  # there is no such file, or the quota is "max"
        return None
    return math.ceil(cores) if cores > 0 else None
