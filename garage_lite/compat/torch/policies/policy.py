"""The base of every torch policy."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from garage_lite.compat.np.policies.policy import Policy as NumpyPolicy
from garage_lite.compat.torch._adapters import core_policy
from garage_lite.compat.torch._network import Network
from garage_lite.compat.torch._observations import as_rows
from garage_lite.core import EnvSpec, tree
from garage_lite.core.protocols import Action, Info, Observation


class Policy(Network, NumpyPolicy):
    """A policy that is a torch module.

    A subclass needs `get_action` and `get_actions` to be sampled. To be trained it also needs a
    `forward`, which takes a batch of flat observations and gives the actions.
    """

    def __init__(self, env_spec: EnvSpec, name: str) -> None:
        super().__init__()
        self._env_spec = env_spec
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def env_spec(self) -> EnvSpec:
        return self._env_spec

    def get_param_values(self) -> dict[str, Tensor]:
        """The state dict, whose tensors share the weights' memory."""
        return self.state_dict()

    def set_param_values(self, state_dict: Mapping[str, Tensor]) -> None:
        self.load_state_dict(state_dict)

    def to_core(self) -> Any:
        if self._env_spec is None:  # Samplers take any object with `get_action`.
            return self
        return self._built_in_core() or core_policy(self, self._env_spec)

    def _first_action(self, observation: Observation) -> tuple[Action, Info]:
        """Implements `get_action` by calling `get_actions` on one flattened row."""
        rows = as_rows(self, self._env_spec.observation_space, [observation])
        actions, info = self.get_actions(rows)
        return actions[0], tree.index(info, 0)
