"""Proximal policy optimisation."""

import numpy as np

from garage_lite.algos.loss import Loss
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.core import Tensor, configurable
from garage_lite.core.backend import backend_holding
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, NonNegative, Positive, Repeats
from garage_lite.functional import Distribution, clipped_surrogate_loss, mean_squared_error


@configurable
class PPO(JointlyTrained):
    """Several passes of minibatch steps on the clipped objective, for each batch.

    Schulman et al. 2017, arXiv:1707.06347. With r = π(a|s) / π_old(a|s) and ε = clip_range,

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)

    Attributes:
        minibatch_size: The batch is split evenly into minibatches of about this many steps.
        update_epochs: Passes over each batch.
        clip_range: How far the likelihood ratio may move from 1 and still gain.
        target_kl: Skip the remaining passes once the policy has moved this far from π_old.
    """

    lr: Schedule = 3e-4
    minibatch_size: Count = 64
    update_epochs: Repeats = 10
    clip_range: Schedule = 0.2
    target_kl: Positive | None = None
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5

    def update(self, samples: Samples) -> None:
        """Pass over the batch `update_epochs` times, or until the policy is `target_kl` away."""
        on_device = self.backend.tensors(samples)
        rows = self.minibatches(samples, self.minibatch_size, self.update_epochs)
        # Without a limit, one compiled call takes all the passes.
        for stretch in np.split(rows, self.update_epochs if self.target_kl else 1):
            self.step_on_minibatches(on_device, stretch)
            if self.target_kl and self._kl_from_old_policy(samples) > self.target_kl:
                break
        self.record_metrics({"LearningRate": self.learning_rate("policy_lr")})

    def loss(self, batch: Samples) -> Loss:
        """The policy's loss, less the entropy bonus, plus the value loss."""
        distribution, values = self.distribution_and_values(batch)
        entropy = Loss(self.backend.mean(distribution.entropy())).logged_as("Entropy")
        loss = Loss.of(self.policy_loss(distribution, batch)).logged_as("PolicyLoss")
        loss = loss.plus(entropy, -self.entropy_weight)
        if values is None:
            return loss
        value_loss = Loss.of(self.value_loss(values, batch)).logged_as("ValueLoss")
        return loss.plus(value_loss, self.value_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """The clipped objective, negated."""
        b, clip_range = self.backend, self.scheduled("clip_range")
        log_ratios = distribution.log_prob(batch.actions) - batch.log_probs
        ratios = b.exp(log_ratios)
        loss = clipped_surrogate_loss(
            b, ratios=ratios, advantages=batch.advantages, clip_range=clip_range
        )
        with b.no_grad():
            changes = ratios - 1
            clipped = b.mean(b.to_float(b.abs(changes) > clip_range))
            return Loss(loss, {"ApproxKL": b.mean(changes - log_ratios), "ClipFraction": clipped})

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)

    def _kl_from_old_policy(self, samples: Samples) -> float:
        """The estimate mean(r - 1 - log r), over the whole batch."""
        log_ratios = self.assess(samples)[0] - samples.log_probs
        return float((backend_holding(log_ratios).exp(log_ratios) - 1 - log_ratios).mean())
