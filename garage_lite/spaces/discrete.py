"""Spaces of categories."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from garage_lite.spaces._akro import AkroDiscrete, akro
from garage_lite.spaces.base import ArraySpace, to_array


def _one_hot(
    space: ArraySpace, values: np.ndarray, sizes: np.ndarray, starts: np.ndarray | np.integer
) -> np.ndarray:
    """A row for each value, which joins the one-hot vectors of the value's entries."""
    indices = values.reshape(-1, len(sizes)).astype(np.int64) - starts
    outside = ((indices < 0) | (indices >= sizes)).any(axis=1)
    if outside.any():
        raise ValueError(f"{values[outside][0]} is not in {space}.")
    rows = np.zeros((len(indices), np.sum(sizes)), np.float32)
    np.put_along_axis(rows, indices + np.cumsum(sizes) - sizes, 1.0, axis=1)
    return rows


class Discrete(ArraySpace, gymnasium.spaces.Discrete, AkroDiscrete):
    """The integers from `start` to `start + n - 1`."""

    @property
    def flat_dim(self) -> int:
        return int(self.n)

    def arguments(self) -> dict[str, Any]:
        return {"n": int(self.n), "start": int(self.start), "dtype": self.dtype.name}

    def batch(self, values: object) -> np.ndarray:
        array = to_array(values)
        is_column = array.shape[1:] == (1,) and self.n > 1
        given = super().batch(array[:, 0] if is_column else array)
        batch = given.astype(self.dtype, copy=False)
        outside = (batch != given) | (batch < self.start) | (batch - self.start >= self.n)
        if outside.any():
            raise ValueError(f"{given[outside][0]} is not in {self}.")
        return batch

    def flatten_n(self, xs: object) -> np.ndarray:
        return _one_hot(self, self.batch(xs), np.array([self.flat_dim]), self.start)

    def contains(self, x: object) -> bool:
        """Whether x is one of the integers, or an array of one, as `DiscreteCNNPolicy` gives."""
        return super().contains(x[0] if isinstance(x, np.ndarray) and x.shape == (1,) else x)

    def weighted_sample(self, weights: ArrayLike) -> np.integer:
        """Sample in proportion to the weights."""
        return self.start + self.np_random.choice(self.n, p=np.divide(weights, np.sum(weights)))

    def to_tf_placeholder(self, name: str, batch_dims: int) -> Any:
        return akro.Discrete.to_tf_placeholder(self, name, batch_dims)

    def _from_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows.argmax(axis=1) + self.start

    def __hash__(self) -> int:
        return hash((self.n, self.start))


class MultiDiscrete(ArraySpace, gymnasium.spaces.MultiDiscrete):
    """An array of categories, with `nvec` choices for each."""

    @property
    def flat_dim(self) -> int:
        return int(self.nvec.sum())

    def arguments(self) -> dict[str, Any]:
        return {"nvec": self.nvec, "start": self.start, "dtype": self.dtype.name}

    def flatten_n(self, xs: object) -> np.ndarray:
        sizes = self.nvec.ravel().astype(np.int64)
        return _one_hot(self, self.batch(xs), sizes, self.start.ravel().astype(np.int64))

    def _from_rows(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, np.cumsum(self.nvec.ravel())[:-1], axis=1)
        indices = np.stack([part.argmax(axis=1) for part in parts], axis=1)
        return (indices.reshape(-1, *self.shape) + self.start).astype(self.dtype)

    def __hash__(self) -> int:
        return hash(tuple(self.nvec.ravel()))


class MultiBinary(ArraySpace, gymnasium.spaces.MultiBinary):
    """An array of zeros and ones."""

    @property
    def flat_dim(self) -> int:
        return math.prod(self.shape)

    def arguments(self) -> dict[str, Any]:
        return {"n": self.n}

    def __hash__(self) -> int:
        return hash(self.shape)
