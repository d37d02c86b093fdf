"""A value function that models the return as a normal."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.torch._arguments import dense_arguments
from garage_lite.compat.torch._network import CoreModule
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.value_functions.value_function import ValueFunction
from garage_lite.core import EnvSpec
from garage_lite.torch import baselines


class GaussianMLPValueFunction(ValueFunction):
    """Models the return as a normal distribution, whose mean is the value and comes from an MLP.

    Its loss is the negative log-likelihood of the returns.

    Attributes:
        module: Maps observations to that distribution.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Activation = torch.tanh,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        learn_std: bool = True,
        init_std: float = 1.0,
        layer_normalization: bool = False,
        name: str = "GaussianMLPValueFunction",
    ) -> None:
        super().__init__(env_spec, name)
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        core = baselines.GaussianMLPBaseline(
            core_spec(env_spec), name=name, learn_std=learn_std, init_std=init_std, **layers
        )
        self.module = CoreModule(core)

    def forward(self, obs: Tensor) -> Tensor:
        return self.module(obs).mean[..., 0]

    def compute_loss(self, obs: Tensor, returns: Tensor) -> Tensor:
        normal = self.module(obs)
        return -normal.log_prob(returns.reshape(normal.mean.shape)).mean()
