"""An MLP that values discrete actions."""

from collections.abc import Sequence

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
)
from garage_lite.compat.tf.q_functions._q_function import (
    DiscreteQFunction,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import q_functions


class DiscreteMLPQFunction(DiscreteQFunction):
    """An MLP with an output for each action, which estimates Q(s, a)."""

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str | None = None,
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.relu,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        layer_normalization: bool = False,
    ) -> None:
        layers = dense_layers(
            hidden_sizes,
            hidden_nonlinearity,
            hidden_w_init,
            hidden_b_init,
            output_nonlinearity,
            output_w_init,
            output_b_init,
            layer_normalization,
        )
        super().__init__(q_functions.DiscreteMLPQFunction(core_spec(env_spec), name=name, **layers))
