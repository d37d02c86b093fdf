"""The vanilla policy gradient, with a baseline."""

from typing import ClassVar

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import NonNegative, Positive
from garage_lite.functional import Distribution, mean_squared_error, policy_gradient_loss


@configurable
class VPG(SeparatelyTrained):
    """One step along the policy gradient of each whole batch.

    Williams 1992, "Simple statistical gradient-following algorithms for connectionist
    reinforcement learning".

        loss = -mean(log π(a|s) A) - entropy_weight * mean(entropy)

    A value network is then fitted by mean((V(s) - return)²).

    Attributes:
        policy_lr: It replaces `lr`, which is the policy's rate too.
        max_grad_norm: For the policy alone.
    """

    lr: Schedule = 3e-3
    policy_lr: Schedule | None = None
    entropy_weight: NonNegative = 0.0
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)
    optimizer_names: ClassVar[tuple[str, ...]] = ("optimizer", "value_optimizer")

    def build_parts(self) -> None:
        super().build_parts()
        options = {"rate": "policy_lr", "max_grad_norm": self.max_grad_norm}
        self.optimizer = self.make_optimizer(self.policy, **options)

    def update(self, samples: Samples) -> None:
        self.record_metrics(self.compiled(self.gradient_step)(samples))
        self.fit_value_network(samples)

    def gradient_step(self, batch: Samples) -> Metrics:
        """One step of the policy down `loss`. It is compiled."""
        batch, lr = self.with_shaped_advantages(batch), self.learning_rate("policy_lr")
        return self.minimize(self.optimizer, lambda: self.loss(batch), lr).metrics

    def loss(self, batch: Samples) -> Loss:
        """The policy's loss, less the entropy bonus."""
        distribution = self.policy(batch.policy_inputs)
        loss = Loss.of(self.policy_loss(distribution, batch)).logged_as("PolicyLoss")
        entropy = Loss(self.backend.mean(distribution.entropy())).logged_as("Entropy")
        return loss.plus(entropy, -self.entropy_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        log_probs = distribution.log_prob(batch.actions)
        return policy_gradient_loss(self.backend, log_probs=log_probs, advantages=batch.advantages)

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)
