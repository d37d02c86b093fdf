"""Twin delayed DDPG."""

import math
from typing import ClassVar

import numpy as np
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
_NO_LIMIT = float(np.finfo(np.float32).max)


class TD3(ActorCritic):
    """Twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477).

    An epoch is `steps_per_epoch` rounds of collecting and learning, and one evaluation. The losses
    are those of `garage_lite.algos.TD3`.

    Args:
        n_train_steps: The number of gradient steps in a round.
        actor_update_period: The policy and the target networks are updated only in every
            `actor_update_period`-th round, at each of its gradient steps.
        exploration_policy_sigma: The standard deviation of the noise that is added to the target
            policy's actions, in the actions' own units.
        exploration_policy_clip: That noise is clipped to ± this.
        max_action: The noisy actions are clipped to ± this. By default they are not clipped.
    """

    core: algos.TD3
    policy: NetworkPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_n_train_steps": "core.gradient_steps",
        "_reward_scale": "core.reward_scale",
        "_policy_lr": "core.policy_lr",
        "_qf_lr": "core.value_lr",
        "_replay_buffer": "replay_buffer",
        "_actor_update_period": "core.policy_delay",
        "_exploration_policy_sigma": "core.target_noise_std",
        "_exploration_policy_clip": "core.target_noise_clip",
        "_policy": "policy",
        "_qf": "qf",
        **refused("qf qf2", FIXED_NETWORK),
        **refused("_init_opt _train_once _optimize_policy", NEVER_CALLED),
        **refused(
            "_policy_weight_decay _qf_weight_decay _clip_pos_returns _clip_return _max_action "
            "_target_policy _target_qf _policy_optimizer _qf_optimizer _episode_policy_losses "
            "_episode_qf_losses _epoch_ys _epoch_qs _name _target_policy_f_prob_online "
            "_target_qf_f_prob_online _f_train_policy _f_train_qf _f_init_target _f_update_target "
            "_action_loss _target_qf2 _target_qf2_f_prob_online _f_train_qf2"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf: ContinuousQFunction | components.ContinuousQFunction,
        qf2: ContinuousQFunction | components.ContinuousQFunction,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        *,
        target_update_tau: float = 0.01,
        policy_weight_decay: float = 0,
        qf_weight_decay: float = 0,
        policy_optimizer: OptimizerChoice = tf.compat.v1.train.AdamOptimizer,
        qf_optimizer: OptimizerChoice = tf.compat.v1.train.AdamOptimizer,
        policy_lr: float | _Default = _DEFAULT_POLICY_LR,
        qf_lr: float | _Default = _DEFAULT_QF_LR,
        clip_pos_returns: bool = False,
        clip_return: float = math.inf,
        discount: float = 0.99,
        max_episode_length_eval: int | None = None,
        max_action: float | None = None,
        name: str = "TD3",
        steps_per_epoch: int = 20,
        n_train_steps: int = 50,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 1e4,
        reward_scale: float = 1.0,
        exploration_policy_sigma: float = 0.2,
        actor_update_period: int = 2,
        exploration_policy_clip: float = 0.5,
        exploration_policy: Agent | None = None,
        max_path_length: int | None = None,
    ) -> None:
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
        self.qf = qf
        self.qf2 = qf2
        self._build_core(
            algos.TD3,
            [core_of(qf), core_of(qf2)],
            optimizer_for(policy_optimizer, policy_lr, policy_weight_decay),
            optimizer_for(qf_optimizer, qf_lr, qf_weight_decay),
            tau=target_update_tau,
            discount=discount,
            reward_scale=reward_scale,
            policy_delay=actor_update_period,
            target_noise_std=exploration_policy_sigma,
            target_noise_clip=exploration_policy_clip,
            scale_target_noise=False,
            target_action_limit=_NO_LIMIT if max_action is None else float(np.max(max_action)),
            **target_limits(clip_return, clip_pos_returns),
            **self._shared_settings(min_buffer_size, n_train_steps),
        )

    def _take_gradient_steps(self, itr: int) -> None:
        core = self.core
        step = core.critic_step if itr % core.policy_delay else core.gradient_step
        self._replay(step, core.gradient_steps)
