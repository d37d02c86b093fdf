"""Dropout with masks that the caller draws, so that back ends agree and resume is exact."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from garage_lite.components.layers import Dense, Layered
from garage_lite.core import Backend, Tensor


class Dropout:
    """Holds a network's dropout mask, of which each hidden layer uses its own columns.

    Attributes:
        size: The number of units that can be dropped.
        has_acted: Whether a forward pass has used a mask yet.
    """

    def __init__(self) -> None:
        self.size = 0
        self.has_acted = False
        self._factors: Tensor | None = None

    def reserve(self, width: int) -> slice:
        """Add columns for a new layer, and return their slice."""
        self.size += width
        return slice(self.size - width, self.size)

    def __call__(self, backend: Backend, x: Tensor, columns: slice) -> Tensor:
        """Multiply a layer's units by its columns of the mask. Outside `applied`, do nothing."""
        if self._factors is None:
            return x
        self.has_acted = True
        factors = self._factors[:, columns]
        if (n_rows := x.shape[0]) != factors.shape[0]:
            factors = backend.take(factors, backend.tensor(np.arange(n_rows) % factors.shape[0]))
        return x * factors

    @contextlib.contextmanager
    def applied(self, factors: Tensor) -> Iterator[None]:
        """A scope in which the units are multiplied by `factors`, of shape (rows, size).

        If a batch has more rows than that, the rows of `factors` are repeated.
        """
        before, self._factors = self._factors, factors
        try:
            yield
        finally:
            self._factors = before


class DroppingDense(Dense):
    """A hidden layer that drops units before its normalisation and its nonlinearity, as in DroQ."""

    def __init__(
        self, owner: Layered, name: str, n_inputs: int, n_outputs: int, dropout: Dropout
    ) -> None:
        super().__init__(owner, name, n_inputs, n_outputs, hidden=True)
        self._dropout = dropout
        self._columns = dropout.reserve(n_outputs)

    def affine(self, x: Tensor) -> Tensor:
        return self._dropout(self.owner.backend, super().affine(x), self._columns)


def draw_mask(rng: np.random.Generator, shape: tuple[int, ...], rate: float) -> np.ndarray:
    """True for the units that are kept. Each is dropped with the probability `rate`."""
    # Choosing the few that are dropped takes far fewer random numbers than one for each unit.
    size = math.prod(shape)
    kept = np.ones(size, bool)
    kept[rng.choice(size, rng.binomial(size, rate), replace=False, shuffle=False)] = False
    return kept.reshape(shape)
