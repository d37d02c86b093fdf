"""Appends a task's one-hot id to observations, where the core expects it. garage keeps it apart."""

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, configurable
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.tasks.task_ids import TASK_ID
from garage_lite.envs.wrappers.base import Wrapper


def space_with_ids(space: spaces.Space, n_tasks: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (space.flat_dim + n_tasks,))


def spec_with_ids(spec: EnvSpec, n_tasks: int) -> EnvSpec:
    space = space_with_ids(spec.observation_space, n_tasks)
    return EnvSpec(space, spec.action_space, spec.max_episode_length)


def with_ids(space: spaces.Space, observations: Tree, ids: np.ndarray) -> np.ndarray:
    """Flattened observations, each followed by its id."""
    return np.concatenate([space.flatten_n(observations), ids], axis=1, dtype=np.float32)


@configurable
class ShowTask(Wrapper):
    """Appends the one-hot id of the episode's task, which it reads from the info of `reset`."""

    n_tasks: int

    state_fields = ("_task",)

    def _set_up(self) -> None:
        self._own_space = self.observation_space
        self._task = 0
        self.observation_space = space_with_ids(self._own_space, self.n_tasks)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        if info.get(TASK_ID) not in range(self.n_tasks):
            raise ConfigError(
                f"Task embeddings need a {TASK_ID} from 0 to {self.n_tasks - 1} in the info of "
                f"reset, as MultiEnvWrapper gives, but it is {info.get(TASK_ID)}."
            )
        self._task = int(info[TASK_ID])
        return self._with_id(observation), info

    def _step(self, action: Action) -> StepValues:
        observation, reward, terminal, timeout, info = self._step_inner(action)
        return self._with_id(observation), reward, terminal, timeout, info

    def _with_id(self, observation: Observation) -> np.ndarray:
        one_hot = np.arange(self.n_tasks) == self._task
        return np.concatenate([self._own_space.flatten(observation), one_hot], dtype=np.float32)
