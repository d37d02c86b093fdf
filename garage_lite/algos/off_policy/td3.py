"""Twin delayed DDPG."""

from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.noise import ActionNoise, check_noise, exploration_by
from garage_lite.components import ContinuousQFunction
from garage_lite.components.policies import DeterministicMLPPolicy
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, NonNegative, Positive
from garage_lite.core.tree import Tree
from garage_lite.functional import bootstrapped_targets, mean_squared_error
from garage_lite.sampler import Exploration


@configurable
class TD3(ActorCritic):
    """DDPG with the lesser of two Q-functions, a smoothed target, and a policy that lags.

    Twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477). With Q' and π' the target networks,

        critic loss = Σ_i mean((Q_i(s, a) - y)²)
                  y = r + discount * min_i Q'_i(s', π'(s') + clipped noise)
        policy loss = -mean(Q_1(s, π(s)))

    Attributes:
        qf2: The second Q-function, a list of further ones, or None.
        noise: The exploration: "gaussian", "ou" (Ornstein-Uhlenbeck) or an `Exploration`.
        noise_std: The scale of "gaussian" and "ou" noise, as a share of half each action's range.
        policy_delay: Steps of the Q-functions for each step of the policy and the targets.
        target_noise_std: The smoothing noise, as a share of half the range of each action.
        target_noise_clip: The limit on the smoothing noise, in the same unit.
        scale_target_noise: If False, `target_noise_std` and `target_noise_clip` are in the actions'
            own units.
        target_action_limit: Clip the smoothed actions to plus or minus this, and not to the bounds.
    """

    qf1: ContinuousQFunction = field(kw_only=False)
    qf2: ContinuousQFunction | Sequence[ContinuousQFunction] | None = field(kw_only=False)
    noise: ActionNoise = "gaussian"
    noise_std: Schedule = 0.1
    policy_delay: Count = 2
    target_noise_std: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5
    scale_target_noise: bool = True
    target_action_limit: Positive | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("target_policy", "_critic_steps")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._critic_steps = 0

    def check_settings(self) -> None:
        super().check_settings()
        self._require("policy", DeterministicMLPPolicy, "a deterministic policy")
        check_noise(self.noise)

    def build_parts(self) -> None:
        super().build_parts()
        self.target_policy = self.policy.clone("target_policy")

    def explore(self) -> Exploration | None:
        return exploration_by(self.noise, self.scheduled("noise_std"))

    def update(self, env_step: int) -> None:
        for _ in range(self.gradient_steps):
            self._critic_steps += 1
            is_policy_due = self._critic_steps % self.policy_delay == 0
            self.replay(self.gradient_step if is_policy_due else self.critic_step, 1)

    def draw_noise(self, n_minibatches: int, size: int) -> np.ndarray:
        """Standard normals, for smoothing the target policy's actions."""
        return self.normal_noise(n_minibatches, size, *self.env_spec.action_space.shape)

    def target_actions(self, next_observations: Tree, noise: Tensor) -> Tensor:
        """π'(s') + clip(target_noise_std * noise), kept within the actions' bounds."""
        b, space = self.backend, self.env_spec.action_space
        low, high = (b.to_float(b.tensor(bound)) for bound in (space.low, space.high))
        jitter = b.clip(
            self.target_noise_std * noise, -self.target_noise_clip, self.target_noise_clip
        )
        if self.scale_target_noise:
            jitter = jitter * (high - low) / 2
        if self.target_action_limit is not None:
            low, high = -self.target_action_limit, self.target_action_limit
        return b.clip(self.target_policy(next_observations).mode + jitter, low, high)

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * min_i Q'_i(s', π'(s') + clipped noise). It runs without gradients."""
        actions = self.target_actions(batch.next_observations, batch.noise)
        values = self.min_q(self.target_critics, batch.next_observations, actions)
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean((Q_i(s, a) - y)²) for one critic, weighted by any importance weights."""
        b = self.backend
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """-mean(Q_1(s, π(s))), as in Fujimoto et al. 2018."""
        actions = self.policy(batch.observations).mode
        return -self.backend.mean(self.critics[0](batch.observations, actions))

    def update_targets(self) -> None:
        super().update_targets()
        self.backend.polyak(self.target_policy, self.policy, self.tau)
