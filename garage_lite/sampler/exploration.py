"""Ways to disturb a policy's actions while collecting."""

import abc
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, Configurable, configurable
from garage_lite.core.settings import Fraction, NonNegative


class Exploration(Configurable, abc.ABC):
    """Holds settings only. Randomness and memory belong to the sampler, so workers can apply it."""

    has_memory: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(
        self,
        actions: np.ndarray,
        space: Any,
        rng: np.random.Generator,
        *,
        mask: Any = None,
        memory: Any = None,
    ) -> np.ndarray:
        """The actions to take in place of the policy's, one for each env.

        Args:
            mask: Each env's legal actions, if the observations have a mask.
            memory: With `has_memory`, an array like `actions` to update in place. An env's row is
                0 at the start of its episode.
        """


@configurable
class EpsilonGreedy(Exploration):
    """With probability `epsilon`, for each env by itself, take a uniformly random legal action."""

    epsilon: Fraction = field(kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        explores = rng.random(len(actions)) < self.epsilon
        n_exploring = np.count_nonzero(explores)
        if not n_exploring:
            return actions
        actions, mask = actions.copy(), context.get("mask")
        if isinstance(space, spaces.Discrete):
            draws = rng.random((n_exploring, space.n))
            is_legal = True if mask is None else mask[explores] > 0
            actions[explores] = space.start + (draws + is_legal).argmax(axis=1)
        else:
            _require_bounds(self, space)
            actions[explores] = rng.uniform(space.low, space.high, actions[explores].shape)
        return actions


@configurable
class GaussianNoise(Exploration):
    """Adds independent normal noise. `std` is a share of half the range of each action."""

    std: NonNegative = field(default=0.1, kw_only=False)

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        _require_bounds(self, space)
        noise = self._correlate(
            self.std * rng.standard_normal(actions.shape), context.get("memory")
        )
        return space.clip(actions + noise * (space.high / 2 - space.low / 2))

    def _correlate(self, noise: np.ndarray, memory: Any) -> np.ndarray:
        return noise


@configurable
class OrnsteinUhlenbeckNoise(GaussianNoise):
    """Adds noise that drifts: each step it loses the share `theta` and gains normal noise."""

    std: NonNegative = field(default=0.2, kw_only=False)
    theta: Fraction = 0.15

    has_memory = True

    def _correlate(self, noise: np.ndarray, memory: Any) -> np.ndarray:
        if memory is None:
            raise ConfigError(
                "OrnsteinUhlenbeckNoise needs memory=: zeros shaped like the actions, kept from "
                "one call to the next."
            )
        memory += noise - self.theta * memory
        return np.asarray(memory)


def _require_bounds(exploration: Exploration, space: Any) -> None:
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        also = " or Discrete" * isinstance(exploration, EpsilonGreedy)
        raise ConfigError(
            f"{type(exploration).__name__} needs bounded Box{also} actions, not {space}."
        )
