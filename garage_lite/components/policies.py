"""The built-in policies."""

import abc
import itertools
import math
from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from garage_lite import spaces
from garage_lite.components.batch_norm import BatchNormalized
from garage_lite.components.component import common_backend
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.eval_epsilon import epsilon_in_effect
from garage_lite.components.initializers import Initializer
from garage_lite.components.layers import Dense, Nonlinearity, Stack
from garage_lite.components.masks import hide_illegal
from garage_lite.components.policy import Info, Policy
from garage_lite.components.q_functions import DiscreteQFunction
from garage_lite.components.recurrence import MemoryNetwork, WithGRU, WithLSTM
from garage_lite.core import Backend, ConfigError, State, Tensor, configurable, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.env_spec import check_env_spec
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import Action, Observation
from garage_lite.core.settings import Fraction, Positive, Widths
from garage_lite.core.tree import Tree
from garage_lite.functional import (
    Bernoulli,
    Categorical,
    Deterministic,
    Distribution,
    Gaussian,
    Greedy,
    MultiCategorical,
    TanhGaussian,
)

#: For each `std_parameterization`, the value of the variable `log_std` that gives some `std`.
_PARAMETER_OF_STD: dict[str, Callable[[float], float]] = {
    "exp": math.log,
    "softplus": lambda std: std + math.log(-math.expm1(-std)),
}


@configurable
class NetworkPolicy(MemoryNetwork, Policy):
    """A policy with a body, which gives `features`, and a `head`, which gives the distribution.

    Each base class adds one stage, and Q-functions and baselines use the same stages: `Layered` has
    the dense layers, `ObservationNetwork` encodes observations, `MemoryNetwork` may add a recurrent
    layer, and `Policy` acts. A baseline can share the body as its `trunk`.

    Attributes:
        sees_previous_action: Also give the recurrent layer the previous action, which is zeros at
            the start of an episode.
    """

    output_w_init: Initializer = "orthogonal:0.01"
    sees_previous_action: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._is_masked = has_action_mask(self.env_spec)

    def forward(self, observations: Tree) -> Distribution:
        return self.head(self.features(observations), observations)

    @abc.abstractmethod
    def head(self, features: Tensor, observations: Tree) -> Distribution:
        """The distribution over actions, from the body's `features`.

        The observations are there for their action mask, and for layers that bypass the body.
        """

    @property
    def _n_action_inputs(self) -> int:
        return int(self.action_space.flat_dim) if self.sees_previous_action else 0

    def _step(self, *inputs: Tree) -> tuple[Distribution, Tensor | None]:
        if not self.recurrent:
            return self(*inputs), None
        memory = self.memories(*inputs)
        if not self.has_built_in_forward:
            return self(*inputs), memory
        return self.head(memory[:, : self.hidden_dim], *inputs), memory

    def _has_users_network(self) -> bool:
        return self.network is not None


