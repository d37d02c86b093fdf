"""Turns the arguments of garage's torch networks into those of the core's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from garage_lite import spaces
from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._environment import Environment, InOutSpec
from garage_lite.compat.torch.modules._layers import Activation, Init, activation_layers
from garage_lite.compat.torch.modules.cnn_module import (
    CNNModule,
    Extents,
    for_each_layer,
    pools_of,
)
from garage_lite.compat.torch.modules.gaussian_mlp_module import check_std_parameterization
from garage_lite.components.initializers import Initializer
from garage_lite.components.layers import Nonlinearity, PerLayer
from garage_lite.core import ConfigError, EnvSpec, get_backend

_INITIALIZER_NAMES: dict[Callable[..., Tensor], str] = {
    nn.init.kaiming_normal_: "he_normal",
    nn.init.kaiming_uniform_: "he_uniform",
    nn.init.ones_: "ones",
    nn.init.orthogonal_: "orthogonal",
    nn.init.xavier_normal_: "xavier_normal",
    nn.init.xavier_uniform_: "xavier_uniform",
    nn.init.zeros_: "zeros",
}


def spec_or_env(owner: object, env_spec: EnvSpec | None, env: Environment | None) -> EnvSpec:
    """The spec from whichever was given. The CNN policies of 2020 took the env, not its spec."""
    if env is None and env_spec is not None:
        return env_spec
    if env_spec is None and env is not None:
        return env.spec
    raise ConfigError(f"{type(owner).__name__} takes either env_spec or env: pass one of them.")


def with_discrete_actions(env_spec: EnvSpec) -> EnvSpec:
    """The spec with `Discrete(flat_dim)` actions. garage sizes outputs so for any space."""
    spec = core_spec(env_spec)
    if isinstance(spec.action_space, spaces.Discrete):
        return spec
    actions = spaces.Discrete(spec.action_space.flat_dim)
    return EnvSpec(spec.observation_space, actions, spec.max_episode_length)


def with_box_actions(env_spec: EnvSpec) -> EnvSpec:
    """The spec with a flat `Box` of actions. garage sizes inputs so for any space."""
    spec = core_spec(env_spec)
    if isinstance(spec.action_space, spaces.Box):
        return spec
    actions = spaces.Box(-np.inf, np.inf, (spec.action_space.flat_dim,))
    return EnvSpec(spec.observation_space, actions, spec.max_episode_length)


def nonlinearity(given: Activation) -> Nonlinearity:
    """The core's name for the function if it has one, so that a policy file needs no pickle."""
    if not callable(given):
        return given
    if isinstance(given, nn.Module) and given.state_dict():
        return PerLayer(given)
    return get_backend("torch").activation_name(given) or given


def initializer(given: Init) -> Initializer:
    """The core's name for the initialiser, or else a function that calls it as garage does."""
    if not callable(given):
        return given
    for function, name in _INITIALIZER_NAMES.items():
        if function is given:
            return name

    def initialize(weights: Tensor) -> None:
        # Start from a new torch layer's values, which it may just rescale. Ignore its result.
        bound = weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.0
        given(weights.uniform_(-bound, bound))

    return initialize


def dense_arguments(
    hidden_sizes: Sequence[int],
    hidden: tuple[Activation, Init, Init],
    output: tuple[Activation, Init, Init],
    layer_normalization: bool,
) -> dict[str, Any]:
    """The core's arguments for the hidden layers and the output layer.

    Args:
        hidden: The nonlinearity, and the initialisers of the weights and of the biases.
        output: The same for the output layer.
    """
    arguments: dict[str, object] = {
        "hidden_sizes": tuple(hidden_sizes),
        "layer_normalization": bool(layer_normalization),
        "layer_norm_position": "inputs",
    }
    for role, (activation, w_init, b_init) in {"hidden": hidden, "output": output}.items():
        arguments[f"{role}_nonlinearity"] = nonlinearity(activation)
        arguments[f"{role}_w_init"] = initializer(w_init)
        arguments[f"{role}_b_init"] = initializer(b_init)
    return arguments


