"""The DeepMind Control Suite. Making an env needs the extra `dm-control`."""

from garage_lite.compat.envs.dm_control.dm_control_env import DMControlEnv

__all__ = ["DMControlEnv"]
