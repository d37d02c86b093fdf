"""A normal distribution, squashed into (-1, 1)."""

from collections.abc import Sequence
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, Normal, constraints


def diagonal_normal(loc: Tensor, scale: Tensor) -> Independent:
    """Independent normals whose last axis is one event."""
    return Independent(Normal(loc, scale, validate_args=False), 1, validate_args=False)


class TanhNormal(Distribution):
    """tanh(x) for independent normals x, whose last axis is one event.

    Samples, `log_prob` and `mean` are squashed. `variance`, `entropy`, `cdf` and `icdf` are those
    of x.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    has_rsample = True

    def __init__(self, loc: Tensor, scale: Tensor) -> None:
        self._normal = diagonal_normal(loc, scale)
        super().__init__(self._normal.batch_shape, self._normal.event_shape, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._normal.mean.tanh()

    @property
    def variance(self) -> Tensor:
        return self._normal.variance

    def rsample_with_pre_tanh_value(
        self, sample_shape: Sequence[int] = ()
    ) -> tuple[Tensor, Tensor]:
        """A differentiable sample, before and after it is squashed."""
        raw = self._normal.rsample(torch.Size(sample_shape))
        return raw, raw.tanh()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.rsample_with_pre_tanh_value(sample_shape)[1]

    def log_prob(
        self, value: Tensor, pre_tanh_value: Tensor | None = None, epsilon: float = 1e-6
    ) -> Tensor:
        """The log-density of squashed values.

        Args:
            pre_tanh_value: The same values before they were squashed, which is more exact near ±1.
            epsilon: Keeps the result finite at ±1.
        """
        raw = pre_tanh_value
        if raw is None:
            edge = 1 + epsilon
            raw = 0.5 * ((edge + value).log() - (edge - value).log())
        slope = 1 - value.square()
        slope = slope - slope.detach().clamp_max(0)  # Not negative, and with its gradient intact.
        return self._normal.log_prob(raw) - (slope + epsilon).log().sum(-1)

    def entropy(self) -> Tensor:
        return self._normal.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """For each entry of x, before the tanh."""
        return self._normal.base_dist.cdf(value)

    def icdf(self, value: Tensor) -> Tensor:
        """For each entry of x, before the tanh."""
        return self._normal.base_dist.icdf(value)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> Self:
        wider = self._normal.expand(torch.Size(batch_shape))
        return type(self)(wider.mean, wider.base_dist.scale)

    def __repr__(self) -> str:
        return type(self).__name__
