"""A CNN for discrete actions."""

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
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy, logits_nonlinearity
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import policies


class CategoricalCNNPolicy(NetworkPolicy):
    """A `CategoricalMLPPolicy` after convolutions, for images with their channels last."""

    @takes_former_convolutions
    def __init__(
        self,
        env_spec: EnvSpec,
        filters: Filters,
        strides: Sequence[int],
        padding: str,
        name: str = "CategoricalCNNPolicy",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.relu,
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
        layers |= convolutions(filters, strides, padding, hidden_nonlinearity)
        core = policies.CategoricalCNNPolicy(core_spec(env_spec), name=name, **layers)
        super().__init__(with_glorot_convolutions(core))

    @property
    def input_dim(self) -> tuple[int, ...]:  # type: ignore[override]
        """The shape of an image."""
        return tuple(self.observation_space.shape)
