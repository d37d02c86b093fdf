"""Normal noise of a falling size."""

from typing import ClassVar

from garage_lite.compat._attributes import AttributeTable
from garage_lite.compat._types import Agent
from garage_lite.compat.np.exploration_policies._noises import IndependentNoise
from garage_lite.compat.np.exploration_policies._translated import DecayingExploration
from garage_lite.core import EnvSpec
from garage_lite.sampler import Exploration


class AddGaussianNoise(DecayingExploration):
    """Adds normal noise to each action, and clips the sum to the bounds.

    Its standard deviation, in the actions' own units, falls from `max_sigma` to `min_sigma` over
    `decay_ratio * total_timesteps` steps.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_max_sigma": "_first_strength",
        "_min_sigma": "_last_strength",
    }

    _column = "AddGaussianNoise/Sigma"

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        total_timesteps: float,
        max_sigma: float = 1.0,
        min_sigma: float = 0.1,
        decay_ratio: float = 1.0,
    ) -> None:
        super().__init__(env_spec, policy, max_sigma, min_sigma, total_timesteps * decay_ratio)
        self._require_box()

    def _sigma(self) -> float:
        return self._strength()

    def _core_exploration(self) -> Exploration:
        return IndependentNoise(std=self._sigma())
