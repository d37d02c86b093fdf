"""On-policy algorithms with one loss for the policy and the baseline."""

from typing import ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.on_policy.base import OnPolicyAlgorithm, Samples
from garage_lite.core import Tensor, configurable
from garage_lite.core.settings import NonNegative, Positive
from garage_lite.functional import Distribution, mean_squared_error


@configurable
class JointlyTrained(OnPolicyAlgorithm):
    """One optimizer trains both networks, so they may share a trunk.

    Attributes:
        entropy_weight: The weight of the entropy bonus.
        value_weight: The weight of the baseline's mean squared error.
    """

    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5
    max_grad_norm: Positive | None = 0.5

    _adam_settings: ClassVar[dict[str, float]] = {"epsilon": 1e-5}
    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimizer = self.backend.optimizer(
            *self._networks, max_grad_norm=self.max_grad_norm, **self._adam_settings
        )

    def _total_loss(
        self, policy_loss: Tensor, distribution: Distribution, values: Tensor | None, batch: Samples
    ) -> tuple[Tensor, Metrics]:
        b, loss = self.backend, policy_loss
        metrics = {"PolicyLoss": policy_loss, "Entropy": b.mean(distribution.entropy())}
        if self.entropy_weight:
            loss = loss - self.entropy_weight * metrics["Entropy"]
        if values is not None:
            metrics["ValueLoss"] = mean_squared_error(b, predictions=values, targets=batch.returns)
            loss = loss + self.value_weight * metrics["ValueLoss"]
        return loss, metrics
