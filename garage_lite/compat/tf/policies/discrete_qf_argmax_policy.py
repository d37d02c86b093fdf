"""The greedy policy of a Q-function."""

import numpy as np

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._facade import core_of
from garage_lite.compat.tf.policies._network_policy import AgentInfo, NetworkPolicy
from garage_lite.compat.tf.q_functions._q_function import DiscreteQFunction
from garage_lite.core import EnvSpec
from garage_lite.core.tree import Tree
from garage_lite.tf import policies


class DiscreteQFArgmaxPolicy(NetworkPolicy):
    """Takes the action that `qf` values most. Its weights are those of `qf`."""

    def __init__(
        self, env_spec: EnvSpec, qf: DiscreteQFunction, name: str = "DiscreteQFArgmaxPolicy"
    ) -> None:
        super().__init__(
            policies.DiscreteQFArgmaxPolicy(core_spec(env_spec), core_of(qf), name=name)
        )
        self._qf = qf

    def get_actions(self, observations: Tree) -> tuple[np.ndarray, AgentInfo]:
        """An action for each observation, and an empty info."""
        return super().get_actions(observations)[0], {}
