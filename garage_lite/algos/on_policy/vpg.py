"""The vanilla policy gradient, with a baseline."""

from typing import ClassVar

from garage_lite.algos.loss import Loss, Metrics
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.on_policy.separate import SeparatelyTrained
from garage_lite.algos.optimizers import BuiltOptimizer
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import NonNegative, Positive
from garage_lite.functional import Distribution, mean_squared_error, policy_gradient_loss


@configurable
class VPG(SeparatelyTrained):
    """One step along the policy gradient of each whole batch.

    The vanilla policy gradient, or REINFORCE (Williams 1992, "Simple statistical gradient-following
    algorithms for connectionist reinforcement learning"). With A the advantage,

        loss = -mean(log π(a|s) A) - entropy_weight * mean(entropy)

    A value network is then trained on mean((V(s) - return)²).

    Attributes:
        policy_lr: The policy's learning rate. By default `lr`.
        max_grad_norm: Clips the norm of the policy's gradient, but not the value network's.
    """

    lr: Schedule = 3e-3
    policy_lr: Schedule | None = None
    entropy_weight: NonNegative = 0.0
    max_grad_norm: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("optimizer",)
    optimizer_names: ClassVar[tuple[str, ...]] = ("optimizer", "value_optimizer")

    def build_parts(self) -> None:
        super().build_parts()
        self.optimizer: BuiltOptimizer = self.make_optimizer(
            self.policy, rate="policy_lr", max_grad_norm=self.max_grad_norm
        )

    def update(self, samples: Samples) -> None:
        self.record_metrics(self.compiled(self.gradient_step)(samples))
        self.fit_value_network(samples)

    def gradient_step(self, batch: Samples) -> Metrics:
        """One gradient step of the policy on `loss`. It is compiled."""
        batch = self.with_shaped_advantages(batch)
        lr = self.learning_rate("policy_lr")
        return self.minimize(self.optimizer, lambda: self.loss(batch), lr).metrics

    def loss(self, batch: Samples) -> Loss:
        """policy_loss - entropy_weight * mean(entropy)."""
        distribution = self.policy(batch.policy_inputs)
        loss = Loss.of(self.policy_loss(distribution, batch)).logged_as("PolicyLoss")
        entropy = Loss(self.backend.mean(distribution.entropy())).logged_as("Entropy")
        return loss.plus(entropy, -self.entropy_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """-mean(log π(a|s) A), as in Williams 1992."""
        log_probs = distribution.log_prob(batch.actions)
        return policy_gradient_loss(self.backend, log_probs=log_probs, advantages=batch.advantages)

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)
