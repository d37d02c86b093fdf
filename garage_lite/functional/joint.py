"""Distributions over actions with several independent parts."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.core import Backend, Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.functional.distributions import Categorical, Distribution


class MultiCategorical(Distribution):
    """An array of independent categorical choices, for `MultiDiscrete` actions.

    `sizes` has the number of choices of each entry. The last axis of `logits` holds the logits of
    the first entry, then those of the second, and so on.
    """

    def __init__(
        self, backend: Backend, logits: Tensor, *, sizes: ArrayLike, start: ArrayLike = 0
    ) -> None:
        self.backend, self.logits, self._shape = backend, logits, np.shape(sizes)
        self._edges = list(itertools.pairwise([0, *np.cumsum(np.ravel(sizes)).tolist()]))
        starts = np.broadcast_to(start, self._shape).ravel().tolist()
        self._parts = [
            Categorical(backend, logits[..., low:high], start=first)
            for (low, high), first in zip(self._edges, starts, strict=True)
        ]

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"logits": self.logits}

    @property
    def info(self) -> dict[str, Tensor]:
        return {"prob": self.probs}

    @property
    def probs(self) -> Tensor:
        return self.backend.concat([part.probs for part in self._parts])

    @property
    def mode(self) -> Tensor:
        return self._join([part.mode for part in self._parts])

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        if isinstance(noise, np.random.Generator):
            noise = self.backend.tensor(self.draw_noise(noise))
        pairs = zip(self._parts, self._edges, strict=True)
        return self._join([part.sample(noise[..., low:high]) for part, (low, high) in pairs])

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        return rng.gumbel(size=(*leading, *self.logits.shape))

    def log_prob(self, actions: Tensor) -> Tensor:
        b = self.backend
        columns = b.reshape(b.tensor(actions), (*b.shape(self.logits)[:-1], len(self._parts)))
        return sum(part.log_prob(columns[..., i]) for i, part in enumerate(self._parts))

    def entropy(self) -> Tensor:
        return sum(part.entropy() for part in self._parts)

    def kl(self, other: "MultiCategorical") -> Tensor:
        return sum(own.kl(theirs) for own, theirs in zip(self._parts, other._parts, strict=True))

    def _join(self, columns: Sequence[Tensor]) -> Tensor:
        b = self.backend
        return b.reshape(b.stack(columns, -1), (*b.shape(self.logits)[:-1], *self._shape))


class Bernoulli(Distribution):
    """An array of independent zeros and ones, for `MultiBinary` actions.

    An entry is 1 with the probability `sigmoid(logit)`. It samples `logits + noise > 0`, with
    logistic noise, and gives the result this `shape`.
    """

    def __init__(self, backend: Backend, logits: Tensor, *, shape: Sequence[int] | None = None):
        self.backend, self.logits = backend, logits
        self._shape = (logits.shape[-1],) if shape is None else tuple(shape)

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"logits": self.logits}

    @property
    def info(self) -> dict[str, Tensor]:
        return {"prob": self.probs}

    @property
    def probs(self) -> Tensor:
        return self.backend.activations["sigmoid"](self.logits)

    @property
    def mode(self) -> Tensor:
        return self._threshold(self.logits)

    def sample(self, noise: np.random.Generator | Tensor) -> Tensor:
        if isinstance(noise, np.random.Generator):
            noise = self.backend.tensor(self.draw_noise(noise))
        return self._threshold(self.logits + noise)

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        return rng.logistic(size=(*leading, *self.logits.shape))

    def log_prob(self, actions: Tensor) -> Tensor:
        b = self.backend
        shape = (*b.shape(self.logits)[:-1], math.prod(self._shape))
        return self._expected_log_prob(b.reshape(b.to_float(b.tensor(actions)), shape))

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self.probs)

    def kl(self, other: "Bernoulli") -> Tensor:
        return self._expected_log_prob(self.probs) - other._expected_log_prob(self.probs)

    def _expected_log_prob(self, ones: Tensor) -> Tensor:
        """The expected log-probability, if each entry is 1 with the probability in `ones`."""
        return self.backend.sum(ones * self.logits - self.backend.softplus(self.logits), -1)

    def _threshold(self, scores: Tensor) -> Tensor:
        b = self.backend
        bits = b.argmax(b.stack([b.zeros_like(scores), scores], -1))
        return b.reshape(bits, (*b.shape(scores)[:-1], *self._shape))


class Joint(Distribution):
    """Independent distributions in dicts and tuples, over actions of the same structure."""

    def __init__(self, backend: Backend, parts: Tree) -> None:
        self.backend, self.parts = backend, parts

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The parameters of all parts, named by path, such as "steer/mean"."""
        return _by_path(tree.map_leaves(lambda part: part.parameters, self.parts))

    @property
    def info(self) -> dict[str, Tensor]:
        return _by_path(tree.map_leaves(lambda part: part.info, self.parts))

    @property
    def mode(self) -> Tree:
        return tree.map_leaves(lambda part: part.mode, self.parts)

    def sample(self, noise: np.random.Generator | Tree) -> Tree:
        if isinstance(noise, np.random.Generator):
            return tree.map_leaves(lambda part: part.sample(noise), self.parts)
        return tree.map_leaves(lambda part, own: part.sample(own), self.parts, noise)

    def draw_noise(self, rng: np.random.Generator, *leading: int) -> Tree:
        return tree.map_leaves(lambda part: part.draw_noise(rng, *leading), self.parts)

    @property
    def takes_noise(self) -> bool:
        return super().takes_noise and all(part.takes_noise for part in tree.leaves(self.parts))

    def log_prob(self, actions: Tree) -> Tensor:
        return sum(tree.leaves(tree.map_leaves(lambda p, a: p.log_prob(a), self.parts, actions)))

    def entropy(self) -> Tensor:
        return sum(part.entropy() for part in tree.leaves(self.parts))

    def kl(self, other: "Joint") -> Tensor:
        return sum(tree.leaves(tree.map_leaves(lambda p, q: p.kl(q), self.parts, other.parts)))


def _by_path(tensors: Tree) -> dict[str, Tensor]:
    return dict(tree.named_leaves(tensors))
