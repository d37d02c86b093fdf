"""The functions that later moved to `np`."""

from garage_lite.compat.np import *  # noqa: F403
