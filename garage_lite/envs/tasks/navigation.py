"""The smallest task that needs adaptation."""

import math
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import Configurable, configurable
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.tasks.reading import read_task
from garage_lite.spaces import Box

_MAX_MOVE = 0.1
_GOAL_RANGE = 0.5


@configurable
class PointNavigationEnv(Configurable, gymnasium.Env[Any, Any]):
    """`garage_lite/PointNavigation-v0`: move from the origin to a goal that cannot be seen.

    The observation is the position, a step moves by 0.1 times the clipped action, and the reward
    is minus the distance to the goal. In the id's 20 steps the best mean return is -7.65 without
    knowing the goal, and -0.51 knowing it.
    """

    state_fields = ("np_random", "_position", "_goal")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space = Box(-np.inf, np.inf, (2,))
        self.action_space = Box(-1.0, 1.0, (2,))
        # Python's floats, which are several times faster here than arrays.
        self._position, self._goal = [0.0, 0.0], [_GOAL_RANGE, _GOAL_RANGE]

    def sample_tasks(self, n_tasks: int) -> list[dict[str, Any]]:
        """Goals that are uniform within 0.5 of the origin along each axis."""
        goals = self.np_random.uniform(-_GOAL_RANGE, _GOAL_RANGE, (n_tasks, 2))
        return [{"goal": goal} for goal in goals.tolist()]

    def set_task(self, task: dict[str, Any]) -> None:
        self._goal = read_task(task, "goal", (2,)).tolist()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._position = [0.0, 0.0]
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> StepValues:
        (x, y), (right, up) = self._position, np.asarray(action).tolist()
        x += _MAX_MOVE * min(max(right, -1.0), 1.0)
        y += _MAX_MOVE * min(max(up, -1.0), 1.0)
        self._position = [x, y]
        return np.array((x, y), np.float32), -math.dist((x, y), self._goal), False, False, {}


gymnasium.register(
    "garage_lite/PointNavigation-v0", "garage_lite.envs:PointNavigationEnv", max_episode_steps=20
)
