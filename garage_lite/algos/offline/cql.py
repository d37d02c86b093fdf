"""Conservative Q-learning."""

import math
from typing import cast

import numpy as np

from garage_lite import spaces
from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.algos.offline.base import OfflineAlgorithm
from garage_lite.components.q_functions import DiscreteQFunction
from garage_lite.core import Backend, ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import EnsembleSize
from garage_lite.functional import bootstrapped_targets, weighted_mean
from garage_lite.replay_buffer import Transitions


@configurable
class CQL(OfflineAlgorithm, SAC):
    """SAC on a dataset, with the values of actions that the dataset lacks pushed down.

    Kumar et al. 2020, arXiv:2006.04779, in the form CQL(H). The policy and the temperature learn as
    in `SAC`. With Q' the target networks and u' drawn from the policy,

        critic loss = Σ_i mean((Q_i(s, a) - y)²) + conservative_weight * gap_i
                  y = r + discount * min_i Q'_i(s', u')
              gap_i = mean(log Σ_u exp Q_i(s, u) - Q_i(s, a))

    For `Discrete` actions the sum is over the legal ones. For `Box` actions, scaled to [-1, 1], it
    is an integral, estimated as mean(exp(Q_i(s, u)) / p(u)). Equally many u are drawn from π(·|s),
    π(·|s') and the uniform distribution, and p is the density that each was drawn from.

    Attributes:
        conservative_weight: A higher weight keeps the policy closer to the data. The gap competes
            with the squared errors, so a good weight depends on the size of the rewards.
        n_action_samples: How many `Box` actions each of the three distributions gives.
        entropy_backup: Add the entropy bonus to y, as SAC does.
    """

    conservative_weight: Schedule = 5.0
    n_action_samples: EnsembleSize = 10
    entropy_backup: bool = False

    def check_settings(self) -> None:
        super().check_settings()
        if not self._draws_actions and self.n_action_samples != type(self).n_action_samples:
            raise ConfigError(
                "n_action_samples would have no effect, as CQL sums over all Discrete actions. "
                "Leave it out."
            )

    def prepare(self, transitions: Transitions) -> Minibatch:
        """Also draw the random numbers that `proposed_actions` needs."""
        batch = super().prepare(transitions)
        if not self._draws_actions:
            return batch
        n_minibatches, size = batch.rewards.shape
        shape = (self.n_action_samples, size, *self.env_spec.action_space.shape)
        return batch.with_extras(
            normal=self.normal_noise(n_minibatches, 2, *shape),
            uniform=self._rng.random((n_minibatches, *shape), np.float32),
        )

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * min_i Q'_i(s', u'), or with `entropy_backup` SAC's target."""
        if self.entropy_backup:
            return super().targets(batch)
        values, _ = self.min_q_of_sampled_action(
            self.target_critics, batch.next_observations, batch.noise[0]
        )
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def critic_loss(self, batch: Minibatch) -> Loss:
        """Σ_i (mean((Q_i(s, a) - y)²) + conservative_weight * gap_i), as in Kumar et al. 2020.

        Here gap_i = mean(log Σ_u exp Q_i(s, u) - Q_i(s, a)).
        """
        b = self.backend
        with b.no_grad():
            targets = self.clipped_targets(batch)
        values = [self.q_of_actions(q, batch.observations, batch.actions) for q in self.critics]
        pairs = zip(self.soft_maxima(batch), values, strict=True)
        gap = sum(
            weighted_mean(b, soft_max - recorded, batch.weights) for soft_max, recorded in pairs
        )
        penalty = Loss(self.scheduled("conservative_weight") * gap, {"ConservativeGap": gap})
        return self.sum_of_value_losses(values, targets, batch) + penalty

    def soft_maxima(self, batch: Minibatch) -> list[Tensor]:
        """Each critic's log Σ_u exp Q(s, u)."""
        b = self.backend
        if not self._draws_actions:  # An illegal action has the value -1e9, and so adds nothing.
            critics = cast(list[DiscreteQFunction], self.critics)
            return [_logsumexp(b, critic(batch.observations), -1) for critic in critics]
        with b.no_grad():
            actions, log_densities = self.proposed_actions(batch)
        count, size = log_densities.shape
        actions = b.reshape(actions, (count * size, *self.env_spec.action_space.shape))
        observations = b.take_rows(batch.observations, b.tensor(np.tile(np.arange(size), count)))
        values = (self.q_of_actions(critic, observations, actions) for critic in self.critics)
        weighted = (b.reshape(each, (count, size)) - log_densities for each in values)
        return [_logsumexp(b, each, 0) - math.log(count) for each in weighted]

    def proposed_actions(self, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """The actions u, of shape (3 * n_action_samples, minibatch_size, ...), and log p(u)."""
        b, space = self.backend, self.env_spec.action_space
        now, then = (
            self.policy(s).parameters for s in (batch.observations, batch.next_observations)
        )
        # The observation after a terminal step means nothing, so π(·|s) stands in for it.
        goes_on = b.reshape(batch.discounts > 0, (-1, *[1 for _ in space.shape]))
        then = {name: b.where(goes_on, then[name], now[name]) for name in now}
        actions, log_densities = [], []
        for noise, parameters in zip(b.unstack(batch.extras["normal"]), (now, then), strict=True):
            repeated = {name: b.broadcast_to(x, noise.shape) for name, x in parameters.items()}
            distribution = self.policy.distribution(b, **repeated)
            drawn, log_probs = distribution.sample_with_log_prob(noise)
            actions.append(drawn)
            log_densities.append(log_probs + self._tanh_policy.log_stretch)
        low, high = (b.to_float(b.tensor(bound)) for bound in (space.low, space.high))
        actions.append(low + (high - low) * batch.extras["uniform"])
        log_densities.append(b.zeros_like(log_densities[0]) - int(space.flat_dim) * math.log(2))
        return b.concat(actions, 0), b.concat(log_densities, 0)

    @property
    def _draws_actions(self) -> bool:
        return isinstance(self.env_spec.action_space, spaces.Box)


def _logsumexp(b: Backend, values: Tensor, axis: int) -> Tensor:
    highest = b.stop_gradient(b.max(values, axis, keepdims=True))
    return b.log(b.sum(b.exp(values - highest), axis)) + b.sum(highest, axis)
