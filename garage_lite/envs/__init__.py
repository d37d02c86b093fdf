"""Adapters for any env, and built-in tasks. The wrappers are in `garage_lite.envs.wrappers`."""

from garage_lite.envs.copying import copy_env, dump_env
from garage_lite.envs.gym_env import GarageEnv, GymEnv, TfEnv, as_gym_env
from garage_lite.envs.normalized import NormalizedEnv, normalize
from garage_lite.envs.point import PointEnv
from garage_lite.envs.puzzles import BitFlippingEnv, RecallEnv
from garage_lite.envs.tasks import (
    MultiTaskEnv,
    PointNavigationEnv,
    RandomDirection,
    RandomParameters,
    RandomVelocity,
    RL2Env,
    TaskDistribution,
)
from garage_lite.envs.vector import (
    StepInfo,
    VecMonitor,
    VecStandardizeObservation,
    VecStandardizeReward,
    VecStepInfo,
    make_vec_env,
)

__all__ = [
    "BitFlippingEnv",
    "GarageEnv",
    "GymEnv",
    "MultiTaskEnv",
    "NormalizedEnv",
    "PointEnv",
    "PointNavigationEnv",
    "RL2Env",
    "RandomDirection",
    "RandomParameters",
    "RandomVelocity",
    "RecallEnv",
    "StepInfo",
    "TaskDistribution",
    "TfEnv",
    "VecMonitor",
    "VecStandardizeObservation",
    "VecStandardizeReward",
    "VecStepInfo",
    "as_gym_env",
    "copy_env",
    "dump_env",
    "make_vec_env",
    "normalize",
]
