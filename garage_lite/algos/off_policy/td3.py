"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from dataclasses import field
from typing import ClassVar

from garage_lite.algos.algorithm import Metrics
from garage_lite.algos.off_policy.ddpg import DeterministicActorCritic
from garage_lite.components import ContinuousQFunction
from garage_lite.core import Tensor, configurable
from garage_lite.core.settings import Count, NonNegative
from garage_lite.core.tree import Tree
from garage_lite.replay_buffer import Transitions


@configurable
class TD3(DeterministicActorCritic):
    """DDPG with the lesser of two Q-functions, a smoothed target, and a policy that lags.

    Attributes:
        policy_delay: Steps of the Q-functions for each step of the policy and the targets.
        target_noise_std: The smoothing noise, as a share of half the range of each action.
        target_noise_clip: Its limit, in the same unit.
    """

    qf1: ContinuousQFunction = field(kw_only=False)
    qf2: ContinuousQFunction = field(kw_only=False)
    policy_delay: Count = 2
    target_noise_std: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    _critic_names = ("qf1", "qf2")
    state_fields: ClassVar[tuple[str, ...]] = ("_critic_steps",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._critic_steps = 0
        self._take_critic_steps = self.backend.compile_loop(
            self._critic_step, optimize=self.compile
        )

    def target_actions(self, next_observations: Tree, noise: Tensor) -> Tensor:
        """The target policy's actions, smoothed by standard normal noise of the same shape."""
        b, space = self.backend, self.env_spec.action_space
        low, high = (b.to_float(b.tensor(bound)) for bound in (space.low, space.high))
        jitter = b.clip(
            self.target_noise_std * noise, -self.target_noise_clip, self.target_noise_clip
        )
        actions = self.target_policy(next_observations).mode + jitter * (high - low) / 2
        return b.clip(actions, low, high)

    def _improve(self, env_step: int, progress: float) -> None:
        for _ in range(self.gradient_steps):
            self._critic_steps += 1
            is_due = self._critic_steps % self.policy_delay == 0
            noise = self._normal(1, self.minibatch_size, *self.env_spec.action_space.shape)
            loop = self._take_steps if is_due else self._take_critic_steps
            self._replay(loop, 1, noise, self.lr, progress)

    def _critic_step(self, inputs: tuple[Transitions, Tensor], lr: Tensor) -> Metrics:
        batch, noise = inputs
        with self.backend.no_grad():
            actions = self.target_actions(batch.next_observations, noise)
            next_values = self._least_value(self.target_critics, batch.next_observations, actions)
        return self._fit_critics(batch, next_values, lr)

    def _step(self, inputs: tuple[Transitions, Tensor], lr: Tensor) -> Metrics:
        return {**self._critic_step(inputs, lr), **self._improve_policy(inputs[0], lr)}
