"""The built-in value networks."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import Component, common_backend
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.layers import Dense
from garage_lite.components.lbfgs import LBFGS, Progress
from garage_lite.components.policies import NetworkPolicy
from garage_lite.components.policy import Policy
from garage_lite.components.recurrence import MemoryNetwork, WithGRU, WithLSTM, WithMemory
from garage_lite.core import ConfigError, Optimizer, State, Tensor, configurable, tree
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, Positive
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, Gaussian, weighted_mean
from garage_lite.functional.shapes import check_same_shape

#: The loss divides by the variance of the returns, which must stay well inside float32.
_MIN_RETURN_STD = 1e-8
#: A recurrent `fit` cuts episodes into windows of this many steps, and backpropagates within each.
_WINDOW = 16
_FIT_METHODS = ("adam", "lbfgs")


@configurable
class ValueNetwork(MemoryNetwork):
    """Predicts the return from an observation.

    Built-in algorithms train `value` with their own optimizer. `fit` is for other algorithms.

    Attributes:
        trunk: A policy whose body to share. This network is then only a head on its features.
        lr: The learning rate of `fit`.
        update_epochs: How many times `fit` passes over the data. For L-BFGS, the most iterations.
        minibatch_size: The number of samples in each gradient step of `fit`.
        fit_method: "adam" on minibatches, or "lbfgs" on the whole batch.
        normalize_returns: Let `fit` standardise the returns, by their mean and standard deviation.
    """

    trunk: NetworkPolicy | None = None
    lr: Positive = 3e-3
    update_epochs: Count = 20
    minibatch_size: Count = 64
    fit_method: str = "adam"
    normalize_returns: bool = True

    _training_settings: ClassVar[tuple[str, ...]] = ("lr", "update_epochs", "minibatch_size")
    _working_attributes = ("_optimizer", "_fit_step")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fit_method not in _FIT_METHODS:
            raise ConfigError(unknown_name("fit_method", self.fit_method, _FIT_METHODS))
        if self.fit_method == "lbfgs" and (self.recurrent or self.trunk is not None):
            raise ConfigError('fit_method="lbfgs" cannot go with recurrent or trunk: use "adam".')
        self._output = Dense(self, "output", self.n_features, 1)
        # `fit` sets these, so that the network itself predicts standardised returns.
        self.add_variable("return_mean", np.zeros(()), trainable=False)
        self.add_variable("return_std", np.ones(()), trainable=False)
        self._restart_fitting()

    def apply_setting(self, name: str) -> None:
        if name == "lr" and self._optimizer is not None:
            self._optimizer.lr = self.lr

    @property
    def has_built_in_forward(self) -> bool:
        trunk = self.trunk
        return super().has_built_in_forward and (trunk is None or trunk.has_built_in_forward)

    def forward(self, observations: Tree) -> Any:
        """The predicted returns as a tensor, or in a Gaussian baseline as a `Gaussian`."""
        return self.head(self.features(observations))

    def features(self, observations: Tree, *extra: Tensor) -> Tensor:
        if self.trunk is None:
            return super().features(observations)
        return self._hidden(self.trunk.features(observations))

    @property
    def memory_size(self) -> int:
        return super().memory_size if self.trunk is None else self.trunk.memory_size

    def memories(self, inputs: Tree) -> Tensor:
        return super().memories(inputs) if self.trunk is None else self.trunk.memories(inputs)

    def head(self, features: Tensor) -> Any:
        """What calling the baseline gives, from its last hidden layer."""
        return self._output(features)[..., 0] * self._get("return_std") + self._get("return_mean")

    def value(self, observations: Tree) -> Tensor:
        """Differentiable predictions, of shape (n,)."""
        return self._value_of(self(observations))

    def value_with_policy(self, policy: Policy, observations: Tree) -> tuple[Tensor, Distribution]:
        """`value` and the policy's distribution, with one pass through a shared trunk."""
        if self.trunk is policy and self.has_built_in_forward:
            features = self.trunk.features(observations)
            values = self._value_of(self.head(self._hidden(features)))
            return values, self.trunk.head(features, observations)
        return self.value(observations), policy(observations)

    def regression_loss(self, observations: Tree, returns: Tensor) -> Tensor:
        """What `fit` minimises: the mean of ((V(s) - R) / return_std)², for the returns R.

        A Gaussian baseline minimises the mean of -log p(R | s) instead.
        """
        return self.backend.mean(self._fit_losses(self(observations), returns))

    def predict(self, path: Mapping[str, Any]) -> np.ndarray:
        """The value of each of the path's "observations". A recurrent memory starts empty."""
        observations = self.env_spec.observation_space.batch(path["observations"])
        if not self.memory_size:
            return np.asarray(self.infer("value", observations))
        values = [self.infer("value", window)[0] for window, *_ in self._windows([observations])]
        return np.concatenate([np.zeros(0, np.float32), *values])[: tree.length(observations)]

    def fit(self, paths: Sequence[Mapping[str, Any]]) -> Progress | None:
        """Regress the paths' `returns` on their `observations`. A shared trunk is left as it is.

        Returns:
            With L-BFGS, the losses before and after it.
        """
        observations, returns = join_paths(self.env_spec.observation_space, paths)
        self.update_obs_statistics(observations)
        if self.normalize_returns:
            self.backend.assign(self._get("return_mean"), np.float32(returns.mean()))
            if returns.std() < _MIN_RETURN_STD:
                self._fit_constant(float(returns.mean()), tree.index(observations, slice(1)))
                return None
            self.backend.assign(self._get("return_std"), np.float32(returns.std()))
        if self.fit_method == "lbfgs":
            return self._fit_by_lbfgs(observations, returns.astype(np.float32))
        self._require_optimizer()
        for _ in range(self.update_epochs):
            if self.memory_size:
                ends = np.cumsum([np.size(path["returns"]) for path in paths])
                spans = [slice(*span) for span in itertools.pairwise([0, *ends])]
                episodes = [tree.index(observations, span) for span in spans]
                for window, rows, weights in self._windows(episodes):
                    self._fit_step(window, returns[rows], weights)
            else:
                n_minibatches = math.ceil(len(returns) / self.minibatch_size)
                for rows in np.array_split(self._rng.permutation(len(returns)), n_minibatches):
                    self._fit_step(tree.index(observations, rows), returns[rows], None)
        return None

    def update_obs_statistics(self, observations: Tree) -> None:
        if self.trunk is None:
            super().update_obs_statistics(observations)

    def get_state(self) -> State:
        optimizer = None if self._optimizer is None else self._optimizer.get_state()
        return {**super().get_state(), "optimizer": optimizer}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if state["optimizer"]:
            self._require_optimizer().set_state(state["optimizer"])
        elif self._optimizer:
            self._restart_fitting()

    def _borrowed_parts(self) -> list[Component]:
        return [] if self.trunk is None else [self.trunk]

    def _restart_fitting(self) -> None:
        self._optimizer: Optimizer | None = None
        self._fit_step = self.backend.compile_any_rows(self._take_fit_step)

    def _drop_prepared(self) -> None:
        super()._drop_prepared()
        self._restart_fitting()

    def _follow_weights(self, device: str) -> None:
        optimizer = self._optimizer
        super()._follow_weights(device)
        self._optimizer = optimizer  # It moves its moments to the new device by itself.

    def _require_optimizer(self) -> Optimizer:
        if self._optimizer is None:
            self._optimizer = self.backend.optimizer(self, lr=self.lr)
        return self._optimizer

    def _windows(self, episodes: list[Tree]) -> Iterator[tuple[WithMemory, np.ndarray, np.ndarray]]:
        """Cut all episodes into windows of time, with an episode in each row.

        Yields:
            Each window's inputs, the position of each of its steps in the joined episodes, and
                weights that are 0 for the padding after an episode's end.
        """
        joined = tree.concatenate(episodes)
        lengths = np.array([[tree.length(episode)] for episode in episodes])
        firsts = np.cumsum(lengths)[:, None] - lengths
        memory = np.zeros((len(episodes), self.memory_size), np.float32)
        for start in range(0, lengths.max(), _WINDOW):
            times = np.arange(start, start + _WINDOW)
            rows = np.maximum(firsts + np.minimum(times, lengths - 1), 0)
            window = WithMemory(tree.index(joined, rows), memory, np.zeros(rows.shape, bool))
            yield window, rows, (times < lengths) / (times < lengths).mean()
            memory = self.infer("memories", window)[:, -1]

    def _fit_by_lbfgs(self, observations: Tree, returns: np.ndarray) -> Progress:
        def measure(observations: Tree, returns: Tensor) -> tuple[Tensor, Tensor]:
            b = self.backend
            return b.mean(self._fit_losses(self(observations), returns)), b.tensor(0.0)

        solver = self._keep_prepared("lbfgs", lambda: LBFGS(self, measure))
        return solver.minimize(observations, returns, max_iterations=self.update_epochs)

    def _fit_constant(self, target: float, observation: Tree) -> None:
        """Fit returns that are all equal, which cannot be standardised, by setting the output."""
        for name in (self._output.kernel_name, self._output.bias_name, "return_mean"):
            self.backend.assign(self._get(name), np.zeros(self._get(name).shape, np.float32))
        offset = target - float(self.infer("value", observation)[0])
        self.backend.assign(self._get("return_mean"), np.float32(offset))

    def _take_fit_step(
        self, observations: Tree, returns: Tensor, weights: Tensor | None
    ) -> dict[str, Tensor]:
        b = self.backend

        def loss() -> Tensor:
            if self.trunk is None and weights is None:
                return self.regression_loss(observations, returns)
            if self.trunk is None:
                return weighted_mean(b, self._fit_losses(self(observations), returns), weights)
            with b.no_grad():
                shared = self.trunk.features(observations)
            losses = self._fit_losses(self.head(self._hidden(shared)), returns)
            return weighted_mean(b, losses, weights)

        return self._require_optimizer().minimize(loss)

    def _value_of(self, output: Tensor) -> Tensor:
        """The predicted returns in what `head` gave."""
        return output

    def _fit_losses(self, output: Tensor, returns: Tensor) -> Tensor:
        check_same_shape(predictions=output, returns=returns)
        return self.backend.square((output - returns) / self._get("return_std"))

    def _has_ready_features(self) -> bool:
        return self.trunk is not None or super()._has_ready_features()

    def _build_encoder(self) -> int:
        if self.trunk is None:
            return super()._build_encoder()
        if not isinstance(self.trunk, NetworkPolicy) or self.network is not None or self.recurrent:
            raise ConfigError(
                "trunk takes an MLP or CNN policy, and cannot go with network or recurrent."
            )
        if self.trunk.sees_previous_action:
            raise ConfigError("A trunk cannot have sees_previous_action: use a body of its own.")
        common_backend(type(self).__name__, baseline=self, trunk=self.trunk)
        self.trunk._check_spec(self.env_spec)
        return self.trunk.n_features


