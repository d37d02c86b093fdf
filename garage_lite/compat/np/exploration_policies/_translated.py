"""The bases of the built-in exploration policies."""

import abc
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.compat._attributes import AttributeTable, GarageAttributes, Refusal
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._types import Agent
from garage_lite.compat.np.exploration_policies.exploration_policy import ExplorationPolicy
from garage_lite.core import ConfigError, EnvSpec, new_generator, tabular
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.sampler import Exploration


class TranslatedExploration(GarageAttributes, ExplorationPolicy):
    """An exploration policy whose noise is an `Exploration` of the core.

    Samplers apply that `Exploration` directly. `get_action` applies the same one for other callers.
    """

    def __init__(self, env_spec: EnvSpec, policy: Agent) -> None:
        super().__init__(policy)
        self._env_spec = env_spec
        self._action_space = spaces.from_gym(env_spec.action_space)
        self._rng = new_generator()

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        action, info = self.policy.get_action(observation)
        return self._disturb(np.asarray(action)[None])[0], info

    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        actions, info = self.policy.get_actions(observations)
        return self._disturb(np.asarray(actions)), info

    @abc.abstractmethod
    def _core_exploration(self) -> Exploration:
        """The core's exploration, at the present strength."""

    @abc.abstractmethod
    def _disturb(self, actions: np.ndarray) -> np.ndarray:
        """Apply the exploration to a batch of actions."""

    def _require_box(self) -> None:
        if not isinstance(self._action_space, spaces.Box):
            raise ConfigError(
                f"{type(self).__name__} needs Box actions, not {self._action_space}. For Discrete "
                "ones, use EpsilonGreedyPolicy."
            )


class DecayingExploration(TranslatedExploration):
    """An exploration whose strength falls linearly from `first` to `last` over `n_steps` steps."""

    _garage_attributes: ClassVar[AttributeTable] = {
        "_last_total_env_steps": "_steps_before_batch",
        "_decrement": Refusal("follows from _decay_period and the two limits: use those."),
    }

    #: The log's column for the strength.
    _column: ClassVar[str]

    def __init__(
        self, env_spec: EnvSpec, policy: Agent, first: float, last: float, n_steps: float
    ) -> None:
        super().__init__(env_spec, policy)
        self._first_strength = first
        self._last_strength = last
        self._decay_period = int(n_steps)
        self._total_env_steps = self._steps_before_batch = 0

    def update(self, episode_batch: EpisodeBatch) -> None:
        """Count the batch's steps, and log the strength.

        They replace the count of actions since the last batch, so that no step counts twice.
        """
        self._set_count(self._steps_before_batch + int(np.sum(episode_batch.lengths)))
        tabular.record(self._column, self._strength())

    def get_param_values(self) -> dict[str, Any]:
        return {
            "total_env_steps": self._total_env_steps,
            "inner_params": super().get_param_values(),
        }

    def set_param_values(self, params: dict[str, Any]) -> None:
        super().set_param_values(params["inner_params"])
        self._set_count(params["total_env_steps"])

    def _disturb(self, actions: np.ndarray) -> np.ndarray:
        disturbed = self._core_exploration()(actions, self._action_space, self._rng)
        self._total_env_steps += len(actions)
        return disturbed

    def _strength(self) -> float:
        if not self._decay_period:
            return self._last_strength
        share_left = max(1 - self._total_env_steps / self._decay_period, 0)
        return self._last_strength + share_left * (self._first_strength - self._last_strength)

    def _set_count(self, n_steps: int) -> None:
        self._total_env_steps = self._steps_before_batch = n_steps
