"""Random actions with a falling probability."""

from typing import ClassVar

from garage_lite.compat._attributes import AttributeTable
from garage_lite.compat._types import Agent
from garage_lite.compat.np.exploration_policies._translated import DecayingExploration
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.sampler import EpsilonGreedy, Exploration


class EpsilonGreedyPolicy(DecayingExploration):
    """Takes a uniformly random action with probability epsilon.

    Epsilon falls from `max_epsilon` to `min_epsilon` over `decay_ratio * total_timesteps` steps.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_max_epsilon": "_first_strength",
        "_min_epsilon": "_last_strength",
    }

    _column = "EpsilonGreedyPolicy/Epsilon"

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        *,
        total_timesteps: float,
        max_epsilon: float = 1.0,
        min_epsilon: float = 0.02,
        decay_ratio: float = 0.1,
    ) -> None:
        super().__init__(env_spec, policy, max_epsilon, min_epsilon, total_timesteps * decay_ratio)

    # The policy's info is left out: a deterministic rollout would take its mean for the action.

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        return super().get_action(observation)[0], {}

    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        return super().get_actions(observations)[0], {}

    def _epsilon(self) -> float:
        return self._strength()

    def _core_exploration(self) -> Exploration:
        return EpsilonGreedy(self._epsilon())
