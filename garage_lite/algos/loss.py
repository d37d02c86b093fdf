"""What a loss hook returns."""

import dataclasses
from collections.abc import Mapping

from garage_lite.core import Tensor

Metrics = dict[str, Tensor]


@dataclasses.dataclass(frozen=True)
class Loss:
    """A scalar to minimise, with metrics for the log. A hook may return the bare scalar instead.

    `loss + term` and `loss - term` take a tensor or another `Loss`, and keep the metrics of both.

    Attributes:
        metrics: Columns for the log. Each is averaged over the epoch.
        td_errors: One for each transition of a replayed minibatch. With prioritised replay, their
            absolute values become the transitions' priorities.
    """

    value: Tensor
    metrics: Metrics = dataclasses.field(default_factory=dict)
    td_errors: Tensor | None = None

    @classmethod
    def of(cls, result: "Loss | Tensor") -> "Loss":
        """Wrap a hook's result in a `Loss`, unless it is one already."""
        return result if isinstance(result, Loss) else cls(result)

    def logged_as(self, name: str) -> "Loss":
        """The same loss, with its value also logged in the column `name`."""
        return Loss(self.value, {**self.metrics, name: self.value}, self.td_errors)

    def plus(self, term: "Loss | Tensor", weight: float = 1.0) -> "Loss":
        """This loss plus `weight * term`. At a weight of 0, only the term's metrics are added."""
        other = Loss.of(term)
        value = self.value
        if weight:
            value = value + (other.value if weight == 1 else weight * other.value)
        return Loss(value, self.metrics, self.td_errors).with_defaults(
            other.metrics, other.td_errors
        )

    def with_defaults(self, metrics: Mapping[str, Tensor], td_errors: Tensor | None) -> "Loss":
        """The same loss with these metrics and TD errors added. Its own take precedence."""
        own_errors = td_errors if self.td_errors is None else self.td_errors
        return Loss(self.value, {**metrics, **self.metrics}, own_errors)

    def __add__(self, term: "Loss | Tensor") -> "Loss":
        return self.plus(term)

    def __sub__(self, term: "Loss | Tensor") -> "Loss":
        return self.plus(term, -1.0)

    def __mul__(self, weight: Tensor) -> "Loss":
        return Loss(self.value * weight, self.metrics, self.td_errors)

    def __truediv__(self, divisor: Tensor) -> "Loss":
        return Loss(self.value / divisor, self.metrics, self.td_errors)

    __radd__ = __add__
    __rmul__ = __mul__
