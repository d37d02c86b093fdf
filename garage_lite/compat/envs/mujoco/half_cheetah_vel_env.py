"""HalfCheetah that must run at a given velocity."""

from collections.abc import Mapping

import numpy as np

from garage_lite.compat.envs.mujoco._cheetah import CheetahWithTasks
from garage_lite.envs.protocol import Info
from garage_lite.envs.tasks.locomotion import cheetah_velocity


class HalfCheetahVelEnv(CheetahWithTasks):
    """Penalises the distance from the task's `velocity`, and 0.05 times the squared action.

    Args:
        task: By default `{"velocity": 0.0}`. Sampled velocities are uniform from 0 to 2.
    """

    def __init__(self, task: Mapping[str, float] | None = None) -> None:
        super().__init__(cheetah_velocity(), task or {"velocity": 0.0})

    def _task_info(self) -> Info:
        return {"task_vel": np.array([self._task["velocity"]])}