def std_arguments(
    init_std: float, min_std: float | None, max_std: float | None, std_parameterization: str
) -> dict[str, Any]:
    """The core's arguments for a Gaussian's standard deviation.

    With "softplus", garage's three numbers are inputs of the softplus, and the core's are outputs.
    """
    check_std_parameterization(std_parameterization)
    stds = {"init_std": init_std, "min_std": min_std or None, "max_std": max_std}
    if max_std == math.inf:
        stds["max_std"] = None
    if std_parameterization == "softplus":
        stds["min_std"] = min_std or 0.0
        stds = {name: None if x is None else np.logaddexp(0, x) for name, x in stds.items()}
    return {**stds, "std_parameterization": std_parameterization}


def convolution_arguments(
    spec: EnvSpec,
    image_format: str | None,
    *,
    windows: tuple[Sequence[int] | None, Extents | None, Extents | None, Extents],
    padding_mode: str,
    pooling: tuple[bool, Extents | None, Extents],
    hidden: tuple[Activation, Init, Init],
    dense_nonlinearity: Activation,
    last_nonlinearity: Activation,
    layer_normalization: bool,
) -> dict[str, Any]:
    """The core's arguments for a CNN: its own convolutions if they match, or else a `network`.

    Args:
        windows: `hidden_channels`, `kernel_sizes`, `strides` and `paddings`.
        pooling: `max_pool`, `pool_shape` and `pool_stride`.
        hidden: The convolutions' nonlinearity, and their two initialisers.
        last_nonlinearity: A further one, between the convolutions and the dense layers.
    """
    channels, kernel_sizes, strides, paddings = windows
    if channels is None or kernel_sizes is None or strides is None:
        raise ConfigError("A CNN needs hidden_channels, kernel_sizes and strides.")
    space = spec.observation_space
    if not isinstance(space, spaces.Box):
        raise ConfigError(f"A CNN needs images, but the observations are {space}.")
    sizes = {"kernel_sizes": kernel_sizes, "strides": strides, "paddings": paddings}
    pools = pools_of(channels, *pooling)
    activation, w_init, b_init = hidden
    max_pool, pool_shape, pool_stride = pooling
    own, last = nonlinearity(activation), nonlinearity(last_nonlinearity)
    # The core takes None to mean the nonlinearity of the dense layers.
    is_named = isinstance(own, str) or (own is None and dense_nonlinearity is None)
    last_changes_nothing = last is None or (last == "relu" and own == "relu")
    has_equal_pools = all(pool == pools[0] for pool in pools)
    if is_named and last_changes_nothing and has_equal_pools and not layer_normalization:
        pool = {"pool_shapes": pools[0][0], "pool_strides": pools[0][1]} if pools else {}
        return {
            **dict(zip(sizes, for_each_layer(channels, **sizes), strict=True)),
            **pool,
            "hidden_channels": tuple(channels),
            "padding_mode": padding_mode,
            "max_pooling": bool(pools),
            "image_format": image_format,
            "image_nonlinearity": own,
        }
    convolutions = CNNModule(
        InOutSpec(spaces.Box(-np.inf, np.inf, space.shape), None),  # The core divides the pixels.
        space.resolve_image_format(image_format),
        channels,
        **sizes,
        padding_mode=padding_mode,
        hidden_nonlinearity=activation,
        hidden_w_init=w_init,
        hidden_b_init=b_init,
        max_pool=max_pool,
        pool_shape=pool_shape,
        pool_stride=pool_stride,
        layer_normalization=layer_normalization,
        enable_cudnn_benchmarks=torch.backends.cudnn.benchmark,
    )
    return {"network": nn.Sequential(convolutions, *activation_layers(last_nonlinearity))}
