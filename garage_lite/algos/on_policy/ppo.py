"""Proximal policy optimisation (Schulman et al. 2017)."""

import numpy as np

from garage_lite.algos.on_policy.base import OnPolicyAlgorithm, Samples
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule, value_at
from garage_lite.core.settings import Count, NonNegative, Positive
from garage_lite.functional import clipped_surrogate_loss, mean_squared_error

Metrics = dict[str, Tensor]


@configurable
class PPO(OnPolicyAlgorithm):
    """Several passes of minibatch steps on the clipped objective, for each batch.

    Attributes:
        minibatch_size: The batch is split evenly into minibatches of about this size.
        update_epochs: Passes over each batch.
        clip_range: How far the likelihood ratio may move from 1 and still gain.
        entropy_weight: The weight of the entropy bonus.
        value_weight: The weight of the baseline's mean squared error.
    """

    lr: Schedule = 3e-4
    minibatch_size: Count = 64
    update_epochs: Count = 10
    clip_range: Schedule = 0.2
    entropy_weight: NonNegative = 0.0
    value_weight: NonNegative = 0.5
    max_grad_norm: Positive | None = 0.5

    state_fields = ("optimizer",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimizer = self.backend.optimizer(
            *self._networks, epsilon=1e-5, max_grad_norm=self.max_grad_norm
        )
        self._take_steps = self.backend.compile_loop(self._step, optimize=self.compile)

    def _improve(self, samples: Samples, progress: float) -> None:
        n_samples = len(samples.returns)
        n_minibatches = max(1, round(n_samples / self.minibatch_size))
        size = n_samples // n_minibatches  # Each pass leaves out a few rows if this is not exact.
        passes = [self._rng.permutation(n_samples) for _ in range(self.update_epochs)]
        minibatches = np.stack(passes)[:, : n_minibatches * size].reshape(-1, size)
        lr, clip_range = value_at(self.lr, progress), value_at(self.clip_range, progress)
        self._note(self._take_steps(minibatches, samples, lr, clip_range))
        self._note({"LearningRate": lr})

    def _step(self, rows: Tensor, samples: Samples, lr: Tensor, clip_range: Tensor) -> Metrics:
        minibatch = self.backend.take_rows(samples, rows)
        return self.optimizer.minimize(lambda: self._loss(minibatch, clip_range), lr=lr)

    def _loss(self, samples: Samples, clip_range: Tensor) -> tuple[Tensor, Metrics]:
        b = self.backend
        distribution, values = self._forward(samples.observations)
        log_ratios = distribution.log_prob(samples.actions) - samples.log_probs
        ratios = b.exp(log_ratios)
        advantages = self._shape_advantages(samples.advantages)
        loss = clipped_surrogate_loss(
            b, ratios=ratios, advantages=advantages, clip_range=clip_range
        )
        entropy = b.mean(distribution.entropy())
        metrics = {"PolicyLoss": loss, "Entropy": entropy}
        if self.entropy_weight:
            loss = loss - self.entropy_weight * entropy
        if values is not None:
            metrics["ValueLoss"] = mean_squared_error(
                b, predictions=values, targets=samples.returns
            )
            loss = loss + self.value_weight * metrics["ValueLoss"]
        with b.no_grad():
            metrics["ApproxKL"] = b.mean(ratios - 1 - log_ratios)
        return loss, metrics
