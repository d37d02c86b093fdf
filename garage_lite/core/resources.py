"""The cores and the memory that this process may use, which may be less than the machine has.

SLURM, systemd and containers set limits on any of the cgroups that a process lies in, and the
tightest one holds. psutil reads none of them, and loky and Ray only the outermost.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_PROCESS = Path("/proc/self")


def count_cores() -> int:
    """The number of cores that this process may use. A quota of part of a core is rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _cgroups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def total_memory() -> int:
    """The bytes of memory that this process may use, including those that are in use."""
    limits = [psutil.virtual_memory().total]
    for group in _cgroups("memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return int(min(limits))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of its ancestors, for cgroup versions 1 and 2."""
    paths = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(_PROCESS / "mountinfo").splitlines():
        match line.split(" "):
            case [_, _, _, root, mount_point, *_, "-", kind, _, options] if kind in paths:
                if kind == "cgroup" and controller not in options.split(","):
                    continue
                # A container mounts only its own part of the tree, which starts at `root`.
                own = paths[kind]
                inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
                yield from (Path(mount_point, group) for group in (inner, *inner.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in those files that exist. "max" and -1 mean no limit, and are left out."""
    return [int(word) for file in files for word in _read(group / file).split() if word.isdecimal()]


def _read(file: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes())
    return ""
