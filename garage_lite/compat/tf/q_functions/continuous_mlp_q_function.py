"""An MLP that values continuous actions."""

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
    ContinuousQFunction,
    action_layer,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import q_functions


class ContinuousMLPQFunction(ContinuousQFunction):
    """An MLP that estimates Q(s, a) from an observation and an action.

    Args:
        action_merge_layer: The dense layer whose input the action joins: 0 for the first, -1 for
            the output layer and -2 for the last hidden one.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "ContinuousMLPQFunction",
        hidden_sizes: Sequence[int] = (32, 32),
        action_merge_layer: int = -2,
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
        layers["action_layer"] = action_layer(action_merge_layer, hidden_sizes)
        super().__init__(
            q_functions.ContinuousMLPQFunction(core_spec(env_spec), name=name, **layers)
        )
