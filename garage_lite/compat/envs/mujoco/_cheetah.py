"""What the two HalfCheetahs with tasks share."""

import abc
from collections.abc import Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.compat._environment import EnvSpec
from garage_lite.core import new_generator
from garage_lite.core.protocols import Action
from garage_lite.envs.layer import Layer
from garage_lite.envs.protocol import Info

#: garage appends the torso's three coordinates to Gymnasium's observation.
_TORSO_SIZE = 3


class CheetahWithTasks(Layer, abc.ABC):
    """Has old gym's `reset` and `step`, and no time limit: wrap it in a `GymEnv` that sets one.

    Args:
        cheetah: The core's env, which has `sample_tasks` and `set_task`.
    """

    state_fields = ("_task",)

    def __init__(self, cheetah: Any, task: Mapping[str, float]) -> None:
        self._wrap(cheetah)
        size = cheetah.observation_space.flat_dim + _TORSO_SIZE
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))
        self.action_space = cheetah.action_space
        self.spec = EnvSpec(self.observation_space, self.action_space)
        # So that the tasks that it draws follow from `set_seed`.
        cheetah.np_random = new_generator()
        self.set_task(task)

    def sample_tasks(self, num_tasks: int) -> list[dict[str, float]]:
        """Tasks for `set_task`."""
        return self.env.sample_tasks(num_tasks)

    def set_task(self, task: Mapping[str, float]) -> None:
        """Change the reward from the next step on."""
        self.env.set_task(task)
        self._task = task

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Seed the first states of episodes, and the tasks."""
        self.env.np_random = np.random.default_rng(seed)
        return [seed]

    def reset(self) -> np.ndarray:
        """Start an episode. Returns its first observation."""
        return self._observe(self.env.reset()[0])

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, Info]:
        """(observation, reward, done, info). It is never done."""
        observation, reward, _, _, info = self.env.step(action)
        terms = {key: np.array([info[key]]) for key in ("reward_forward", "reward_ctrl")}
        return self._observe(observation), reward, False, {**terms, **self._task_info()}

    def _observe(self, observation: np.ndarray) -> np.ndarray:
        torso = self.env.env.get_body_com("torso")
        return np.concatenate([observation, torso], dtype=np.float32)

    @abc.abstractmethod
    def _task_info(self) -> Info:
        """What each step's info says about the task."""
