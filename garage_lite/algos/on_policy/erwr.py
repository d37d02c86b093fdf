"""Episodic reward-weighted regression."""

from garage_lite.algos.loss import Loss
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, NonNegative, Repeats
from garage_lite.functional import Distribution, mean_squared_error, weighted_mean


@configurable
class ERWR(JointlyTrained):
    """Fits the policy to its own actions, each weighted by how well things went after it.

    Episodic reward-weighted regression (Kober and Peters 2009, "Policy search for motor primitives
    in robotics"). As in rllab, the weights are w = A - min(A), where the advantages A are first
    standardised over the whole batch.

        loss = -mean(w log π(a|s))
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)

    Attributes:
        minibatch_size: The batch is split evenly into minibatches of about this many steps.
        update_epochs: Passes over each batch.
    """

    lr: Schedule = 1e-3
    minibatch_size: Count = 256
    update_epochs: Repeats = 10
    positive_adv: bool = True
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5

    def check_settings(self) -> None:
        super().check_settings()
        if not self.positive_adv:
            raise ConfigError(
                "ERWR needs positive_adv=True: with a negative weight, its loss has no minimum."
            )

    def update(self, samples: Samples) -> None:
        """Compute each step's weight, and then pass over the batch `update_epochs` times."""
        rows = self.minibatches(samples, self.minibatch_size, self.update_epochs)
        batch = self.backend.tensors(samples)
        extras = {**(batch.extras or {}), "weights": self.regression_weights(batch)}
        self.step_on_minibatches(batch._replace(extras=extras), rows)

    def regression_weights(self, batch: Samples) -> Tensor:
        """w = A - min(A), for each step. It gets the whole batch as tensors and is not compiled."""
        return self.with_shaped_advantages(batch).advantages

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
        """-mean(w log π(a|s)), as in Kober and Peters 2009."""
        log_probs = distribution.log_prob(batch.actions)
        return -weighted_mean(self.backend, log_probs, batch.extras["weights"])

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)
