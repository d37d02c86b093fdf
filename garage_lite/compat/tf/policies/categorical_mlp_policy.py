"""An MLP for discrete actions."""

from collections.abc import Sequence

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
)
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy, logits_nonlinearity
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import policies


class CategoricalMLPPolicy(NetworkPolicy):
    """Its `output_nonlinearity` gives the probabilities, which its info holds as "prob"."""

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "CategoricalMLPPolicy",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = tf.nn.softmax,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        layer_normalization: bool = False,
    ) -> None:
        layers = dense_layers(
            hidden_sizes,
            hidden_nonlinearity,
            hidden_w_init,
            hidden_b_init,
            logits_nonlinearity(output_nonlinearity),
            output_w_init,
            output_b_init,
            layer_normalization,
        )
        super().__init__(policies.CategoricalMLPPolicy(core_spec(env_spec), name=name, **layers))
