"""Twin delayed DDPG."""

import math
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from garage_lite import algos
from garage_lite.compat._algorithm import NETWORK, UNCALLED
from garage_lite.compat._attributes import Table, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.actor_critic import ActorCritic, target_limits
from garage_lite.compat._off_policy.base import fixed_evaluation
from garage_lite.compat.replay_buffer.path_buffer import PathBuffer
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.tf.algos._off_policy import optimizer_for
from garage_lite.core import EnvSpec

_DEFAULT_POLICY_LR, _DEFAULT_QF_LR = _Default(1e-4), _Default(1e-3)
_NO_LIMIT = float(np.finfo(np.float32).max)


class TD3(ActorCritic):
    """An epoch is `steps_per_epoch` rounds of collecting and learning, and one evaluation.

    Args:
        n_train_steps: The gradient steps of a round.
        actor_update_period: The policy and the targets move in one of so many rounds, at each of
            its gradient steps.
        exploration_policy_sigma: The noise on the targets' actions, in the actions' own units.
        exploration_policy_clip: The limit of that noise.
        max_action: The limit of those actions. By default they have none.
    """

    core: algos.TD3

    _garage_attributes: ClassVar[Table] = {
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
        **refused("qf qf2", NETWORK),
        **refused("_init_opt _train_once _optimize_policy", UNCALLED),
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
        policy: Any,
        qf: Any,
        qf2: Any,
        replay_buffer: PathBuffer,
        sampler: Sampler | None = None,
        *,
        target_update_tau: float = 0.01,
        policy_weight_decay: float = 0,
        qf_weight_decay: float = 0,
        policy_optimizer: Any = tf.compat.v1.train.AdamOptimizer,
        qf_optimizer: Any = tf.compat.v1.train.AdamOptimizer,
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
        exploration_policy: Any = None,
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
        self.qf, self.qf2 = qf, qf2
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
