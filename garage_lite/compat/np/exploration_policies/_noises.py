"""Noise in the actions' own units, where the core's is a share of their range."""

from typing import Any

import numpy as np

from garage_lite.core import configurable
from garage_lite.sampler import Exploration

#: One number for all actions, or one for each.
PerAction = float | np.ndarray


@configurable
class IndependentNoise(Exploration):
    std: PerAction

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **_: Any
    ) -> np.ndarray:
        return space.clip(rng.normal(actions, self.std))


@configurable
class DriftingNoise(Exploration):
    """Begins each episode at `start`. A step takes it the share `pull` of the way to `mean`."""

    std: PerAction
    pull: PerAction
    mean: PerAction
    start: PerAction

    has_memory = True

    def __call__(
        self, actions: np.ndarray, space: Any, rng: np.random.Generator, **context: Any
    ) -> np.ndarray:
        drift = context["memory"]  # The distance from `start`, since a memory begins at 0.
        drift += rng.normal(self.pull * (self.mean - self.start - drift), self.std)
        return space.clip(actions + self.start + drift)
