"""The vanilla policy gradient (Williams 1992), with a baseline."""

from typing import ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.on_policy.base import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Positive
from garage_lite.functional import policy_gradient_loss


@configurable
class VPG(SeparatelyTrained):
    """One step along the policy gradient of each whole batch."""

    lr: Schedule = 3e-3
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimizer = self.backend.optimizer(self.policy, max_grad_norm=self.max_grad_norm)
        self._take_step = self.backend.compile(self._step, optimize=self.compile)

    def _improve(self, samples: Samples, progress: float) -> None:
        self._note(self._take_step(samples, value_at(self.lr, progress)))
        self._fit_baseline(samples, progress)

    def _step(self, samples: Samples, lr: Tensor) -> Metrics:
        return self.optimizer.minimize(lambda: self._loss(samples), lr=lr)

    def _loss(self, batch: Samples) -> tuple[Tensor, Metrics]:
        b, distribution = self.backend, self.policy(batch.inputs(0))
        loss = policy_gradient_loss(
            b,
            log_probs=distribution.log_prob(batch.actions),
            advantages=self._shape_advantages(batch.advantages),
        )
        entropy = b.mean(distribution.entropy())
        return loss - self.entropy_weight * entropy, {"PolicyLoss": loss, "Entropy": entropy}
