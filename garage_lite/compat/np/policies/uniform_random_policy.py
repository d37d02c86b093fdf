"""A policy that acts at random."""

from typing import Self

from garage_lite.compat._facade import Facade
from garage_lite.compat.np.policies._weightless import WeightlessPolicy
from garage_lite.core import EnvSpec
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.np import policies


class UniformRandomPolicy(WeightlessPolicy, Facade):
    """Takes every action with the same chance. Its draws follow from `set_seed`."""

    def __init__(self, env_spec: EnvSpec) -> None:
        self.core = policies.UniformRandomPolicy(env_spec)

    @property
    def env_spec(self) -> EnvSpec:
        return self.core.env_spec

    def to_core(self) -> policies.UniformRandomPolicy | Self:
        return self.core if self._acts_as(UniformRandomPolicy) else self

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return self._draw([observation])[0], {}

    def get_actions(self, observations: Tree) -> tuple[list[Action], Info]:
        return self._draw(observations), {}

    def _draw(self, observations: Tree) -> list[Action]:
        if not has_action_mask(self.env_spec):  # Only their number matters, so accept any values.
            observations = self.observation_space.zeros(len(observations))
        return list(self.action_space.unbatch(self.core.get_actions(observations)[0]))
