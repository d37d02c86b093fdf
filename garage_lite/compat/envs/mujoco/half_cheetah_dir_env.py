"""HalfCheetah that must run forwards or backwards."""

from collections.abc import Mapping

import numpy as np

from garage_lite.compat.envs.mujoco._cheetah import CheetahWithTasks
from garage_lite.core import ConfigError
from garage_lite.envs.protocol import Info
from garage_lite.envs.tasks.locomotion import cheetah_direction
from garage_lite.envs.tasks.reading import read_task

_NAMES = {1.0: "forward", -1.0: "backward"}


class HalfCheetahDirEnv(CheetahWithTasks):
    """Rewards the velocity times the task's `direction`, less 0.05 times the squared action.

    Args:
        task: `{"direction": 1.0}`, which is the default, or `{"direction": -1.0}`.
    """

    def __init__(self, task: Mapping[str, float] | None = None) -> None:
        super().__init__(cheetah_direction(), task or {"direction": 1.0})

    def set_task(self, task: Mapping[str, float]) -> None:
        if read_task(task, "direction", ()).item() not in _NAMES:
            raise ConfigError(f"A task's direction is 1 or -1, not {task['direction']!r}.")
        super().set_task(task)

    def _task_info(self) -> Info:
        direction = float(self._task["direction"])
        return {"task_dir": np.array([direction]), "task_name": _NAMES[direction]}
