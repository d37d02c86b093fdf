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

    Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347). With the probability
    ratio r = π(a|s) / π_old(a|s) and ε = clip_range,

        loss = -mean(min(r A, clip(r, 1 - ε, 1 + ε) A))
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)

    The advantages A and the returns come from GAE, and A is standardised in each minibatch:

           δ_t = reward_t + discount * V(s_(t+1)) - V(s_t)
           A_t = Σ_k (discount * gae_lambda)^k δ_(t+k)
        return = A_t + V(s_t)

    It also takes these settings, shown with their defaults under the class that describes them:

        OnPolicyAlgorithm  discount=0.99, gae_lambda=0.95, center_adv=True, positive_adv=False,
                           normalize_rewards=False, reward_scale=1.0, entropy_reward_weight=0.0,
                           sequence_length=16
        JointlyTrained     policy_lr=None, value_lr=None, max_grad_norm=0.5
        WithOptimizers     optimizer='adam', weight_decay=0.0
        Algorithm          compile=None, auto_compile=True, precision='float32', init_from=None

    Attributes:
        minibatch_size: The batch is split evenly into minibatches of about this many steps.
        update_epochs: Passes over each batch.
        clip_range: Moving r further than this from 1 no longer improves the objective.
        target_kl: Skip the remaining passes once the KL divergence from π_old exceeds this.
    """

    lr: Schedule = 3e-4
    minibatch_size: Count = 64
    update_epochs: Repeats = 10
    clip_range: Schedule = 0.2
    target_kl: Positive | None = None
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5

    def update(self, samples: Samples) -> None:
        """Pass over the batch `update_epochs` times, or until the policy moves by `target_kl`."""
        on_device = self.backend.tensors(samples)
        rows = self.minibatches(samples, self.minibatch_size, self.update_epochs)
        # `target_kl` is checked after each pass. Without it, one compiled call takes all passes.
        n_calls = self.update_epochs if self.target_kl else 1
        for rows_of_call in np.split(rows, n_calls):
            self.step_on_minibatches(on_device, rows_of_call)
            if self.target_kl and self._kl_from_old_policy(samples) > self.target_kl:
                break
        self.record_metrics({"LearningRate": self.learning_rate("policy_lr")})

    def loss(self, batch: Samples) -> Loss:
        """policy_loss - entropy_weight * mean(entropy) + value_weight * value_loss."""
        distribution, values = self.distribution_and_values(batch)
        entropy = Loss(self.backend.mean(distribution.entropy())).logged_as("Entropy")
        loss = Loss.of(self.policy_loss(distribution, batch)).logged_as("PolicyLoss")
        loss = loss.plus(entropy, -self.entropy_weight)
        if values is None:
            return loss
        value_loss = Loss.of(self.value_loss(values, batch)).logged_as("ValueLoss")
        return loss.plus(value_loss, self.value_weight)

    def policy_loss(self, distribution: Distribution, batch: Samples) -> Loss | Tensor:
        """-mean(min(r A, clip(r, 1 - ε, 1 + ε) A)): equation 7 of Schulman et al. 2017, negated."""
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
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)

    def _kl_from_old_policy(self, samples: Samples) -> float:
        """An estimate of KL(π_old || π) over the whole batch: mean(r - 1 - log r)."""
        log_ratios = self.assess(samples)[0] - samples.log_probs
        return float((backend_holding(log_ratios).exp(log_ratios) - 1 - log_ratios).mean())
