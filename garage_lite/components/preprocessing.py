"""Turns observations into float tensors. No other part of a network divides pixels by 255."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias, cast

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import Component
from garage_lite.components.exact_statistics import ExactStatistics
from garage_lite.core import Tensor
from garage_lite.core.backend import is_torch_tensor
from garage_lite.core.tree import Tree
from garage_lite.spaces.base import ArraySpace
from garage_lite.spaces.nested import NestedSpace, map_spaces

#: The keys and positions that lead to one array in a nested observation.
_Path: TypeAlias = tuple[str | int, ...]
#: The sizes of a batch's leading axes. In a TensorFlow graph, a size may be a scalar tensor.
_Leading: TypeAlias = tuple[Tensor, ...]


class Input:
    """Encodes one array of the observation as floats.

    Attributes:
        path: Its place in a nested observation, which is empty for any other.
        prefix: The start of the names of the variables that belong to it.
        shape: Its shape once it is encoded. Categories become one-hot.
    """

    def __init__(
        self,
        owner: Component,
        space: ArraySpace,
        path: _Path,
        prefix: str,
        normalize: bool,
        limit: float | None,
    ) -> None:
        self._owner = owner
        self.space = space
        self.path = path
        self.prefix = prefix
        self._is_categorical = False
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            self._is_categorical = True
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            self._sizes: list[int] = np.ravel(sizes).tolist()
            self._starts: list[int] = np.ravel(space.start).tolist()
        self._is_image = isinstance(space, spaces.Image)
        self._given_shape = tuple(space.shape)
        self.shape = self._given_shape
        if self._is_categorical or not self.shape:
            self.shape = (space.flat_dim,)
        self._needs_only_cast = bool(self._given_shape) and not (
            self._is_categorical or self._is_image
        )
        self._statistics: list[str] = []  # The names of the variables for `normalize`.
        self._limit = limit
        if normalize and isinstance(space, spaces.Box) and not self._is_image:
            self._statistics = [f"{self.prefix}obs_{name}" for name in ("mean", "std", "count")]
            start = np.zeros(self.shape), np.ones(self.shape), np.zeros(())
            for name, value in zip(self._statistics, start, strict=True):
                owner.add_variable(name, value, trainable=False)
            self._exact = ExactStatistics(owner, self._statistics, self.shape)
            owner._exact_statistics[self._statistics[0]] = self._exact

    def encode(self, value: Tensor, is_flat: bool) -> tuple[Tensor, _Leading]:
        """A float tensor of shape (rows, *shape), and the leading axes that became those rows."""
        owner, b = self._owner, self._owner.backend
        x = b.tensor(value)
        if self._needs_only_cast and x.shape[1:] == self.shape and not is_flat:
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

    def _to_rows(self, x: Tensor, is_flat: bool) -> tuple[Tensor, _Leading]:
        b = self._owner.backend
        n_leading = len(x.shape) - (1 if is_flat else len(self._given_shape))
        leading = b.shape(x)[:n_leading]
        if self._is_image:
            x = b.scale_pixels(x)
        elif self._is_categorical and not is_flat:
            x = self._one_hot(x)
        else:
            x = b.to_float(x)
        if tuple(x.shape[1:]) != self.shape:
            # A reshape cannot infer the number of rows if the rows are empty.
            n_rows = -1 if self.space.flat_dim else math.prod(leading)
            x = b.reshape(x, (n_rows, *self.shape))
        return x, leading

    def _is_flattened(self, x: Tensor) -> bool:
        """Whether `x` holds values as `space.flatten_n` gives them, and not in their own shape."""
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
        columns = b.to_float(b.reshape(x, (-1, len(self._sizes))))
        pairs = enumerate(zip(self._sizes, self._starts, strict=True))
        return b.concat([b.one_hot(columns[:, i] - start, n) for i, (n, start) in pairs])


class Preprocessor:
    """Encodes each array of an observation, in the order in which its space flattens them."""

    def __init__(
        self, owner: Component, space: spaces.Space, *, normalize: bool, limit: float | None
    ) -> None:
        self._owner = owner
        self._space = space
        self.inputs: list[Input] = []
        for path, leaf in _leaves(space, ()):
            prefix = "".join(re.sub(r"\W", "_", f"{key}_") for key in path)
            while any(prefix == other.prefix for other in self.inputs):  # As for "a.b" and "a_b".
                prefix += "_"
            self.inputs.append(Input(owner, leaf, path, prefix, normalize, limit))

    def __call__(self, observations: Tree) -> tuple[list[Tensor], _Leading]:
        """The encoded inputs as rows, and the leading axes that became those rows."""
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
        """Add a batch to the statistics. Of tensors, only the mean and variance leave the GPU."""
        space = self._space
        if isinstance(space, NestedSpace) and not isinstance(observations, space._container):
            observations = space.batch(observations)
        parts = self._split(space, observations, False)
        for leaf, (values, _) in zip(self.inputs, parts, strict=True):
            leaf.update_statistics(values)

    def _split(
        self, space: spaces.Space, value: Tree, is_flat: bool
    ) -> Iterator[tuple[Tensor, bool]]:
        """Each array of the observations, and whether it was cut from flattened rows."""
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


def _leaves(space: spaces.Space, path: _Path) -> Iterator[tuple[_Path, ArraySpace]]:
    if isinstance(space, NestedSpace):
        for key, part in space.parts():
            yield from _leaves(part, (*path, key))
    else:
        yield path, cast(ArraySpace, space)
