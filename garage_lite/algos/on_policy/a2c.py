"""Synchronous advantage actor-critic (Mnih et al. 2016)."""

from typing import ClassVar

from garage_lite.algos.algorithm import Metrics, Runner
from garage_lite.algos.on_policy.base import Samples
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, Fraction
from garage_lite.functional import policy_gradient_loss


@configurable
class A2C(JointlyTrained):
    """One step on the policy gradient and the value error, for every few steps of each env.

    Attributes:
        n_steps: Steps of each env for one update. An epoch holds as many updates as fit.
    """

    lr: Schedule = 7e-4
    n_steps: Count = 5
    gae_lambda: Fraction = 1.0
    center_adv: bool = False

    # Adam without momentum is the paper's RMSProp, with its start corrected.
    _adam_settings: ClassVar[dict[str, float]] = {"beta1": 0.0, "beta2": 0.99, "epsilon": 1e-5}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._is_recurrent and self.n_steps % min(self.n_steps, self.sequence_length):
            raise ConfigError(
                f"With a recurrent network, n_steps ({self.n_steps}) must be a multiple of "
                f"sequence_length ({self.sequence_length}), or less than it."
            )
        self._take_step = self.backend.compile(self._step, optimize=self.compile)

    def train(self, runner: Runner) -> None:
        for epoch in runner.step_epochs():
            while runner.total_env_steps < (epoch + 1) * runner.batch_size:
                progress = runner.progress
                self.learn(runner.obtain_steps(self.n_steps * runner.sampler.n_envs), progress)
            self._record_metrics()

    def _improve(self, samples: Samples, progress: float) -> None:
        self._note(self._take_step(samples, value_at(self.lr, progress)))

    def _step(self, samples: Samples, lr: Tensor) -> Metrics:
        return self.optimizer.minimize(lambda: self._loss(samples), lr=lr)

    def _loss(self, batch: Samples) -> tuple[Tensor, Metrics]:
        distribution, values = self._forward(batch)
        policy_loss = policy_gradient_loss(
            self.backend,
            log_probs=distribution.log_prob(batch.actions),
            advantages=self._shape_advantages(batch.advantages),
        )
        return self._total_loss(policy_loss, distribution, values, batch)
