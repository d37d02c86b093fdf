"""What the exploration policies share that an `Exploration` of the core can stand in for."""

import abc
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.compat._attributes import GarageAttributes, Refusal, Table
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat.np.exploration_policies.exploration_policy import ExplorationPolicy
from garage_lite.core import ConfigError, EnvSpec, new_generator, tabular
from garage_lite.sampler import Exploration


class TranslatedExploration(GarageAttributes, ExplorationPolicy):
    """Samplers apply its `Exploration` by themselves. Its own methods apply the same one."""

    def __init__(self, env_spec: EnvSpec, policy: Any) -> None:
        super().__init__(policy)
        self._env_spec = env_spec
        self._action_space = spaces.from_gym(env_spec.action_space)
        self._rng = new_generator()

    def get_action(self, observation: Any) -> tuple[Any, dict[str, Any]]:
        action, info = self.policy.get_action(observation)
        return self._disturb(np.asarray(action)[None])[0], info

    def get_actions(self, observations: Any) -> tuple[Any, dict[str, Any]]:
        actions, info = self.policy.get_actions(observations)
        return self._disturb(np.asarray(actions)), info

    @abc.abstractmethod
    def _core_exploration(self) -> Exploration:
        """The disturbance at its present strength."""

    @abc.abstractmethod
    def _disturb(self, actions: np.ndarray) -> np.ndarray: ...

    def _require_box(self) -> None:
        if not isinstance(self._action_space, spaces.Box):
            raise ConfigError(
                f"{type(self).__name__} needs Box actions, not {self._action_space}. For Discrete "
                "ones, use EpsilonGreedyPolicy."
            )


class DecayingExploration(TranslatedExploration):
    """Its strength falls in a line from `first` to `last` over `n_steps` env steps."""

    _garage_attributes: ClassVar[Table] = {
        "_last_total_env_steps": "_steps_before_batch",
        "_decrement": Refusal("follows from _decay_period and the two limits: use those."),
    }

    #: The log's column for the strength.
    _column: ClassVar[str]

    def __init__(
        self, env_spec: EnvSpec, policy: Any, first: float, last: float, n_steps: float
    ) -> None:
        super().__init__(env_spec, policy)
        self._first_strength, self._last_strength = first, last
        self._decay_period = int(n_steps)
        self._total_env_steps = self._steps_before_batch = 0

    def update(self, episode_batch: EpisodeBatch) -> None:
        """Count the batch in place of the actions since the last one, and log the strength."""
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
        first, last, n_steps = self._first_strength, self._last_strength, self._decay_period
        share_left = max(1 - self._total_env_steps / n_steps, 0) if n_steps else 0
        return last + share_left * (first - last)

    def _set_count(self, n_steps: int) -> None:
        self._total_env_steps = self._steps_before_batch = n_steps
