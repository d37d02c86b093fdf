"""A point that moves in a plane towards a goal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from garage_lite.core import ConfigError, Stateful, new_generator
from garage_lite.core.protocols import Action
from garage_lite.core.settings import Positive, Real, check
from garage_lite.envs.gym_env import GymEnv
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.spaces import Box

_MAX_MOVE = 0.1
_GOAL_RADIUS = _MAX_MOVE * 2**0.5


class PointEnv(GymEnv):
    """Starts at the origin and moves by up to 0.1 along each axis.

    The observation is (x, y, distance to the goal) and the reward is minus that distance. The goal
    is reached within one diagonal move of it.

    Args:
        arena_size: Both coordinates stay between minus this and this.
        done_bonus: Added to the reward at the goal.
        never_done: Whether the episode goes on at the goal.
    """

    state_fields = ("_generator",)

    def __init__(
        self,
        goal: Sequence[float] = (1.0, 1.0),
        *,
        arena_size: float = 5.0,
        done_bonus: float = 0.0,
        never_done: bool = False,
        max_episode_length: int | None = None,
    ) -> None:
        point = _Point(
            check("arena_size", arena_size, Positive),
            check("done_bonus", done_bonus, Real),
            check("never_done", never_done, bool),
        )
        super().__init__(point, max_episode_length=max_episode_length)
        self._generator = new_generator()
        self.set_task({"goal": goal})

    def sample_tasks(self, n_tasks: int) -> list[dict[str, Any]]:
        """Tasks for `set_task`, with goals uniform within 2 of the origin along each axis."""
        reach = min(2.0, self.env.arena_size)
        return [{"goal": goal} for goal in self._generator.uniform(-reach, reach, (n_tasks, 2))]

    def set_task(self, task: dict[str, Any]) -> None:
        goal = np.array(task["goal"], np.float32)
        if goal.shape != (2,) or not np.all(np.abs(goal) <= self.env.arena_size):
            raise ConfigError(
                f"goal must be two coordinates within arena_size={self.env.arena_size}, "
                f"not {task['goal']!r}."
            )
        self.env.goal = goal

    def render(self) -> str:
        return f"Point: {self.env.position}, goal: {self.env.goal}"


# Stored pickles name this class, so it must stay here.
class _Point(Stateful):
    state_fields = ("position", "goal")

    def __init__(self, arena_size: float, done_bonus: float, never_done: bool) -> None:
        self.arena_size, self.done_bonus, self.never_done = arena_size, done_bonus, never_done
        self.observation_space = Box(-np.inf, np.inf, (3,))
        self.action_space = Box(-_MAX_MOVE, _MAX_MOVE, (2,))
        self.position, self.goal = np.zeros((2, 2), np.float32)

    def reset(self) -> tuple[np.ndarray, Info]:
        self.position = np.zeros(2, np.float32)
        return self._observe(), {"goal": self.goal.copy()}

    def step(self, action: Action) -> StepValues:
        moved = self.position + self.action_space.clip(action)
        self.position = moved.clip(-self.arena_size, self.arena_size)
        observation = self._observe()
        distance = float(observation[2])
        success = distance < _GOAL_RADIUS
        bonus = self.done_bonus if success else 0.0
        reward = bonus - distance
        return observation, reward, success and not self.never_done, False, {"success": success}

    def _observe(self) -> np.ndarray:
        return np.array([*self.position, np.linalg.norm(self.position - self.goal)], np.float32)
