"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import math
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.components import ContinuousQFunction
from garage_lite.components.policies import TanhGaussianMLPPolicy
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Positive, Real
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions


@configurable
class SAC(ActorCritic):
    """Maximises the return plus the temperature times the policy's entropy.

    Entropy is that of actions scaled to [-1, 1], so `target_entropy` suits any bounds.

    Attributes:
        temperature: Its first value, or its only one without `learn_temperature`.
        target_entropy: What the temperature steers towards. By default -1 for each action.
    """

    qf1: ContinuousQFunction = field(kw_only=False)
    qf2: ContinuousQFunction = field(kw_only=False)
    lr: Schedule = 3e-4
    temperature: Positive = 1.0
    learn_temperature: bool = True
    target_entropy: Real | None = None

    _critic_names = ("qf1", "qf2")
    state_fields: ClassVar[tuple[str, ...]] = ("log_temperature", "temperature_optimizer")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("policy", TanhGaussianMLPPolicy, "a tanh-Gaussian policy")
        space = self.env_spec.action_space
        if (space.low == space.high).any():
            raise ConfigError(
                f"SAC needs room for entropy, but an action of {space} has equal bounds. "
                "Leave that action out of the space, or use TD3."
            )
        if self.target_entropy is None:
            self.target_entropy = -float(space.flat_dim)
        self._log_scale = float(np.log(space.high / 2 - space.low / 2).sum())
        self.log_temperature = self.backend.scalar(math.log(self.temperature))
        self.temperature_optimizer = self.backend.optimizer(self.log_temperature)

    def _explore(self, progress: float) -> None:
        """The policy's own sampling is the exploration."""

    def _improve(self, env_step: int, progress: float) -> None:
        shape = (self.gradient_steps, 2, self.minibatch_size, *self.env_spec.action_space.shape)
        self._replay(self._take_steps, self.gradient_steps, self._normal(*shape), self.lr, progress)

    def _step(self, inputs: tuple[Transitions, Tensor], lr: Tensor) -> Metrics:
        b, (batch, noise) = self.backend, inputs
        with b.no_grad():
            temperature = b.exp(self.log_temperature())
            values, log_probs = self._try(self.target_critics, batch.next_observations, noise[0])
        metrics = self._fit_critics(batch, values - temperature * log_probs, lr)

        def policy_loss() -> tuple[Tensor, Metrics]:
            values, log_probs = self._try(self.critics, batch.observations, noise[1])
            return b.mean(temperature * log_probs - values), {"Entropy": -b.mean(log_probs)}

        metrics.update(self._fit_policy(policy_loss, lr), Temperature=temperature)
        if self.learn_temperature:
            excess = metrics["Entropy"] - self.target_entropy
            self.temperature_optimizer.minimize(lambda: self.log_temperature() * excess, lr=lr)
        self._follow_critics()
        return metrics

    def _try(self, critics: list[Any], observations: Tree, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The lesser value of a sampled action, and that action's log-probability."""
        actions, log_probs = self.policy(observations).sample_with_log_prob(noise)
        return self._least_value(critics, observations, actions), log_probs + self._log_scale
