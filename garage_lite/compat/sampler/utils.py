"""Where garage kept `rollout` in 2019 and 2020."""

from garage_lite.compat._functions import rollout

__all__ = ["rollout"]