@configurable
class GaussianMLPBaseline(ValueNetwork):
    """Models the return as a normal distribution, which calling it gives.

    `fit` maximises the likelihood of the returns.

    Attributes:
        init_std: The initial standard deviation, as a multiple of that of the returns.
        adaptive_std: Let a learned standard deviation depend on the observation.
        max_kl: With `fit_method="lbfgs"`, the largest mean KL divergence between the distributions
            before and after a fit.
    """

    init_std: Positive = 1.0
    learn_std: bool = True
    adaptive_std: bool = False
    max_kl: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_kl is not None and self.fit_method != "lbfgs":
            raise ConfigError('max_kl needs fit_method="lbfgs".')
        self.add_variable("log_std", np.array(math.log(self.init_std)), trainable=self.learn_std)
        if self.adaptive_std and self.learn_std:
            shape = (self.n_features, 1)
            self._add_weights("log_std_kernel", self.output_w_init, shape, shape)

    def head(self, features: Tensor) -> Gaussian:
        b = self.backend
        log_std = self._get("log_std") + b.log(self._get("return_std"))
        if self.adaptive_std and self.learn_std:
            log_std = log_std + b.sum(features * self._get("log_std_kernel")[:, 0], -1)
        return Gaussian(b, super().head(features), log_std, event_dims=0)

    def _fit_by_lbfgs(self, observations: Tree, returns: np.ndarray) -> Progress:
        b = self.backend

        def measure(observations: Tree, returns: Tensor, old: Tree) -> tuple[Tensor, Tensor]:
            new = self(observations)
            divergences = Gaussian(b, **old, event_dims=0).kl(new)
            return b.mean(self._fit_losses(new, returns)), b.mean(divergences)

        solver = self._keep_prepared("lbfgs", lambda: LBFGS(self, measure))
        batch = observations, returns, self.infer("_parameters_of_normal", observations)
        return solver.minimize(
            *batch, max_iterations=self.update_epochs, max_divergence=self.max_kl
        )

    def _parameters_of_normal(self, observations: Tree) -> dict[str, Tensor]:
        return self(observations).parameters

    def _value_of(self, output: Gaussian) -> Tensor:
        return output.mean

    def _fit_losses(self, output: Gaussian, returns: Tensor) -> Tensor:
        return -output.log_prob(returns)


