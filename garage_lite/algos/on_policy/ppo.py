"""Proximal policy optimisation (Schulman et al. 2017)."""

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.on_policy.base import Samples
from garage_lite.algos.on_policy.joint import JointlyTrained
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count
from garage_lite.functional import clipped_surrogate_loss


@configurable
class PPO(JointlyTrained):
    """Several passes of minibatch steps on the clipped objective, for each batch.

    Attributes:
        minibatch_size: The batch is split evenly into minibatches of about this many steps.
        update_epochs: Passes over each batch.
        clip_range: How far the likelihood ratio may move from 1 and still gain.
    """

    lr: Schedule = 3e-4
    minibatch_size: Count = 64
    update_epochs: Count = 10
    clip_range: Schedule = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._take_steps = self.backend.compile_loop(self._step, optimize=self.compile)

    def _improve(self, samples: Samples, progress: float) -> None:
        minibatches = self._minibatches(samples, self.minibatch_size, self.update_epochs)
        lr, clip_range = value_at(self.lr, progress), value_at(self.clip_range, progress)
        self._note(self._take_steps(minibatches, samples, lr, clip_range))
        self._note({"LearningRate": lr})

    def _step(self, rows: Tensor, samples: Samples, lr: Tensor, clip_range: Tensor) -> Metrics:
        minibatch = self.backend.take_rows(samples, rows)
        return self.optimizer.minimize(lambda: self._loss(minibatch, clip_range), lr=lr)

    def _loss(self, batch: Samples, clip_range: Tensor) -> tuple[Tensor, Metrics]:
        b = self.backend
        distribution, values = self._forward(batch)
        log_ratios = distribution.log_prob(batch.actions) - batch.log_probs
        ratios = b.exp(log_ratios)
        policy_loss = clipped_surrogate_loss(
            b,
            ratios=ratios,
            advantages=self._shape_advantages(batch.advantages),
            clip_range=clip_range,
        )
        loss, metrics = self._total_loss(policy_loss, distribution, values, batch)
        with b.no_grad():
            metrics["ApproxKL"] = b.mean(ratios - 1 - log_ratios)
        return loss, metrics
