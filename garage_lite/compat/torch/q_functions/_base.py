"""What the built-in Q-functions share."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from garage_lite import components
from garage_lite.compat.torch._adapters import DiscreteQFunctionAdapter, adapt
from garage_lite.compat.torch._arguments import (
    convolution_arguments,
    dense_arguments,
    with_discrete_actions,
)
from garage_lite.compat.torch._network import CoreModule, Network
from garage_lite.compat.torch._observations import as_images
from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.modules.cnn_module import Extents
from garage_lite.core import EnvSpec
from garage_lite.torch import q_functions


class BuiltInQFunction(Network):
    """A facade of one of the core's Q-functions."""

    def __init__(self, env_spec: EnvSpec, core: nn.Module) -> None:
        super().__init__()
        self._env_spec = env_spec
        self._module = CoreModule(core)


class DiscreteQFunction(BuiltInQFunction):
    """Gives the value of each action, of shape (batch, actions)."""

    def to_core(self) -> components.DiscreteQFunction:
        return self._built_in_core() or adapt(
            DiscreteQFunctionAdapter, self, with_discrete_actions(self._env_spec)
        )


class DiscreteCNNQFunctionBase(DiscreteQFunction):
    """The arguments that the plain and the dueling network have in common.

    Args:
        image_format: "NHWC" or "NCHW". By default the shape of the images decides.
    """

    _is_dueling: ClassVar[bool] = False

    def __init__(
        self,
        env_spec: EnvSpec,
        image_format: str | None = None,
        *,
        kernel_sizes: Extents,
        hidden_channels: Sequence[int],
        strides: Extents,
        hidden_sizes: Sequence[int] = (32, 32),
        cnn_hidden_nonlinearity: Activation = nn.ReLU,
        mlp_hidden_nonlinearity: Activation = nn.ReLU,
        hidden_w_init: Init = nn.init.xavier_uniform_,
        hidden_b_init: Init = nn.init.zeros_,
        paddings: Extents = 0,
        padding_mode: str = "zeros",
        max_pool: bool = False,
        pool_shape: Extents | None = None,
        pool_stride: Extents = 1,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_uniform_,
        output_b_init: Init = nn.init.zeros_,
        layer_normalization: bool = False,
    ) -> None:
        spec = with_discrete_actions(env_spec)
        convolutions = convolution_arguments(
            spec,
            image_format,
            windows=(hidden_channels, kernel_sizes, strides, paddings),
            padding_mode=padding_mode,
            pooling=(max_pool, pool_shape, pool_stride),
            hidden=(cnn_hidden_nonlinearity, hidden_w_init, hidden_b_init),
            dense_nonlinearity=mlp_hidden_nonlinearity,
            last_nonlinearity=mlp_hidden_nonlinearity,
            layer_normalization=layer_normalization,
        )
        hidden = mlp_hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        layers = dense_arguments(hidden_sizes, hidden, output, layer_normalization)
        core = q_functions.DiscreteCNNQFunction(
            spec,
            **convolutions,
            **layers,
            dueling=self._is_dueling,
            separate_streams=self._is_dueling,
        )
        super().__init__(env_spec, core)

    def forward(self, observations: Tensor) -> Tensor:
        return self._module(as_images(observations, self._env_spec.observation_space))
