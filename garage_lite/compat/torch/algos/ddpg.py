"""Deep deterministic policy gradient."""

import math
from typing import ClassVar

import torch

from garage_lite import algos
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._dtypes import EpisodeBatch
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.actor_critic import ActorCritic, target_limits
from garage_lite.compat._off_policy.base import fixed_evaluation
from garage_lite.compat._types import Agent, OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._adapters import core_q_function
from garage_lite.compat.torch.algos._off_policy import optimizer_for
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.compat.trainer import Trainer
from garage_lite.core import EnvSpec

_DEFAULT_POLICY_LR = _Default(1e-4)
_DEFAULT_QF_LR = _Default(1e-3)


class DDPG(ActorCritic):
    """Deep deterministic policy gradient (Lillicrap et al. 2016, arXiv:1509.02971).

    An epoch is `steps_per_epoch` rounds of collecting and learning, and one evaluation. The losses
    are those of `garage_lite.algos.DDPG`.

    Args:
        n_train_steps: The number of gradient steps in a round.
        clip_return: The Q-function's targets are clipped to ± this.
        clip_pos_returns: Also clip those targets to at most 0.
    """

    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_n_train_steps": "core.gradient_steps",
        "_reward_scale": "core.reward_scale",
        "_policy": "policy",
        **refused("_qf", FIXED_NETWORK),
        **refused("optimize_policy update_target", NEVER_CALLED),
        **refused(
            "_policy_weight_decay _qf_weight_decay _clip_pos_returns _clip_return _max_action "
            "_target_policy _target_qf _policy_optimizer _qf_optimizer _episode_policy_losses "
            "_episode_qf_losses _epoch_ys _epoch_qs"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf: torch.nn.Module,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        *,
        steps_per_epoch: int = 20,
        n_train_steps: int = 50,
        max_episode_length_eval: int | None = None,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 10_000,
        exploration_policy: Agent | None = None,
        target_update_tau: float = 0.01,
        discount: float = 0.99,
        policy_weight_decay: float = 0,
        qf_weight_decay: float = 0,
        policy_optimizer: OptimizerChoice = torch.optim.Adam,
        qf_optimizer: OptimizerChoice = torch.optim.Adam,
        policy_lr: float | _Default = _DEFAULT_POLICY_LR,
        qf_lr: float | _Default = _DEFAULT_QF_LR,
        clip_pos_returns: bool = False,
        clip_return: float = math.inf,
        max_action: float | None = None,
        reward_scale: float = 1.0,
        max_path_length: int | None = None,
    ) -> None:
        del max_action  # garage's DDPG never reads it.
        super().__init__(
            env_spec,
            policy,
            sampler,
            max_path_length,
            replay_buffer=replay_buffer,
            exploration_policy=exploration_policy,
            steps_per_epoch=steps_per_epoch,
            buffer_batch_size=buffer_batch_size,
            evaluation=fixed_evaluation(max_episode_length_eval),
        )
        self._qf = qf
        self._build_core(
            algos.DDPG,
            [core_q_function(qf, env_spec)],
            optimizer_for(policy_optimizer, policy_lr, policy_weight_decay),
            optimizer_for(qf_optimizer, qf_lr, qf_weight_decay),
            tau=target_update_tau,
            discount=discount,
            reward_scale=reward_scale,
            **target_limits(clip_return, clip_pos_returns),
            **self._shared_settings(min_buffer_size, n_train_steps),
        )

    def train_once(self, itr: int, episodes: EpisodeBatch) -> None:
        """Store a round's episodes, and take its gradient steps if the buffer holds enough."""
        self._learn_from(itr, episodes)

    def _run_round(self, trainer: Trainer) -> None:
        self.train_once(trainer.step_itr, self._explore(trainer))
