"""A policy that acts through one of the core's."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from garage_lite.compat._environment import EnvSpec
from garage_lite.compat._subclasses import first_overridden
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.compat.tf._layers import is_from_tensorflow, nonlinearity
from garage_lite.compat.tf._module import Module
from garage_lite.compat.tf.policies.policy import Policy
from garage_lite.components.layers import Nonlinearity
from garage_lite.core import ConfigError, get_backend, tree
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.tree import Tree
from garage_lite.tf.native import TFModule

#: What a network reports beside its actions, such as their "mean".
AgentInfo: TypeAlias = dict[str, np.ndarray]


class NetworkPolicy(Module, Policy):
    """A policy network. Its actions are not clipped, and may lie outside the action space."""

    def to_core(self) -> TFModule:
        if method := first_overridden(type(self), ("get_action", "get_actions")):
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

    def get_action(self, observation: Observation) -> tuple[Action, AgentInfo]:
        """An action and its info, for one shaped or flattened observation."""
        actions, info = self.get_actions([observation])
        return actions[0], tree.index(info, 0)

    def get_actions(self, observations: Tree) -> tuple[np.ndarray, AgentInfo]:
        """As `get_action`, for a batch or a list of observations."""
        return self.core.get_actions(observations)

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        self.core.reset(do_resets)


def logits_nonlinearity(output_nonlinearity: Nonlinearity) -> Nonlinearity:
    """The nonlinearity that gives logits, for one of garage's that gives probabilities.

    For softmax the logits are its inputs. With no nonlinearity the outputs are taken as logits,
    as garage did in 2020. For any other function, the logits are the log of its outputs.
    """
    if output_nonlinearity is None or _is_softmax(output_nonlinearity):
        return None
    return _LogOf(nonlinearity(output_nonlinearity))


def _is_softmax(given: str | Callable[..., object]) -> bool:
    if isinstance(given, str):
        return given == "softmax"
    name = getattr(given, "__name__", None)  # A layer or a partial function has none.
    return name in ("softmax", "softmax_v2") and is_from_tensorflow(given)


class _LogOf:
    """The log of a nonlinearity's output.

    Stored pickles call this by its full name, so it must stay here.
    """

    def __init__(self, function: Any) -> None:
        self.function = function

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        function = self.function
        if isinstance(function, str):
            function = get_backend("tf").activations[function]
        return tf.math.log(tf.maximum(function(x), 1e-30))  # The log of 0 would give NaNs.
