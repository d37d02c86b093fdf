"""Where garage kept `EnvSpec` until 2020."""

from garage_lite.compat._environment import EnvSpec

__all__ = ["EnvSpec"]
