"""Deep deterministic policy gradient."""

import math
from typing import ClassVar

import tensorflow as tf

from garage_lite import algos, components
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.actor_critic import ActorCritic, target_limits
from garage_lite.compat._off_policy.base import fixed_evaluation
from garage_lite.compat._types import Agent, OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.tf.algos._off_policy import optimizer_for
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.compat.tf.q_functions._q_function import ContinuousQFunction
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

    policy: NetworkPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_n_train_steps": "core.gradient_steps",
        "_reward_scale": "core.reward_scale",
        "_policy_lr": "core.policy_lr",
        "_qf_lr": "core.value_lr",
        "_replay_buffer": "replay_buffer",
        **refused("_qf", FIXED_NETWORK),
        **refused("_init_opt _train_once _optimize_policy", NEVER_CALLED),
        **refused(
            "_policy_weight_decay _qf_weight_decay _clip_pos_returns _clip_return _max_action "
            "_target_policy _target_qf _policy_optimizer _qf_optimizer _episode_policy_losses "
            "_episode_qf_losses _epoch_ys _epoch_qs _name _target_policy_f_prob_online "
            "_target_qf_f_prob_online _f_train_policy _f_train_qf _f_init_target _f_update_target"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf: ContinuousQFunction | components.ContinuousQFunction,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        *,
        steps_per_epoch: int = 20,
        n_train_steps: int = 50,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 10_000,
        max_episode_length_eval: int | None = None,
        exploration_policy: Agent | None = None,
        target_update_tau: float = 0.01,
        discount: float = 0.99,
        policy_weight_decay: float = 0,
        qf_weight_decay: float = 0,
        policy_optimizer: OptimizerChoice = tf.compat.v1.train.AdamOptimizer,
        qf_optimizer: OptimizerChoice = tf.compat.v1.train.AdamOptimizer,
        policy_lr: float | _Default = _DEFAULT_POLICY_LR,
        qf_lr: float | _Default = _DEFAULT_QF_LR,
        clip_pos_returns: bool = False,
        clip_return: float = math.inf,
        max_action: float | None = None,
        reward_scale: float = 1.0,
        name: str = "DDPG",
        max_path_length: int | None = None,
    ) -> None:
        del max_action  # garage's DDPG never reads it.
        del name  # It named a part of TensorFlow 1's graph.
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
            [core_of(qf)],
            optimizer_for(policy_optimizer, policy_lr, policy_weight_decay),
            optimizer_for(qf_optimizer, qf_lr, qf_weight_decay),
            tau=target_update_tau,
            discount=discount,
            reward_scale=reward_scale,
            **target_limits(clip_return, clip_pos_returns),
            **self._shared_settings(min_buffer_size, n_train_steps),
        )
