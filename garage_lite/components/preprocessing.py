"""Turns observations into float tensors. No other part of a network divides pixels by 255."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import Component
from garage_lite.components.exact_statistics import ExactStatistics
from garage_lite.core import Tensor
from garage_lite.core.backend import is_torch_tensor
from garage_lite.core.tree import Tree
from garage_lite.spaces.nested import NestedSpace, map_spaces


class Input:
    """One array of the observation.

    Attributes:
        prefix: Starts the names of the variables that belong to it.
        shape: Its shape once it is encoded. Categories become one-hot.
    """

    def __init__(
        self,
        owner: Component,
        space: Any,
        path: tuple[Any, ...],
        prefix: str,
        normalize: bool,
        limit: float | None,
    ) -> None:
        self._owner, self.space, self.path, self.prefix = owner, space, path, prefix
        self._is_categorical = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        self._is_image = isinstance(space, spaces.Image)
        self._given_shape = tuple(space.shape)
        self.shape = self._given_shape
        if self._is_categorical or not self.shape:
            self.shape = (space.flat_dim,)
        self._is_ready = bool(self._given_shape) and not (self._is_categorical or self._is_image)
        self._statistics: list[str] = []
        self._limit = limit
        if normalize and isinstance(space, spaces.Box) and not self._is_image:
            self._statistics = [f"{self.prefix}obs_{name}" for name in ("mean", "std", "count")]
            start = np.zeros(self.shape), np.ones(self.shape), np.zeros(())
            for name, value in zip(self._statistics, start, strict=True):
                owner.add_variable(name, value, trainable=False)
            self._exact = owner._exact_statistics[self._statistics[0]] = ExactStatistics(
                owner, self._statistics, self.shape
            )

    def encode(self, value: Any, is_flat: bool) -> tuple[Tensor, tuple[Any, ...]]:
        """A float tensor of shape (batch, *shape), and the leading axes that `batch` joins."""
        owner, b = self._owner, self._owner.backend
        x = b.tensor(value)
        if self._is_ready and x.shape[1:] == self.shape and not is_flat:
            x, leading = b.to_float(x), b.shape(x)[:1]
        else:
            x, leading = self._to_rows(x, is_flat or self._is_flattened(x))
        if self._statistics:
            x = (x - getattr(owner, self._statistics[0])) / getattr(owner, self._statistics[1])
            if self._limit is not None:
                x = b.clip(x, -self._limit, self._limit)
        return x, leading

    def update_statistics(self, values: Tensor) -> None:
        if not (self._statistics and self.space.flat_dim):
            return
        if is_torch_tensor(values):
            self._is_flattened(values)  # It raises if the shape does not fit.
        else:
            values = self.space.batch(values)
        self._exact.update(values)

    def _to_rows(self, x: Tensor, is_flat: bool) -> tuple[Tensor, tuple[Any, ...]]:
        b = self._owner.backend
        n_leading = len(x.shape) - (1 if is_flat else len(self._given_shape))
        leading = b.shape(x)[:n_leading]
        if self._is_image:
            x = b.scale_pixels(x)
        else:
            x = self._one_hot(x) if self._is_categorical and not is_flat else b.to_float(x)
        n_rows = -1 if self.space.flat_dim else math.prod(leading)  # -1 cannot stand beside 0.
        return x if x.shape[1:] == self.shape else b.reshape(x, (n_rows, *self.shape)), leading

    def _is_flattened(self, x: Tensor) -> bool:
        shape, own = tuple(x.shape), self._given_shape
        if not own:
            is_row = self._is_categorical and len(shape) > 1 and shape[-1] == self.shape[0]
            return is_row and self._owner.backend.is_float(x)
        if shape[-len(own) :] == own:
            return False
        if shape[-1:] == (self.space.flat_dim,):
            return True
        raise ValueError(
            f"Observations of shape {shape} do not fit {self.space}: the last axes must be "
            f"{own}, or {(self.space.flat_dim,)} if flattened."
        )

    def _one_hot(self, x: Tensor) -> Tensor:
        b = self._owner.backend
        sizes = np.ravel(self.space.nvec if self._given_shape else self.space.n).tolist()
        columns = b.to_float(b.reshape(x, (-1, len(sizes))))
        pairs = enumerate(zip(sizes, np.ravel(self.space.start).tolist(), strict=True))
        return b.concat([b.one_hot(columns[:, i] - start, n) for i, (n, start) in pairs])


class Preprocessor:
    """Encodes each array of an observation, in the order in which its space flattens them."""

    def __init__(
        self, owner: Component, space: Any, *, normalize: bool, limit: float | None
    ) -> None:
        self._owner, self._space = owner, space
        self.inputs: list[Input] = []
        for path, leaf in _leaves(space, ()):
            prefix = "".join(re.sub(r"\W", "_", f"{key}_") for key in path)
            while any(prefix == other.prefix for other in self.inputs):  # As for "a.b" and "a_b".
                prefix += "_"
            self.inputs.append(Input(owner, leaf, path, prefix, normalize, limit))

    def __call__(self, observations: Tree) -> tuple[list[Tensor], tuple[Any, ...]]:
        """The encoded inputs with one batch axis, and the leading axes that it joins."""
        if not self.inputs[0].path:
            x, leading = self.inputs[0].encode(observations, False)
            return [x], leading
        parts = zip(self.inputs, self._split(self._space, observations, False), strict=True)
        encoded = [leaf.encode(*part) for leaf, part in parts]
        return [x for x, _ in encoded], encoded[0][1]

    def nest(self, encoded: list[Tensor]) -> Tree:
        """Encoded inputs in the structure of the space."""
        remaining = iter(encoded)
        return map_spaces(lambda _: next(remaining), self._space)

    def update_statistics(self, observations: Tree) -> None:
        """Tensors stay on their device. Only their mean and variance come to the host."""
        space = self._space
        if isinstance(space, NestedSpace) and not isinstance(observations, space._container):
            observations = space.batch(observations)
        parts = self._split(space, observations, False)
        for leaf, (values, _) in zip(self.inputs, parts, strict=True):
            leaf.update_statistics(values)

    def _split(self, space: Any, value: Tree, is_flat: bool) -> Iterator[tuple[Any, bool]]:
        if not isinstance(space, NestedSpace):
            yield value, is_flat
            return
        if not isinstance(value, Mapping | tuple | list):
            value, is_flat = space.split_flat(self._owner.backend.tensor(value)), True
        for key, part in space.parts():
            try:
                item = value[key]
            except (LookupError, TypeError):
                raise ValueError(f"These observations lack the part {key!r} of {space}.") from None
            yield from self._split(part, item, is_flat)


def _leaves(space: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, NestedSpace):
        for key, part in space.parts():
            yield from _leaves(part, (*path, key))
    else:
        yield path, space
