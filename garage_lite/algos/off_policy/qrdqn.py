"""Quantile-regression DQN (Dabney et al. 2018)."""

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.dqn import DQN, Noise
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive
from garage_lite.functional import quantile_huber_losses, weighted_mean
from garage_lite.replay_buffer import Transitions


@configurable
class QRDQN(DQN):
    """DQN that learns quantiles of the return. Its Q-function needs `n_quantiles`."""

    lr: Schedule = 5e-5
    double: bool = False
    max_grad_norm: Positive | None = None
    adam_epsilon: Positive = 0.01 / 32

    def _check_qf(self) -> None:
        if not self.qf.n_quantiles:
            raise ConfigError("QRDQN needs a Q-function with n_quantiles, such as n_quantiles=50.")

    def _loss(self, batch: Transitions, noise: Noise) -> tuple[Tensor, Metrics]:
        b = self.backend
        quantiles, next_quantiles = self._distributions(batch, noise)
        targets = batch.rewards[:, None] + batch.discounts[:, None] * next_quantiles
        losses = quantile_huber_losses(b, quantiles=quantiles, targets=targets)
        loss = weighted_mean(b, losses, batch.weights)
        return loss, {"AverageQ": b.mean(quantiles), "Errors": losses}
