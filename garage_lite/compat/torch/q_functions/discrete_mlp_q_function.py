"""A Q-function for discrete actions."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from garage_lite.compat.torch._arguments import (
    dense_arguments,
    with_discrete_actions,
)
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.q_functions._base import DiscreteQFunction
from garage_lite.core import EnvSpec
from garage_lite.torch import q_functions


class DiscreteMLPQFunction(DiscreteQFunction):
    """An MLP with an output for each action."""

    def __init__(
        self,
        env_spec: EnvSpec,
        hidden_sizes: Sequence[int],
        hidden_nonlinearity: Activation = functional.relu,
        hidden_w_init: Init = nn.init.xavier_normal_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_normal_,
        output_b_init: Init = nn.init.zeros_,
        layer_normalization: bool = False,
    ) -> None:
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        core = q_functions.DiscreteMLPQFunction(with_discrete_actions(env_spec), **layers)
        super().__init__(env_spec, core)

    @property
    def output_dim(self) -> int:
        return int(self._env_spec.action_space.flat_dim)

    def forward(self, input_value: Tensor) -> Tensor:
        return self._module(input_value)
