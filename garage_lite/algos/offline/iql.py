"""Implicit Q-learning."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np

from garage_lite import spaces
from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.offline.base import OfflineAlgorithm
from garage_lite.components import Component
from garage_lite.components.baselines import ValueNetwork
from garage_lite.components.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.components.q_functions import QFunction
from garage_lite.core import ConfigError, Linear, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Fraction, Positive
from garage_lite.functional import (
    Gaussian,
    TanhGaussian,
    bootstrapped_targets,
    mean_squared_error,
    weighted_mean,
)
from garage_lite.replay_buffer import Transitions


@configurable
class IQL(OfflineAlgorithm, ActorCritic):
    """Values the best recorded actions by an expectile, and clones actions by their advantage.

    Implicit Q-learning (Kostrikov et al. 2021, arXiv:2110.06169). It never evaluates an action that
    is not in the dataset. With Q' the target networks and the advantage A = min_i Q'_i(s, a) -
    V(s),

             V loss = mean(|expectile - 1[A < 0]| A²)
        policy loss = -mean(min(exp(inverse_temperature * A), max_weight) log π(a|s))
        critic loss = Σ_i mean((Q_i(s, a) - r - discount * V(s'))²)

    Attributes:
        qf2: The second Q-function, a list of further ones, or None.
        vf: The value network V, such as a `ContinuousMLPBaseline`.
        policy_lr: By default it falls to 0 along a cosine, whatever `lr` is. None follows `lr`.
        value_lr: The rate of the critics and of V. By default `lr`.
        expectile: At 0.5, V is the value of the recorded behaviour. Near 1, it is the value of the
            best recorded actions.
        inverse_temperature: 0 is plain behavioural cloning. Higher values favour the better
            actions.
        return_range: Scale the rewards so that the returns of the dataset's best and worst episodes
            lie this far apart. The authors use 1000 for locomotion.
    """

    qf1: QFunction = field(kw_only=False)
    qf2: QFunction | Sequence[QFunction] | None = field(kw_only=False)
    vf: ValueNetwork = field(kw_only=False)
    lr: Schedule = 3e-4
    policy_lr: Schedule | None = Linear(3e-4, shape="cosine")
    expectile: Fraction = 0.7
    inverse_temperature: Schedule = 3.0
    max_weight: Positive = 100.0
    return_range: Positive | None = None

    takes_discrete_actions: ClassVar[bool] = True
    state_fields: ClassVar[tuple[str, ...]] = ("vf", "vf_optimizer")
    network_names: ClassVar[tuple[str, ...]] = (*ActorCritic.network_names, "vf")
    optimizer_names: ClassVar[tuple[str, ...]] = (*ActorCritic.optimizer_names, "vf_optimizer")

    def check_settings(self) -> None:
        self._require("vf", ValueNetwork, "a value network, such as a ContinuousMLPBaseline")
        super().check_settings()
        stochastic = GaussianMLPPolicy | CategoricalMLPPolicy
        self._require("policy", stochastic, "a Gaussian, tanh-Gaussian or categorical policy")
        if self.vf.memory_size or self.vf.trunk is not None:
            raise ConfigError("IQL's vf must be a network of its own, without memory or a trunk.")
        if self.expectile in (0, 1):
            raise ConfigError(f"expectile must lie between 0 and 1, and not be {self.expectile:g}.")
        space = self.env_spec.action_space
        if isinstance(space, spaces.Box) and (space.low == space.high).any():
            raise ConfigError(
                f"IQL fits a density, but an action of {space} has equal bounds. Leave that action "
                "out of the space, or use TD3BC."
            )

    def build_parts(self) -> None:
        super().build_parts()
        self.vf_optimizer = self.make_optimizer(self.vf, rate="value_lr", exclude=self.critics)

    def trained_networks(self) -> list[Component]:
        return [*super().trained_networks(), self.vf]

    def prepare(self, transitions: Transitions) -> Minibatch:
        batch = super().prepare(transitions)
        if self.return_range is None:
            return batch
        spread = float(np.ptp(self.buffer.returns))
        if not spread:
            raise ConfigError(
                f"All episodes of {self.dataset} have the same return, so return_range cannot "
                "scale them. Set return_range=none."
            )
        return batch._replace(rewards=batch.rewards * (self.return_range / spread))

    def gradient_step(self, batch: Minibatch) -> Loss:
        """Train V first. The policy's and the critics' losses then use its new weights."""
        with self.backend.no_grad():
            q_values = self.min_q(self.target_critics, batch.observations, batch.actions)
        batch = batch.with_extras(q_values=q_values)
        lr = self.learning_rate("value_lr")
        values = self.minimize(self.vf_optimizer, lambda: self.expectile_loss(batch), lr, "Value")
        policy = self.policy_step(batch)
        critics = self.critic_step(batch)
        self.update_targets()
        metrics = {**values.metrics, **policy.metrics, **critics.metrics}
        return Loss(critics.value, metrics, critics.td_errors)

    def advantages(self, batch: Minibatch) -> Tensor:
        """A = min_i Q'_i(s, a) - V(s). `gradient_step` has put the first term into `extras`."""
        return batch.extras["q_values"] - self.vf.value(batch.observations)

    def expectile_loss(self, batch: Minibatch) -> Loss | Tensor:
        """The loss of V: mean(|expectile - 1[A < 0]| A²), as in Kostrikov et al. 2021."""
        b = self.backend
        advantages = self.advantages(batch)
        weights = b.abs(self.expectile - b.to_float(advantages < 0))
        return weighted_mean(b, weights * b.square(advantages), batch.weights)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """-mean(w log π(a|s)), where w = min(exp(inverse_temperature * A), max_weight)."""
        b = self.backend
        with b.no_grad():
            exponents = self.scheduled("inverse_temperature") * self.advantages(batch)
            weights = b.exp(b.minimum(exponents, math.log(self.max_weight)))
        loss = -weighted_mean(b, weights * self.recorded_log_probs(batch), batch.weights)
        return Loss(loss, {"AverageWeight": b.mean(weights)})

    def recorded_log_probs(self, batch: Minibatch) -> Tensor:
        """log π(a|s), for the recorded actions.

        Under a tanh-Gaussian, an action on a bound has an infinite value before the tanh, and such
        actions would dominate the loss. So, as in the authors' code, only the mean is squashed
        here. The density is a Gaussian around that mean, over actions scaled to [-1, 1].
        """
        distribution = self.policy(batch.observations)
        if not isinstance(distribution, TanhGaussian):
            return distribution.log_prob(batch.actions)
        b, space = self.backend, self.env_spec.action_space
        distances = (batch.actions - distribution.mode) / b.tensor(space.high / 2 - space.low / 2)
        zeros = b.zeros_like(distances)
        gaussian = Gaussian(b, zeros, distribution.log_std, event_dims=len(space.shape))
        return gaussian.log_prob(distances)

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * V(s'). It runs without gradients."""
        values = self.vf.value(batch.next_observations)
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean((Q_i(s, a) - y)²) for one critic, weighted by any importance weights."""
        b = self.backend
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)
