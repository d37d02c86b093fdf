"""Soft actor-critic, with a learned temperature."""

import math
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import ClassVar, cast

import numpy as np

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import ActorCritic, Critic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.target_entropy import reachable_target, share_masked_out
from garage_lite.components import Component
from garage_lite.components.policies import CategoricalMLPPolicy, TanhGaussianMLPPolicy
from garage_lite.core import State, Tensor, configurable
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Positive, Real
from garage_lite.core.tree import Tree
from garage_lite.functional import bootstrapped_targets, mean_squared_error


@configurable
class SAC(ActorCritic):
    """Maximises the return plus the temperature times the policy's entropy.

    Soft actor-critic (Haarnoja et al. 2018, arXiv:1812.05905). With T the temperature (the paper's
    alpha), Q' the target networks, and actions u and u' drawn from the policy,

             critic loss = Σ_i mean((Q_i(s, a) - y)²)
                       y = r + discount * (min_i Q'_i(s', u') - T log π(u'|s'))
             policy loss = mean(T log π(u|s) - min_i Q_i(s, u))
        temperature loss = log T * (entropy - target_entropy)

    In all off-policy algorithms, r is the discounted sum of `n_steps` rewards, and the discount in
    y is discount^n_steps, or 0 after a terminal step. After each gradient step, the target
    networks' weights move the share `tau` of the way to the critics'.

    The entropy is that of the actions scaled to [-1, 1], so `target_entropy` suits any bounds.

    With `Discrete` actions nothing is drawn: each term is a sum over all actions, weighted by their
    probabilities (Christodoulou 2019, arXiv:1910.07207).

    DroQ (Hiraoka et al. 2022, arXiv:2110.02034) has critics with `layer_normalization`, and
    `value_dropout=0.01, gradient_steps=20, policy_delay=20, policy_follows_mean_q=True`.

    It also takes these settings, shown with their defaults under the class that describes them:

        ActorCritic         tau=0.005, policy_lr=None, value_lr=None, max_grad_norm=None,
                            n_critics=None, min_target=None, max_target=None, value_dropout=0.0
        OffPolicyAlgorithm  discount=0.99, n_steps=1, reward_scale=1.0, minibatch_size=256,
                            train_every=1, gradient_steps=1, buffer_size=1000000,
                            min_buffer_size=1000, replay_buffer=None, buffer_on_device=False,
                            dataset=None, her=None, prioritized=False, priority_alpha=0.5,
                            priority_beta=Linear(0.4, 1.0, fraction=1.0)
        WithOptimizers      optimizer='adam', weight_decay=0.0
        Algorithm           compile=None, auto_compile=True, precision='float32', init_from=None

    Attributes:
        qf2: The second Q-function, a list of further ones, or None.
        temperature: The initial T. With `learn_temperature`, Adam then adjusts log T at the rate
            `lr`.
        target_entropy: The entropy that learning T aims for. By default -1 for each dimension of a
            `Box`, and log(n) / 2 for n `Discrete` actions. Where a mask allows only k of those, the
            target is scaled by log(k) / log(n).
        policy_delay: Steps of the critics for each step of the policy and the temperature.
        policy_follows_mean_q: In the policy's loss, use the mean of the critics' values and not
            their minimum.
    """

    qf1: Critic = field(kw_only=False)
    qf2: Critic | Sequence[Critic] | None = field(kw_only=False)
    lr: Schedule = 3e-4
    temperature: Positive = 1.0
    learn_temperature: bool = True
    target_entropy: Real | None = None
    policy_delay: Count = 1
    policy_follows_mean_q: bool = False

    takes_discrete_actions: ClassVar[bool] = True
    state_fields: ClassVar[tuple[str, ...]] = ("log_temperature", "temperature_optimizer")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_temperature = self.backend.scalar(
            math.log(self.temperature), self.temperature_shape
        )
        self.temperature_optimizer = self.backend.optimizer(self.log_temperature)

    def check_settings(self) -> None:
        super().check_settings()
        if self._has_discrete_actions:
            self._require("policy", CategoricalMLPPolicy, "a categorical policy")
        else:
            self._require("policy", TanhGaussianMLPPolicy, "a tanh-Gaussian policy")
        self.target_entropy = reachable_target(self.env_spec.action_space, self.target_entropy)

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name in ("temperature", "learn_temperature"):
            self._reset_temperature()

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if not self.learn_temperature:  # A fixed temperature comes from the setting.
            self._reset_temperature()

    def update(self, env_step: int) -> None:
        if self.policy_delay == 1:
            super().update(env_step)
            return
        for _ in range(self.gradient_steps):
            is_policy_due = (self.critic_optimizer.steps + 1) % self.policy_delay == 0
            self.replay(self.gradient_step if is_policy_due else self._step_without_policy, 1)

    def draw_noise(self, n_minibatches: int, size: int) -> np.ndarray:
        """Standard normals. `batch.noise[0]` draws the actions u', and `batch.noise[1]` draws u."""
        return self.normal_noise(n_minibatches, 2, size, *self.env_spec.action_space.shape)

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * (min_i Q'_i(s', u') - T log π(u'|s')). It runs without gradients."""
        values, log_probs = self.min_q_of_sampled_action(
            self.target_critics, batch.next_observations, batch.noise[0]
        )
        soft_values = values - self.temperatures_for(batch) * log_probs
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=soft_values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean((Q_i(s, a) - y)²) for one critic, weighted by any importance weights."""
        b = self.backend
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """mean(T log π(u|s) - min_i Q_i(s, u)), as in Haarnoja et al. 2018."""
        b = self.backend
        temperature = self.temperatures_for(batch)
        arguments = self.critics, batch.observations, batch.noise[1]
        if self.policy_follows_mean_q:
            values, log_probs = self._q_and_log_probs(self._mean_of_critics, *arguments)
        else:
            values, log_probs = self.min_q_of_sampled_action(*arguments)
        metrics = {"Entropy": self.estimate_entropy(log_probs, batch), "Temperature": temperature}
        return Loss(b.mean(temperature * log_probs - values), metrics)

    def temperature_loss(self, entropy: Tensor) -> Loss | Tensor:
        """log T * (entropy - target_entropy), so T rises while the entropy is below its target.

        Haarnoja et al. 2018 have T in place of log T, which gives a gradient of the same sign.
        """
        return self.log_temperature() * (entropy - self.target_entropy)

    def policy_step(self, batch: Minibatch) -> Loss:
        """One gradient step of the policy, and then one of the temperature."""
        result = super().policy_step(batch)
        if self.learn_temperature:
            entropy = self._entropy_for_temperature(batch, result.metrics.get("Entropy"))
            lr = self.learning_rate()
            self.minimize(self.temperature_optimizer, lambda: self.temperature_loss(entropy), lr)
        return result

    @property
    def temperature_shape(self) -> tuple[int, ...]:
        """The shape of `log_temperature`. Override it to learn several temperatures."""
        return ()

    def temperatures_for(self, batch: Minibatch) -> Tensor:
        """T, without gradient: one for the whole minibatch, or one for each transition."""
        return self.current_temperature()

    def estimate_entropy(self, log_probs: Tensor, batch: Minibatch) -> Tensor:
        """-mean(log π(u|s)), the entropy that `temperature_loss` gets."""
        return -self.backend.mean(log_probs)

    def current_temperature(self) -> Tensor:
        """T as a tensor, without gradient."""
        with self.backend.no_grad():
            return self.backend.exp(self.log_temperature())

    def min_q_of_sampled_action(
        self, critics: Sequence[Component], observations: Tree, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """min_i Q_i(s, u) and log π(u|s), for an action u that the policy draws with this noise.

        For `Discrete` actions, each is its exact expectation over u.
        """
        return self._q_and_log_probs(self.min_q, critics, observations, noise)

    def actions_and_log_probs(self, observations: Tree, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions u that the policy draws with this noise, and log π(u|s).

        For `Discrete` actions, it returns the probability of each action, and the expectation of
        log π(u|s).
        """
        distribution = self.policy(observations)
        if self._has_discrete_actions:
            return distribution.probs, -distribution.entropy()
        actions, log_probs = distribution.sample_with_log_prob(noise)
        return actions, log_probs + self._tanh_policy.log_stretch

    @property
    def _tanh_policy(self) -> TanhGaussianMLPPolicy:
        """The policy, as the class that `check_settings` requires for `Box` actions."""
        return cast(TanhGaussianMLPPolicy, self.policy)

    def _q_and_log_probs(
        self, q: Callable[..., Tensor], critics: Sequence[Component], states: Tree, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Like `min_q_of_sampled_action`, with the function `q` combining the critics' values."""
        actions, log_probs = self.actions_and_log_probs(states, noise)
        if self._has_discrete_actions:
            return self.backend.sum(actions * q(critics, states, None), -1), log_probs
        return q(critics, states, actions), log_probs

    def _entropy_for_temperature(self, batch: Minibatch, logged: Tensor | None) -> Tensor:
        """The entropy for `temperature_loss`.

        `logged` is the metric "Entropy" of `policy_loss`, which saves a forward pass. It is None if
        a subclass's loss does not report it.
        """
        is_masked = self._has_discrete_actions and has_action_mask(self.env_spec)
        if logged is not None and not is_masked:
            return logged
        with self.backend.no_grad():
            _, log_probs = self.actions_and_log_probs(batch.observations, batch.noise[1])
            if is_masked:  # A mask lowers the target. Raising the entropy has the same effect.
                shares = share_masked_out(self.backend, self.env_spec, batch.observations)
                log_probs = log_probs - shares * self.target_entropy
            return self.estimate_entropy(log_probs, batch)

    def _step_without_policy(self, batch: Minibatch) -> Loss:
        result = self.critic_step(batch)
        self.update_targets()
        return result

    def _reset_temperature(self) -> None:
        (variable,) = self.log_temperature.named_variables().values()
        start = np.full(self.temperature_shape, math.log(self.temperature), np.float32)
        self.backend.assign(variable, start)
