"""The built-in Q-functions."""

from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.initializers import Initializer
from garage_lite.components.layers import Dense, Nonlinearity
from garage_lite.components.network import ObservationNetwork
from garage_lite.core import Tensor, configurable, tree
from garage_lite.core.tree import Tree


@configurable
class QFunction(ObservationNetwork):
    hidden_nonlinearity: Nonlinearity = "relu"
    hidden_w_init: Initializer = "fan_in_uniform"
    output_w_init: Initializer = "fan_in_uniform"


@configurable
class DiscreteQFunction(QFunction):
    """The value of each `Discrete` action. Column 0 is the action `start`.

    Attributes:
        dueling: Add a state value to centred advantages (Wang et al. 2016).
    """

    dueling: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._output = Dense(self, "output", self.n_features, self.env_spec.action_space.flat_dim)
        if self.dueling:
            self._state_value = Dense(self, "state_value", self.n_features, 1)

    def forward(self, observations: Tree) -> Tensor:
        features = self.features(observations)
        values = self._output.affine(features)
        if self.dueling:
            centred = values - self.backend.mean(values, -1, keepdims=True)
            values = self._state_value.affine(features) + centred
        return self._output.finish(values)

    def get_qval(self, observations: Any) -> np.ndarray:
        """An array of shape (n, actions), for a batch or a list of observations."""
        return np.asarray(
            self.infer("__call__", self.env_spec.observation_space.batch(observations))
        )

    def _check_spaces(self) -> None:
        self._require_actions(
            spaces.Discrete, "For Box actions use a continuous Q-function, or PPO in place of DQN."
        )


@configurable
class ContinuousQFunction(QFunction):
    """The value of a `Box` action, which joins the encoded observation.

    A `network` of your own is called with the observations and the flattened actions.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._output = Dense(self, "output", self.n_features, 1)

    def forward(self, observations: Tree, actions: Tensor) -> Tensor:
        b, space = self.backend, self.env_spec.action_space
        actions = b.to_float(b.tensor(actions))
        shape, size = tuple(actions.shape), self._extra_size()
        if size > 1 and shape[-len(space.shape) :] != space.shape and shape[-1:] != (size,):
            raise ValueError(
                f"Actions of shape {shape} do not fit {space}: the last axes must be "
                f"{space.shape}, or {(size,)} if flattened."
            )
        rows = b.reshape(actions, (-1, size))
        return self._output(self.features(observations, rows))

    def get_qval(self, observations: Any, actions: Any) -> np.ndarray:
        """An array of shape (n, 1), for batches or lists of observations and actions."""
        observations = self.env_spec.observation_space.batch(observations)
        actions = self.env_spec.action_space.batch(actions)
        if tree.length(observations) != len(actions):
            raise ValueError(
                f"Got {tree.length(observations)} observations and {len(actions)} actions: "
                "pass one action for each observation."
            )
        return np.asarray(self.infer("__call__", observations, actions))

    def _extra_size(self) -> int:
        return int(self.env_spec.action_space.flat_dim)

    def _check_spaces(self) -> None:
        self._require_actions(spaces.Box, "For Discrete actions use a discrete Q-function.")


@configurable
class DiscreteCNNQFunction(Convolutional, DiscreteQFunction):
    """The value of each `Discrete` action, from images."""


@configurable
class ContinuousCNNQFunction(Convolutional, ContinuousQFunction):
    """The value of a `Box` action, which joins the features of the convolutions."""
