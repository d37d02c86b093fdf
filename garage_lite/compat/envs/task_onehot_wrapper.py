"""Shows one task's number in its observations."""

import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from garage_lite.compat._environment import EnvStep, StepType
from garage_lite.compat.envs._one_hot import space_with_one_hot, with_one_hot
from garage_lite.compat.envs._wrapper import EitherStyleWrapper
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Action, Env, EnvSource, Observation
from garage_lite.envs.tasks.task_ids import TASK_ID


class TaskOnehotWrapper(EitherStyleWrapper):
    """Appends `task_index` to each observation as a one-hot vector, and gives it as `task_id`."""

    def __init__(self, env: EnvSource, task_index: int, n_total_tasks: int) -> None:
        if task_index not in range(n_total_tasks):
            raise ConfigError(
                f"task_index must be from 0 to {n_total_tasks - 1}, not {task_index!r}."
            )
        super().__init__(env)
        self._task_index = task_index
        self._n_total_tasks = n_total_tasks
        self._set_observation_space(
            space_with_one_hot(type(self).__name__, self._env.observation_space, n_total_tasks)
        )

    @classmethod
    def wrap_env_list(cls, envs: Sequence[EnvSource]) -> list[Self]:
        """Wrap each env, with its position in the list as its task index."""
        return [cls(env, task, len(envs)) for task, env in enumerate(envs)]

    @classmethod
    def wrap_env_cons_list(cls, env_cons: Sequence[Callable[[], Env]]) -> list[Callable[[], Self]]:
        """As `wrap_env_list`, but it takes and gives functions that make envs."""
        return [
            functools.partial(cls._around_new_env, make_env, task, len(env_cons))
            for task, make_env in enumerate(env_cons)
        ]

    @classmethod
    def _around_new_env(cls, make_env: Callable[[], Env], task: int, n_tasks: int) -> Self:
        return cls(make_env(), task, n_tasks)

    def _observe(self, observation: Observation) -> np.ndarray:
        return with_one_hot(observation, self._task_index, self._n_total_tasks)

    def _step(self, action: Action) -> EnvStep:
        step = self._env.step(action)
        observation = self._observe(step.observation)
        info = {**step.env_info, TASK_ID: self._task_index}
        return EnvStep(self.spec, action, step.reward, observation, info, StepType(step.step_type))
