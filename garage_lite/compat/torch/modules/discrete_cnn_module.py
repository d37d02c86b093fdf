"""Convolutions, and then dense layers."""

from collections.abc import Sequence

from torch import Tensor, nn

from garage_lite.compat._environment import InOutSpec
from garage_lite.compat.torch.modules._layers import Activation, Init, activation_layers
from garage_lite.compat.torch.modules.cnn_module import CNNModule, Extents
from garage_lite.compat.torch.modules.mlp_module import MLPModule


class DiscreteCNNModule(nn.Module):
    """A `CNNModule`, then `mlp_hidden_nonlinearity`, then an `MLPModule`.

    It gives a number for each entry of the spec's flattened `output_space`.
    """

    def __init__(
        self,
        spec: InOutSpec,
        image_format: str,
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
        super().__init__()
        convolutions = CNNModule(
            InOutSpec(spec.input_space, None),
            image_format,
            hidden_channels,
            kernel_sizes=kernel_sizes,
            strides=strides,
            paddings=paddings,
            padding_mode=padding_mode,
            hidden_nonlinearity=cnn_hidden_nonlinearity,
            hidden_w_init=hidden_w_init,
            hidden_b_init=hidden_b_init,
            max_pool=max_pool,
            pool_shape=pool_shape,
            pool_stride=pool_stride,
            layer_normalization=layer_normalization,
        )
        n_in, n_out = convolutions.spec.output_space.flat_dim, spec.output_space.flat_dim
        hidden = hidden_sizes, mlp_hidden_nonlinearity, hidden_w_init, hidden_b_init
        output = output_nonlinearity, output_w_init, output_b_init
        dense = MLPModule(n_in, n_out, *hidden, *output, layer_normalization)
        between = activation_layers(mlp_hidden_nonlinearity)
        self.layers = nn.Sequential(convolutions, *between, dense)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)
