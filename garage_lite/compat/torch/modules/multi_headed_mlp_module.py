"""Dense layers with several outputs."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from garage_lite.compat.torch._functions import expand_var
from garage_lite.compat.torch.modules._layers import (
    Activation,
    Init,
    activation_layers,
    initialized,
)


class MultiHeadedMLPModule(nn.Module):
    """Shared hidden layers, and an output layer for each head. Calling it gives a list.

    Each `output_` argument is one value for all heads, or a list with one for each.

    Args:
        layer_normalization: Normalise the input of each hidden layer.
    """

    def __init__(
        self,
        n_heads: int,
        input_dim: int,
        output_dims: int | Sequence[int],
        hidden_sizes: Sequence[int],
        hidden_nonlinearity: Activation = torch.relu,
        hidden_w_init: Init = nn.init.xavier_normal_,
        hidden_b_init: Init = nn.init.zeros_,
        output_nonlinearities: Activation | Sequence[Activation] = None,
        output_w_inits: Init | Sequence[Init] = nn.init.xavier_normal_,
        output_b_inits: Init | Sequence[Init] = nn.init.zeros_,
        layer_normalization: bool = False,
    ) -> None:
        super().__init__()
        widths = [input_dim, *hidden_sizes]
        self.body = nn.Sequential()
        for n_in, n_out in itertools.pairwise(widths):
            if layer_normalization:
                self.body.append(nn.LayerNorm(n_in))
            self.body.append(initialized(nn.Linear(n_in, n_out), hidden_w_init, hidden_b_init))
            self.body.extend(activation_layers(hidden_nonlinearity))
        heads = zip(
            expand_var("output_dims", output_dims, n_heads, "n_heads"),
            expand_var("output_w_inits", output_w_inits, n_heads, "n_heads"),
            expand_var("output_b_inits", output_b_inits, n_heads, "n_heads"),
            expand_var("output_nonlinearities", output_nonlinearities, n_heads, "n_heads"),
            strict=True,
        )
        self.heads = nn.ModuleList(
            nn.Sequential(
                initialized(nn.Linear(widths[-1], width), w_init, b_init),
                *activation_layers(activation),
            )
            for width, w_init, b_init, activation in heads
        )

    def forward(self, input_val: Tensor) -> list[Tensor]:
        features = self.body(input_val)
        return [head(features) for head in self.heads]
