"""Soft actor-critic with critics that learn quantiles of the return."""

import functools
from typing import ClassVar

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import Critic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.components import Component
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.settings import Natural
from garage_lite.core.tree import Tree
from garage_lite.functional import quantile_huber_losses, weighted_mean


@configurable
class TQC(SAC):
    """Truncated quantile critics: SAC whose targets leave out the highest quantiles.

    Kuznetsov et al. 2020, arXiv:2005.04269. Critic i gives `n_quantiles` values θ_im, at the levels
    τ_m = (m + 1/2) / n_quantiles. The quantiles of all target networks at (s', u') are pooled, and
    the highest `n_dropped_quantiles * n_critics` are dropped, which leaves the z_j. In the notation
    of `SAC`,

        critic loss = Σ_i mean over s, m and j of |τ_m - [δ < 0]| huber(δ)
                  δ = y_j - θ_im(s, a)
                y_j = r + discount * (z_j - T log π(u'|s'))
        policy loss = mean(T log π(u|s) - mean over i and m of θ_im(s, u))

    Attributes:
        n_dropped_quantiles: The quantiles to drop for each critic. More makes the values more
            pessimistic.
    """

    n_dropped_quantiles: Natural = 2
    policy_follows_mean_q: bool = True

    takes_discrete_actions: ClassVar[bool] = False

    def check_critic(self, critic: Critic) -> None:
        if not critic.n_quantiles:
            raise ConfigError("TQC needs critics with n_quantiles, such as n_quantiles=25.")
        if self.n_dropped_quantiles >= critic.n_quantiles:
            raise ConfigError(
                f"n_dropped_quantiles ({self.n_dropped_quantiles}) must be below the critics' "
                f"n_quantiles ({critic.n_quantiles}), or no target would be left."
            )

    def critic_loss(self, batch: Minibatch) -> Loss:
        """Σ_i value_loss(θ_i(s, a), y). The first critic's losses set the priorities."""
        with self.backend.no_grad():
            targets = self.clipped_targets(batch)
        quantiles = [critic(batch.observations, batch.actions) for critic in self.critics]
        losses = [Loss.of(self.value_loss(each, targets, batch)) for each in quantiles]
        return functools.reduce(Loss.plus, losses).with_defaults(
            {"AverageQ": self.backend.mean(quantiles[0])}, td_errors=None
        )

    def targets(self, batch: Minibatch) -> Tensor:
        """y_j = r + discount * (z_j - T log π(u'|s')), of shape (n, kept quantiles)."""
        b, following = self.backend, batch.next_observations
        actions, log_probs = self.actions_and_log_probs(following, batch.noise[0])
        pooled = b.sort(b.concat([critic(following, actions) for critic in self.target_critics]))
        n_kept = pooled.shape[-1] - self.n_dropped_quantiles * len(self.target_critics)
        soft_values = pooled[:, :n_kept] - (self.temperatures_for(batch) * log_probs)[:, None]
        return batch.rewards[:, None] + batch.discounts[:, None] * soft_values

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """The mean of |τ_m - [δ < 0]| huber(δ), with δ = y_j - θ_m(s, a), for one critic.

        This is the quantile loss of Kuznetsov et al. 2020. `values` has the shape (n, n_quantiles).
        """
        b = self.backend
        losses = quantile_huber_losses(b, quantiles=values, targets=targets) / values.shape[-1]
        return Loss(weighted_mean(b, losses, batch.weights), td_errors=losses)

    def q_of_actions(self, critic: Component, observations: Tree, actions: Tensor) -> Tensor:
        """The mean of one critic's quantiles."""
        return self.backend.mean(critic(observations, actions), -1)
