"""Translates the layer arguments of garage's TensorFlow networks to those of the core's."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from garage_lite.components import Component
from garage_lite.components.initializers import Initializer as CoreInitializer
from garage_lite.components.initializers import initial_values
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import get_backend, new_generator
from garage_lite.core.attributes import package_of
from garage_lite.tf.native import TFModule

#: One of TensorFlow's initialisers, its Keras name, or None for the layer's usual one.
Initializer: TypeAlias = str | Callable[..., object] | None
#: The channels and the kernel's (height, width), for each convolution.
Filters: TypeAlias = Sequence[tuple[int, tuple[int, int]]]
Settings: TypeAlias = dict[str, Any]  # Keywords for one of the core's networks.

#: garage's default initialisers. Unlike those of `tf.initializers`, these do not load Keras.
GLOROT_UNIFORM = tf.compat.v1.glorot_uniform_initializer()
ZEROS = tf.zeros_initializer()

#: The core's name for each of TensorFlow's, which is written in lower case without underscores.
_CORE_INITIALIZERS = {
    "glorotuniform": "xavier_uniform",
    "heuniform": "he_uniform",
    "ones": "ones",
    "zeros": "zeros",
}


def nonlinearity(given: Nonlinearity) -> Nonlinearity:
    """The core's name for a function if it has one, since a policy file can hold a name."""
    backend = get_backend("tf")
    if isinstance(given, str):
        is_same = given in backend.activations and given != "leaky_relu"  # Keras's slope differs.
        return given if is_same else tf.keras.activations.get(given)
    if given is None:
        return None
    return backend.activation_name(given) or given


def is_from_tensorflow(code: Callable[..., object]) -> bool:
    """Whether TensorFlow or Keras defines the function or class, so its name can be trusted."""
    return package_of(code) in ("keras", "tensorflow")


def initializer(given: Initializer, usual: str = "xavier_uniform") -> CoreInitializer:
    """The core's name for an initialiser, if it has one. None stands for `usual`.

    An initialiser with a seed of its own is kept, so that it gives the values of that seed.
    """
    if given is None:
        return usual
    if isinstance(given, str):
        return _CORE_INITIALIZERS.get(given.replace("_", "")) or tf.keras.initializers.get(given)
    kind = given if isinstance(given, type) else type(given)
    if is_from_tensorflow(kind) and vars(given).get("seed") is None:
        return _CORE_INITIALIZERS.get(kind.__name__.lower(), given)
    return given


def dense_layers(
    hidden_sizes: Sequence[int],
    hidden_nonlinearity: Nonlinearity,
    hidden_w_init: Initializer,
    hidden_b_init: Initializer,
    output_nonlinearity: Nonlinearity,
    output_w_init: Initializer,
    output_b_init: Initializer,
    layer_normalization: bool,
) -> Settings:
    """The core's settings for the hidden layers and the output layer."""
    return {
        "hidden_sizes": tuple(hidden_sizes),
        "hidden_nonlinearity": nonlinearity(hidden_nonlinearity),
        "hidden_w_init": initializer(hidden_w_init),
        "hidden_b_init": initializer(hidden_b_init, "zeros"),
        "output_nonlinearity": nonlinearity(output_nonlinearity),
        "output_w_init": initializer(output_w_init),
        "output_b_init": initializer(output_b_init, "zeros"),
        "layer_normalization": layer_normalization,
        "layer_norm_position": "outputs",
    }


def convolutions(
    filters: Filters,
    strides: Sequence[int],
    padding: str,
    cnn_nonlinearity: Nonlinearity,
    max_pooling: bool = False,
    pool_strides: tuple[int, int] = (2, 2),
    pool_shapes: tuple[int, int] = (2, 2),
) -> Settings:
    """The core's settings for convolutions over images with their channels last."""
    return {
        "filters": filters,
        "strides": strides,
        "padding": padding,
        # To the core, None would mean the dense layers' nonlinearity.
        "image_nonlinearity": nonlinearity(cnn_nonlinearity) or tf.identity,
        "image_format": "NHWC",
        "max_pooling": max_pooling,
        "pool_strides": pool_strides,
        "pool_shapes": pool_shapes,
    }


def standard_deviation(
    *,
    learn_std: bool,
    adaptive_std: bool,
    std_share_network: bool,
    init_std: float,
    min_std: float | None,
    max_std: float | None,
    std_hidden_sizes: Sequence[int],
    std_hidden_nonlinearity: Nonlinearity,
    std_output_nonlinearity: Nonlinearity,
    std_parameterization: str,
    output_nonlinearity: Nonlinearity,
) -> Settings:
    """The core's settings for a Gaussian's standard deviation.

    It is a plain variable, further outputs of the mean's network, or a network of its own.
    """
    settings: Settings = {
        "learn_std": learn_std,
        "adaptive_std": adaptive_std or std_share_network,
        "init_std": init_std,
        "min_std": min_std or None,
        "max_std": max_std,
        "std_parameterization": std_parameterization,
        "clip_actions": False,
    }
    if std_share_network:  # One output layer gives both, so its nonlinearity acts on both.
        settings["std_output_nonlinearity"] = nonlinearity(output_nonlinearity)
    elif adaptive_std and learn_std:
        settings["std_hidden_sizes"] = tuple(std_hidden_sizes)
        settings["std_hidden_nonlinearity"] = nonlinearity(std_hidden_nonlinearity)
        settings["std_output_nonlinearity"] = nonlinearity(std_output_nonlinearity)
    return settings


def initial_weights(network: Component, given: CoreInitializer, shape: Sequence[int]) -> np.ndarray:
    """Initial values for a bias or a kernel, in the core's layout."""
    if len(shape) == 4:
        n_outputs, height, width, n_inputs = shape
        fans = n_inputs * height * width, n_outputs * height * width
    else:
        fans = shape[0], shape[-1]
    values = initial_values(given, tuple(shape), fans, network.backend, new_generator())
    return np.array(values, np.float32)


def with_glorot_convolutions(network: TFModule) -> TFModule:
    """Initialise the convolutions by Glorot. garage ignores `hidden_w_init` for them."""
    if (network.hidden_w_init, network.hidden_b_init) != ("xavier_uniform", "zeros"):
        for name, variable in network.named_variables().items():
            if "conv_" in name and name.endswith(("_kernel", "_bias")):
                usual = "xavier_uniform" if name.endswith("_kernel") else "zeros"
                variable.assign(initial_weights(network, usual, variable.shape))
    return network
