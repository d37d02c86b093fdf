"""A GRU for discrete actions."""

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
)
from garage_lite.compat.tf.policies._network_policy import logits_nonlinearity
from garage_lite.compat.tf.policies._recurrent_policy import RecurrentPolicy, recurrent_layers
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import policies


class CategoricalGRUPolicy(RecurrentPolicy):
    """A `CategoricalMLPPolicy` with a GRU in place of its hidden layers.

    Args:
        state_include_action: The previous action is an input too. The info holds it as
            "prev_action".
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "CategoricalGRUPolicy",
        hidden_dim: int = 32,
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        recurrent_nonlinearity: Nonlinearity = tf.nn.sigmoid,
        recurrent_w_init: Initializer = GLOROT_UNIFORM,
        output_nonlinearity: Nonlinearity = tf.nn.softmax,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        hidden_state_init: Initializer = ZEROS,
        hidden_state_init_trainable: bool = False,
        state_include_action: bool = True,
        layer_normalization: bool = False,
    ) -> None:
        del layer_normalization  # It has no dense hidden layer to normalise, as in garage.
        layers = recurrent_layers(
            hidden_dim,
            hidden_nonlinearity,
            recurrent_nonlinearity,
            logits_nonlinearity(output_nonlinearity),
            output_w_init,
            output_b_init,
            state_include_action,
        )
        super().__init__(policies.CategoricalGRUPolicy(core_spec(env_spec), name=name, **layers))
        self._require_zero_start(
            "hidden_state_init", hidden_state_init, hidden_state_init_trainable
        )
        self._initialize_cell(hidden_w_init, hidden_b_init, recurrent_w_init)
