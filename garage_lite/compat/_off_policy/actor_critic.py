"""What DDPG, TD3 and SAC share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from garage_lite import components
from garage_lite.algos import Minibatch
from garage_lite.algos.off_policy import actor_critic
from garage_lite.compat._attributes import AttributeTable
from garage_lite.compat._facade import core_of
from garage_lite.compat._off_policy.base import OffPolicy, apply_optimizer_settings
from garage_lite.compat._types import OptimizerSettings


class ActorCritic(OffPolicy):
    """An off-policy algorithm with a policy, one or two Q-functions, and soft target updates."""

    core: actor_critic.ActorCritic

    _garage_attributes: ClassVar[AttributeTable] = {
        "_tau": "core.tau",
    }

    _columns: ClassVar[Mapping[str, str]] = {
        "PolicyLoss": "Policy/AveragePolicyLoss",
        "CriticLoss": "QFunction/AverageQFunctionLoss",
        "AverageQ": "QFunction/AverageQ",
    }

    def _build_core(
        self,
        cls: Callable[..., actor_critic.ActorCritic],
        critics: Sequence[components.ContinuousQFunction],
        policy_optimizer: OptimizerSettings,
        qf_optimizer: OptimizerSettings,
        **settings: object,
    ) -> None:
        """Make the core's algorithm, of the class `cls`. `settings` are its further keywords."""
        self.core = cls(
            self.env_spec,
            core_of(self.policy),
            *critics,
            optimizer=qf_optimizer["kind"],
            policy_lr=policy_optimizer.get("lr"),
            value_lr=qf_optimizer.get("lr"),
            **settings,
        )
        apply_optimizer_settings(self.core.critic_optimizer, qf_optimizer)
        apply_optimizer_settings(self.core.policy_optimizer, policy_optimizer)

    def _take_gradient_steps(self, itr: int) -> None:
        del itr  # Every round takes the same steps.
        self._replay(self.core.gradient_step, self.core.gradient_steps)

    def _log_minibatch(self, batch: Minibatch) -> None:
        values = self.core.min_q(self.core.critics, batch.observations, batch.actions)
        self._log_values(values, self.core.clipped_targets(batch))


def target_limits(clip_return: float, clip_pos_returns: bool = False) -> dict[str, float | None]:
    """The core's bounds on the Q-function's targets, for garage's two arguments."""
    if math.isinf(clip_return):
        return {"max_target": 0.0 if clip_pos_returns else None}
    return {"min_target": -clip_return, "max_target": 0.0 if clip_pos_returns else clip_return}
