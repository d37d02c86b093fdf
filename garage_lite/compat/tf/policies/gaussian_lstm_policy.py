"""An LSTM that draws continuous actions."""

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
)
from garage_lite.compat.tf.policies._recurrent_policy import (
    RecurrentPolicy,
    recurrent_layers,
    recurrent_std,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import policies


class GaussianLSTMPolicy(RecurrentPolicy):
    """A `GaussianMLPPolicy` with an LSTM in place of its hidden layers.

    Args:
        state_include_action: The previous action is an input too. The info holds it as
            "prev_action".
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        hidden_dim: int = 32,
        name: str = "GaussianLSTMPolicy",
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        recurrent_nonlinearity: Nonlinearity = tf.nn.sigmoid,
        recurrent_w_init: Initializer = GLOROT_UNIFORM,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        hidden_state_init: Initializer = ZEROS,
        hidden_state_init_trainable: bool = False,
        cell_state_init: Initializer = ZEROS,
        cell_state_init_trainable: bool = False,
        forget_bias: bool = True,
        learn_std: bool = True,
        std_share_network: bool = False,
        init_std: float = 1.0,
        layer_normalization: bool = False,
        state_include_action: bool = True,
    ) -> None:
        del layer_normalization  # It has no dense hidden layer to normalise, as in garage.
        layers = recurrent_layers(
            hidden_dim,
            hidden_nonlinearity,
            recurrent_nonlinearity,
            output_nonlinearity,
            output_w_init,
            output_b_init,
            state_include_action,
        )
        layers |= recurrent_std(learn_std, std_share_network, init_std, output_nonlinearity)
        super().__init__(policies.GaussianLSTMPolicy(core_spec(env_spec), name=name, **layers))
        self._require_zero_start(
            "hidden_state_init", hidden_state_init, hidden_state_init_trainable
        )
        self._require_zero_start("cell_state_init", cell_state_init, cell_state_init_trainable)
        self._initialize_cell(hidden_w_init, hidden_b_init, recurrent_w_init, forget_bias)
