"""A policy that acts through one of the core's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from garage_lite.compat._environment import EnvSpec
from garage_lite.compat.tf._layers import nonlinearity
from garage_lite.compat.tf._module import Module
from garage_lite.compat.tf.policies.policy import Policy
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import ConfigError, get_backend, tree

Info = dict[str, np.ndarray]


class NetworkPolicy(Module, Policy):
    """Its actions are as they were drawn, and may lie outside the action space."""

    def to_core(self) -> Any:
        if method := self._overridden("get_action", "get_actions"):
            raise ConfigError(
                f"{type(self).__name__} overrides {method}, which samplers and algorithms would "
                "not call. Subclass the policy in garage_lite.tf.policies instead, or wrap this "
                "one in a policy of your own that only acts."
            )
        return self.core

    @property
    def env_spec(self) -> EnvSpec:
        return EnvSpec.from_core(self.core.env_spec)

    @property
    def input_dim(self) -> int:
        """The width of a flattened observation."""
        return int(self.observation_space.flat_dim)

    def get_action(self, observation: Any) -> tuple[Any, Info]:
        """An action and its info, for one shaped or flattened observation."""
        actions, info = self.get_actions([observation])
        return actions[0], tree.index(info, 0)

    def get_actions(self, observations: Any) -> tuple[np.ndarray, Info]:
        """As `get_action`, for a batch or a list of observations."""
        return self.core.get_actions(observations)

    def reset(self, do_resets: Sequence[bool] | None = None) -> None:
        self.core.reset(do_resets)


def giving_logits(output_nonlinearity: Nonlinearity) -> Nonlinearity:
    """The core's output is logits, where that of garage's nonlinearity is probabilities.

    Without one the output is no probabilities, so it is taken as logits, as garage did in 2020.
    """
    is_softmax = output_nonlinearity == "softmax" or (
        getattr(output_nonlinearity, "__name__", None) in ("softmax", "softmax_v2")
        and output_nonlinearity.__module__.startswith(("keras.", "tensorflow."))
    )
    if is_softmax or output_nonlinearity is None:
        return None
    return _LogOf(nonlinearity(output_nonlinearity))


class _LogOf:
    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        function = self.function
        if isinstance(function, str):
            function = get_backend("tf").activations[function]
        return tf.math.log(tf.maximum(function(x), 1e-30))  # The log of 0 would give NaNs.
