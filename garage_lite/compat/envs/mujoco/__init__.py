"""HalfCheetah with tasks, for meta-learning. Making one needs the extra `mujoco`."""

from garage_lite.compat.envs.mujoco.half_cheetah_dir_env import HalfCheetahDirEnv
from garage_lite.compat.envs.mujoco.half_cheetah_vel_env import HalfCheetahVelEnv

__all__ = ["HalfCheetahDirEnv", "HalfCheetahVelEnv"]