@configurable
class GaussianCNNBaseline(Convolutional, GaussianMLPBaseline):
    """A `GaussianMLPBaseline` for images."""


@configurable
class GaussianGRUBaseline(WithGRU, GaussianMLPBaseline):
    """A `GaussianMLPBaseline` with a GRU."""


@configurable
class GaussianLSTMBaseline(WithLSTM, GaussianMLPBaseline):
    """A `GaussianMLPBaseline` with an LSTM."""


def join_paths(space: spaces.Space, paths: Sequence[Mapping[str, Any]]) -> tuple[Tree, np.ndarray]:
    """The observations and returns of all paths, checked."""
    if not paths or any(key not in path for path in paths for key in ("observations", "returns")):
        raise ValueError("fit takes a list of dicts, each with 'observations' and 'returns'.")
    observations = [space.batch(path["observations"]) for path in paths]
    returns = [np.asarray(path["returns"], np.float64).ravel() for path in paths]
    for i, (seen, targets) in enumerate(zip(observations, returns, strict=True)):
        if tree.length(seen) != len(targets):
            raise ValueError(
                f"Path {i} has {tree.length(seen)} observations but {len(targets)} returns."
            )
        for name, values in (("returns", targets), ("observations", seen)):
            if any(a.dtype.kind == "f" and not np.isfinite(a).all() for a in tree.leaves(values)):
                raise ValueError(f"Path {i} has {name} that are NaN or infinite.")
    if not any(map(len, returns)):
        raise ValueError("These paths have no steps to fit.")
    return tree.concatenate(observations), np.concatenate(returns)
