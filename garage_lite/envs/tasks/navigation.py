"""A point that must find a hidden goal: the smallest task for meta-learning."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import gymnasium
import numpy as np

from garage_lite.core import Configurable, configurable
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.tasks.reading import read_task
from garage_lite.spaces import Box

_MAX_MOVE = 0.1
_GOAL_RANGE = 0.5
_PIXELS, _SHOWN_RANGE = 192, 0.75


@configurable
class PointNavigationEnv(Configurable, gymnasium.Env[Observation, Action]):
    """`garage_lite/PointNavigation-v0`: move from the origin to a goal that cannot be seen.

    The observation is the position, a step moves by 0.1 times the clipped action, and the reward
    is minus the distance to the goal. In the id's 20 steps the best mean return is -7.65 without
    knowing the goal, and -0.51 knowing it.

    Attributes:
        render_mode: "rgb_array" draws the point in blue and the goal in green.
    """

    render_mode: Literal["rgb_array"] | None = None

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    state_fields = ("np_random", "_position", "_goal")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.observation_space = Box(-np.inf, np.inf, (2,))
        self.action_space = Box(-1.0, 1.0, (2,))
        # These are Python floats, which are several times faster here than arrays.
        self._position, self._goal = [0.0, 0.0], [_GOAL_RANGE, _GOAL_RANGE]

    def sample_tasks(self, n_tasks: int) -> list[dict[str, list[float]]]:
        """Goals that are uniform within 0.5 of the origin along each axis."""
        goals = self.np_random.uniform(-_GOAL_RANGE, _GOAL_RANGE, (n_tasks, 2))
        return [{"goal": goal} for goal in goals.tolist()]

    def set_task(self, task: Mapping[str, object]) -> None:
        self._goal = read_task(task, "goal", (2,)).tolist()

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        self._position = [0.0, 0.0]
        return np.zeros(2, np.float32), {}

    def step(self, action: Action) -> StepValues:
        (x, y), (right, up) = self._position, np.asarray(action).tolist()
        x += _MAX_MOVE * min(max(right, -1.0), 1.0)
        y += _MAX_MOVE * min(max(up, -1.0), 1.0)
        self._position = [x, y]
        return np.array((x, y), np.float32), -math.dist((x, y), self._goal), False, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        picture = np.full((_PIXELS, _PIXELS, 3), 255, np.uint8)
        axis = np.linspace(-_SHOWN_RANGE, _SHOWN_RANGE, _PIXELS)
        point = np.clip(self._position, -_SHOWN_RANGE, _SHOWN_RANGE)  # So that it stays in sight.
        discs = ((self._goal, 0.06, (60, 170, 90)), (point, 0.035, (40, 80, 200)))
        for (x, y), radius, colour in discs:
            picture[np.hypot(axis - x, axis[::-1, None] - y) < radius] = colour
        return picture


gymnasium.register(
    "garage_lite/PointNavigation-v0", "garage_lite.envs:PointNavigationEnv", max_episode_steps=20
)
