"""Trains the members of an ensemble together, and decides when they stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from garage_lite.components.dynamics.network import DynamicsNetwork
from garage_lite.core import NonFiniteError, State, Stateful, Tensor
from garage_lite.core.backend import Precision

_STEPS_PER_CALL = 16  # Fixed, since each new shape would be compiled again.
_MAX_VALIDATION_ROWS = 5_000
_MAX_GRAD_NORM = 100.0
#: The moving average starts this far above the first loss, or noise would end a fit at once.
_HEAD_START = 1.5
#: With `patience`, a validation loss must fall by this fraction to count as a member's best.
_LEAST_GAIN = 0.01
#: The weight of the gap between the learned bounds of the log-variance, in the ensemble's loss.
_BOUNDS_PENALTY = 0.01


class Dataset(NamedTuple):
    """Raw inputs, standardised targets, and the row numbers that each member uses."""

    inputs: np.ndarray
    targets: np.ndarray
    training: list[np.ndarray]
    validation: list[np.ndarray]
    is_bootstrap: bool = False

    @classmethod
    def split(cls, inputs: np.ndarray, targets: np.ndarray, held_out: np.ndarray) -> "Dataset":
        """Each member validates on the rows that its flags mark, and trains on the others."""

        def numbers(flags: np.ndarray) -> np.ndarray:
            # With very little data, one side may be empty. It then gets all rows.
            return np.flatnonzero(flags if flags.any() else ~flags)

        validation = [numbers(flags) for flags in held_out]
        thinned = [rows[:: math.ceil(len(rows) / _MAX_VALIDATION_ROWS)] for rows in validation]
        return cls(inputs, targets, [numbers(~flags) for flags in held_out], thinned)

    @classmethod
    def bootstrap(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        num_models: int,
        share: float,
        rng: np.random.Generator,
    ) -> "Dataset":
        """All members validate on the same rows. Each trains on its own resample of the rest."""
        n_held_out = min(int(share * len(inputs)), _MAX_VALIDATION_ROWS)
        held_out, rest = np.split(rng.permutation(len(inputs)), [n_held_out])
        training = list(rng.choice(rest, (num_models, len(rest))))
        validation = held_out if n_held_out else rest
        return cls(inputs, targets, training, [validation] * num_models, is_bootstrap=True)


class EarlyStopping(Stateful):
    """Decides from their validation losses when the members stop training.

    There are two rules: `update` follows a moving average, and `update_best` has a patience.

    Attributes:
        errors: Each member's last validation loss.
        best_weights: With a patience, the stacked weights of each member's best epoch.
    """

    state_fields = (
        *("errors", "is_stopped", "n_epochs", "_averages"),
        *("best_weights", "_best_errors", "_best_epoch"),
    )

    best_weights: dict[str, np.ndarray]

    def __init__(self, num_models: int) -> None:
        self.errors = np.full(num_models, np.nan)
        self.restart()

    def restart(self) -> None:
        self.is_stopped = np.zeros(len(self.errors), bool)
        self._averages = np.zeros(len(self.errors))
        self.n_epochs = 0
        self._forget_best()

    def set_state(self, state: State) -> None:
        self._forget_best()
        super().set_state({**self.get_state(), **state})  # Older states have no best weights.

    def update(self, errors: np.ndarray, persistence: float) -> None:
        """A member stops when the moving average of its loss rises."""
        before = self._averages if self.n_epochs else _HEAD_START * errors
        self._averages = persistence * before + (1 - persistence) * errors
        self.is_stopped = self.is_stopped | (self._averages > before)
        self.errors = errors
        self.n_epochs += 1
        self._forget_best()

    def update_best(
        self, errors: np.ndarray, weights: dict[str, np.ndarray], patience: int
    ) -> None:
        """All members stop once none of them has improved for `patience` epochs."""
        self.errors = errors
        self.n_epochs += 1
        self._averages = _HEAD_START * errors  # In case the other rule takes over.
        if not self.best_weights:
            self.best_weights = weights
            self._best_errors = errors
            self._best_epoch = self.n_epochs
        elif (is_best := errors < (1 - _LEAST_GAIN) * self._best_errors).any():
            for name, best in self.best_weights.items():
                best[is_best] = weights[name][is_best]
            self._best_errors = np.where(is_best, errors, self._best_errors)
            self._best_epoch = self.n_epochs
        self.is_stopped = self.is_stopped | (self.n_epochs - self._best_epoch >= patience)

    def take_best_weights(self) -> dict[str, np.ndarray]:
        """Return the weights to end the fit with, and set `errors` to their validation losses."""
        weights, self.errors = self.best_weights, self._best_errors
        self._forget_best()
        return weights

    def _forget_best(self) -> None:
        self.best_weights = {}
        self._best_errors = self.errors
        self._best_epoch = 0


class Fitter:
    """Takes the gradient steps of a dynamics model. A model in NumPy has no fitter."""

    def __init__(
        self,
        network: DynamicsNetwork,
        lr: float,
        optimize: bool | None,
        weight_decay: float | Sequence[float] = 0.0,
        precision: Precision = "float32",
    ) -> None:
        b = network.backend
        self._network = network
        self._decays = np.atleast_1d(weight_decay)
        self._precision = precision
        self.optimizer = b.optimizer(network, lr=lr, max_grad_norm=_MAX_GRAD_NORM)
        self._take_steps = b.compile_loop(self._step, optimize=optimize)

    def stacked_weights(self) -> dict[str, np.ndarray]:
        """A copy of the weights that have a row for each member."""
        network = self._network
        variables = network.named_variables(trainable_only=True).items()
        return {
            name: np.array(network.backend.numpy(variable))
            for name, variable in variables
            if len(variable.shape) == 3 and variable.shape[0] == network.num_models
        }

    def restore(self, weights: dict[str, np.ndarray], members: np.ndarray | slice) -> None:
        """Reset these members to their weights in an earlier result of `stacked_weights`."""
        b, variables = self._network.backend, self._network.named_variables()
        for name, values in weights.items():
            present = np.array(b.numpy(variables[name]))
            present[members] = values[members]
            b.assign(variables[name], present)

    def train_epoch(
        self, data: Dataset, minibatch_size: int, frozen: np.ndarray, rng: np.random.Generator
    ) -> None:
        """About one pass over each member's training rows. The frozen members stay as they are."""
        kept = self.stacked_weights() if frozen.any() else {}
        n_steps = max(math.ceil(max(map(len, data.training)) / minibatch_size), _STEPS_PER_CALL)
        if not data.is_bootstrap:  # Round up, since a shorter call would compile again.
            n_steps += -n_steps % _STEPS_PER_CALL
        shape = n_steps, minibatch_size
        order = np.stack([np.resize(rng.permutation(own), shape) for own in data.training], axis=1)
        whole, rest = np.split(order, [n_steps - n_steps % _STEPS_PER_CALL])
        for rows in (*whole.reshape(-1, _STEPS_PER_CALL, *order.shape[1:]), *rest[:, None]):
            self._take_steps((data.inputs[rows], data.targets[rows]))
        self.restore(kept, frozen)

    def validate(self, data: Dataset) -> np.ndarray:
        """Each member's mean squared error on its own held-out rows."""
        sizes = [len(own) for own in data.validation]
        rows = np.stack([np.resize(own, max(sizes)) for own in data.validation], axis=1)
        network = self._network
        means, _ = network.infer("_targets_by_row", data.inputs[rows])
        squares = network._mean_square(network._standardized(means) - data.targets[rows])
        errors = np.array([own[:n].mean() for own, n in zip(squares.T, sizes, strict=True)], float)
        if not np.isfinite(errors).all():
            raise NonFiniteError(f"{self._network.name} diverged. Try a lower lr for the model.")
        return errors

    def _step(self, minibatch: tuple[Tensor, Tensor]) -> Tensor:
        with self._network.backend.computing_in(self._precision):
            return self.optimizer.minimize(lambda: self._loss(*minibatch))["Loss"]

    def _loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The mean squared error, or for a Gaussian the mean of ((m - y) / s)² + 2 log s.

        Here m and s are the predicted mean and standard deviation of the target y. The penalties on
        the learned bounds and on the weights are added, as a mean over the members.
        """
        network, b = self._network, self._network.backend
        mean, log_std = network._standard_targets(inputs)
        if log_std is None:
            loss = b.mean(b.square(mean - targets))
        else:
            loss = b.mean(b.square((mean - targets) * b.exp(-log_std)) + 2 * log_std)
        if network._has_learned_bounds:
            low, high = network._log_std_bounds()
            gap = 2 * b.sum(high - low) / network.num_models  # A member's, in log-variance.
            loss = loss + _BOUNDS_PENALTY * gap / network.num_models
        if self._decays.any():
            kernels = network._kernels()
            depths = np.linspace(0, len(self._decays) - 1, len(kernels))
            decays = np.interp(depths, np.arange(len(self._decays)), self._decays).tolist()
            for decay, kernel in zip(decays, kernels, strict=True):
                loss = loss + decay / 2 / network.num_models * b.sum(kernel * kernel)
        return loss
