"""A Q-function for continuous actions."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from garage_lite import components
from garage_lite.compat.torch._adapters import ContinuousQFunctionAdapter, adapt
from garage_lite.compat.torch._arguments import dense_arguments, with_box_actions
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.q_functions._base import BuiltInQFunction
from garage_lite.core import EnvSpec
from garage_lite.torch import q_functions


class ContinuousMLPQFunction(BuiltInQFunction):
    """An MLP on the observation and the action. Its values have the shape (batch, 1)."""

    def __init__(
        self,
        env_spec: EnvSpec,
        *,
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
        core = q_functions.ContinuousMLPQFunction(with_box_actions(env_spec), **layers)
        super().__init__(env_spec, core)

    @property
    def output_dim(self) -> int:
        return 1

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self._module(observations, actions)

    def to_core(self) -> components.ContinuousQFunction:
        return self._built_in_core() or adapt(
            ContinuousQFunctionAdapter, self, with_box_actions(self._env_spec)
        )
