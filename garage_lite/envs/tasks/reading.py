"""Reads the tasks that users write for the built-in envs."""

from collections.abc import Mapping

import numpy as np

from garage_lite.core import ConfigError


def read_task(task: object, key: str, shape: tuple[int, ...]) -> np.ndarray:
    """`task[key]` as finite numbers of this shape."""
    try:
        value = np.array(task[key] if isinstance(task, Mapping) else np.nan, np.float64)
    except (KeyError, TypeError, ValueError):
        value = np.array(np.nan)
    if value.shape != shape or not np.isfinite(value).all():
        wanted = f"finite numbers of shape {shape}" if shape else "a finite number"
        raise ConfigError(f"A task is a dict whose {key!r} is {wanted}, not {task!r}.")
    return value
