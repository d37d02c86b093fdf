"""An MLP that draws continuous actions."""

from collections.abc import Sequence

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
    standard_deviation,
)
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import policies


class GaussianMLPPolicy(NetworkPolicy):
    """Draws actions from independent normals. Its info holds their "mean" and "log_std".

    Args:
        adaptive_std: Compute the standard deviation by a second network, which the arguments
            `std_hidden_sizes`, `std_hidden_nonlinearity` and `std_output_nonlinearity` describe.
        std_share_network: Compute the standard deviation as further outputs of the mean's network.
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "GaussianMLPPolicy",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        learn_std: bool = True,
        adaptive_std: bool = False,
        std_share_network: bool = False,
        init_std: float = 1.0,
        min_std: float | None = 1e-6,
        max_std: float | None = None,
        std_hidden_sizes: Sequence[int] = (32, 32),
        std_hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        std_output_nonlinearity: Nonlinearity = None,
        std_parameterization: str = "exp",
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
        std_settings = standard_deviation(
            learn_std=learn_std,
            adaptive_std=adaptive_std,
            std_share_network=std_share_network,
            init_std=init_std,
            min_std=min_std,
            max_std=max_std,
            std_hidden_sizes=std_hidden_sizes,
            std_hidden_nonlinearity=std_hidden_nonlinearity,
            std_output_nonlinearity=std_output_nonlinearity,
            std_parameterization=std_parameterization,
            output_nonlinearity=output_nonlinearity,
        )
        super().__init__(
            policies.GaussianMLPPolicy(core_spec(env_spec), name=name, **layers, **std_settings)
        )
