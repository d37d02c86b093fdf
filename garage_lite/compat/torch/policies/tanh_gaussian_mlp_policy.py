"""A squashed Gaussian policy."""

import math
from collections.abc import Sequence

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


class TanhGaussianMLPPolicy(StochasticPolicy):
    """A `TanhNormal` from an MLP with two heads.

    Its actions lie between -1 and 1, whatever the action space's bounds are. The "mean" in its
    agent info is squashed too.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Activation = nn.ReLU,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        init_std: float = 1.0,
        min_std: float | None = math.exp(-20),
        max_std: float | None = math.exp(2),
        std_parameterization: str = "exp",
        layer_normalization: bool = False,
    ) -> None:
        super().__init__(env_spec, "TanhGaussianPolicy")
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        core = policies.TanhGaussianMLPPolicy(
            core_spec(env_spec),
            name=self.name,
            clip_actions=False,
            stretch_actions=False,
            report_squashed_mean=True,
            std_output_nonlinearity=layers["output_nonlinearity"],
            **layers,
            **std_arguments(init_std, min_std, max_std, std_parameterization),
        )
        self._module = CoreModule(core)

    def forward(self, observations: Tensor) -> tuple[Distribution, dict[str, Tensor]]:
        return with_mean_and_log_std(self._module(observations))