def discrete_distribution(backend: Backend, space: spaces.Space, logits: Tensor) -> Distribution:
    """The distribution over a `Discrete`, `MultiDiscrete` or `MultiBinary` space."""
    if isinstance(space, spaces.Discrete):
        return Categorical(backend, logits, start=int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return MultiCategorical(backend, logits, sizes=space.nvec, start=space.start)
    return Bernoulli(backend, logits, shape=space.shape)


@configurable
class CategoricalMLPPolicy(NetworkPolicy):
    """A softmax over `Discrete` actions, or one for each entry of `MultiDiscrete` or `MultiBinary`.

    It never takes an action that the observation's "action_mask" rules out.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._logits = Dense(self, "output", self.n_features, self.action_space.flat_dim)

    def head(self, features: Tensor, observations: Tree) -> Distribution:
        logits = self._logits(features)
        if self._is_masked:
            logits = hide_illegal(self.backend, self.env_spec, logits, observations)
        return self.distribution(self.backend, logits=logits)

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        return discrete_distribution(backend, self.env_spec.action_space, parameters["logits"])

    def _check_spaces(self) -> None:
        kinds = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
        self._require_actions(
            kinds, "For Box actions use GaussianMLPPolicy, and for Dict or Tuple JointMLPPolicy."
        )


@configurable
class CategoricalGRUPolicy(WithGRU, CategoricalMLPPolicy):
    """A `CategoricalMLPPolicy` with a GRU."""


@configurable
class CategoricalLSTMPolicy(WithLSTM, CategoricalMLPPolicy):
    """A `CategoricalMLPPolicy` with an LSTM."""


@configurable
class CategoricalCNNPolicy(Convolutional, CategoricalMLPPolicy):
    """A softmax over `Discrete` actions, from images."""


@configurable
class DiscreteCNNPolicy(CategoricalCNNPolicy):
    """A `CategoricalCNNPolicy` whose `get_action` gives an array of length 1, as garage's did."""

    def get_action(
        self, observation: Observation, deterministic: bool = False
    ) -> tuple[Action, Info]:
        action, info = super().get_action(observation, deterministic)
        return np.array([action]), info


@configurable
class GaussianMLPPolicy(NetworkPolicy):
    """An independent normal distribution for each entry of a `Box` action, in the env's units.

    Attributes:
        clip_actions: False lets `get_action` and samplers pass on actions beyond their bounds.
        learn_std: False keeps the standard deviation at `init_std`.
        adaptive_std: Let a learned standard deviation depend on the observation.
        action_mean_limit: Clip the mean to plus or minus this, before any squashing.
        std_hidden_sizes: Give an adaptive standard deviation hidden layers of its own, with
            `std_hidden_nonlinearity`.
        std_output_nonlinearity: Applied to an adaptive `log_std`, before its limits.
        std_parameterization: The standard deviation is the "exp" or the "softplus" of `log_std`.
    """

    clip_actions: bool = True
    init_std: Positive = 1.0
    learn_std: bool = True
    adaptive_std: bool = False
    min_std: Positive | None = 1e-6
    max_std: Positive | None = None
    action_mean_limit: Positive | None = None
    std_hidden_sizes: Widths | None = None
    std_hidden_nonlinearity: Nonlinearity = "tanh"
    std_output_nonlinearity: Nonlinearity = None
    std_parameterization: str = "exp"

    if TYPE_CHECKING:

        @property
        def action_space(self) -> spaces.Box: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        self._mean = Dense(self, "output", self.n_features, self.action_space.flat_dim)
        self._action_shape = tuple(self.action_space.shape)
        if (self.min_std or 0) > (self.max_std or math.inf):
            raise ConfigError(f"min_std ({self.min_std}) exceeds max_std ({self.max_std}).")
        kind = str(self.std_parameterization)
        if kind not in _PARAMETER_OF_STD:
            raise ConfigError(unknown_name("std_parameterization", kind, _PARAMETER_OF_STD))
        parameter_of = _PARAMETER_OF_STD[kind]
        self._log_std_limits = (
            parameter_of(self.min_std) if self.min_std else -math.inf,
            parameter_of(self.max_std) if self.max_std else math.inf,
        )
        size = self.action_space.flat_dim
        start = np.full(size, parameter_of(self.init_std))
        self.add_variable("log_std", start, trainable=self.learn_std)
        self._is_adaptive = self.adaptive_std and self.learn_std
        self._std_hidden = self._std_layers()
        if self._is_adaptive:
            n_inputs = self._std_hidden.n_outputs if self._std_hidden else self.n_features
            shape = (n_inputs, size)
            self._add_weights("log_std_kernel", self.output_w_init, shape, shape)
            self._std_activation = self._activation("std_output_nonlinearity", "log_std", (size,))

    def _std_layers(self) -> Stack | None:
        if self.std_hidden_sizes is None:
            return None
        if not self._is_adaptive or self.recurrent:
            raise ConfigError("std_hidden_sizes needs a learned adaptive_std, and no recurrent.")
        widths = [self._n_encoded, *self.std_hidden_sizes]
        layers = [
            Dense(self, f"std_{i}", *shape, hidden=True, nonlinearity="std_hidden_nonlinearity")
            for i, shape in enumerate(itertools.pairwise(widths))
        ]
        return Stack(layers, widths[-1])

    def _adaptive_log_std(self, log_std: Tensor, features: Tensor, observations: Tree) -> Tensor:
        if self._std_hidden:
            features = self._through(self._std_hidden, observations)
        log_std = self.backend.linear(features, self._get("log_std_kernel"), log_std)
        return self._std_activation(log_std) if self._std_activation else log_std

    def head(self, features: Tensor, observations: Tree) -> Distribution:
        b, log_std = self.backend, self._get("log_std")
        if self._is_adaptive:
            log_std = self._adaptive_log_std(log_std, features, observations)
        log_std = self._clip_inwards(log_std, *self._log_std_limits)
        if self.std_parameterization == "softplus":
            log_std = b.log(b.softplus(log_std))
        mean = self._mean(features)
        if self.action_mean_limit is not None:
            mean = self._clip_inwards(mean, -self.action_mean_limit, self.action_mean_limit)
        shape = self._action_shape
        return self.distribution(
            b, mean=_unflattened(b, mean, shape), log_std=_unflattened(b, log_std, shape)
        )

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        return Gaussian(backend, **parameters, event_dims=len(self._action_shape))

    def _check_spaces(self) -> None:
        self._require_actions(spaces.Box, "For Discrete actions use a categorical policy.")


@configurable
class GaussianCNNPolicy(Convolutional, GaussianMLPPolicy):
    """A `GaussianMLPPolicy` for images."""


@configurable
class GaussianGRUPolicy(WithGRU, GaussianMLPPolicy):
    """A `GaussianMLPPolicy` with a GRU."""


@configurable
class GaussianLSTMPolicy(WithLSTM, GaussianMLPPolicy):
    """A `GaussianMLPPolicy` with an LSTM."""


@configurable
class TanhGaussianMLPPolicy(BatchNormalized, GaussianMLPPolicy):
    """A Gaussian that tanh squashes into the action bounds. Its info describes the Gaussian.

    Attributes:
        stretch_actions: False keeps the actions from -1 to 1, whatever their bounds are.
        report_squashed_mean: Let the info's "mean" be the deterministic action.
    """

    hidden_nonlinearity: Nonlinearity = "relu"
    adaptive_std: bool = True
    min_std: Positive | None = math.exp(-20)
    max_std: Positive | None = math.exp(2)
    stretch_actions: bool = True
    report_squashed_mean: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._centre, self._radius = _centre_and_radius(self.action_space, self.stretch_actions)

    @property
    def log_stretch(self) -> float:
        """Add this to an action's log-probability to get that of the action scaled to [-1, 1]."""
        if not self.stretch_actions:
            return 0.0
        space = self.action_space
        return float(np.log(space.high / 2 - space.low / 2).sum())

    def distribution(self, backend: Backend, **parameters: Tensor) -> TanhGaussian:
        return TanhGaussian(
            backend,
            **parameters,
            centre=self._centre,
            radius=self._radius,
            report_squashed_mean=self.report_squashed_mean,
            event_dims=len(self._action_shape),
        )

    def _check_spaces(self) -> None:
        super()._check_spaces()
        if self.stretch_actions:
            _require_bounds(self, self.action_space, "use GaussianMLPPolicy")


@configurable
class TanhGaussianCNNPolicy(Convolutional, TanhGaussianMLPPolicy):
    """A `TanhGaussianMLPPolicy` for images."""


@configurable
class DeterministicMLPPolicy(NetworkPolicy):
    """One `Box` action for each observation.

    With an `output_nonlinearity`, outputs from -1 to 1 are stretched over the action bounds. With
    none, or with `stretch_actions=False`, the output is the action.

    Attributes:
        clip_actions: False lets `get_action` and samplers pass on actions beyond their bounds.
    """

    hidden_nonlinearity: Nonlinearity = "relu"
    output_nonlinearity: Nonlinearity = "tanh"
    clip_actions: bool = True
    stretch_actions: bool = True

    if TYPE_CHECKING:

        @property
        def action_space(self) -> spaces.Box: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        self._mean = Dense(self, "output", self.n_features, self.action_space.flat_dim)
        self._action_shape = tuple(self.action_space.shape)
        self._centre, self._radius = _centre_and_radius(self.action_space, self._stretches)

    @property
    def _stretches(self) -> bool:
        """Whether outputs from -1 to 1 are spread over the action bounds."""
        return self.stretch_actions and self.output_nonlinearity is not None

    def head(self, features: Tensor, observations: Tree) -> Distribution:
        b = self.backend
        mean = _unflattened(b, self._mean(features), self._action_shape)
        if self._stretches:
            mean = b.tensor(self._centre) + b.tensor(self._radius) * mean
        return self.distribution(b, mean=mean)

    def distribution(self, backend: Backend, **parameters: Tensor) -> Deterministic:
        return Deterministic(backend, **parameters)

    @property
    def _acts_by_chance(self) -> bool:
        return False

    def _check_spaces(self) -> None:
        self._require_actions(spaces.Box, "For Discrete actions use a categorical policy.")
        if self._stretches:
            _require_bounds(self, self.action_space, "pass output_nonlinearity=None")


@configurable
class DeterministicCNNPolicy(Convolutional, DeterministicMLPPolicy):
    """A `DeterministicMLPPolicy` for images."""


#: The policies for `Box` actions, for `isinstance`. All others extend one of these two.
ContinuousPolicy: TypeAlias = GaussianMLPPolicy | DeterministicMLPPolicy


@configurable
class DiscreteQFArgmaxPolicy(Policy):
    """Takes the action that a Q-function values most. It shares that Q-function's weights.

    Attributes:
        eval_epsilon: The chance that a sampled action is a uniformly random legal one. It is left
            out of deterministic actions, and of training, where the algorithm explores instead.
    """

    qf: DiscreteQFunction = field(kw_only=False)
    eval_epsilon: Fraction = 0.0

    _training_settings = ("eval_epsilon",)
    _later_arguments = ("eval_epsilon",)

    if TYPE_CHECKING:

        @property
        def action_space(self) -> spaces.Discrete: ...

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        if not isinstance(self.qf, DiscreteQFunction):
            raise ConfigError(
                f"qf must be a DiscreteMLPQFunction or DiscreteCNNQFunction, not {type(self.qf)}."
            )
        if self.qf.backend_name == self.backend_name:
            self.device = self.qf.device
        super().__post_init__()
        common_backend(type(self).__name__, policy=self, qf=self.qf)
        self.qf._check_spec(self.env_spec)
        self._start = int(self.action_space.start)

    def forward(self, observations: Tree, *noise: Tensor) -> Distribution:
        return self.distribution(self.backend, values=self.qf(observations, *noise))

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and self.qf.is_built_in

    @property
    def has_built_in_forward(self) -> bool:
        return super().has_built_in_forward and self.qf.has_built_in_forward

    def update_obs_statistics(self, observations: Tree) -> None:
        self.qf.update_obs_statistics(observations)

    def distribution(self, backend: Backend, **parameters: Tensor) -> Greedy:
        return Greedy(backend, **parameters, start=self._start)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        self._drop_prepared()  # The NumPy twin was built with the old value.

    def get_state(self) -> State:
        state = super().get_state()
        if "eval_epsilon" in (self._assigned or ()):  # Workers are sent nothing but the state.
            state["eval_epsilon"] = self.eval_epsilon
        return state

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if "eval_epsilon" in state:
            self._set_restored("eval_epsilon", state["eval_epsilon"])

    def _chance_of_random_action(self) -> float:
        return epsilon_in_effect(self._argument("eval_epsilon"))

    @property
    def _acts_by_chance(self) -> bool:
        return self.qf.noisy

    def _acting_noise(
        self, observations: Tree, rng: np.random.Generator, deterministic: bool
    ) -> tuple[np.ndarray, ...]:
        if deterministic or not self.qf.noisy:
            return ()
        return (rng.standard_normal((tree.length(observations), self.qf.noise_size), np.float32),)

    def _is_convolutional(self) -> bool:
        return isinstance(self.qf, Convolutional)

    def _has_users_network(self) -> bool:
        return self.qf.network is not None


def _unflattened(backend: Backend, rows: Tensor, action_shape: tuple[int, ...]) -> Tensor:
    """Reshape the last axis to the shape of an action."""
    if len(action_shape) == 1:
        return rows
    return backend.reshape(rows, (*backend.shape(rows)[:-1], *action_shape))


def _centre_and_radius(space: spaces.Box, stretches: bool) -> tuple[Tensor, Tensor]:
    """The constants in `action = centre + radius * output`, for outputs from -1 to 1."""
    if not (stretches and space.is_bounded()):
        return np.float32(0), np.float32(1)
    low, high = space.low / 2, space.high / 2  # Halved first, so that no sum overflows.
    return (low + high).astype(np.float32), (high - low).astype(np.float32)


def _require_bounds(policy: Policy, space: spaces.Box, alternative: str) -> None:
    if not space.is_bounded():
        raise ConfigError(
            f"{type(policy).__name__} squashes actions into their bounds, but {space} has none. "
            f"Bound the actions, or {alternative}."
        )
