"""The forward pass of a dynamics ensemble."""

import math
from dataclasses import field
from typing import ClassVar, Literal, cast

import numpy as np

from garage_lite import spaces
from garage_lite.components.initializers import Initializer, initial_values
from garage_lite.components.layers import Dense, Layered, Nonlinearity
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, configurable, get_backend, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.env_spec import ACTION_MASK, check_env_spec
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import EnsembleSize
from garage_lite.functional import Deterministic, Distribution, Gaussian
from garage_lite.functional.known_envs import KNOWN_ENVS, TransitionFunction
from garage_lite.spaces.nested import map_spaces

_MIN_LOG_STD, _MAX_LOG_STD = -5.0, 0.5  # In units of the targets' own spread.
_MIN_SCALE = 1e-6


@configurable
class DynamicsNetwork(Layered):
    """An ensemble of MLPs with stacked weights, so that each layer is one batched matrix product.

    Its targets are the change of the flattened observation, followed by the reward and the terminal
    flag unless a function gives those.

    Attributes:
        gaussian: Predict a standard deviation too, and fit by maximum likelihood.
        learn_std_bounds: With `gaussian`, also learn the soft bounds on the log of the standard
            deviation, under a penalty that draws them together.
        normalize_input: Standardise observations and actions. The targets always are.
        known_env: Take the reward and the termination of this env, such as "Hopper-v5".
        known_reward: If False, `known_env` gives the termination alone, and the reward is learned.
        reward_fn: `reward_fn(backend, observations, actions, next_observations)`, on flattened
            batches with actions in the env's own scale. It replaces that of `known_env`.
        terminal_fn: The same for whether a step reaches a terminal state.
    """

    env_spec: EnvSpec = field(kw_only=False)
    num_models: EnsembleSize = 5
    hidden_nonlinearity: Nonlinearity = "silu"
    output_w_init: Initializer = "orthogonal:0.1"
    gaussian: bool = False
    normalize_input: bool = True
    known_env: str | None = None
    reward_fn: TransitionFunction | None = None
    terminal_fn: TransitionFunction | None = None
    known_reward: bool = True
    learn_std_bounds: bool = False

    default_hidden_sizes: ClassVar[tuple[int, ...]] = (200, 200)

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        space = self.env_spec.observation_space
        if not all(tree.leaves(map_spaces(_is_continuous, space))):
            raise ConfigError(
                f"{type(self).__name__} predicts Boxes of floats, alone or in a Dict or Tuple, but "
                f"the observations are {space}. Use a model-free algorithm."
            )
        if has_action_mask(self.env_spec) and not is_rebuilding():
            raise ConfigError(
                f"{type(self).__name__} cannot predict an {ACTION_MASK}, so the policy would learn "
                "from illegal actions. Use a model-free algorithm."
            )
        self.observation_size = space.flat_dim
        self.action_size = self.env_spec.action_space.flat_dim
        self._reward_fn = self._choose_function("reward", self.reward_fn)
        self._terminal_fn = self._choose_function("terminal", self.terminal_fn)
        n_inputs = self.observation_size + self.action_size
        self._n_targets = self.observation_size
        if self.learns_reward:
            self._n_targets += 1
        if self.learns_terminal:
            self._n_targets += 1
        self._hidden = self._hidden_layers(n_inputs)
        n_outputs = 2 * self._n_targets if self.gaussian else self._n_targets
        self._output = self._dense("output", self._hidden.n_outputs, n_outputs)
        if self._has_learned_bounds:
            self._add_filled("min_log_std", _MIN_LOG_STD, self._n_targets)
            self._add_filled("max_log_std", _MAX_LOG_STD, self._n_targets)
        for name, size in (("input", n_inputs), ("target", self._n_targets)):
            self.add_variable(f"{name}_mean", np.zeros(size), trainable=False)
            self.add_variable(f"{name}_scale", np.ones(size), trainable=False)

    @property
    def learns_reward(self) -> bool:
        return self._reward_fn is None

    @property
    def learns_terminal(self) -> bool:
        return self._terminal_fn is None

    def forward(self, observations: Tensor, actions: Tensor) -> Distribution:
        """Each member's next observations, of shape (members, n, size), from flattened batches."""
        b, size = self.backend, self.observation_size
        mean, log_std = self._targets(observations, actions)
        following = b.tensor(observations) + mean[..., :size]
        if log_std is None:
            return Deterministic(b, following)
        return Gaussian(b, following, log_std[..., :size])

    def reward(self, observations: Tensor, actions: Tensor, next_observations: Tensor) -> Tensor:
        """Differentiable rewards, of shape (n,). A learned one is the members' mean."""
        if self._reward_fn is not None:
            return self._reward_fn(self.backend, observations, actions, next_observations)
        mean, _ = self._targets(observations, actions)
        return self.backend.mean(mean[..., self.observation_size], 0)

    def _targets(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each member's mean and log standard deviation of the targets, in their own units."""
        b, scale = self.backend, self._get("target_scale")
        mean, log_std = self._standard_targets(b.concat(b.tensors([observations, actions])))
        mean = self._get("target_mean") + scale * mean
        return mean, None if log_std is None else log_std + b.log(scale)

    def _standard_targets(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """As `_targets`, but standardised.

        The inputs have the shape (n, size), or (members, n, size) to give each member its own.
        """
        b = self.backend
        if len(inputs.shape) == 2:
            inputs = inputs[None]
        if self.normalize_input:
            inputs = (inputs - self._get("input_mean")) / self._get("input_scale")
        outputs = self._output(self._hidden(inputs))
        if not self.gaussian:
            return outputs, None
        mean, log_std = outputs[..., : self._n_targets], outputs[..., self._n_targets :]
        low, high = self._log_std_bounds()
        log_std = high - b.softplus(high - log_std)
        return mean, low + b.softplus(log_std - low)

    @property
    def _has_learned_bounds(self) -> bool:
        return self.gaussian and self.learn_std_bounds

    def _log_std_bounds(self) -> tuple[Tensor, Tensor]:
        if self._has_learned_bounds:
            return self._get("min_log_std"), self._get("max_log_std")
        return _MIN_LOG_STD, _MAX_LOG_STD

    def _kernels(self) -> list[Tensor]:
        """The kernel of each layer, from the first to the output layer."""
        layers = cast(list[Dense], [*self._hidden.layers, self._output])
        return [self._get(layer.kernel_name) for layer in layers]

    def _targets_by_row(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """As `_targets`, for shapes (n, members, size), since `infer` splits the first axis."""
        b, size = self.backend, self.observation_size
        inputs = b.transpose(inputs, (1, 0, 2))
        targets = self._targets(inputs[..., :size], inputs[..., size:])
        return tree.map_leaves(lambda x: b.transpose(x, (1, 0, 2)), targets)

    def _standardized(self, targets: np.ndarray) -> np.ndarray:
        mean, scale = self.backend.arrays([self._get("target_mean"), self._get("target_scale")])
        return (targets - mean) / scale

    def _mean_square(self, errors: np.ndarray) -> np.ndarray:
        """The mean squared error over the targets, less the constant ones, which have no scale."""
        varies = self.backend.numpy(self._get("target_scale")) > 2 * _MIN_SCALE
        return np.square(errors[..., varies]).sum(-1) / max(varies.sum(), 1)

    def _set_statistics(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        input_std, target_std = (rows.std(0, np.float64) for rows in (inputs, targets))
        statistics = {
            "input_mean": inputs.mean(0, np.float64),
            "input_scale": np.where(input_std > _MIN_SCALE, input_std, 1.0),
            "target_mean": targets.mean(0, np.float64),
            "target_scale": np.maximum(target_std, _MIN_SCALE),  # So a constant stays constant.
        }
        for name, value in statistics.items():
            self.backend.assign(self._get(name), value.astype(np.float32))

    def _add_weights(
        self, name: str, initializer: Initializer, shape: tuple[int, ...], fans: tuple[int, int]
    ) -> None:
        def draw(backend: Backend, rng: np.random.Generator) -> np.ndarray:
            n = self.num_models
            members = [initial_values(initializer, shape, fans, backend, rng) for _ in range(n)]
            return np.reshape(members, (n, -1, shape[-1]))

        self._check_weight_count(f"{name} of shape {shape}", math.prod(shape))
        self._add_drawn(name, draw)

    def _check_weight_count(self, part: str, count: int) -> None:
        super()._check_weight_count(part, count * self.num_models)

    def _add_filled(self, name: str, value: float, size: int) -> None:
        self.add_variable(name, np.full((self.num_models, 1, size), value))

    def _choose_function(
        self, kind: Literal["reward", "terminal"], given: TransitionFunction | None
    ) -> TransitionFunction | None:
        """The user's function, or else that of `known_env`. None if the model must learn it."""
        sizes = self.observation_size, self.action_size
        if given is not None:
            _check_function(f"{kind}_fn", given, *sizes)
            return given
        if self.known_env is None:
            return None
        if str(self.known_env) not in KNOWN_ENVS:
            raise ConfigError(unknown_name("known_env", self.known_env, KNOWN_ENVS))
        known = KNOWN_ENVS[self.known_env]
        if known[:2] != sizes:
            raise ConfigError(
                f"{self.known_env} has observations and actions of sizes {known[:2]}, but this env "
                f"has {sizes}. Leave known_env out, so that rewards are learned, or give reward_fn."
            )
        if kind == "terminal":
            return known.terminal
        return known.reward if self.known_reward else None


def _is_continuous(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f" and math.prod(space.shape) > 0


def _check_function(name: str, function: TransitionFunction, n_observed: int, n_acted: int) -> None:
    if not callable(function):
        raise ConfigError(f"{name} must be a function, not {function!r}: pass it from Python.")
    n_rows = n_observed + n_acted + 1  # Unlike any other axis, so that a mix-up shows.
    observations, actions = (np.ones((n_rows, size), np.float32) for size in (n_observed, n_acted))
    usage = f"{name}(backend, observations, actions, next_observations) must give one value a row"
    try:
        with np.errstate(all="ignore"):
            shape = np.shape(function(get_backend("np"), observations, actions, observations))
    except Exception as error:  # A user's function may raise anything.
        raise ConfigError(f"{usage}, but it failed on NumPy arrays: {error}") from error
    if shape != (n_rows,):
        raise ConfigError(f"{usage}, but for {n_rows} rows it gave the shape {shape}.")
