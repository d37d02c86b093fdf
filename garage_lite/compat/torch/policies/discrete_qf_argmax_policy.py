"""The greedy policy of a Q-function."""

import torch
from torch import Tensor, nn

from garage_lite import components, spaces
from garage_lite.compat.torch._adapters import core_greedy_policy, core_q_function
from garage_lite.compat.torch._arguments import with_discrete_actions
from garage_lite.compat.torch._observations import as_rows
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.core import EnvSpec, tree
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import to_array
from garage_lite.torch import policies


class DiscreteQFArgmaxPolicy(Policy):
    """Takes the action that `qf` values most. That may be any module that gives the values."""

    def __init__(
        self, qf: nn.Module, env_spec: EnvSpec, name: str = "DiscreteQFArgmaxPolicy"
    ) -> None:
        super().__init__(env_spec, name)
        self._qf = qf
        self.core = self._new_core()

    def forward(self, observations: Tensor) -> Tensor:
        return self._qf(observations).argmax(1)

    def get_action(self, observation: Observation) -> tuple[Action, Info]:
        is_array = isinstance(self.core.observation_space, spaces.Box)
        actions, info = self.get_actions(to_array([observation]) if is_array else [observation])
        return actions[0], tree.index(info, 0)

    @torch.no_grad()
    def get_actions(self, observations: Tree) -> tuple[Tree, Info]:
        space = self.core.observation_space
        inputs = as_rows(self, space, observations)
        if isinstance(space, spaces.Box) and space.shape:
            inputs = inputs.reshape(-1, *space.shape)
        return self(inputs).numpy(force=True), {}

    def to_core(self) -> components.Policy:
        if self._has_own_code():
            return core_greedy_policy(self, self._qf, self.core.env_spec)
        if self.core.qf is not core_q_function(self._qf, self.core.env_spec):
            self.core = self._new_core()  # The Q-function was replaced, or has gained a hook.
        return self.core

    def _new_core(self) -> policies.DiscreteQFArgmaxPolicy:
        spec = with_discrete_actions(self._env_spec)
        return policies.DiscreteQFArgmaxPolicy(
            spec, core_q_function(self._qf, spec), name=self.name
        )
