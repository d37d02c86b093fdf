"""Trains the members of an ensemble together, and stops each by itself."""

import math
from typing import NamedTuple

import numpy as np

from garage_lite.components.dynamics.network import DynamicsNetwork
from garage_lite.core import NonFiniteError, Stateful, Tensor

_STEPS_PER_CALL = 16  # Fixed, since each new shape would be compiled again.
_MAX_VALIDATION_ROWS = 5_000
_MAX_GRAD_NORM = 100.0
#: The moving average starts this far above the first loss, or noise would end a fit at once.
_HEAD_START = 1.5


class Dataset(NamedTuple):
    """Raw inputs, standardised targets, and the row numbers that each member uses."""

    inputs: np.ndarray
    targets: np.ndarray
    training: list[np.ndarray]
    validation: list[np.ndarray]

    @classmethod
    def split(cls, inputs: np.ndarray, targets: np.ndarray, held_out: np.ndarray) -> "Dataset":
        def numbers(flags: np.ndarray) -> np.ndarray:
            return np.flatnonzero(flags if flags.any() else ~flags)  # A few rows may leave none.

        validation = [numbers(flags) for flags in held_out]
        thinned = [rows[:: math.ceil(len(rows) / _MAX_VALIDATION_ROWS)] for rows in validation]
        return cls(inputs, targets, [numbers(~flags) for flags in held_out], thinned)


class EarlyStopping(Stateful):
    """A member stops when the moving average of its validation loss rises.

    Attributes:
        errors: Each member's last validation loss.
    """

    state_fields = ("errors", "is_stopped", "n_epochs", "_averages")

    def __init__(self, num_models: int) -> None:
        self.errors = np.full(num_models, np.nan)
        self.restart()

    def restart(self) -> None:
        self.is_stopped = np.zeros(len(self.errors), bool)
        self._averages = np.zeros(len(self.errors))
        self.n_epochs = 0

    def update(self, errors: np.ndarray, persistence: float) -> None:
        before = self._averages if self.n_epochs else _HEAD_START * errors
        self._averages = persistence * before + (1 - persistence) * errors
        self.is_stopped = self.is_stopped | (self._averages > before)
        self.errors, self.n_epochs = errors, self.n_epochs + 1


class Fitter:
    """The optimizer and the compiled steps. The NumPy back end has none."""

    def __init__(self, network: DynamicsNetwork, lr: float, optimize: bool | None) -> None:
        self._network, b = network, network.backend
        self.optimizer = b.optimizer(network, lr=lr, max_grad_norm=_MAX_GRAD_NORM)
        self._take_steps = b.compile_loop(self._step, optimize=optimize)

    def train_epoch(
        self, data: Dataset, minibatch_size: int, frozen: np.ndarray, rng: np.random.Generator
    ) -> None:
        """About one pass over each member's training rows. The frozen members stay as they are."""
        b = self._network.backend
        stacked = self._network.named_variables(trainable_only=True).values()
        kept = [(v, b.numpy(v)[frozen]) for v in stacked if frozen.any() and len(v.shape) == 3]
        shape = (_STEPS_PER_CALL, minibatch_size)
        n_calls = math.ceil(max(map(len, data.training)) / math.prod(shape))
        orders = [np.resize(rng.permutation(own), (n_calls, *shape)) for own in data.training]
        for rows in np.stack(orders, axis=2):
            self._take_steps((data.inputs[rows], data.targets[rows]))
        for variable, values in kept:
            weights = np.array(b.numpy(variable))
            weights[frozen] = values
            b.assign(variable, weights)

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
        b, (inputs, targets) = self._network.backend, minibatch

        def loss() -> Tensor:
            mean, log_std = self._network._standard_targets(inputs)
            if log_std is None:
                return b.mean(b.square(mean - targets))
            return b.mean(b.square((mean - targets) * b.exp(-log_std)) + 2 * log_std)

        return self.optimizer.minimize(loss)["Loss"]
