"""Soft actor-critic with batch renormalisation in place of target networks."""

import functools
from typing import ClassVar, Unpack

from garage_lite.algos.loss import Loss
from garage_lite.algos.off_policy.actor_critic import Critic
from garage_lite.algos.off_policy.minibatch import Minibatch
from garage_lite.algos.off_policy.sac import SAC
from garage_lite.algos.optimizers import OptimizerOptions
from garage_lite.components import Component, ContinuousQFunction
from garage_lite.core import ConfigError, Optimizer, Tensor, configurable, tree
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import Schedule
from garage_lite.core.settings import Count, Fraction
from garage_lite.core.tree import Tree
from garage_lite.functional import bootstrapped_targets


@configurable
class CrossQ(SAC):
    """SAC without target networks. Its critics need `batch_normalization`.

    Bhatt et al. 2024, arXiv:1902.05605. In the notation of `SAC`,

        critic loss = Σ_i mean((Q_i(s, a) - y)²)
                  y = r + discount * (min_i Q_i(s', u') - T log π(u'|s')), held constant
        policy loss = mean(T log π(u|s) - min_i Q_i(s, u))

    Q_i(s, a) and Q_i(s', u') come from one pass, so that both are normalised by the statistics of
    their mixture. The policy's loss reads the critics with their running statistics. The paper's
    policy has `batch_normalization` too.

    A critic with a network or a forward pass of your own may bring its own batch norm instead.

    Attributes:
        adam_beta1: Adam's momentum for the policy and the critics.
        tau: It must stay 1, as there are no target networks.
    """

    lr: Schedule = 1e-3
    policy_delay: Count = 3
    adam_beta1: Fraction = 0.5
    tau: Fraction = 1.0

    takes_discrete_actions: ClassVar[bool] = False

    def check_settings(self) -> None:
        super().check_settings()
        if self.tau != 1:
            raise ConfigError("CrossQ has no target networks for tau to move. Leave it out.")
        if self.adam_beta1 == 1:
            raise ConfigError("adam_beta1 must be below 1.")
        if self.adam_beta1 != CrossQ.adam_beta1 and self._optimizer_kind not in ("adam", "adamw"):
            raise ConfigError("adam_beta1 needs optimizer='adam' or 'adamw'. Leave it out.")

    def check_critic(self, critic: Critic) -> None:
        super().check_critic(critic)
        is_normalized = isinstance(critic, ContinuousQFunction) and critic.batch_normalization
        if not is_normalized and critic.network is None and critic.has_built_in_forward:
            raise ConfigError(
                "CrossQ needs critics with batch_normalization=True, which steadies them in place "
                "of target networks. Set that, or use SAC."
            )

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "adam_beta1":
            self.critic_optimizer.beta1 = self.policy_optimizer.beta1 = self.adam_beta1

    def make_optimizer(
        self, *modules: NativeModule, **options: Unpack[OptimizerOptions]
    ) -> Optimizer:
        options.setdefault("beta1", self.adam_beta1)
        return super().make_optimizer(*modules, **options)

    def critic_loss(self, batch: Minibatch) -> Loss:
        """Σ_i mean((Q_i(s, a) - y)²). Each critic sees (s, a) and (s', u') in one batch."""
        b, n = self.backend, batch.rewards.shape[0]
        with b.no_grad():
            next_actions, log_probs = self.actions_and_log_probs(
                batch.next_observations, batch.noise[0]
            )
        observations = tree.map_leaves(
            lambda *both: b.concat(both, 0), batch.observations, batch.next_observations
        )
        actions = b.concat([b.to_float(batch.actions), next_actions], 0)
        joint = [critic(observations, actions)[:, 0] for critic in self.critics]
        with b.no_grad():
            next_values = functools.reduce(b.minimum, [values[n:] for values in joint])
            targets = self.clipped_targets(
                batch.with_extras(next_values=next_values, next_log_probs=log_probs)
            )
        return self.sum_of_value_losses([values[:n] for values in joint], targets, batch)

    def targets(self, batch: Minibatch) -> Tensor:
        """y = r + discount * (min_i Q_i(s', u') - T log π(u'|s')), as in Bhatt et al. 2024.

        `critic_loss` has put the two terms into `batch.extras`, as "next_values" and
        "next_log_probs".
        """
        values, log_probs = batch.extras["next_values"], batch.extras["next_log_probs"]
        soft_values = values - self.temperatures_for(batch) * log_probs
        return bootstrapped_targets(
            self.backend, rewards=batch.rewards, discounts=batch.discounts, next_values=soft_values
        )

    def q_of_actions(self, critic: Component, observations: Tree, actions: Tensor) -> Tensor:
        """One critic's Q(s, a) in inference mode, so that its running statistics do not change."""
        b = self.backend
        with b.inference_mode():
            if critic.has_built_in_forward:
                return critic(observations, actions)[:, 0]
            # This also switches the framework's own layers, in a user's network, to inference mode.
            return b.call_network(critic, [observations, actions], training=False)[:, 0]

    def update_targets(self) -> None:
        """Do nothing, since there are no target networks."""

    def make_target_critics(self) -> list[Component]:
        return []
