"""A categorical policy for images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._environment import Environment
from garage_lite.compat.torch._arguments import convolution_arguments, dense_arguments, spec_or_env
from garage_lite.compat.torch._network import CoreModule
from garage_lite.compat.torch._observations import as_images
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.modules.cnn_module import Extents
from garage_lite.compat.torch.policies.stochastic_policy import StochasticPolicy
from garage_lite.core import EnvSpec
from garage_lite.torch import policies


class CategoricalCNNPolicy(StochasticPolicy):
    """Convolutions and dense layers give the logits of `Discrete` actions.

    Args:
        image_format: "NHWC" or "NCHW". By default the shape of the images decides.
        layer_normalization: Normalise the output of each convolution.
        env: The older way to give `env_spec`.
    """

    def __init__(
        self,
        env_spec: EnvSpec | None = None,
        image_format: str | None = None,
        kernel_sizes: Extents | None = None,
        *,
        hidden_channels: Sequence[int],
        strides: Extents = 1,
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Activation = torch.tanh,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        paddings: Extents = 0,
        padding_mode: str = "zeros",
        max_pool: bool = False,
        pool_shape: Extents | None = None,
        pool_stride: Extents = 1,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        layer_normalization: bool = False,
        name: str = "CategoricalCNNPolicy",
        env: Environment | None = None,
    ) -> None:
        super().__init__(spec_or_env(self, env_spec, env), name)
        spec = core_spec(self.env_spec)
        convolutions = convolution_arguments(
            spec,
            image_format,
            windows=(hidden_channels, kernel_sizes, strides, paddings),
            padding_mode=padding_mode,
            pooling=(max_pool, pool_shape, pool_stride),
            hidden=(hidden_nonlinearity, hidden_w_init, hidden_b_init),
            dense_nonlinearity=hidden_nonlinearity,
            last_nonlinearity=None,
            layer_normalization=layer_normalization,
        )
        hidden = hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = None, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization=False)
        core = policies.CategoricalCNNPolicy(spec, name=name, **convolutions, **layers)
        self._module = CoreModule(core)

    def forward(self, observations: Tensor) -> tuple[Distribution, dict[str, Tensor]]:
        return self._module(as_images(observations, self.observation_space)), {}
