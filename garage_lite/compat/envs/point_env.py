"""A point that moves in a plane towards a goal."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.compat._environment import EnvStep
from garage_lite.compat.envs._adapter import AdaptedEnvironment, TimeoutFirst, whole_limit
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Action
from garage_lite.envs.point import _Point
from garage_lite.envs.tasks.reading import read_task

_DEFAULT_GOAL = np.ones(2, np.float32)
_SAMPLED_GOAL_RANGE = 2.0


class PointEnv(AdaptedEnvironment):
    """Starts at the origin and moves by up to 0.1 along each axis.

    The observation is (x, y, distance to the goal) and the reward is minus that distance. Each
    info has the `task`, and `success` if the goal is within one diagonal move.

    Args:
        arena_size: Both coordinates stay between minus this and this.
        done_bonus: Added to the reward at the goal.
        never_done: Whether the episode goes on at the goal.
    """

    def __init__(
        self,
        goal: Sequence[float] | np.ndarray = _DEFAULT_GOAL,
        arena_size: float = 5.0,
        done_bonus: float = 0.0,
        never_done: bool = False,
        max_episode_length: float | None = math.inf,
    ) -> None:
        point = _Point(arena_size, done_bonus, bool(never_done))
        super().__init__(TimeoutFirst(point, max_episode_length=whole_limit(max_episode_length)))
        self._is_printing = False
        self._goal = goal
        self._task: Mapping[str, ArrayLike] = {"goal": self._goal}
        if np.abs(self._goal).max() > arena_size:
            raise ConfigError(f"goal={goal!r} lies outside the arena: raise arena_size.")

    @property
    def render_modes(self) -> list[str]:
        return ["ascii"]

    def step(self, action: Action) -> EnvStep:
        step = super().step(action)
        step.env_info["task"] = self._task
        if self._is_printing:
            print(self.render("ascii"))
        return step

    def render(self, mode: str) -> str:
        """The position and the goal, as text."""
        del mode  # "ascii" is the only mode.
        return f"Point: {self._point}, Goal: {self._goal}"

    def visualize(self) -> None:
        """Print the position now and after every step."""
        self._is_printing = True
        print(self.render("ascii"))

    def sample_tasks(self, num_tasks: int) -> list[dict[str, np.ndarray]]:
        """Tasks for `set_task`, with goals uniform within 2 of the origin along each axis."""
        reach = _SAMPLED_GOAL_RANGE
        return [{"goal": np.random.uniform(-reach, reach, 2)} for _ in range(num_tasks)]

    def set_task(self, task: Mapping[str, ArrayLike]) -> None:
        """Move the goal to `task["goal"]`."""
        self._env.env.goal = read_task(task, "goal", (2,))
        self._task = task

    @property
    def _point(self) -> np.ndarray:
        return self._env.env.position

    @property
    def _goal(self) -> np.ndarray:
        return self._env.env.goal

    @_goal.setter
    def _goal(self, goal: ArrayLike) -> None:
        self._env.env.goal = read_task({"goal": goal}, "goal", (2,)).astype(np.float32)
