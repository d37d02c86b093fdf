"""An MLP that is fitted to returns by least squares."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from garage_lite.compat.tf._former_spellings import takes_regressor_args
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    dense_layers,
)
from garage_lite.compat.tf.baselines._neural_baseline import (
    NeuralBaseline,
    fit_settings,
    spec_of_sequences,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import baselines


class ContinuousMLPBaseline(NeuralBaseline):
    """An MLP that minimises mean((V(s) - return)²). It does not normalise the returns.

    Args:
        num_seq_inputs: How many flattened observations each of its inputs joins.
        normalize_inputs: Standardise the inputs, by the statistics of the latest fit.
    """

    @takes_regressor_args
    def __init__(
        self,
        env_spec: EnvSpec,
        num_seq_inputs: int = 1,
        name: str = "ContinuousMLPBaseline",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        optimizer: type | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        normalize_inputs: bool = True,
    ) -> None:
        layers = dense_layers(
            hidden_sizes,
            hidden_nonlinearity,
            hidden_w_init,
            hidden_b_init,
            output_nonlinearity,
            output_w_init,
            output_b_init,
            layer_normalization=False,
        )
        fit = fit_settings(
            self, optimizer, optimizer_args, normalize_inputs, normalize_outputs=False
        )
        spec = spec_of_sequences(env_spec, num_seq_inputs)
        core = baselines.ContinuousMLPBaseline(spec, name=name, **layers, **fit)
        super().__init__(core, env_spec)
