"""Synchronous advantage actor-critic."""

from typing import Unpack

from garage_lite.algos.algorithm import Runner
from garage_lite.algos.loss import Loss
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.algos.on_policy.samples import Samples
from garage_lite.algos.optimizers import OptimizerOptions
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import BatchSize, Fraction, NonNegative
from garage_lite.functional import Distribution, mean_squared_error, policy_gradient_loss


@configurable
class A2C(JointlyTrained):
    """One step on the policy gradient and the value error, for every few steps of each env.

    Synchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783). With A the advantage,

        loss = -mean(log π(a|s) A)
               - entropy_weight * mean(entropy) + value_weight * mean((V(s) - return)²)

    Attributes:
        n_steps: Steps of each env for one update. An epoch holds as many updates as fit.
    """

    lr: Schedule = 7e-4
    n_steps: BatchSize = 5
    gae_lambda: Fraction = 1.0
    center_adv: bool = False
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5

    def check_settings(self) -> None:
        super().check_settings()
        if self.trains_on_sequences and self.n_steps % min(self.n_steps, self.sequence_length):
            raise ConfigError(
                f"With a recurrent network, n_steps ({self.n_steps}) must be a multiple of "
                f"sequence_length ({self.sequence_length}), or less than it."
            )

    def make_optimizer(
        self, *modules: NativeModule, **options: Unpack[OptimizerOptions]
    ) -> Optimizer:
        """Adam without momentum, which is the paper's RMSProp with bias correction."""
        options.setdefault("beta1", 0.0)
        options.setdefault("beta2", 0.99)
        return super().make_optimizer(*modules, **options)

    def train(self, runner: Runner) -> None:
        for _ in runner.step_epochs():
            while runner.total_env_steps < runner.planned_env_steps:
                progress, n_envs = runner.progress, runner.sampler.n_envs or 1
                self.learn(self._obtain_steps(runner, self.n_steps * n_envs), progress)
            self.log_metrics()

    def update(self, samples: Samples) -> None:
        """One gradient step on the whole batch."""
        self.record_metrics(self.compiled(self.gradient_step)(samples))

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
        """-mean(log π(a|s) A), as in Mnih et al. 2016."""
        log_probs = distribution.log_prob(batch.actions)
        return policy_gradient_loss(self.backend, log_probs=log_probs, advantages=batch.advantages)

    def value_loss(self, values: Tensor, batch: Samples) -> Loss | Tensor:
        """mean((V(s) - return)²)."""
        return mean_squared_error(self.backend, predictions=values, targets=batch.returns)
