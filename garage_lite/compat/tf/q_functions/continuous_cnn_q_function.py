"""A CNN that values continuous actions."""

from collections.abc import Sequence

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._former_spellings import takes_former_convolutions
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Filters,
    Initializer,
    convolutions,
    dense_layers,
    with_glorot_convolutions,
)
from garage_lite.compat.tf.q_functions._q_function import (
    ContinuousQFunction,
    action_layer,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import q_functions


class ContinuousCNNQFunction(ContinuousQFunction):
    """A `ContinuousMLPQFunction` after convolutions, for images with their channels last."""

    @takes_former_convolutions
    def __init__(
        self,
        env_spec: EnvSpec,
        filters: Filters,
        strides: Sequence[int],
        hidden_sizes: Sequence[int] = (256,),
        action_merge_layer: int = -2,
        name: str | None = None,
        padding: str = "SAME",
        max_pooling: bool = False,
        pool_strides: tuple[int, int] = (2, 2),
        pool_shapes: tuple[int, int] = (2, 2),
        cnn_hidden_nonlinearity: Nonlinearity = tf.nn.relu,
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
        layers |= convolutions(
            filters,
            strides,
            padding,
            cnn_hidden_nonlinearity,
            max_pooling,
            pool_strides,
            pool_shapes,
        )
        layers["action_layer"] = action_layer(action_merge_layer, hidden_sizes)
        core = q_functions.ContinuousCNNQFunction(core_spec(env_spec), name=name, **layers)
        super().__init__(with_glorot_convolutions(core))
