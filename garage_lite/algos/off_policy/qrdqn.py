"""Quantile-regression DQN."""

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy import distributional
from garage_lite.algos.off_policy.dqn import DQN
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive
from garage_lite.functional import quantile_huber_losses, weighted_mean


@configurable
class QRDQN(DQN):
    """DQN that learns quantiles of the return. Its Q-function needs `n_quantiles`.

    Dabney et al. 2018, arXiv:1710.10044. With θ_i the quantile at the level τ_i = (i + 1/2) / n,
    θ' those of the target network, and u the best next action,

        loss = mean(Σ_i mean_j |τ_i - [δ_ij < 0]| huber(δ_ij))
        δ_ij = r + discount * θ'_j(s', u) - θ_i(s, a)
    """

    lr: Schedule = 5e-5
    double: bool = False
    max_grad_norm: Positive | None = None
    adam_epsilon: Positive = 0.01 / 32

    def predictions(self, batch: Minibatch) -> Tensor:
        """The quantiles θ_i(s, a), of shape (n, n_quantiles)."""
        return distributional.outputs_of_taken_action(self, batch)

    def targets(self, batch: Minibatch) -> Tensor:
        """y_j = r + discount * θ'_j(s', u), of shape (n, n_quantiles)."""
        next_quantiles = distributional.outputs_of_best_next_action(self, batch)
        return batch.rewards[:, None] + batch.discounts[:, None] * next_quantiles

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean(Σ_i mean_j |τ_i - [δ_ij < 0]| huber(δ_ij)), as in Dabney et al. 2018.

        Here δ_ij = y_j - θ_i(s, a). Each transition's loss is also its priority.
        """
        b = self.backend
        losses = quantile_huber_losses(b, quantiles=values, targets=targets)
        return Loss(weighted_mean(b, losses, batch.weights), {"AverageQ": b.mean(values)}, losses)

    def _check_qf(self) -> None:
        if not self.qf.n_quantiles:
            raise ConfigError("QRDQN needs a Q-function with n_quantiles, such as n_quantiles=50.")
