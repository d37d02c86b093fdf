"""The cross-entropy method, with added noise."""

import math
from typing import ClassVar

import numpy as np

from garage_lite.algos.evolution.base import Evolution
from garage_lite.core import configurable
from garage_lite.core.settings import Count, Fraction, NonNegative


@configurable
class CEM(Evolution):
    """Fits independent normals to the best of each generation.

    The cross-entropy method (Szita and Lőrincz 2006, "Learning Tetris using the noisy cross-entropy
    method"). With the elite being the best candidates of a generation,

            mean = mean(elite)
        variance = variance(elite) + extra_std² * max(0, 1 - generation / extra_generations)

    Attributes:
        elite_fraction: The share of the population that is in the elite.
        extra_std: Its square is added to the fitted variance, so that the search does not
            collapse early. That fades to nothing over `extra_generations`.
        try_start: Let the policy's own parameters be the very first candidate.
    """

    elite_fraction: Fraction = 0.2
    extra_std: NonNegative = 0.25
    extra_generations: Count = 100
    try_start: bool = False

    state_fields: ClassVar[tuple[str, ...]] = ("std",)

    def build_parts(self) -> None:
        super().build_parts()
        self.std = np.full_like(self.mean, self.search_std)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "search_std":
            self.std = np.full_like(self.mean, self.search_std)

    def ask(self) -> np.ndarray:
        candidates = self._rng.normal(self.mean, self.std, (self.population_size, len(self.mean)))
        if self.try_start and not self.generation:
            candidates[0] = self.mean
        return candidates

    def tell(self, candidates: np.ndarray, returns: np.ndarray) -> None:
        n_elite = max(1, math.ceil(self.elite_fraction * len(candidates) - 1e-9))
        elite = candidates[np.argsort(-returns, kind="stable")[:n_elite]]
        extra = self.extra_std**2 * max(0.0, 1 - self.generation / self.extra_generations)
        self.mean = elite.mean(axis=0)
        self.std = np.sqrt(elite.var(axis=0) + extra)
        self.record_metrics({"SearchStd": self.std.mean()})
