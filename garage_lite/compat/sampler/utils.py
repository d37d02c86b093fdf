"""Where the releases of 2019 and 2020 have `rollout`."""

from garage_lite.compat._functions import rollout

__all__ = ["rollout"]
