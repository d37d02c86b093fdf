"""An MLP that models the return as a normal."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from garage_lite.compat.tf._former_spellings import takes_regressor_args
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Initializer,
    Settings,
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


class GaussianMLPBaseline(NeuralBaseline):
    """Models the return as a normal, fitted by maximum likelihood, and predicts its mean.

    Args:
        num_seq_inputs: How many flattened observations each of its inputs joins.
        use_trust_region: Let each fit move it by a mean KL divergence of `max_kl_step` at most.
        normalize_inputs: Standardise the observations by the statistics of the latest fit, as
            `normalize_outputs` does the returns.
        subsample_factor: The share of the steps to fit, which are drawn with replacement.
    """

    @takes_regressor_args
    def __init__(
        self,
        env_spec: EnvSpec,
        num_seq_inputs: int = 1,
        name: str = "GaussianMLPBaseline",
        hidden_sizes: Sequence[int] = (32, 32),
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        optimizer: type | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        use_trust_region: bool = True,
        max_kl_step: float = 0.01,
        learn_std: bool = True,
        init_std: float = 1.0,
        adaptive_std: bool = False,
        std_share_network: bool = False,
        std_hidden_sizes: Sequence[int] = (32, 32),
        std_nonlinearity: Nonlinearity = None,
        layer_normalization: bool = False,
        normalize_inputs: bool = True,
        normalize_outputs: bool = True,
        subsample_factor: float = 1.0,
    ) -> None:
        # The standard deviation only weights the fit, and is read off the mean's hidden layers.
        del std_hidden_sizes, std_nonlinearity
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
        fit = fit_settings(
            self,
            optimizer,
            optimizer_args,
            normalize_inputs,
            normalize_outputs,
            max_kl_step if use_trust_region else None,
        )
        std_settings: Settings = {
            "learn_std": learn_std,
            "init_std": init_std,
            "adaptive_std": adaptive_std or std_share_network,
        }
        spec = spec_of_sequences(env_spec, num_seq_inputs)
        core = baselines.GaussianMLPBaseline(spec, name=name, **layers, **fit, **std_settings)
        super().__init__(core, env_spec, subsample_factor)
