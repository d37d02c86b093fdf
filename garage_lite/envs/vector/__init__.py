"""Tools for stepping Gymnasium vector envs in a loop of your own."""

from garage_lite.envs.vector.making import make_vec_env
from garage_lite.envs.vector.monitor import VecMonitor
from garage_lite.envs.vector.standardize import VecStandardizeObservation, VecStandardizeReward
from garage_lite.envs.vector.step_info import StepInfo, VecStepInfo

__all__ = [
    "StepInfo",
    "VecMonitor",
    "VecStandardizeObservation",
    "VecStandardizeReward",
    "VecStepInfo",
    "make_vec_env",
]
