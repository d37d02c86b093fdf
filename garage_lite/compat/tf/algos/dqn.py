"""Deep Q-learning."""

from collections.abc import Mapping
from typing import ClassVar

import tensorflow as tf

from garage_lite import components
from garage_lite.compat._algorithm import NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.base import fixed_evaluation
from garage_lite.compat._off_policy.q_learning import QLearning
from garage_lite.compat._types import Agent, OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.tf.algos._off_policy import optimizer_for
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.compat.tf.q_functions._q_function import DiscreteQFunction
from garage_lite.core import EnvSpec

_DEFAULT_QF_LR = 1e-3


class DQN(QLearning):
    """Deep Q-learning (Mnih et al. 2015), with the loss of `garage_lite.algos.DQN`.

    An epoch is `steps_per_epoch` rounds of collecting and learning, and one evaluation.

    Args:
        n_train_steps: The number of gradient steps in a round.
        target_network_update_freq: The number of rounds between copies to the target network.
        grad_norm_clipping: The largest allowed norm of all gradients together.
    """

    policy: NetworkPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_replay_buffer": "replay_buffer",
        "_qf_lr": "core.lr",
        "_grad_norm_clipping": "core.max_grad_norm",
        "_target_network_update_freq": "_target_update_freq",
        **refused("_init_opt _train_once _optimize_policy", NEVER_CALLED),
        **refused("_name _qf_update_ops _train_qf"),
    }
    _columns: ClassVar[Mapping[str, str]] = {**QLearning._columns, "Loss": "DQN/QFLossMean"}

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf: DiscreteQFunction | components.DiscreteQFunction,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        exploration_policy: Agent | None = None,
        steps_per_epoch: int = 20,
        min_buffer_size: float = 10_000,
        buffer_batch_size: int = 64,
        max_episode_length_eval: int | None = None,
        n_train_steps: int = 50,
        qf_lr: float = _DEFAULT_QF_LR,
        qf_optimizer: OptimizerChoice = tf.compat.v1.train.AdamOptimizer,
        discount: float = 1.0,
        target_network_update_freq: int = 5,
        grad_norm_clipping: float | None = None,
        double_q: bool = False,
        reward_scale: float = 1.0,
        name: str = "DQN",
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
        self._qf = qf
        self._build_core(
            core_of(policy),
            core_of(qf),
            optimizer_for(qf_optimizer, _Default(qf_lr) if qf_lr == _DEFAULT_QF_LR else qf_lr),
            target_network_update_freq,
            double=double_q,
            discount=discount,
            reward_scale=reward_scale,
            max_grad_norm=grad_norm_clipping,
            **self._shared_settings(min_buffer_size, n_train_steps),
        )
