"""Adapters for any env, and built-in tasks. The wrappers are in `garage_lite.envs.wrappers`."""

from garage_lite.envs.copying import copy_env, dump_env
from garage_lite.envs.gym_env import GarageEnv, GymEnv, TfEnv, as_gym_env
from garage_lite.envs.normalized import NormalizedEnv, normalize
from garage_lite.envs.point import PointEnv
from garage_lite.envs.puzzles import BitFlippingEnv, RecallEnv

__all__ = [
    "BitFlippingEnv",
    "GarageEnv",
    "GymEnv",
    "NormalizedEnv",
    "PointEnv",
    "RecallEnv",
    "TfEnv",
    "as_gym_env",
    "copy_env",
    "dump_env",
    "normalize",
]
