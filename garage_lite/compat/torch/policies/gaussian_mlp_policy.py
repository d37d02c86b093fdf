"""A Gaussian policy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.torch._arguments import dense_arguments, std_arguments
from garage_lite.compat.torch._network import CoreModule
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.policies.stochastic_policy import (
    StochasticPolicy,
    with_mean_and_log_std,
)
from garage_lite.core import EnvSpec
from garage_lite.torch import policies


class GaussianMLPPolicy(StochasticPolicy):
    """A diagonal Gaussian whose mean is an MLP's output. Actions are not clipped to bounds."""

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
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
        name: str = "GaussianMLPPolicy",
    ) -> None:
        super().__init__(env_spec, name)
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        std = std_arguments(init_std, min_std, max_std, std_parameterization)
        core = policies.GaussianMLPPolicy(
            core_spec(env_spec), name=name, learn_std=learn_std, clip_actions=False, **layers, **std
        )
        self._module = CoreModule(core)

    def forward(self, observations: Tensor) -> tuple[Distribution, dict[str, Tensor]]:
        return with_mean_and_log_std(self._module(observations))
