"""Dense layers with one output."""

from collections.abc import Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

from garage_lite.compat.torch.modules._layers import Activation, Init
from garage_lite.compat.torch.modules.multi_headed_mlp_module import MultiHeadedMLPModule


class MLPModule(MultiHeadedMLPModule):
    """A `MultiHeadedMLPModule` with one head. Calling it gives a tensor."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        hidden_sizes: Sequence[int],
        hidden_nonlinearity: Activation = functional.relu,
        hidden_w_init: Init = nn.init.xavier_normal_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearity: Activation = None,
        output_w_init: Init = nn.init.xavier_normal_,
        output_b_init: Init = nn.init.zeros_,
        layer_normalization: bool = False,
    ) -> None:
        super().__init__(
            n_heads=1,
            input_dim=input_dim,
            output_dims=[output_dim],
            hidden_sizes=hidden_sizes,
            hidden_nonlinearity=hidden_nonlinearity,
            hidden_w_init=hidden_w_init,
            hidden_b_init=hidden_b_init,
            output_nonlinearities=[output_nonlinearity],
            output_w_inits=[output_w_init],
            output_b_inits=[output_b_init],
            layer_normalization=layer_normalization,
        )

    @property
    def output_dim(self) -> int:
        return cast(nn.Linear, self.get_submodule("heads.0.0")).out_features

    def forward(self, input_value: Tensor) -> Tensor:  # type: ignore[override]
        (output,) = super().forward(input_value)
        return output
