"""Scaled actions, and observations and rewards that are normalised by moving averages."""

import numpy as np

from garage_lite import spaces
from garage_lite.compat._environment import EnvStep, StepType
from garage_lite.compat._nested_spaces import with_parts
from garage_lite.compat._refusals import refuse
from garage_lite.compat.envs._wrapper import EitherStyleWrapper
from garage_lite.core.protocols import Action, EnvSource, Observation
from garage_lite.core.settings import Fraction, Positive, check
from garage_lite.spaces.nested import NestedSpace

__all__ = ["NormalizedEnv", "normalize"]


class NormalizedEnv(EitherStyleWrapper):
    """Maps actions from -1 to 1 onto the env's bounds. `normalize` is this class.

    `action_space` stays the inner env's, although it takes actions of another range. Actions that
    are discrete or unbounded pass as they are. `observation_space` changes only if it could not
    hold the normalised values.

    Args:
        scale_reward: Multiplies rewards, after any normalisation.
        normalize_obs: Whether to standardise observations by a moving mean and variance.
        normalize_reward: Whether to divide rewards by their moving standard deviation.
        expected_action_scale: The action that maps onto the upper bound.
        flatten_obs: Whether normalised observations are vectors, or keep their shape.
        obs_alpha: The weight of the newest observation in the moving averages.
        reward_alpha: The weight of the newest reward.
    """

    def __init__(
        self,
        env: EnvSource,
        scale_reward: float = 1.0,
        normalize_obs: bool = False,
        normalize_reward: bool = False,
        expected_action_scale: float = 1.0,
        flatten_obs: bool = True,
        obs_alpha: float = 0.001,
        reward_alpha: float = 0.001,
    ) -> None:
        super().__init__(env)
        self._scale_reward = scale_reward
        self._flatten_obs = flatten_obs
        self._actions = self._rewards = None
        # The core looks for these two names, to save the statistics and to freeze them to evaluate.
        self.observation_statistics: _MovingMoments | None = None
        self.update_statistics = True
        actions = spaces.from_gym(self._env.action_space)
        if isinstance(actions, spaces.Box) and actions.is_bounded():
            scale = check("expected_action_scale", expected_action_scale, Positive)
            self._actions = _ActionScale(actions, scale)
        if normalize_reward:
            self._rewards = _MovingMoments(check("reward_alpha", reward_alpha, Fraction))
        if normalize_obs:
            self._inner_space = spaces.from_gym(self._env.observation_space)
            self.observation_statistics = _MovingMoments(
                check("obs_alpha", obs_alpha, Fraction), (self._inner_space.flat_dim,)
            )
            self._set_observation_space(self._normalized_space(self._inner_space))

    def _step(self, action: Action) -> EnvStep:
        step = self._env.step(action if self._actions is None else self._actions.scale(action))
        reward = step.reward
        if self._rewards is not None:
            self._rewards.update(reward)
            reward = float(reward / self._rewards.std)
        spec = self._spec or step.env_spec
        observation, reward = self._observe(step.observation), reward * self._scale_reward
        return EnvStep(spec, action, reward, observation, step.env_info, StepType(step.step_type))

    def _observe(self, observation: Observation) -> Observation:
        moments = self.observation_statistics
        if moments is None:
            return observation
        values = self._inner_space.flatten(observation)
        if self.update_statistics:
            moments.update(values)
        values = (values - moments.mean) / moments.std
        return values if self._flatten_obs else self.observation_space.unflatten(values)

    def _normalized_space(self, space: spaces.Space) -> spaces.Space:
        if isinstance(space, spaces.Box):
            shape = (space.flat_dim,) if self._flatten_obs else space.shape
            fits = space.dtype.kind == "f" and space.shape == shape
            return space if fits else spaces.Box(-np.inf, np.inf, shape)
        if self._flatten_obs:
            return spaces.Box(-np.inf, np.inf, (space.flat_dim,))
        if not isinstance(space, NestedSpace):
            advice = f"A normalised value no longer lies in {space}: leave flatten_obs out."
            refuse(self, "flatten_obs", False, advice)
        return with_parts(space, self._normalized_space)


normalize = NormalizedEnv


# Stored pickles name this class, so it must stay here.
class _ActionScale:
    """Maps actions from ±`expected_scale` linearly onto the bounds, and clips them."""

    def __init__(self, bounds: spaces.Box, expected_scale: float) -> None:
        self.bounds = bounds
        low, high = bounds.low.astype(np.float64), bounds.high.astype(np.float64)
        self.centre = (high + low) / 2
        self.gain = (high - low) / (2 * expected_scale)

    def scale(self, action: Action) -> np.ndarray:
        return self.bounds.clip(self.centre + self.gain * np.asarray(action))


class _MovingMoments:
    """An exponentially weighted mean and variance, which start from 0 and 1."""

    def __init__(self, weight: float, shape: tuple[int, ...] = ()) -> None:
        self.weight = weight
        self.count = 0
        self.mean: np.ndarray = np.zeros(shape)
        self.var: np.ndarray = np.ones(shape)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.var) + 1e-8

    def update(self, value: np.ndarray | float) -> None:
        self.mean = self.mean + self.weight * (value - self.mean)
        self.var = self.var + self.weight * ((value - self.mean) ** 2 - self.var)
        self.count += 1
