"""Refuses a buffer that is sure to exhaust the memory hours into a run."""

import contextlib
from pathlib import Path

import psutil

from garage_lite.core import ConfigError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_fits(n_bytes: int, buffer_size: int) -> None:
    limit = psutil.virtual_memory().total
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    if n_bytes > limit:
        raise ConfigError(
            f"A replay buffer of {buffer_size:,} transitions needs {n_bytes / 1e9:,.1f} GB, but "
            f"this machine has {limit / 1e9:,.1f} GB. Lower buffer_size to well under "
            f"{int(buffer_size * limit / n_bytes):,}."
        )
