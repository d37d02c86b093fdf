"""An MLP that gives one continuous action for each observation."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
)
from garage_lite.compat.tf.policies._network_policy import AgentInfo, NetworkPolicy
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.core.tree import Tree
from garage_lite.tf import policies


class ContinuousMLPPolicy(NetworkPolicy):
    """Its output is the action. With tanh that lies from -1 to 1, whatever the bounds are."""

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "ContinuousMLPPolicy",
        hidden_sizes: Sequence[int] = (64, 64),
        hidden_nonlinearity: Nonlinearity = tf.nn.relu,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = tf.nn.tanh,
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
        super().__init__(
            policies.DeterministicMLPPolicy(
                core_spec(env_spec), name=name, stretch_actions=False, clip_actions=False, **layers
            )
        )

    def get_actions(self, observations: Tree) -> tuple[np.ndarray, AgentInfo]:
        """An action for each observation, and an empty info."""
        return super().get_actions(observations)[0], {}
