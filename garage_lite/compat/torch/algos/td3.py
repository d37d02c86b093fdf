"""Twin delayed DDPG."""

import math
from typing import ClassVar

import torch

from garage_lite import algos
from garage_lite.compat._algorithm import FIXED_NETWORK, NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._evaluation import Evaluation
from garage_lite.compat._functions import _Default
from garage_lite.compat._off_policy.actor_critic import ActorCritic, target_limits
from garage_lite.compat._performance import Performance
from garage_lite.compat._types import Agent, OptimizerChoice, ReplayBufferLike, TrainablePolicy
from garage_lite.compat.sampler.sampler import Sampler
from garage_lite.compat.torch._adapters import core_q_function
from garage_lite.compat.torch.algos._off_policy import moved_to_device, optimizer_for
from garage_lite.compat.torch.policies.policy import Policy
from garage_lite.compat.trainer import Trainer
from garage_lite.core import EnvSpec
from garage_lite.core.protocols import NativeModule

_DEFAULT_POLICY_LR = _Default(1e-4)
_DEFAULT_QF_LR = _Default(1e-3)


class TD3(ActorCritic):
    """Twin delayed DDPG (Fujimoto et al. 2018, arXiv:1802.09477).

    An epoch is `steps_per_epoch` rounds of collecting and learning, and one evaluation. The losses
    are those of `garage_lite.algos.TD3`.

    Args:
        grad_steps_per_env_step: Despite its name, the number of gradient steps in a round.
        start_steps: The number of rounds in which `uniform_random_policy` collects, if given.
        update_after: The number of env steps before learning starts.
        update_actor_interval: The policy and the target networks are updated at a round's first
            gradient step, and then at this interval.
        policy_noise: The standard deviation of the noise that is added to the target policy's
            actions, in the actions' own units.
        max_action: The noisy actions are clipped to ± this. By default, to the action space.
        use_deterministic_evaluation: Evaluate `policy`, and not `exploration_policy`.
    """

    core: algos.TD3
    policy: Policy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_reward_scaling": "core.reward_scale",
        "_policy_noise": "core.target_noise_std",
        "_policy_noise_clip": "core.target_noise_clip",
        "_grad_steps_per_env_step": "core.gradient_steps",
        "_update_actor_interval": "core.policy_delay",
        "_num_evaluation_episodes": "_evaluation.n_episodes",
        "_replay_buffer": "replay_buffer",
        **refused("_qf_1 _qf_2", FIXED_NETWORK),
        **refused(
            "_train_once _optimize_policy _evaluate_policy _update_network_parameters "
            "_log_statistics _get_action",
            NEVER_CALLED,
        ),
        **refused(
            "_max_action _action_dim _exploration_noise _clip_return _replay_buffer_size "
            "_use_deterministic_evaluation _target_policy _target_qf_1 _target_qf_2 "
            "_policy_optimizer _qf_optimizer_1 _qf_optimizer_2 _actor_loss _episode_policy_losses "
            "_episode_qf_losses _epoch_ys _epoch_qs"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        qf1: torch.nn.Module,
        qf2: torch.nn.Module,
        replay_buffer: ReplayBufferLike,
        sampler: Sampler | None = None,
        *,
        max_episode_length_eval: int | None = None,
        grad_steps_per_env_step: int,
        exploration_policy: Agent | None,
        uniform_random_policy: Agent | None = None,
        max_action: float | None = None,
        target_update_tau: float = 0.005,
        discount: float = 0.99,
        reward_scaling: float = 1.0,
        update_actor_interval: int = 2,
        buffer_batch_size: int = 64,
        replay_buffer_size: float = 1e6,
        min_buffer_size: float = 1e4,
        exploration_noise: float = 0.1,
        policy_noise: float = 0.2,
        policy_noise_clip: float = 0.5,
        clip_return: float = math.inf,
        policy_lr: float | _Default = _DEFAULT_POLICY_LR,
        qf_lr: float | _Default = _DEFAULT_QF_LR,
        policy_optimizer: OptimizerChoice = torch.optim.Adam,
        qf_optimizer: OptimizerChoice = torch.optim.Adam,
        num_evaluation_episodes: int = 10,
        steps_per_epoch: int = 20,
        start_steps: int = 10_000,
        update_after: int = 1000,
        use_deterministic_evaluation: bool = False,
        max_path_length: int | None = None,
    ) -> None:
        del replay_buffer_size  # garage never reads it: the buffer has its own capacity.
        del exploration_noise  # garage never reads it: the exploration policy has the noise.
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
                num_evaluation_episodes,
                max_episode_length_eval or max_path_length,
                deterministic=use_deterministic_evaluation,
                explores=not use_deterministic_evaluation,
            ),
        )
        self._qf_1 = qf1
        self._qf_2 = qf2
        self._uniform_random_policy = uniform_random_policy
        self._start_steps = start_steps
        self._update_after = update_after
        self._build_core(
            algos.TD3,
            [core_q_function(qf, env_spec) for qf in (qf1, qf2)],
            optimizer_for(policy_optimizer, policy_lr),
            optimizer_for(qf_optimizer, qf_lr),
            tau=target_update_tau,
            discount=discount,
            reward_scale=reward_scaling,
            policy_delay=update_actor_interval,
            target_noise_std=policy_noise,
            target_noise_clip=policy_noise_clip,
            scale_target_noise=False,
            target_action_limit=max_action,
            **target_limits(clip_return),
            **self._shared_settings(min_buffer_size, grad_steps_per_env_step),
        )

    @property
    def networks(self) -> list[NativeModule]:
        """The policy and the Q-functions, and then their targets, which are the core's networks."""
        targets = [self.core.target_policy, *self.core.target_critics]
        return [self.policy, self._qf_1, self._qf_2, *targets]

    def to(self, device: torch.device | str | None = None) -> None:
        """Move the networks and the optimizers, by default to `global_device()`."""
        self.core = moved_to_device(self.core, [self.policy, self._qf_1, self._qf_2], device)

    def _run_round(self, trainer: Trainer) -> None:
        itr = trainer.step_itr
        if self._uniform_random_policy is not None and itr < self._start_steps:
            episodes = trainer.obtain_episodes(itr, agent_update=self._uniform_random_policy)
            trainer.step_episode = episodes
        else:
            agent = self.policy if self.exploration_policy is None else self.exploration_policy
            episodes = self._explore(trainer, agent)
        self._store(episodes)
        if self._has_enough_steps and trainer.total_env_steps >= self._update_after:
            self._take_gradient_steps(itr)

    def _take_gradient_steps(self, itr: int) -> None:
        del itr  # Every round takes the same steps.
        core = self.core
        for number in range(core.gradient_steps):
            self._replay(core.critic_step if number % core.policy_delay else core.gradient_step, 1)

    def _evaluate(self, trainer: Trainer) -> Performance:
        performance = super()._evaluate(trainer)
        performance.record(trainer.step_itr, "Training")  # garage logs it there too.
        return performance
