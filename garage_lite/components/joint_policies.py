"""Policies for actions that mix discrete and continuous parts."""

import math
from typing import ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.layers import Dense
from garage_lite.components.policies import NetworkPolicy, discrete_distribution
from garage_lite.core import Backend, Tensor, configurable, tree
from garage_lite.core.settings import Positive
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, Gaussian, Joint
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import map_spaces


class _Part:
    """One array of the action.

    Attributes:
        path: Its place in the action, which starts the names of its parameters, as in "steer/mean".
        columns: Its slice of the output layer.
    """

    def __init__(self, space: ArraySpace) -> None:
        self.space = space
        self.is_continuous = isinstance(space, spaces.Box)
        self.path = ""
        self.columns = slice(0)


@configurable
class JointMLPPolicy(NetworkPolicy):
    """For `Tuple` and `Dict` actions: independent Gaussian, categorical and binary parts."""

    init_std: Positive = 1.0
    learn_std: bool = True

    _parts: ClassVar[Tree]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._output = Dense(self, "output", self.n_features, self.action_space.flat_dim)
        parts = map_spaces(_Part, self.action_space)
        object.__setattr__(self, "_parts", parts)  # Otherwise TensorFlow would wrap its containers.
        start = 0
        for number, (path, part) in enumerate(tree.named_leaves(parts)):
            part.path, part.columns = path, slice(start, start + part.space.flat_dim)
            start += part.space.flat_dim
            if part.is_continuous:
                log_std = np.full(part.space.shape, math.log(self.init_std))
                self.add_variable(f"log_std_{number}", log_std, trainable=self.learn_std)

    def head(self, features: Tensor, observations: Tree) -> Distribution:
        b, outputs = self.backend, self._output(features)
        parameters = {}
        for number, part in enumerate(tree.leaves(self._parts)):
            columns = outputs[..., part.columns]
            if part.is_continuous:
                shape = (*b.shape(columns)[:-1], *part.space.shape)
                parameters[f"{part.path}/mean"] = b.reshape(columns, shape)
                parameters[f"{part.path}/log_std"] = self._get(f"log_std_{number}")
            else:
                parameters[f"{part.path}/logits"] = columns
        return self.distribution(b, **parameters)

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        def of_part(part: _Part) -> Distribution:
            if not part.is_continuous:
                return discrete_distribution(backend, part.space, parameters[f"{part.path}/logits"])
            mean, log_std = (parameters[f"{part.path}/{name}"] for name in ("mean", "log_std"))
            return Gaussian(backend, mean, log_std, event_dims=len(part.space.shape))

        return Joint(backend, tree.map_leaves(of_part, self._parts))

    def _check_spaces(self) -> None:
        alternative = "Use a Gaussian or a categorical policy."
        self._require_actions((spaces.Tuple, spaces.Dict), alternative)


@configurable
class JointCNNPolicy(Convolutional, JointMLPPolicy):
    """A `JointMLPPolicy` for images."""
