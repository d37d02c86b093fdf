"""Deep deterministic policy gradient."""

from dataclasses import field
from typing import ClassVar

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import ActorCritic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.noise import ActionNoise, check_noise, exploration_by
from garage_lite.components import ContinuousQFunction
from garage_lite.components.policies import DeterministicMLPPolicy
from garage_lite.core import Tensor, configurable
from garage_lite.core.schedules import Schedule
from garage_lite.functional import bootstrapped_targets, mean_squared_error
from garage_lite.sampler import Exploration


@configurable
class DDPG(ActorCritic):
    """One Q-function, and one policy step for each of its steps.

    Deep deterministic policy gradient (Lillicrap et al. 2016, arXiv:1509.02971). With Q' and π' the
    target networks,

        critic loss = mean((Q(s, a) - y)²),  where  y = r + discount * Q'(s', π'(s'))
        policy loss = -mean(Q(s, π(s)))

    With `n_critics` above 1, y uses the lowest of the target critics' values.

    Attributes:
        noise: The exploration: "gaussian", "ou" (Ornstein-Uhlenbeck) or an `Exploration`.
        noise_std: The scale of "gaussian" and "ou" noise, as a share of half each action's range.
    """

    qf: ContinuousQFunction = field(kw_only=False)
    noise: ActionNoise = "gaussian"
    noise_std: Schedule = 0.1

    state_fields: ClassVar[tuple[str, ...]] = ("target_policy",)
    network_names: ClassVar[tuple[str, ...]] = ("policy", "qf")
    _critic_names: ClassVar[tuple[str, ...]] = ("qf",)

    def check_settings(self) -> None:
        super().check_settings()
        check_noise(self.noise)

    def _check_kinds_of_networks(self) -> None:
        super()._check_kinds_of_networks()
        self._require("policy", DeterministicMLPPolicy, "a deterministic policy")

    def build_parts(self) -> None:
        super().build_parts()
        self.target_policy = self.policy.clone("target_policy")

    def explore(self) -> Exploration | None:
        return exploration_by(self.noise, self.scheduled("noise_std"))

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * Q'(s', π'(s')). It runs without gradients."""
        actions = self.target_policy(batch.next_observations).mode
        values = self.min_q(self.target_critics, batch.next_observations, actions)
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=values
        )

    def value_loss(self, values: Tensor, targets: Tensor, batch: Minibatch) -> Loss | Tensor:
        """mean((Q(s, a) - y)²) for one critic, weighted by any importance weights."""
        b = self.backend
        return mean_squared_error(b, predictions=values, targets=targets, weights=batch.weights)

    def policy_loss(self, batch: Minibatch) -> Loss | Tensor:
        """-mean(Q(s, π(s))), as in Lillicrap et al. 2016."""
        actions = self.policy(batch.observations).mode
        return -self.backend.mean(self.critics[0](batch.observations, actions))

    def update_targets(self) -> None:
        super().update_targets()
        self.backend.polyak(self.target_policy, self.policy, self.tau)
