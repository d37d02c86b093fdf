"""Deep Q-learning."""

from typing import ClassVar

import torch

from garage_lite.compat._algorithm import NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._evaluation import Evaluation
from garage_lite.compat._facade import core_of
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.q_learning import QLearning
from garage_lite.compat._performance import Performance
from garage_lite.compat._types import Agent, OptimizerChoice, ReplayBufferLike
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._adapters import core_greedy_policy, core_q_function
from garage_lite.compat.torch.algos._off_policy import moved_to_device, optimizer_for
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.compat.trainer import Trainer
from garage_lite.components.policies import DiscreteQFArgmaxPolicy
from garage_lite.core import EnvSpec, tabular
from garage_lite.core.protocols import Env
from garage_lite.replay_buffer import Transitions

_DEFAULT_QF_LR = _Default(1e-3)


class DQN(QLearning):
    """Deep Q-learning (Mnih et al. 2015), with the loss of `garage_lite.algos.DQN`.

    An epoch is an evaluation, and then `steps_per_epoch` rounds of collecting and learning. The
    first `min_buffer_size` steps are collected before the first evaluation.

    Args:
        n_train_steps: The number of gradient steps in a round.
        deterministic_eval: Evaluate `policy`, and not `exploration_policy`.
        clip_rewards: Each reward is clipped to ± this, after `reward_scale`.
        clip_gradient: The largest allowed norm of all gradients together.
        target_update_freq: The number of rounds between copies to the target network.
    """

    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_policy": "policy",
        "_clip_grad": "core.max_grad_norm",
        "_num_eval_episodes": "_evaluation.n_episodes",
        **refused("_train_once _optimize_qf _log_eval_results", NEVER_CALLED),
        **refused(
            "_deterministic_eval _episode_reward_mean _episode_qf_losses _epoch_ys _epoch_qs"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        qf: torch.nn.Module,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        exploration_policy: Agent | None = None,
        eval_env: Env | None = None,
        double_q: bool = True,
        qf_optimizer: OptimizerChoice = torch.optim.Adam,
        *,
        steps_per_epoch: int = 20,
        n_train_steps: int = 50,
        max_episode_length_eval: int | None = None,
        deterministic_eval: bool = False,
        buffer_batch_size: int = 64,
        min_buffer_size: float = 10_000,
        num_eval_episodes: int = 10,
        discount: float = 0.99,
        qf_lr: float | _Default = _DEFAULT_QF_LR,
        clip_rewards: float | None = None,
        clip_gradient: float | None = 10,
        target_update_freq: int = 5,
        reward_scale: float = 1.0,
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(
            env_spec,
            policy,
            sampler,
            max_path_length,
            replay_buffer=replay_buffer,
            exploration_policy=exploration_policy,
            steps_per_epoch=steps_per_epoch,
            buffer_batch_size=buffer_batch_size,
            evaluation=Evaluation(
                num_eval_episodes,
                max_episode_length_eval or max_path_length,
                deterministic=deterministic_eval,
                explores=not deterministic_eval,
            ),
            eval_env=eval_env,
        )
        self._qf = qf
        self._clip_reward = clip_rewards
        self._recent_returns: list[float] = []
        core_policy = core_of(policy)
        if not isinstance(core_policy, DiscreteQFArgmaxPolicy):
            core_policy = core_greedy_policy(self.policy, qf, env_spec)
        self._build_core(
            core_policy,
            core_q_function(qf, env_spec),
            optimizer_for(qf_optimizer, qf_lr),
            target_update_freq,
            double=double_q,
            discount=discount,
            reward_scale=reward_scale,
            max_grad_norm=clip_gradient,
            **self._shared_settings(min_buffer_size, n_train_steps),
        )

    def to(self, device: torch.device | str | None = None) -> None:
        """Move the networks and the optimizer, by default to `global_device()`."""
        self.core = moved_to_device(self.core, [self.policy, self._qf], device)

    def _run_epoch(self, trainer: Trainer) -> None:
        n_missing = self.core.min_buffer_size - self.replay_buffer.n_transitions_stored
        if n_missing > 0:
            self._store(trainer.obtain_episodes(trainer.step_itr, n_missing))
        self._evaluate(trainer)
        for _ in range(self._steps_per_epoch):
            self._run_round(trainer)
            trainer.step_itr += 1

    def _evaluate(self, trainer: Trainer) -> Performance:
        performance = super()._evaluate(trainer)
        returns = [*self._recent_returns, *performance.returns.tolist()]
        self._recent_returns = recent = returns[-100:]
        tabular.record("Evaluation/100EpRewardMean", sum(recent) / len(recent))
        return performance

    def _draw(self, n_minibatches: int) -> Transitions:
        transitions = super()._draw(n_minibatches)
        if self._clip_reward is None:
            return transitions
        limit = self._clip_reward / self.core.reward_scale  # The core scales them afterwards.
        return transitions._replace(rewards=transitions.rewards.clip(-limit, limit))
