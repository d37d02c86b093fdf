"""What garage's TensorFlow policies, Q-functions, baselines and encoders share."""

import copy
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
import tensorflow as tf

from garage_lite.compat._facade import Facade
from garage_lite.compat._subclasses import first_overridden
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.compat.tf._graphs import NO_GRAPHS, is_graph_member
from garage_lite.components.component import parameter_vector
from garage_lite.core import ConfigError
from garage_lite.tf.native import TFModule


class Module(Facade):
    """A network with garage's methods.

    Attributes:
        core: The `tf.Module` from `garage_lite.tf` that holds the weights.
    """

    core: TFModule

    def __init__(self, core: TFModule) -> None:
        if replaced := first_overridden(type(self), ("_build", "build")):
            raise ConfigError(f"{type(self).__name__} overrides {replaced}. {NO_GRAPHS}")
        self.core = core

    def to_core(self) -> TFModule:
        return self.core

    @property
    def name(self) -> str:
        return self.core.name or type(self.core).__name__

    @property
    def state_info_specs(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the shape of each entry of its info that is also one of its inputs."""
        return []

    @property
    def state_info_keys(self) -> list[str]:
        return [name for name, _ in self.state_info_specs]

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """A copy of every variable, by name. Assigning another network's takes its weights."""
        return self.core.get_state()["variables"]

    @parameters.setter
    def parameters(self, values: Mapping[str, np.ndarray]) -> None:
        self.core.set_state({**self.core.get_state(), "variables": dict(values)})

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        """Forget the episodes of the envs that are flagged, or by default of all."""
        del do_resets  # A network without a memory has nothing to forget.

    def terminate(self) -> None:
        """There is nothing to close."""

    def clone(self, name: str) -> Self:
        """A copy under another name, with equal and independent weights."""
        clone = copy.deepcopy(self)
        clone.core.name = name
        return clone

    def get_trainable_vars(self) -> list[tf.Variable]:
        return list(self.core.trainable_variables)

    def get_global_vars(self) -> list[tf.Variable]:
        return list(self.core.variables)

    def get_regularizable_vars(self) -> list[tf.Variable]:
        """The kernels of the dense hidden layers."""
        variables = self.core.named_variables().items()
        return [each for name, each in variables if "hidden" in name and name.endswith("kernel")]

    def get_params(self) -> list[tf.Variable]:
        return self.get_trainable_vars()

    def get_param_shapes(self) -> list[tuple[int, ...]]:
        return [tuple(variable.shape) for variable in self.get_params()]

    def get_param_values(self) -> np.ndarray:
        """The trainable weights as one vector."""
        return self.core.get_param_values()

    def set_param_values(self, param_values: np.ndarray) -> None:
        self.core.set_param_values(param_values)

    def flat_to_params(self, flattened_params: np.ndarray) -> list[np.ndarray]:
        """Cut a vector like that of `get_param_values` into an array for each variable."""
        shapes = self.get_param_shapes()
        sizes = [math.prod(shape) for shape in shapes]
        vector = parameter_vector(self.name, flattened_params, sum(sizes))
        parts = np.split(vector, np.cumsum(sizes))[:-1]
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    if not TYPE_CHECKING:  # Hidden, or type checkers would accept every misspelt attribute.

        def __getattr__(self, name: str) -> object:
            if is_graph_member(name):
                raise AttributeError(f"{type(self).__name__} has no {name}. {NO_GRAPHS}")
            return object.__getattribute__(self, name)  # Raises the usual error.
