"""The base of every value function."""

import abc

from torch import Tensor

from garage_lite import components
from garage_lite.compat.torch._adapters import ValueFunctionAdapter, adapt
from garage_lite.compat.torch._network import Network
from garage_lite.core import EnvSpec


class ValueFunction(Network):
    """Predicts returns. A subclass needs `compute_loss`, and a `forward` that gives the values."""

    _core_module_name = "module"

    def __init__(self, env_spec: EnvSpec, name: str) -> None:
        super().__init__()
        self._mdp_spec = env_spec
        self.name = name

    @abc.abstractmethod
    def compute_loss(self, obs: Tensor, returns: Tensor) -> Tensor:
        """The number that fitting minimises, for a batch of observations and their returns."""

    def to_core(self) -> components.ValueNetwork:
        return self._built_in_core() or adapt(ValueFunctionAdapter, self, self._mdp_spec)
