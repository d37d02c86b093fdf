"""Ways to disturb a policy's actions while collecting."""

import abc
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.settings import Fraction


class Exploration(Configurable, abc.ABC):
    """Holds settings only. Randomness belongs to the sampler, so that workers can apply it."""

    @abc.abstractmethod
    def __call__(self, actions: np.ndarray, space: Any, rng: np.random.Generator) -> np.ndarray:
        """The actions to take in place of the policy's, one for each env."""


@configurable
class EpsilonGreedy(Exploration):
    """With probability `epsilon`, for each env by itself, take a uniformly random action."""

    epsilon: Fraction = field(kw_only=False)

    def __call__(self, actions: np.ndarray, space: Any, rng: np.random.Generator) -> np.ndarray:
        explores = rng.random(len(actions)) < self.epsilon
        if not explores.any():
            return actions
        actions = actions.copy()
        actions[explores] = _uniform(space, int(explores.sum()), rng)
        return actions


def _uniform(space: Any, n: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return space.start + rng.integers(space.n, size=n)
    if isinstance(space, spaces.Box) and space.is_bounded():
        return rng.uniform(space.low, space.high, (n, *space.shape))
    raise ConfigError(f"EpsilonGreedy needs Discrete or bounded Box actions, not {space}.")
