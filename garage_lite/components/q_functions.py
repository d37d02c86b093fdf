"""The built-in Q-functions."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.components.batch_norm import BatchNormalized
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.dropout import Dropout, DroppingDense
from garage_lite.components.initializers import Initializer
from garage_lite.components.layers import Dense, Nonlinearity, Stack
from garage_lite.components.masks import hide_illegal
from garage_lite.components.network import ObservationNetwork
from garage_lite.components.noisy import Noise, NoisyDense
from garage_lite.core import ConfigError, Tensor, configurable, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.settings import AtomCount, Natural, Real
from garage_lite.core.tree import Tree


@configurable
class QFunction(ObservationNetwork):
    """The defaults and the dropout that discrete and continuous Q-functions share."""

    hidden_nonlinearity: Nonlinearity = "relu"
    hidden_w_init: Initializer = "fan_in_uniform"
    output_w_init: Initializer = "fan_in_uniform"

    # These defaults serve a subclass whose `__init__` does not call its base's.
    _n_outputs_per_action = 1
    _droppable_units = Dropout()

    def __post_init__(self) -> None:
        self._droppable_units = Dropout()
        super().__post_init__()

    def _dense(self, name: str, n_inputs: int, n_outputs: int, *, hidden: bool = False) -> Dense:
        if hidden:
            return DroppingDense(self, name, n_inputs, n_outputs, self._droppable_units)
        return super()._dense(name, n_inputs, n_outputs)


@configurable
class DiscreteQFunction(QFunction):
    """The value of each `Discrete` action. Column 0 is for the space's first action, `start`.

    Actions that the observation's "action_mask" rules out have the value -1e9.

    Attributes:
        dueling: Compute Q(s, a) = V(s) + A(s, a) - mean(A(s, ·)) (Wang et al. 2016).
        separate_streams: Give V hidden layers of its own. V and A then each end in
            `output_nonlinearity`.
        noisy: Add learned noise to the weights of the dense layers. To apply it, call the
            Q-function with `noise_size` standard normal numbers as its `noise`.
        n_atoms: Model each return as a softmax over this many values from `v_min` to `v_max`.
        n_quantiles: Model each return as this many quantiles.
    """

    dueling: bool = False
    noisy: bool = False
    n_atoms: AtomCount | None = None
    v_min: Real = -10.0
    v_max: Real = 10.0
    n_quantiles: AtomCount | None = None
    separate_streams: bool = False

    def __post_init__(self) -> None:
        self._noise = Noise()
        super().__post_init__()
        if self.n_atoms and (self.n_quantiles or self.n_atoms < 2 or self.v_min >= self.v_max):
            raise ConfigError("n_atoms needs at least 2 atoms, v_min < v_max, and no n_quantiles.")
        self._is_masked = has_action_mask(self.env_spec)
        # The length of the outputs' last axis, if each action has a distribution of returns.
        self._depth = self.n_atoms or self.n_quantiles
        self._n_outputs_per_action = depth = self._depth or 1
        n_actions = self.env_spec.action_space.flat_dim
        self._output = self._dense("output", self.n_features, n_actions * depth)
        if self.dueling:
            self._state_value = self._dense("state_value", self.n_features, depth)
        if self.separate_streams:
            if not self.dueling:
                raise ConfigError("separate_streams needs dueling=True.")
            streams = self._hidden, self._hidden_layers(self._n_encoded, "state_value_hidden")
            # The features are both streams side by side, so observations are encoded just once.
            self._hidden = Stack(
                [lambda x: self.backend.concat([stream(x) for stream in streams])],
                2 * self.n_features,
            )

    @property
    def noise_size(self) -> int:
        """How many standard normal numbers `noise` holds. It is 0 unless `noisy` is set."""
        return self._noise.size

    @property
    def atoms(self) -> np.ndarray:
        """The returns that the `n_atoms` logits stand for."""
        return np.linspace(self.v_min, self.v_max, self.n_atoms or 0, dtype=np.float32)

    def forward(self, observations: Tree, noise: Tensor | None = None) -> Tensor:
        return self.values_of(self.outputs(observations, noise), observations)

    def outputs(self, observations: Tree, noise: Tensor | None = None) -> Tensor:
        """The raw outputs: values of shape (..., actions), before any action mask.

        With `n_atoms` or `n_quantiles`, they are logits or quantiles of shape (..., actions, n).
        """
        b = self.backend
        if noise is not None:
            noise = b.tensor(noise)
            # The paper's f(x) = sign(x) * sqrt(|x|).
            self._noise.factors = noise / b.sqrt(b.maximum(b.abs(noise), 1e-12))
        try:
            features = self.features(observations)
            if self.separate_streams:
                outputs = self._output(features[..., : self.n_features // 2])
                state_values = self._state_value(features[..., self.n_features // 2 :])
            else:
                outputs = self._output.affine(features)
                state_values = self._state_value.affine(features) if self.dueling else None
        finally:
            self._noise.factors = None
        if self._depth:
            n_actions = self.env_spec.action_space.flat_dim
            outputs = b.reshape(outputs, (*b.shape(outputs)[:-1], n_actions, self._depth))
        if state_values is not None:
            centred = outputs - b.mean(outputs, -2 if self._depth else -1, keepdims=True)
            outputs = centred + (state_values[..., None, :] if self._depth else state_values)
        return outputs if self.separate_streams else self._output.finish(outputs)

    def values_of(self, outputs: Tensor, observations: Tree) -> Tensor:
        """The expected returns that `outputs` stand for, with illegal actions ruled out."""
        b, values = self.backend, outputs
        if self.n_atoms:
            values = b.sum(b.softmax(outputs) * b.tensor(self.atoms), -1)
        elif self.n_quantiles:
            values = b.mean(outputs, -1)
        return hide_illegal(b, self.env_spec, values, observations) if self._is_masked else values

    def get_qval(self, observations: Tree) -> np.ndarray:
        """An array of shape (n, actions), for a batch or a list of observations."""
        return np.asarray(
            self.infer("__call__", self.env_spec.observation_space.batch(observations))
        )

    def _dense(self, name: str, n_inputs: int, n_outputs: int, *, hidden: bool = False) -> Dense:
        if self.noisy:
            return NoisyDense(self, name, n_inputs, n_outputs, self._noise, hidden=hidden)
        return super()._dense(name, n_inputs, n_outputs, hidden=hidden)

    def _check_spaces(self) -> None:
        self._require_actions(
            spaces.Discrete, "For Box actions use a continuous Q-function, or PPO in place of DQN."
        )


@configurable
class ContinuousQFunction(BatchNormalized, QFunction):
    """The value of a `Box` action, which joins the encoded observation.

    A `network` of your own is called with the observations and the flattened actions.

    Attributes:
        normalize_actions: Scale bounded actions to [-1, 1] first.
        action_layer: The dense layer whose input the action joins, counted from 0. The output
            layer comes after the hidden ones.
        n_quantiles: Give this many quantiles of the return, for `TQC`, in place of one value.
    """

    normalize_actions: bool = False
    action_layer: Natural = 0
    n_quantiles: AtomCount | None = None

    _later_arguments: ClassVar[tuple[str, ...]] = ("n_quantiles",)

    def __post_init__(self) -> None:
        super().__post_init__()
        n_hidden = len(self.hidden_sizes or ())
        if self.action_layer > n_hidden:
            raise ConfigError(
                f"action_layer is {self.action_layer}, but the output layer is number {n_hidden}."
            )
        self._n_outputs_per_action = self._argument("n_quantiles") or 1
        self._output = self._dense("output", self.n_features, self._n_outputs_per_action)

    def forward(self, observations: Tree, actions: Tensor) -> Tensor:
        b, space = self.backend, self.env_spec.action_space
        actions = b.to_float(b.tensor(actions))
        shape, size = tuple(actions.shape), int(space.flat_dim)
        if size > 1 and shape[-len(space.shape) :] != space.shape and shape[-1:] != (size,):
            raise ValueError(
                f"Actions of shape {shape} do not fit {space}: the last axes must be "
                f"{space.shape}, or {(size,)} if flattened."
            )
        rows = b.reshape(actions, (-1, size))
        if self.normalize_actions and isinstance(space, spaces.Box) and space.is_bounded():
            low, high = space.low.ravel(), space.high.ravel()
            radius = np.where(low < high, high / 2 - low / 2, 1.0)
            rows = (rows - b.tensor(low / 2 + high / 2)) / b.tensor(radius)
        if not self.action_layer:
            return self._output(self.features(observations, rows))
        layers: list[Callable[[Tensor], Tensor]] = [*self._hidden.layers, self._output]
        layers.insert(self.action_layer, lambda x: b.concat([x, rows]))
        return self._through(Stack(layers, self._n_outputs_per_action), observations)

    def get_qval(self, observations: Tree, actions: ArrayLike) -> np.ndarray:
        """An array of shape (n, 1) or (n, n_quantiles), for batches or lists of the inputs."""
        observations = self.env_spec.observation_space.batch(observations)
        rows = self.env_spec.action_space.batch(actions)
        if tree.length(observations) != len(rows):
            raise ValueError(
                f"Got {tree.length(observations)} observations and {len(rows)} actions: "
                "pass one action for each observation."
            )
        return np.asarray(self.infer("__call__", observations, rows))

    def _extra_size(self) -> int:
        return 0 if self.action_layer else int(self.env_spec.action_space.flat_dim)

    def _dense(self, name: str, n_inputs: int, n_outputs: int, *, hidden: bool = False) -> Dense:
        names = [*(f"hidden_{i}" for i in range(len(self.hidden_sizes or ()))), "output"]
        if self.action_layer and names.index(name) == self.action_layer:
            n_inputs += self.env_spec.action_space.flat_dim
        return super()._dense(name, n_inputs, n_outputs, hidden=hidden)

    def _check_spaces(self) -> None:
        self._require_actions(spaces.Box, "For Discrete actions use a discrete Q-function.")


@configurable
class DiscreteCNNQFunction(Convolutional, DiscreteQFunction):
    """The value of each `Discrete` action, from images."""


@configurable
class ContinuousCNNQFunction(Convolutional, ContinuousQFunction):
    """The value of a `Box` action, from images. The action is added after the convolutions."""
