"""Soft actor-critic, with a learned temperature."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.components import Component, ContinuousQFunction
from garage_lite.components.policies import TanhGaussianMLPPolicy
from garage_lite.core import ConfigError, State, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive, Real
from garage_lite.core.tree import Tree
from garage_lite.functional import bootstrapped_targets, mean_squared_error


@configurable
class SAC(ActorCritic):
    """Maximises the return plus the temperature times the policy's entropy.

    Haarnoja et al. 2018, arXiv:1812.05905. With T the temperature, Q' the target networks, and
    actions u and u' drawn from the policy,

             critic loss = Σ_i mean((Q_i(s, a) - y)²)
                       y = r + discount * (min_i Q'_i(s', u') - T log π(u'|s'))
             policy loss = mean(T log π(u|s) - min_i Q_i(s, u))
        temperature loss = log T * (entropy - target_entropy)

    Entropy is that of actions scaled to [-1, 1], so `target_entropy` suits any bounds.

    Attributes:
        qf2: The second Q-function, a list of further ones, or None.
        temperature: Its first value, or its only one without `learn_temperature`. It is learned
            by Adam, at `lr`.
        target_entropy: What the temperature steers towards. By default -1 for each action.
    """

    qf1: ContinuousQFunction = field(kw_only=False)
    qf2: ContinuousQFunction | Sequence[ContinuousQFunction] | None = field(kw_only=False)
    lr: Schedule = 3e-4
    temperature: Positive = 1.0
    learn_temperature: bool = True
    target_entropy: Real | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("log_temperature", "temperature_optimizer")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_temperature = self.backend.scalar(
            math.log(self.temperature), self.temperature_shape
        )
        self.temperature_optimizer = self.backend.optimizer(self.log_temperature)

    def check_settings(self) -> None:
        super().check_settings()
        self._require("policy", TanhGaussianMLPPolicy, "a tanh-Gaussian policy")
        space = self.env_spec.action_space
        if (space.low == space.high).any():
            raise ConfigError(
                f"SAC needs room for entropy, but an action of {space} has equal bounds. "
                "Leave that action out of the space, or use TD3."
            )
        if self.target_entropy is None:
            self.target_entropy = -float(space.flat_dim)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name in ("temperature", "learn_temperature"):
            self._start_temperature()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if not self.learn_temperature:  # The setting holds, even if the state had another.
            self._start_temperature()

    def draw_noise(self, n_minibatches: int, size: int) -> np.ndarray:
        """For the actions of the targets, and for those of the policy's loss."""
        return self.normal_noise(n_minibatches, 2, size, *self.env_spec.action_space.shape)

    def targets(self, batch: Minibatch) -> Tensor:
        """What the critics are regressed on. It runs without gradients."""
        values, log_probs = self.min_q_of_sampled_action(
            self.target_critics, batch.next_observations, batch.noise[0]
        )
        soft_values = values - self.temperatures_for(batch) * log_probs
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=soft_values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """The loss of one critic."""
        b = self.backend
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        b, temperature = self.backend, self.temperatures_for(batch)
        values, log_probs = self.min_q_of_sampled_action(
            self.critics, batch.observations, batch.noise[1]
        )
        metrics = {"Entropy": self.estimate_entropy(log_probs, batch), "Temperature": temperature}
        return Loss(b.mean(temperature * log_probs - values), metrics)

    def temperature_loss(self, entropy: Tensor) -> Loss | Tensor:
        return self.log_temperature() * (entropy - self.target_entropy)

    def policy_step(self, batch: Minibatch) -> Loss:
        """The policy's step, and then the temperature's."""
        result = super().policy_step(batch)
        if self.learn_temperature:
            if (entropy := result.metrics.get("Entropy")) is None:  # A subclass's loss may lack it.
                with self.backend.no_grad():
                    _, log_probs = self._sample(batch.observations, batch.noise[1])
                    entropy = self.estimate_entropy(log_probs, batch)
            lr = self.learning_rate()
            self.minimize(self.temperature_optimizer, lambda: self.temperature_loss(entropy), lr)
        return result

    @property
    def temperature_shape(self) -> tuple[int, ...]:
        """That of `log_temperature`, for a subclass that learns several."""
        return ()

    def temperatures_for(self, batch: Minibatch) -> Tensor:
        """One for the whole minibatch, or one for each transition. It has no gradient."""
        return self.current_temperature()

    def estimate_entropy(self, log_probs: Tensor, batch: Minibatch) -> Tensor:
        """What `temperature_loss` gets, from the log-probabilities of newly drawn actions."""
        return -self.backend.mean(log_probs)

    def current_temperature(self) -> Tensor:
        """A tensor, without gradient."""
        with self.backend.no_grad():
            return self.backend.exp(self.log_temperature())

    def min_q_of_sampled_action(
        self, critics: Sequence[Component], observations: Tree, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The least value of an action that the policy draws, and that action's log-probability."""
        actions, log_probs = self._sample(observations, noise)
        return self.min_q(critics, observations, actions), log_probs

    def _sample(self, observations: Tree, noise: Tensor) -> tuple[Tensor, Tensor]:
        actions, log_probs = self.policy(observations).sample_with_log_prob(noise)
        return actions, log_probs + self.policy.log_stretch  # type: ignore[attr-defined]

    def _start_temperature(self) -> None:
        (variable,) = self.log_temperature.named_variables().values()
        start = np.full(self.temperature_shape, math.log(self.temperature), np.float32)
        self.backend.assign(variable, start)
