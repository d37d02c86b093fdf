"""A CNN that models the return as a normal."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from garage_lite.compat._core_spec import core_spec
from garage_lite.compat.tf._former_spellings import takes_former_convolutions, takes_regressor_args
from garage_lite.compat.tf._layers import (
    GLOROT_UNIFORM,
    ZEROS,
    Filters,
    Initializer,
    Settings,
    convolutions,
    dense_layers,
)
from garage_lite.compat.tf.baselines._neural_baseline import (
    NeuralBaseline,
    fit_settings,
)
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import EnvSpec
from garage_lite.tf import baselines


class GaussianCNNBaseline(NeuralBaseline):
    """A `GaussianMLPBaseline` after convolutions, for images with their channels last."""

    @takes_regressor_args
    @takes_former_convolutions
    def __init__(
        self,
        env_spec: EnvSpec,
        filters: Filters,
        strides: Sequence[int],
        padding: str,
        hidden_sizes: Sequence[int],
        hidden_nonlinearity: Nonlinearity = tf.nn.tanh,
        hidden_w_init: Initializer = GLOROT_UNIFORM,
        hidden_b_init: Initializer = ZEROS,
        output_nonlinearity: Nonlinearity = None,
        output_w_init: Initializer = GLOROT_UNIFORM,
        output_b_init: Initializer = ZEROS,
        name: str = "GaussianCNNBaseline",
        learn_std: bool = True,
        init_std: float = 1.0,
        adaptive_std: bool = False,
        std_share_network: bool = False,
        std_filters: Filters = (),
        std_strides: Sequence[int] = (),
        std_padding: str = "SAME",
        std_hidden_sizes: Sequence[int] = (),
        std_hidden_nonlinearity: Nonlinearity = None,
        std_output_nonlinearity: Nonlinearity = None,
        layer_normalization: bool = False,
        normalize_inputs: bool = True,
        normalize_outputs: bool = True,
        subsample_factor: float = 1.0,
        optimizer: type | None = None,
        optimizer_args: Mapping[str, object] | None = None,
        use_trust_region: bool = True,
        max_kl_step: float = 0.01,
    ) -> None:
        # The standard deviation only weights the fit, and is read off the mean's hidden layers.
        del std_filters, std_strides, std_padding, std_hidden_sizes
        del std_hidden_nonlinearity, std_output_nonlinearity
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
        layers |= convolutions(filters, strides, padding, hidden_nonlinearity)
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
        core = baselines.GaussianCNNBaseline(
            core_spec(env_spec), name=name, **layers, **fit, **std_settings
        )
        super().__init__(core, env_spec, subsample_factor)
