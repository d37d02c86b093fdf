"""Refuses a buffer that is sure to exhaust the memory hours into a run."""

from garage_lite.core import ConfigError
from garage_lite.core.resources import total_memory


def check_fits(n_bytes: int, buffer_size: int) -> None:
    limit = total_memory()
    if n_bytes > limit:
        raise ConfigError(
            f"A replay buffer of {buffer_size:,} transitions needs {n_bytes / 1e9:,.1f} GB, but "
            f"this process may use {limit / 1e9:,.1f} GB. Lower buffer_size to well under "
            f"{int(buffer_size * limit / n_bytes):,}."
        )
