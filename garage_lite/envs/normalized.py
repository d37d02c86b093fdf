"""Scaled actions, and running normalisation of observations and rewards."""

from dataclasses import field

import numpy as np

from garage_lite.core import configurable
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.settings import Fraction, Positive, Real
from garage_lite.envs.protocol import Info, StepValues
from garage_lite.envs.wrappers.base import ScoreKeeper
from garage_lite.functional import RewardScaler, RunningMeanStd
from garage_lite.spaces import Box

_OBSERVATION_BOUND = 10.0


@configurable
class NormalizedEnv(ScoreKeeper):
    """Takes actions from -1 to 1 and maps them onto the env's bounds. `normalize` is this class.

    Actions that are discrete or unbounded pass as they are. The statistics belong to this env, not
    to a policy trained on it.

    Args:
        scale_reward: Multiplies rewards, after any normalisation.
        normalize_obs: Whether to standardise observations by their running mean and variance.
        normalize_reward: Whether to divide rewards by the spread of the discounted return.
        expected_action_scale: The action that maps onto the upper bound.
        discount: The discount of that return.
        update_statistics: Set it to false for evaluation.
    """

    scale_reward: Real = field(default=1.0, kw_only=False)
    normalize_obs: bool = False
    normalize_reward: bool = False
    expected_action_scale: Positive = 1.0
    discount: Fraction = 0.99
    update_statistics: bool = True

    state_fields = ("observation_statistics", "reward_scaler", "update_statistics")

    def _set_up(self) -> None:
        super()._set_up()
        self.observation_statistics: RunningMeanStd | None = None
        self.reward_scaler = RewardScaler(discount=self.discount) if self.normalize_reward else None
        if self.normalize_obs:
            space = self._box(self.observation_space, "observations")
            self.observation_statistics = RunningMeanStd(shape=space.shape)
            self.observation_space = Box(
                -_OBSERVATION_BOUND,
                _OBSERVATION_BOUND,
                space.shape,
                image_format=space.image_format,
            )
        self._bounds = self.action_space if isinstance(self.action_space, Box) else None
        if self._bounds is not None:
            low, high, scale = self._bounds.low, self._bounds.high, self.expected_action_scale
            bounded = np.isfinite(low) & np.isfinite(high)
            self.action_space = Box(np.where(bounded, -scale, low), np.where(bounded, scale, high))
            low = np.where(bounded, low, -scale).astype(np.float64)
            high = np.where(bounded, high, scale).astype(np.float64)
            self._centre, self._gain = (high + low) / 2, (high - low) / (2 * scale)

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        observation, info = self._reset_inner(seed, options)
        return self._normalize(observation), info

    def _step(self, action: Action) -> StepValues:
        if self._bounds is not None:
            action = self._bounds.clip(self._centre + self._gain * np.asarray(action))
        observation, reward, terminal, timeout, info = self._step_inner(action)
        if self.reward_scaler is not None:
            rewards = np.full((1, 1), reward, np.float64)
            if self.update_statistics:
                self.reward_scaler.update(rewards, np.full((1, 1), terminal or timeout))
            reward = self.reward_scaler.scale(rewards).item()
        return self._normalize(observation), reward * self.scale_reward, terminal, timeout, info

    def _normalize(self, observation: Observation) -> Observation:
        statistics = self.observation_statistics
        if statistics is None:
            return observation
        observation = self._fitting(observation, statistics.mean.shape)
        if self.update_statistics:
            statistics.update(observation)
        return statistics.normalize(observation, _OBSERVATION_BOUND).astype(np.float32)


normalize = NormalizedEnv
