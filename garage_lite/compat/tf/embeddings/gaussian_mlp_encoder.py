"""An MLP that draws latent vectors."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from garage_lite.compat._environment import InOutSpec
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
    standard_deviation,
)
from garage_lite.compat.tf._module import Module
from garage_lite.compat.tf.embeddings.encoder import StochasticEncoder
from garage_lite.components.layers import Nonlinearity
from garage_lite.components.task_embeddings import latent_space
from garage_lite.core import EnvSpec, tree
from garage_lite.core.tree import Tree
from garage_lite.tf import policies


class GaussianMLPEncoder(Module, StochasticEncoder):
    """Draws latents from independent normals. It has the arguments of a `GaussianMLPPolicy`.

    The bounds of `embedding_spec.output_space` do not limit the latents.
    """

    def __init__(
        self,
        embedding_spec: InOutSpec,
        name: str = "GaussianMLPEncoder",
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
        self._spec = embedding_spec
        flat = EnvSpec(latent_space(self.input_dim), latent_space(self.output_dim))
        super().__init__(policies.GaussianMLPPolicy(flat, name=name, **layers, **std_settings))

    @property
    def spec(self) -> InOutSpec:
        return self._spec

    @property
    def input_dim(self) -> int:
        return int(self._spec.input_space.flat_dim)

    @property
    def output_dim(self) -> int:
        return int(self._spec.output_space.flat_dim)

    @property
    def vectorized(self) -> bool:
        return True

    def get_latent(self, input_value: Tree) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A drawn latent, and an info with its "mean" and "log_std"."""
        return tree.index(self.get_latents([input_value]), 0)

    def get_latents(self, input_values: Tree) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        flat = self.core.get_actions(self._spec.input_space.flatten_n(input_values))
        return tree.map_leaves(self._spec.output_space.unflatten_n, flat)
