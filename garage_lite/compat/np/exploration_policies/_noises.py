"""Action noises whose size is in the actions' own units. The core's is a share of their range."""

from typing import Any, TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.core import configurable
from garage_lite.sampler import Exploration

#: One number for all actions, or one for each.
PerAction: TypeAlias = float | np.ndarray


@configurable
class IndependentNoise(Exploration):
    """Adds fresh normal noise to each action, and clips the sum to the bounds."""

    std: PerAction

    def __call__(
        self, actions: np.ndarray, space: spaces.Space, rng: np.random.Generator, **_: object
    ) -> np.ndarray:
        return space.clip(rng.normal(actions, self.std))


@configurable
class DriftingNoise(Exploration):
    """Ornstein-Uhlenbeck noise x, which begins each episode at `start`.

    With z standard normal, each step does x ← x + pull (mean - x) + std z.
    """

    std: PerAction
    pull: PerAction
    mean: PerAction
    start: PerAction

    has_memory = True

    def __call__(
        self, actions: np.ndarray, space: spaces.Space, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        drift = context["memory"]  # Holds x - start, because samplers reset it to 0.
        drift += rng.normal(self.pull * (self.mean - self.start - drift), self.std)
        return space.clip(actions + self.start + drift)
