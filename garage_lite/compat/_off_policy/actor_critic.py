"""What DDPG, TD3 and SAC share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from garage_lite.algos import Minibatch
from garage_lite.algos.off_policy import actor_critic
from garage_lite.compat._attributes import Table
from garage_lite.compat._facade import core_of
from garage_lite.compat._off_policy.base import OffPolicy, configure


class ActorCritic(OffPolicy):
    core: actor_critic.ActorCritic

    _garage_attributes: ClassVar[Table] = {
        "_tau": "core.tau",
    }

    _columns: ClassVar[Mapping[str, str]] = {
        "PolicyLoss": "Policy/AveragePolicyLoss",
        "CriticLoss": "QFunction/AverageQFunctionLoss",
        "AverageQ": "QFunction/AverageQ",
    }

    def _build_core(
        self,
        cls: Any,
        critics: Sequence[Any],
        policy_optimizer: Mapping[str, Any],
        qf_optimizer: Mapping[str, Any],
        **settings: Any,
    ) -> None:
        """The optimizers are keywords of `Backend.optimizer`, and `settings` those of `cls`."""
        self.core = cls(
            self.env_spec,
            core_of(self.policy),
            *critics,
            optimizer=qf_optimizer["kind"],
            policy_lr=policy_optimizer.get("lr"),
            value_lr=qf_optimizer.get("lr"),
            **settings,
        )
        configure(self.core.critic_optimizer, qf_optimizer)
        configure(self.core.policy_optimizer, policy_optimizer)

    def _take_gradient_steps(self, itr: int) -> None:
        del itr  # Every round is alike.
        self._replay(self.core.gradient_step, self.core.gradient_steps)

    def _log_minibatch(self, batch: Minibatch) -> None:
        values = self.core.min_q(self.core.critics, batch.observations, batch.actions)
        self._log_values(values, self.core.clipped_targets(batch))


def target_limits(clip_return: float, clip_pos_returns: bool = False) -> dict[str, float | None]:
    """The core's settings for garage's two."""
    if math.isinf(clip_return):
        return {"max_target": 0.0 if clip_pos_returns else None}
    return {"min_target": -clip_return, "max_target": 0.0 if clip_pos_returns else clip_return}
